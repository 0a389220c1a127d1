"""Files that parse but would give a meaningless figure, and their harmless look-alikes."""

import json

import numpy as np
import pytest

from tests.builders import box, coco, counted, in_memory, random_boxes, release, write
from widerperson import Detections, InputError, evaluate, proposal_recall, read_annotations


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    return [random_boxes(rng, 8, 500) for _ in range(20)]


@pytest.fixture(scope="module")
def found(people):
    """A fair detector: it misses one in each image, and fires twice on nothing."""
    rng = np.random.default_rng(1)
    boxes = [
        np.vstack([own[1:] + rng.normal(0, 0.5, (7, 4)), random_boxes(rng, 2, 500)])
        for own in people
    ]
    return [np.column_stack([each, rng.random(9)]) for each in boxes]


def score(people, found):
    return evaluate(in_memory(people), Detections.from_images(dict(enumerate(found))))


def as_coco(people, corners=False):
    return [
        box(x1, y1, *((x2, y2) if corners else (x2 - x1, y2 - y1)), image_id=number)
        for number, own in enumerate(people, start=1)
        for x1, y1, x2, y2 in own.tolist()
    ]


class TestRepeatedDetections:
    def test_all_of_them_twice_are_refused(self, people, found):
        doubled = Detections.from_images({at: np.vstack([r, r]) for at, r in enumerate(found)})
        with pytest.raises(InputError, match="180 of its 360 detections repeat"):
            evaluate(in_memory(people), doubled)
        with pytest.raises(InputError, match="repeat"):
            proposal_recall(in_memory(people), {"twice": doubled})

    def test_one_image_that_two_processes_were_given_is_refused(self, people, found):
        with pytest.raises(InputError, match=r"image 19, row 1\. .*two processes"):
            score(people, [*found[:-1], np.vstack([found[-1]] * 2)])

    def test_every_box_again_with_another_score_is_refused(self, people, found):
        with pytest.raises(InputError, match="several classes saved as one"):
            score(people, [np.vstack([rows, rows * [1, 1, 1, 1, 0.5]]) for rows in found])

    def test_an_image_whose_only_box_is_repeated_is_scored(self, people, found):
        assert score(people, [*found[:-1], found[-1][[0] * 10]]).detections == 19 * 9 + 10

    def test_the_odd_repeat_and_empty_padding_are_scored(self, people, found):
        padded = [np.vstack([rows, rows[:1], np.zeros((50, 5))]) for rows in found]
        assert score(people, padded).detections == 20 * 60


class TestRepeatedAnnotations:
    def test_under_the_same_id_even_one_is_refused(self, people, tmp_path):
        boxes = [each | dict(id=at) for at, each in enumerate(as_coco(people))]
        with pytest.raises(InputError, match=r"\[160\]: repeats annotations\[0\], with the same"):
            read_annotations(coco(tmp_path / "val.json", [*boxes, boxes[0]], 20))

    def test_all_twice_are_refused_in_any_format(self, people, tmp_path):
        rows = {at: [(1, *each) for each in own] * 2 for at, own in enumerate(people)}
        for path in (coco(tmp_path / "a.json", as_coco(people) * 2, 20), release(tmp_path, rows)):
            with pytest.raises(InputError, match="160 of its 320 people repeat"):
                read_annotations(path)

    def test_ids_that_mean_nothing_and_the_odd_repeat_are_read(self, people, tmp_path):
        boxes = [each | dict(id=0) for each in as_coco(people)]
        truth = read_annotations(coco(tmp_path / "val.json", [*boxes, boxes[0]], 20))
        assert len(truth.roles) == 161


class TestAnnotationsAsCorners:
    @pytest.mark.parametrize("size", [dict(width=640, height=640), {}])
    def test_they_are_refused(self, people, tmp_path, size):
        images = [dict(id=number, **size) for number in range(1, 21)]
        content = dict(images=images, annotations=as_coco(people, corners=True))
        with pytest.raises(InputError, match="the boxes are corners"):
            read_annotations(write(tmp_path / "val.json", content))

    def test_portraits_that_fill_their_images_are_not_corners(self, tmp_path):
        images = [dict(id=number, width=64, height=128) for number in range(50)]
        boxes = [box(9, 1 + number / 9, 40, 110, image_id=number) for number in range(50)]
        truth = read_annotations(write(tmp_path / "a.json", dict(images=images, annotations=boxes)))
        assert truth.boxes_xyxy[0].tolist() == [9, 1, 49, 111]


@pytest.mark.parametrize(
    ("misread", "cause"),
    [
        (lambda b: np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]), "are corners"),
        (lambda b: b + np.tile(b[:, 2:] - b[:, :2], 2) / 2, "their centre"),
        (lambda b: b[:, [1, 0, 3, 2]], "x and y are swapped"),
        (lambda b: b / 640, "fractions"),
        (lambda b: b * (1.2 + b[0, 0] / 500), "resized images"),
    ],
)
def test_detections_in_another_convention_are_refused(people, found, misread, cause):
    with pytest.raises(InputError, match=cause):
        score(people, [np.column_stack([misread(rows[:, :4]), rows[:, 4]]) for rows in found])


@pytest.mark.parametrize("seed", range(10))
def test_a_useless_detector_is_scored(people, seed):
    rng = np.random.default_rng(seed)
    guesses = [np.column_stack([random_boxes(rng, 50, 500), rng.random(50)]) for _ in people]
    assert score(people, guesses).subsets["all"].mr_percent > 95


def test_files_numbers_taken_for_ids_are_refused(people, tmp_path):
    images = [dict(id=number, file_name=f"{21 - number}.jpg") for number in range(1, 21)]
    truth = write(tmp_path / "val.json", dict(images=images, annotations=as_coco(people)))
    rows = [each | dict(score=0.9) for each in as_coco(people[::-1])]
    with pytest.raises(InputError, match="numbers in the files' names"):
        evaluate(truth, write(tmp_path / "found.json", rows))


class TestAScoreFarFromTheRest:
    @pytest.fixture
    def run(self, cli, people, found, tmp_path):
        release(tmp_path, {at: [(1, *each) for each in own] for at, own in enumerate(people)})

        def with_score(odd, *flags):
            for at, rows in enumerate(found):
                ranked = np.column_stack([rows[:, :4], rows[:, 4] / 2 + 0.5 * (np.arange(9) < 7)])
                if at == 7:
                    ranked[2, 4] = odd
                write(tmp_path / "found" / f"{at}.txt", counted(ranked.tolist()))
            return cli("eval", tmp_path, tmp_path / "found", *flags)

        return with_score

    @pytest.mark.parametrize("odd", [1000, -1000])
    def test_the_official_figure_stays_and_the_row_is_named_beside_it(self, run, odd):
        result = json.loads(run(odd, "--json").out)
        assert result["subsets"]["hard"]["mr_percent"] > 50
        assert f"The score {odd} of image 7, row 3" in result["note_on_scores"]
        assert "image 7, row 3" in " ".join(run(odd).out.split())

    def test_ordinary_scores_get_no_note(self, run):
        result = json.loads(run(0.9, "--json").out)
        assert result["subsets"]["hard"]["mr_percent"] == pytest.approx(12.5)
        assert "note_on_scores" not in result
