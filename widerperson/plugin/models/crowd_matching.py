"""Which cells of the crowd detector learn which person, for a whole batch at once.

The cost and the number of cells are RTMDet's (Lyu et al., 2022). Unlike there, each person first
gets one cell to themselves, and no shape depends on a value, so nothing waits for the device.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmdet.structures import SampleList
from torch import Tensor, nn

from widerperson.errors import InputError
from widerperson.plugin.models import overlaps

NOBODY = -1
_CANDIDATES = 13  # cells that a person may get
_IOU_WEIGHT = 3
_FREE_RADIUS = 3  # in cells: past it, each further one from the centre costs ten times as much
_OUTSIDE_COST = 1000  # so a cell outside the box is a last resort, as for a very thin person


@dataclass(frozen=True)
class Matches:
    """What the n cells of a batch predict, and what they are to learn."""

    samples: SampleList
    logits: Tensor  # (images, n)
    boxes: Tensor  # (images, n, 4), and then any further boxes of a subclass
    cells: Tensor  # (n, 3): x, y and stride
    people: Tensor  # (images, m, 4), filled up with boxes of no area
    rows: Tensor  # (images, n): each cell's row in `people`, or NOBODY
    wanted: Tensor  # (images, n, 4): that person's box. For NOBODY it means nothing.
    quality: Tensor  # (images, n): the IoU with it, which the score learns; 0 for NOBODY
    is_used: Tensor  # (images, n): False for a negative in an ignore region
    total: Tensor  # the sum of `quality`, at least 1, by which each loss is divided

    def targets(self, name: str) -> Tensor:
        """A field of `gt_instances`, for each cell's person, as `wanted` is of `bboxes`."""
        if name not in (fields := self.samples[0].gt_instances.keys()):
            raise InputError(f"The targets have no {name!r}, only {', '.join(sorted(fields))}.")
        values = overlaps.stacked([sample.gt_instances.get(name) for sample in self.samples])
        return of_cells(values, self.rows)

    def mean(self, loss: nn.Module, predicted: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
        """A loss like mmdet's, of (images, n, k) against the same, with a weight for each cell."""
        each = loss(predicted.flatten(0, 1), wanted.flatten(0, 1), reduction_override="none")
        if each.shape[:1] != (weights.numel(),):
            raise InputError(
                f"{type(loss).__name__} must give a value for each row when it is called with "
                f"reduction_override='none'. It gave the shape {tuple(each.shape)}."
            )
        return (each.reshape(*weights.shape, -1).sum(dim=2) * weights).sum() / self.total


def of_cells(values: Tensor, rows: Tensor) -> Tensor:
    """From a value for each person, (images, m, ...), to one for each cell, (images, n, ...)."""
    return values[torch.arange(len(rows), device=rows.device)[:, None], rows.clamp(min=0)]


@torch.no_grad()
def match(logits: Tensor, boxes: Tensor, cells: Tensor, people: Tensor) -> Tensor:
    """For each cell, the row of its person or `NOBODY`: (images, n).

    Args:
        logits: (images, n), the predicted scores.
        boxes: (images, n, 4), the predicted boxes.
        cells: (n, 3), each cell's x, y and stride in pixels.
        people: (images, m, 4). A box with no area is filling, and gets no cell.
    """
    step = max(1, overlaps.PAIRS_AT_ONCE // logits.numel())
    blocks = [_candidates(logits, boxes, cells, block) for block in people.split(step, dim=1)]
    costs, places, counts = (torch.cat(column, dim=1) for column in zip(*blocks, strict=True))
    is_person = overlaps.areas(people) > 0
    ranks = torch.arange(places.shape[2], device=places.device)
    shared = _cheapest_bidders(costs, places, (ranks < counts) & is_person[..., None], len(cells))
    own = _one_cell_each(costs, places, is_person, len(cells))
    return torch.where(own == NOBODY, shared, own)


def _candidates(
    logits: Tensor, boxes: Tensor, cells: Tensor, people: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each person's cheapest costs and their cells, (images, m, k), and how many to take."""
    iou, logits = overlaps.ious(people, boxes), logits[:, None]
    x, y, stride = cells.T
    # The centre is that of the part within the maps, as a whole box may leave the image.
    limits = cells[:, :2].amax(dim=0).repeat(2)
    left, top, right, bottom = people.clamp(min=0).minimum(limits)[..., None].unbind(2)
    distance = torch.hypot(x - (left + right) / 2, y - (top + bottom) / 2) / stride
    is_outside = (x < left) | (x > right) | (y < top) | (y > bottom)
    cost = (F.softplus(logits) - logits * iou) * (iou - logits.sigmoid()).square()
    cost -= _IOU_WEIGHT * (iou + 1e-7).log()
    cost += 10 ** (distance - _FREE_RADIUS).clamp(max=6)
    cost += is_outside * _OUTSIDE_COST * stride * distance
    count = min(_CANDIDATES, len(cells))
    costs, places = cost.topk(count, dim=2, largest=False)
    return costs, places, iou.topk(count, dim=2).values.sum(dim=2, keepdim=True).floor()


def _cheapest_bidders(costs: Tensor, places: Tensor, bids: Tensor, cells: int) -> Tensor:
    """For each cell, the person who bids for it at the lowest cost; on a tie, the last."""
    people = torch.arange(costs.shape[1], device=costs.device)[:, None].expand_as(costs).flatten(1)
    costs, places, bids = costs.flatten(1), places.flatten(1), bids.flatten(1)
    lowest = costs.new_full((len(costs), cells), torch.inf)
    lowest.scatter_reduce_(1, places, costs.masked_fill(~bids, torch.inf), "amin")
    winners = people.masked_fill(~bids | (costs > lowest.gather(1, places)), NOBODY)
    return places.new_full(lowest.shape, NOBODY).scatter_reduce_(1, places, winners, "amax")


def _one_cell_each(costs: Tensor, places: Tensor, is_person: Tensor, cells: int) -> Tensor:
    """In each round, whoever has no cell yet bids for their next cheapest, if that is free."""
    owners = places.new_full((len(places), cells), NOBODY)
    people = torch.arange(places.shape[1], device=places.device)[:, None]
    is_waiting = is_person[..., None]
    for cost, place in zip(costs.split(1, dim=2), places.split(1, dim=2), strict=True):
        is_free = owners[..., None].gather(1, place) == NOBODY
        owners = owners.maximum(_cheapest_bidders(cost, place, is_waiting & is_free, cells))
        is_waiting = is_waiting & (owners[..., None].gather(1, place) != people)
    return owners
