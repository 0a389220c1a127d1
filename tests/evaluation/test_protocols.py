"""Each rule, on a case small enough to check by hand."""

import numpy as np
import pytest

from tests.builders import box, coco, release, vbb, write
from widerperson import Detections, InputError, evaluate
from widerperson.evaluation.curves import Curve, cut_at_thousandths, log_average

PERSON, FAR = (0, 0, 39, 99), (500, 0, 539, 99)  # 40 by 100 with inclusive corners


def ranked(boxes):
    return [[*corners, 1 - rank / 2000] for rank, corners in enumerate(boxes)]


def counts(subset):
    """True and false positives with every detection accepted."""
    return subset.curve.true_positives[-1], subset.curve.false_positives[-1]


class TestWiderPerson:
    @pytest.fixture
    def score(self, tmp_path):
        def subsets(rows, boxes):
            truth = release(tmp_path, {"1": rows, "2": []})
            return evaluate(truth, Detections.from_images({"1": ranked(boxes)})).subsets

        return subsets

    def test_heights_count_both_corners(self, score):
        rows = [(1, 0, 0, 9, bottom) for bottom in (99, 98, 49, 48, 19, 18)]
        assert [subset.targets for subset in score(rows, []).values()] == [1, 3, 5]

    def test_an_iou_of_exactly_half_is_a_match(self, score):
        assert counts(score([(1, *PERSON)], [(0, 0, 39, 49)])["easy"]) == (1, 0)
        assert counts(score([(1, *PERSON)], [(0, 0, 39, 48)])["easy"]) == (0, 1)

    def test_detection_on_rider_is_not_a_false_positive(self, score):
        assert counts(score([(1, *PERSON), (2, *FAR)], [FAR, FAR])["easy"]) == (0, 0)

    def test_a_small_detection_inside_a_crowd_is_a_false_positive(self, score):
        assert counts(score([(1, *FAR), (5, 0, 0, 300, 300)], [PERSON])["easy"]) == (0, 1)

    def test_a_duplicate_does_not_move_on_to_a_free_neighbour(self, score):
        rows = [(1, *PERSON), (1, 4, 0, 43, 99)]
        assert counts(score(rows, [PERSON, PERSON])["easy"]) == (1, 1)

    def test_the_first_row_wins_a_tie(self, score):
        assert counts(score([(3, *PERSON), (1, *PERSON)], [PERSON])["easy"]) == (0, 0)
        assert counts(score([(1, *PERSON), (3, *PERSON)], [PERSON])["easy"]) == (1, 0)

    def test_a_subset_with_no_targets_has_no_figures(self, score):
        easy = score([(1, 0, 0, 20, 60)], [FAR])["easy"]
        assert (easy.targets, easy.mr_percent, easy.ap_percent) == (0, None, None)

    def test_false_positives_count_in_an_image_with_no_rows(self, tmp_path):
        truth = release(tmp_path, {"1": [(1, *PERSON)], "2": []})
        result = evaluate(truth, Detections.from_images({"2": ranked([FAR])}))
        assert (counts(result.subsets["easy"]), result.missing_images) == ((0, 1), 1)

    def test_equal_scores_all_pass_the_first_threshold(self):
        assert set(cut_at_thousandths(np.array([0.7, 0.7]))) == {2}

    def test_negative_scores_are_normalised_up_to_zero(self):
        assert cut_at_thousandths(np.array([-1.0, -2.0]))[[498, 499, 999]].tolist() == [0, 1, 2]


class TestCityPersons:
    @pytest.fixture
    def score(self, tmp_path):
        def result(boxes, found):
            truth = coco(tmp_path / "val.json", boxes, categories=("person", "car"))
            return evaluate(truth, Detections.from_images({1: ranked(found)}))

        return result

    def test_both_ends_of_each_range_are_included(self, score):
        boxes = [box(0, 14.1, 20, 50), box(0, 53.3, 20, 75), box(0, 0, 20, 76, vis_ratio=0.65)]
        boxes += [box(0, 0, 20, 50, vis_ratio=0.2), box(0, 0, 9, 20), box(0, 0, 9, 19.9)]
        targets = {name: subset.targets for name, subset in score(boxes, []).subsets.items()}
        assert targets == {"reasonable": 3, "small": 2, "heavy": 2, "all": 5}

    def test_a_duplicate_moves_on_to_a_free_neighbour(self, score):
        result = score([box(0, 0, 40, 100), box(4, 0, 40, 100)], [PERSON] * 3)
        assert counts(result.subsets["all"]) == (2, 1)

    def test_the_last_target_wins_a_tie(self, score):
        boxes = [box(0, 0, 40, 100), box(20, 0, 40, 100)]
        assert counts(score(boxes, [(10, 0, 50, 100), PERSON]).subsets["all"]) == (2, 0)

    def test_an_ignore_region_absorbs_what_it_half_covers_but_not_a_match(self, score):
        boxes = [box(0, 0, 40, 100), box(0, 0, 300, 300, iscrowd=1)]
        found = [PERSON, (280, 0, 320, 100), (281, 0, 321, 100)]
        assert counts(score(boxes, found).subsets["all"]) == (1, 1)

    def test_a_detection_on_a_car_is_a_false_positive(self, score):
        boxes = [box(500, 0, 40, 100), box(0, 0, 40, 100, category_id=2)]
        assert counts(score(boxes, [PERSON]).subsets["all"]) == (0, 1)

    def test_detections_far_from_the_subsets_heights_are_left_out(self, score):
        found = [(500, 0, 520, height) for height in (39.9, 40, 93.7, 93.75)]
        assert counts(score([box(0, 0, 20, 60)], found).subsets["small"]) == (0, 2)

    def test_the_cap_is_counted_and_warned_of(self, score, caplog):
        result = score([box(0, 0, 40, 100)], [FAR] * 1000 + [PERSON])
        assert (counts(result.subsets["all"]), result.detections_over_cap) == ((0, 1000), 1)
        assert "1 were left out" in caplog.text


class TestCaltech:
    BOX = (100, 100, 41, 100)

    @pytest.fixture
    def score(self, tmp_path):
        def subsets(objects, found=(), **settings):
            truth = vbb(tmp_path / "set06" / "V000.vbb", {29: objects}, frames=30)
            detections = Detections.from_images({"set06_V000_I00029": ranked(found)})
            return evaluate(truth, detections, **settings).subsets

        return subsets

    def test_a_target_lies_within_the_border_unless_that_rule_is_off(self, score):
        corners = [(5, 5), (594, 375), (4.9, 5), (5, 4.9), (594.1, 375), (594, 375.1)]
        people = [("person", (x, y, 41, 100)) for x, y in corners]
        assert score(people)["all"].targets == 2
        assert score(people, protocol="caltech-no-border")["all"].targets == 6

    def test_the_greatest_height_is_excluded_in_vbb_and_included_in_text(self, score, tmp_path):
        assert score([("person", (9, 9, 30, h)) for h in (50, 75)])["small"].targets == 1
        rows = "".join(f"person 9 9 30 {h} 0 0 0 0 0 0 0\n" for h in (50, 75))
        file = write(tmp_path / "new" / "set06_V000_I00029.txt", f"% bbGt version=3\n{rows}")
        assert evaluate(file.parent, Detections.from_images({})).subsets["small"].targets == 2

    def test_near_is_only_the_unoccluded(self, score):
        subsets = score([("person", self.BOX), ("person", self.BOX, self.BOX)])
        assert (subsets["near"].targets, subsets["reasonable"].targets) == (1, 2)

    def test_targets_and_detections_get_one_aspect(self, score):
        assert counts(score([("person", (50, 9, 200, 100))], [(149, 9, 151, 109)])["all"]) == (1, 0)

    def test_an_ignored_box_keeps_its_width_and_person_fa_is_background(self, score):
        objects = [
            ("person", self.BOX),
            ("people", (300, 9, 300, 100)),
            ("person-fa", (9, 9, 41, 99)),
        ]
        assert counts(score(objects, [(300, 9, 341, 109), (9, 9, 50, 108)])["all"]) == (0, 1)

    def test_there_is_no_cap(self, score):
        found = [(500, 9, 541, 109)] * 1000 + [(100, 100, 141, 200)]
        assert counts(score([("person", self.BOX)], found)["all"]) == (1, 1000)


def test_widerperson_all_has_every_pedestrian_and_lets_a_crowd_absorb(tmp_path):
    truth = release(tmp_path, {"1": [(1, 500, 0, 502, 5), (1, *FAR), (5, 0, 0, 300, 300)]})
    found = Detections.from_images({"1": ranked([PERSON, FAR])})
    [everyone] = evaluate(truth, found, protocol="widerperson-all").subsets.values()
    assert (everyone.targets, counts(everyone)) == (2, (1, 0))


class TestOwnSubsets:
    @pytest.fixture
    def subsets(self, tmp_path):
        boxes = [box(0, 0, 20, h, vis_ratio=v) for h, v in ((10, 1), (60, 0.7), (200, 0.3))]
        truth = coco(tmp_path / "val.json", boxes)
        return lambda *own: evaluate(truth, Detections.from_images({}), subsets=own).subsets

    def test_they_follow_the_protocols_own(self, subsets):
        found = subsets("tiny:height=..10", "a:b: visibility=.3..0.7, height=61..")
        assert [(name, s.targets, s.definition) for name, s in found.items()][4:] == [
            ("tiny", 1, "height up to 10 px"),
            ("a:b", 1, "height 61 px and up, visibility 0.3 to 0.7"),
        ]

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("height=5..9", "must be like"),
            ("a:height=5-9", "must be like"),
            ("a:width=5..9", "must be like"),
            ("a:height=1..,height=2..", "must be like"),
            ("a:height=9..5", "ends before it starts"),
            ("a:visibility=65..", "a fraction"),
            ("all:height=5..", "already named"),
        ],
    )
    def test_a_wrong_one_is_refused(self, subsets, text, message):
        with pytest.raises(InputError, match=message):
            subsets(text)


def test_miss_rate_takes_the_last_point_within_each_reference():
    curve = Curve(np.array([1, 2, 3, 4]), np.array([1, 1, 2, 9]), targets=4, images=10)
    assert curve.miss_rates([0.05, 0.1, 0.5, 1]).tolist() == [1, 0.5, 0.25, 0]
    assert log_average(np.array([1, 0.5, 0.25])) == pytest.approx(0.5)


def test_ap_uses_the_best_precision_at_any_higher_recall():
    curve = Curve(np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 1]), targets=4, images=1)
    assert curve.average_precision() == pytest.approx((1 + 0.75 + 0.75) / 4)
