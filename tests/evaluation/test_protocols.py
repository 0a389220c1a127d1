"""Each rule, on a case small enough to check by hand."""

import numpy as np
import pytest

from tests.builders import box, coco, random_boxes, release
from widerperson import Detections, evaluate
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


def test_miss_rate_takes_the_last_point_within_each_reference():
    curve = Curve(np.array([1, 2, 3, 4]), np.array([1, 1, 2, 9]), targets=4, images=10)
    assert curve.miss_rates([0.05, 0.1, 0.5, 1]).tolist() == [1, 0.5, 0.25, 0]
    assert log_average(np.array([1, 0.5, 0.25])) == pytest.approx(0.5)


def test_ap_uses_the_best_precision_at_any_higher_recall():
    curve = Curve(np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 1]), targets=4, images=1)
    assert curve.average_precision() == pytest.approx((1 + 0.75 + 0.75) / 4)


@pytest.mark.parametrize("protocol", ["widerperson", "citypersons"])
@pytest.mark.parametrize("seed", range(3))
def test_perfect_is_0_empty_is_100_and_image_order_is_nothing(tmp_path, protocol, seed):
    rng = np.random.default_rng(seed)
    people = {str(name): random_boxes(rng, 600 if name == 0 else 9, 900) for name in range(8)}
    truth = release(tmp_path, {name: [(1, *b) for b in boxes] for name, boxes in people.items()})

    def rates(found):
        result = evaluate(truth, Detections.from_images(found), protocol=protocol)
        return [subset.mr_percent for subset in result.subsets.values() if subset.targets]

    perfect = {name: np.column_stack([b, rng.random(len(b))]) for name, b in people.items()}
    noisy = {name: rows + rng.uniform(0, 4, rows.shape) for name, rows in perfect.items()}
    assert set(rates(perfect)) == {0}
    assert set(rates({})) == {100}
    assert rates(noisy) == rates(dict(reversed(noisy.items())))
