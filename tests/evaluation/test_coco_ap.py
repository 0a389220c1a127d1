"""COCO's AP, against pycocotools and by hand."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.builders import box, coco, random_boxes
from widerperson import read_annotations, read_detections
from widerperson.data import Role
from widerperson.evaluation.coco_ap import AveragePrecision, Trial, ap_by_class

NONE = np.empty((0, 4))


def xywh(row):
    return [row[0], row[1], row[2] - row[0], row[3] - row[1]]


def official(truth, found):
    """AP by threshold and class, from rows of `(image, class, box, is crowd or score)`."""
    annotations = [
        dict(id=n, image_id=at, category_id=c, bbox=xywh(b), area=1, iscrowd=int(crowd))
        for n, (at, c, b, crowd) in enumerate(truth, start=1)
    ]
    dataset = COCO()
    dataset.dataset = dict(
        info={},
        images=[dict(id=at) for at in sorted({row[0] for row in [*truth, *found]})],
        categories=[dict(id=c) for c in sorted({row[1] for row in truth})],
        annotations=annotations,
    )
    dataset.createIndex()
    results = [dict(image_id=at, category_id=c, bbox=xywh(b), score=s) for at, c, b, s in found]
    scoring = COCOeval(dataset, dataset.loadRes(results), "bbox")
    scoring.params.maxDets, scoring.params.areaRng = [10_000], [[0, 1e10]]
    scoring.evaluate()
    scoring.accumulate()
    return scoring.eval["precision"][..., 0, 0].mean(axis=1)


def assert_agrees(images, min_score=0):
    """`images` has each one's detections, targets and crowds."""
    truth = [
        (at, 1, row, is_crowd)
        for at, (_, *kinds) in enumerate(images)
        for is_crowd, boxes in enumerate(kinds)
        for row in boxes.tolist()
    ]
    found = [
        (at, 1, r, r[4]) for at, i in enumerate(images) for r in i[0].tolist() if r[4] >= min_score
    ]
    theirs = official(truth, found)[:, 0]
    ours = AveragePrecision(Trial.of(*image, min_score) for image in images).on_all()
    assert theirs.mean() > 0.05
    assert list(ours.values()) == pytest.approx([theirs.mean(), *theirs], abs=1e-6)


def crowd_scene(rng):
    """Whole pixels and few scores, so that IoUs and scores tie."""
    targets, crowds = (random_boxes(rng, n, 60).round() for n in (rng.integers(8), rng.integers(3)))
    boxes = np.vstack([targets, targets, crowds, random_boxes(rng, 3, 60).round()])
    boxes += rng.integers(-2, 3, boxes.shape)
    return np.column_stack([boxes, rng.integers(1, 6, len(boxes)) / 5]), targets, crowds


@pytest.mark.parametrize("min_score", [0, 0.5])
@pytest.mark.parametrize("detector", ["csp", "csp_retrained"])
def test_real_detections_agree_with_pycocotools(reference, detector, min_score):
    truth = read_annotations(reference / "citypersons" / "val_gt.json")
    file = reference / "citypersons" / "detections" / f"{detector}.json"
    found = read_detections(file, truth).by_image()
    images = [
        (
            found.get(image.id, np.empty((0, 5))),
            *(truth.boxes_xyxy[rows[truth.roles[rows] == r]] for r in (Role.PERSON, Role.IGNORE)),
        )
        for image, rows in zip(truth.images, truth.rows_by_image(), strict=True)
    ]
    assert_agrees(images, min_score)


@pytest.mark.parametrize("seed", range(8))
def test_crowds_full_of_ties_agree_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    assert_agrees([crowd_scene(rng) for _ in range(12)])


def test_a_hit_a_false_alarm_and_a_loose_hit():
    """To an IoU of 0.8, precision is 1 up to recall 0.5 (51 points) and 2/3 after (50 points)."""
    targets = np.array([[0, 0, 10, 10], [50, 0, 60, 10.0]])
    found = np.array([[0, 0, 10, 10, 0.9], [80, 0, 90, 10, 0.8], [50, 0, 60, 8.2, 0.7]])
    ap = AveragePrecision([Trial.of(found, targets, NONE)]).on_all()
    assert ap["AP50"] == ap["AP80"] == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert ap["AP85"] == pytest.approx(51 / 101)


def test_drawing_a_group_twice_is_having_it_twice():
    rng = np.random.default_rng(0)
    scenes = [crowd_scene(rng) for _ in range(6)]
    for found, *_ in scenes:
        found[:, 4] = rng.random(len(found))
    trials, groups = [Trial.of(*scene) for scene in scenes], np.array([0, 0, 1, 2, 2, 2])
    [drawn] = AveragePrecision(trials, groups)(np.array([[2, 1, 0]]))
    repeated = AveragePrecision([*trials[:2], *trials[:3]]).on_all()
    assert drawn == pytest.approx(list(repeated.values()))


def test_no_detections_give_0_and_no_targets_give_nan():
    trials = [Trial.of(np.empty((0, 5)), boxes, NONE) for boxes in (np.ones((1, 4)), NONE)]
    with_target, without = AveragePrecision(trials)(np.array([[1, 1], [0, 2]]))
    assert not with_target.any()
    assert np.isnan(without).all()


def test_each_class_has_its_own_crowds_and_all_share_the_ignored_regions(tmp_path):
    boxes = [
        box(0, 0, 10, 10),
        box(20, 0, 10, 10, category_id=2),
        box(40, 0, 10, 10, category_id=2, iscrowd=1),
        box(60, 0, 10, 10, category_id=3, iscrowd=1),
    ]
    truth = read_annotations(
        coco(tmp_path / "val.json", boxes, categories=["person", "car", "ignore"])
    )
    strays = [[60, 0, 70, 10, 0.9], [40, 0, 50, 10, 0.8]]
    found = {c: {0: np.array([*strays, [x, 0, x + 10, 10, 0.5]])} for c, x in ((1, 0), (2, 20))}
    assert ap_by_class(truth, found) == pytest.approx(dict(person=50, car=100))
