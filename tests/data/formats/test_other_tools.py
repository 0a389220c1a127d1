"""COCO files as labelling tools, converters and other detectors really write them."""

import json

import pytest

from tests.builders import box, coco, release, write
from widerperson import InputError, convert, evaluate, read_annotations, read_detections
from widerperson.data import Role

PERSON, OTHER = (50, 100, 40, 100), (300, 200, 200, 100)


def mr(truth, rows, subset="all", **settings):
    found = write(truth.parent / "found.json", [dict(score=0.9) | row for row in rows])
    return evaluate(truth, found, **settings).subsets[subset].mr_percent


def named(path, file_names, boxes, **size):
    images = [dict(id=at, file_name=name, **size) for at, name in enumerate(file_names, start=1)]
    return write(path, dict(images=images, annotations=boxes))


class TestFileNamesInResults:
    @pytest.mark.parametrize("stems", [(2, 1), (0, 1), ("a", "b")])
    def test_they_settle_ultralytics_ids(self, tmp_path, stems):
        boxes = [box(*PERSON), box(*OTHER, image_id=2)]
        truth = named(tmp_path / "val.json", [f"images/{stem}.jpg" for stem in stems], boxes)
        rows = [
            b | dict(image_id=s, file_name=f"{s}.jpg") for b, s in zip(boxes, stems, strict=True)
        ]
        assert mr(truth, rows) == 0

    def test_ids_that_agree_with_them_tell_two_videos_frames_apart(self, tmp_path):
        boxes = [box(*PERSON), box(*OTHER, image_id=2)]
        truth = named(tmp_path / "val.json", ["a/1.jpg", "b/1.jpg"], boxes)
        assert mr(truth, [each | dict(file_name="1.jpg") for each in boxes]) == 0

    def test_another_splits_are_refused_although_the_ids_fit(self, tmp_path):
        truth = named(tmp_path / "val.json", ["a.jpg"], [box(*PERSON)])
        with pytest.raises(InputError, match="another split"):
            mr(truth, [box(*PERSON, file_name="z.jpg")])


class TestCategoriesCountedFromZero:
    @pytest.fixture
    def truth(self, tmp_path):
        boxes = [box(*PERSON, category_id=2), box(*OTHER, category_id=3)]
        return coco(tmp_path / "val.json", boxes, categories=("things", "person", "car"))

    def test_cars_are_never_scored_as_people(self, truth):
        rows = [box(*PERSON, category_id=1), box(*OTHER, category_id=2)]
        with pytest.raises(InputError, match=r"mostly category 1.*--category-id"):
            mr(truth, rows)
        assert mr(truth, rows, category_id=1) == 0

    def test_an_unused_category_shows_it_if_nobody_is_found(self, truth):
        with pytest.raises(InputError, match="category 1, which is unused"):
            mr(truth, [box(0, 0, 9, 9, category_id=1), box(*OTHER, category_id=2)])

    def test_an_unused_category_is_harmless_if_people_are_found_as_people(self, truth):
        assert mr(truth, [box(*PERSON, category_id=2), box(*OTHER, category_id=1)]) == 0


@pytest.mark.parametrize(
    "name",
    [
        *("riders", "partially-visible persons", "ignore regions", "crowd", "Partly_Visible"),
        *("sitting person", "person (other)", "person group", "ignore", "person?"),
    ],
)
def test_the_benchmarks_ignored_classes_are_known_by_name(tmp_path, name):
    boxes = [box(*PERSON), box(*OTHER, category_id=2), box(0, 0, 9, 9, category_id=3)]
    truth = coco(tmp_path / "val.json", boxes, categories=("pedestrians", name, "crowdfunder"))
    assert read_annotations(truth).roles.tolist() == [Role.PERSON, Role.IGNORE, Role.BACKGROUND]
    rows = [box(*OTHER), box(*PERSON, score=0.5)]
    assert mr(truth, rows, "hard", protocol="widerperson") == 0


def test_a_detector_of_all_classes_still_learns_riders(tmp_path):
    boxes = [box(*PERSON), box(*OTHER, category_id=2)]
    truth = read_annotations(coco(tmp_path / "val.json", boxes, categories=("person", "rider")))
    assert not truth.is_ignored_in_any_class().any()


@pytest.mark.parametrize(
    ("degrees", "upright"),
    [
        (0, [100, 200, 260, 260]),
        (90, [150, 150, 210, 310]),
        (-270, [150, 150, 210, 310]),
        (30, [95.718, 164.019, 264.282, 295.981]),
    ],
)
def test_a_box_turned_in_cvat_becomes_the_upright_one_round_it(tmp_path, degrees, upright):
    turned = box(100, 200, 160, 60, attributes=dict(rotation=degrees))
    [read] = read_annotations(coco(tmp_path / "val.json", [turned])).boxes_xyxy
    assert read.tolist() == pytest.approx(upright, abs=1e-3)


class TestABenchmarkWithoutItsVisibility:
    FRAME = "set06_V000_I00029.jpg"

    @pytest.mark.parametrize("protocol", ["caltech", "caltech-no-border", None])
    def test_caltech_is_refused(self, tmp_path, protocol):
        truth = named(tmp_path / "test.json", [self.FRAME], [box(*PERSON)])
        convert(truth, again := tmp_path / "again.json", "coco")
        for file in (truth, again):
            with pytest.raises(InputError, match="would not be Caltech's MR"):
                mr(file, [box(*PERSON)], protocol=protocol)
        assert mr(truth, [box(*PERSON)], protocol="citypersons") == 0

    def test_with_it_caltechs_frames_get_caltechs_rules(self, tmp_path):
        truth = named(tmp_path / "test.json", [self.FRAME], [box(*PERSON, vis_ratio=1)])
        assert mr(truth, [box(65, 100, 10, 100)]) == 0  # widths are forced to 0.41 of the height

    def test_citypersons_is_refused(self, tmp_path):
        name = "lindau_000000_000019_leftImg8bit.png"
        with pytest.raises(InputError, match="would not be CityPersons' MR"):
            mr(named(tmp_path / "val.json", [name], [box(*PERSON)]), [])


def test_caltechs_border_is_refused_for_larger_images(tmp_path):
    boxes = [box(900, 100, 41, 100, vis_ratio=1)]
    truth = named(tmp_path / "val.json", ["a.jpg"], boxes, width=1920, height=1080)
    with pytest.raises(InputError, match="caltech-no-border"):
        mr(truth, boxes, protocol="caltech")
    assert mr(truth, boxes, protocol="caltech-no-border") == 0


def test_a_converted_dataset_keeps_its_protocol(tmp_path):
    convert(release(tmp_path, {"1": [(1, 0, 0, 40, 100)]}), tmp_path / "as.json", "coco")
    assert mr(tmp_path / "as.json", [box(0, 0, 40, 100)], "hard") == 0


def test_a_split_with_empty_lists_of_boxes_is_unlabelled(tmp_path):
    sources = [
        coco(tmp_path / "test.json", []),
        write(tmp_path / "null.json", dict(images=[dict(id=1)], annotations=None)),
        write(tmp_path / "a.odgt", dict(ID="a")),
        write(tmp_path / "b.odgt", dict(ID="a", gtboxes=[])),
        release(tmp_path / "release", {"1": []}, "test") / "test.txt",
    ]
    assert [read_annotations(source).labelled for source in sources] == [False] * 5


class TestResultsFiles:
    ROWS = (box(1, 2, 3, 4, score=0.5), box(5, 6, 7, 8, score=0.25, image_id=2))

    @pytest.mark.parametrize(
        "text",
        [
            "\ufeff\r\n" + json.dumps(ROWS, indent=2).replace("\n", "\r\n") + "\r\n",
            "\n\n".join(map(json.dumps, ROWS)),
            json.dumps(dict(info={}, annotations=ROWS), indent=1),
        ],
    )
    def test_a_list_lines_and_a_dataset_are_the_same(self, tmp_path, text):
        found = read_detections(write(tmp_path / "found.json", text))
        assert (found.image_ids, found.scores.tolist()) == ((1, 2), [0.5, 0.25])

    @pytest.mark.parametrize(
        "text",
        ["", "[", json.dumps(ROWS)[:-1], json.dumps(ROWS)[:-1] + ",]", json.dumps(ROWS) * 2],
    )
    def test_one_that_is_cut_short_or_runs_on_is_refused(self, tmp_path, text):
        with pytest.raises(InputError, match=r"line 1, column \d+: not valid JSON"):
            read_detections(write(tmp_path / "found.json", text))
