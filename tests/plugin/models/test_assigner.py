import numpy as np
import pytest
import torch
from torchvision.ops import box_area, box_iou

from tests.builders import random_boxes
from widerperson.plugin.models import overlaps
from widerperson.plugin.models.assigner import NEGATIVE, UNUSED, assign


def codes(candidates, targets=(), ignored=(), match_every_target=True):
    boxes = (
        torch.tensor(np.array(b)).float().view(1, len(b), 4) for b in (candidates, targets, ignored)
    )
    return assign(*boxes, 0.7, 0.3, 0.5, match_every_target)[0][0].tolist()


def test_thresholds():
    candidates = [(0, 0, 10, height) for height in (100, 70, 69, 30, 29)]
    assert codes(candidates, [(0, 0, 10, 100)]) == [1, 1, UNUSED, UNUSED, NEGATIVE]


def test_ignore_regions_hold_in_an_image_with_no_target():
    candidates = [(0, 0, 10, 10), (95, 0, 105, 10), (96, 0, 106, 10)]
    assert codes(candidates, ignored=[(0, 0, 100, 100)]) == [UNUSED, UNUSED, NEGATIVE]


def test_a_positive_inside_an_ignore_region_stays_positive():
    assert codes([(5, 5, 15, 30)], [(5, 5, 15, 30)], [(0, 0, 100, 100)]) == [1]


def test_a_small_person_gets_the_best_anchors_however_poor():
    anchors, person = [(0, 0, 20, 50), (0, 8, 20, 58), (8, 0, 28, 50)], [(4, 10, 12, 30)]
    assert codes(anchors, person) == [1, 1, NEGATIVE]
    assert codes(anchors, person, match_every_target=False) == [NEGATIVE] * 3


def test_two_people_with_one_best_anchor_get_one_each():
    anchors = [(0, 0, 20, 50), (8, 0, 28, 50)]
    assert codes(anchors, [(1, 0, 19, 45), (0, 0, 20, 50)]) == [2, 1]


def test_a_target_that_touches_no_anchor_takes_none():
    assert codes([(0, 0, 20, 50)], [(90, 90, 99, 120)]) == [NEGATIVE]


def test_no_candidates():
    assert codes([], [(0, 0, 20, 50)]) == []


@pytest.mark.parametrize("seed", range(5))
def test_blocks_give_what_the_whole_matrix_gives(seed, monkeypatch):
    monkeypatch.setattr(overlaps, "PAIRS_AT_ONCE", 7 * 3000)
    rng = np.random.default_rng(seed)
    candidates, targets = (torch.tensor(random_boxes(rng, n)).float() for n in (3000, 60))
    best, row = box_iou(candidates, targets).max(dim=1)
    wanted = torch.where(best >= 0.7, row + 1, torch.where(best < 0.3, NEGATIVE, UNUSED))
    assert codes(candidates, targets, match_every_target=False) == wanted.tolist()
    assert set(codes(candidates, targets)) >= set(range(1, 61))


def plain_assign(candidates, targets, ignored):
    """The rule in words, one box at a time, on the whole matrix."""
    ious = box_iou(candidates, targets).numpy()
    low = torch.maximum(candidates[:, None, :2], ignored[:, :2])
    high = torch.minimum(candidates[:, None, 2:], ignored[:, 2:])
    covered = ((high - low).clamp(min=0).prod(dim=2) / box_area(candidates)[:, None]).numpy()
    found = []
    for own, shares in zip(ious, covered, strict=True):
        is_a_best = ((own >= ious.max(axis=0) * (1 - 1e-4)) & (own > 0)).any()
        if own.max() >= 0.7 or is_a_best:
            found.append(int(own.argmax()) + 1)
        else:
            found.append(UNUSED if own.max() >= 0.3 or (shares >= 0.5).any() else NEGATIVE)
    taken = set()
    for target in np.argsort(-ious.max(axis=0), kind="stable"):
        ranked = np.argsort(-ious[:, target])[: np.count_nonzero(ious[:, target])]
        for row in [row for row in ranked if row not in taken][:1]:
            found[row] = target + 1
            taken.add(row)
    return found


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_a_plain_reference_on_random_crowds(seed, monkeypatch):
    """Half of the people stand close behind another, and so want the same candidates."""
    monkeypatch.setattr(overlaps, "PAIRS_AT_ONCE", 7 * 600)
    rng = np.random.default_rng(seed)
    people = random_boxes(rng, 40)
    crowd = np.vstack([people, people + rng.normal(0, 1, people.shape)])
    boxes = [random_boxes(rng, 600), crowd, random_boxes(rng, seed, heights=(100, 200))]
    assert codes(*boxes) == plain_assign(*(torch.tensor(each).float() for each in boxes))
