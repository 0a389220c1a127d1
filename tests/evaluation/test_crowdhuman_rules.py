"""Each of CrowdHuman's rules, on a case small enough to check by hand."""

import json

import numpy as np
import pytest

from tests.builders import photo, write
from widerperson import Detections, InputError, evaluate
from widerperson.evaluation.curves import Curve

PERSON, OTHER, FAR = [0, 0, 40, 100], [100, 0, 40, 100], [300, 0, 40, 100]  # xywh


def odgt(path, lines):
    return write(path, "\n".join(map(json.dumps, lines)))


def annotated(name, people, masks=()):
    kinds = (("person", people), ("mask", masks))
    return dict(ID=name, gtboxes=[dict(tag=tag, fbox=b) for tag, boxes in kinds for b in boxes])


def detected(name, boxes, scores=(0.95, 0.94, 0.93)):
    listed = [dict(box=box, score=score) for box, score in zip(boxes, scores, strict=False)]
    return dict(ID=name, width=640, height=480, dtboxes=listed)


@pytest.fixture
def score(tmp_path):
    def subset(people, boxes, masks=(), **scores):
        truth = odgt(tmp_path / "val.odgt", [annotated("a", people, masks), annotated("b", [])])
        found = odgt(tmp_path / "dump.json", [detected("a", boxes, **scores)])
        return evaluate(truth, found).subsets["all"]

    return subset


def counts(subset):
    return subset.curve.true_positives[-1], subset.curve.false_positives[-1]


def test_targets_and_detections_are_clipped_to_the_image(score):
    assert counts(score([[0, 400, 40, 300]], [[0, 400, 40, 80]])) == (1, 0)
    assert counts(score([[0, 400, 40, 80]], [[-90, 400, 130, 300]])) == (1, 0)


def test_a_tiny_person_is_a_target(score):
    assert score([[0, 0, 2, 5]], []).targets == 1


def test_exactly_half_is_neither_a_match_nor_ignored(score):
    assert counts(score([PERSON], [[0, 0, 40, 50]])) == (0, 1)
    assert counts(score([PERSON], [[0, 0, 40, 51]])) == (1, 0)
    assert counts(score([PERSON], [FAR], masks=[[300, 0, 40, 50]])) == (0, 1)
    assert counts(score([PERSON], [FAR], masks=[[300, 0, 40, 51]])) == (0, 0)


def test_of_two_equal_targets_the_first_is_taken(score):
    left, between, right = ([x, 0, 40, 100] for x in (0, 10, 20))
    assert counts(score([left, right], [between, right])) == (2, 0)
    assert counts(score([right, left], [between, right])) == (1, 1)


def test_the_curve_is_read_at_the_first_point_from_each_reference():
    curve = Curve(np.array([1, 1, 2, 2, 3]), np.array([0, 1, 1, 2, 2]), 4, 10, reads_ahead=True)
    assert curve.miss_rates([0.05, 0.1, 0.15, 1]).tolist() == [0.75, 0.75, 0.5, 0.25]
    assert curve.lowest_miss_rates([0.1]).tolist() == [0.5]


def test_ap_is_the_area_from_the_first_point_that_is_not_ignored(score):
    subset = score([PERSON, OTHER], [FAR, PERSON, OTHER], masks=[FAR])
    assert (subset.ap_percent, subset.recall_percent) == (50, 100)


class TestJaccardIndex:
    def test_the_best_threshold_counts(self, score):
        assert score([PERSON], [PERSON, FAR]).ji_percent == 50
        assert score([PERSON], [PERSON, FAR], scores=(0.95, 0.9)).ji_percent == 100

    def test_pairs_are_chosen_together_and_not_by_score(self, score):
        left, between, right = ([x, 0, 40, 100] for x in (0, 10, 20))
        assert score([right, left], [between, right]).ji_percent == 100

    def test_leftovers_under_an_ignored_box_do_not_count(self, score):
        assert score([PERSON, OTHER], [PERSON, FAR], masks=[OTHER, FAR]).ji_percent == 100

    def test_finding_nobody_is_0(self, score):
        assert score([PERSON], []).ji_percent == 0


def test_without_stated_sizes_the_images_give_them_or_it_is_refused(tmp_path):
    truth = odgt(tmp_path / "val.odgt", [annotated("a", [[0, 20, 10, 100]])])
    found = Detections.from_images({"a": [[0, 20, 10, 48, 1]]})
    with pytest.raises(InputError, match=r"size of .*a\.jpg is unknown"):
        evaluate(truth, found)
    photo(tmp_path / "Images" / "a.jpg", (64, 48))
    assert evaluate(truth, found).subsets["all"].mr_percent == 0


class TestFiles:
    @pytest.fixture
    def truth(self, tmp_path):
        return odgt(tmp_path / "val.odgt", [annotated(n, [PERSON]) for n in ("1,a", "1,b")])

    LINES = (detected("1,a", [PERSON]), detected("1,b", [PERSON]))

    def test_lines_and_a_list_are_the_same(self, cli, truth, tmp_path):
        for file in (odgt(tmp_path / "a.json", self.LINES), write(tmp_path / "b.json", self.LINES)):
            result = json.loads(cli("eval", truth, file, "--json").out)
            subset = result["subsets"]["all"]
            assert result["protocol"] == "crowdhuman"
            assert (subset["mr_percent"], subset["ji_percent"]) == (0, 100)
        assert "JI %" in cli("eval", truth, file).out

    def test_what_convert_writes_is_what_was_read(self, cli, truth, tmp_path):
        source, dest = write(tmp_path / "a.json", self.LINES), tmp_path / "b.json"
        assert cli("convert", source, dest, "--to", "crowdhuman", "--truth", truth).code == 0
        tagged = [dict(box=PERSON, score=0.95, tag=1)]
        written = list(map(json.loads, dest.read_text().splitlines()))
        assert written == [line | dict(dtboxes=tagged) for line in self.LINES]

    def test_two_runs_in_one_file_are_refused(self, truth, tmp_path):
        with pytest.raises(InputError, match="line 3: image 1,a is there twice"):
            evaluate(truth, odgt(tmp_path / "a.json", self.LINES * 2))

    def test_a_second_tag_is_never_scored_as_people(self, truth, tmp_path):
        boxes = [dict(box=PERSON, score=0.5, tag=1), dict(box=FAR, score=0.9, tag=2)]
        found = odgt(tmp_path / "a.json", [self.LINES[0] | dict(dtboxes=boxes)])
        with pytest.raises(InputError, match="--category-id"):
            evaluate(truth, found)
        assert counts(evaluate(truth, found, category_id=1).subsets["all"]) == (1, 0)
