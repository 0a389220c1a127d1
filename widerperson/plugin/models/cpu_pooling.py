"""RoIPool for a CPU, with the values of torchvision's, which works there a number at a time.

Proposals crowd round the same people, so most of their bins are repeats. Each distinct bin is
pooled once, for all its channels together, as the greatest of four entries in tables of running
maxima. A value carries its cell's number in its lowest bits, which the backward pass needs.
"""

from typing import Any

import torch
from torch import Tensor

# For each type of features: one with spare bits, and the integer of that one's size.
_WIDER = {
    torch.bfloat16: (torch.float32, torch.int32, 16),
    torch.float32: (torch.float64, torch.int64, 29),
}
_MOST_TABLE_BYTES = 2**28


def roi_pool(features: Tensor, rois: Tensor, size: int, stride: int) -> Tensor | None:
    """Shape (rois, channels, size, size), channels last. None where torchvision's is the better."""
    images, channels, height, width = features.shape
    if features.dtype not in _WIDER or not len(rois) or not rois.isfinite().all():
        return None
    bins, repeats = _distinct_bins(rois, size, stride, height, width)
    levels = (bins[:, 3:] - bins[:, 1:3]).clamp(min=1).log2().long()
    tables = int((levels.amax(dim=0) + 1).prod())
    is_numbered = images * height * width <= 2 ** _WIDER[features.dtype][2]
    if (
        not is_numbered
        or 2 * tables * features.numel() * features.element_size() > _MOST_TABLE_BYTES
    ):
        return None
    pooled = _Pooling.apply(features.permute(0, 2, 3, 1), bins, levels, repeats)
    return pooled.view(len(rois), size, size, channels).permute(0, 3, 1, 2)


def _distinct_bins(
    rois: Tensor, size: int, stride: int, height: int, width: int
) -> tuple[Tensor, Tensor]:
    """Rows of `image x1 y1 x2 y2` in cells, and for each bin of each RoI, its row."""
    corners = rois[:, 1:] * (1 / stride)
    corners = (corners.abs() + 0.5).floor() * corners.sign()  # halves round away from 0, as in C
    starts = corners[:, :2, None]
    edges = torch.arange(size + 1) * ((corners[:, 2:, None] - starts + 1).clamp(min=1) / size)
    limits = torch.tensor([[width], [height]])
    lows, highs = (
        (each + starts).long().clamp(min=0).minimum(limits)
        for each in (edges[..., :-1].floor(), edges[..., 1:].ceil())
    )
    base = max(height, width) + 1
    spans = lows * base**2 + highs  # in x and in y, with a digit left between for the other
    keys = rois[:, :1, None].long() * base**4 + spans[:, 0, None] * base + spans[:, 1, :, None]
    keys, repeats = keys.flatten().unique(return_inverse=True)
    digits = keys[:, None] // base ** torch.arange(4, -1, -1)
    return torch.cat([digits[:, :1], digits[:, 1:] % base], dim=1), repeats


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cells: Tensor, bins: Tensor, levels: Tensor, repeats: Tensor) -> Tensor:
        ctx.shape, is_empty = cells.shape, (bins[:, 3:] <= bins[:, 1:3]).any(dim=1)
        if not ctx.needs_input_grad[0]:
            greatest = _greatest(cells, bins, levels)
        else:
            wider, integer, bits = _WIDER[cells.dtype]
            last = 2**bits - 1  # counted down, so that of equal values the first is the greatest
            numbers = last - torch.arange(cells[..., 0].numel(), dtype=integer)
            marked = cells.to(wider).view(integer) | numbers.view(*cells.shape[:3], 1)
            marked = _greatest(marked.view(wider), bins, levels).view(integer)
            ctx.save_for_backward(last - (marked & last), is_empty, repeats)
            greatest = (marked & ~last).view(wider).to(cells.dtype)
        greatest[is_empty] = 0
        return greatest.index_select(0, repeats)

    @staticmethod
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, None, None, None]:
        sources, is_empty, repeats = ctx.saved_tensors
        by_bin = torch.zeros(sources.shape).index_add_(0, repeats, gradients.float())
        by_bin[is_empty] = 0
        by_cell = torch.zeros(ctx.shape).flatten(0, 2).scatter_add_(0, sources.long(), by_bin)
        return by_cell.view(ctx.shape).to(gradients.dtype), None, None, None


def _greatest(cells: Tensor, bins: Tensor, levels: Tensor) -> Tensor:
    """Of each bin's cells, by channel. `levels` are the powers of two that fit its sides."""
    images, height, width, channels = cells.shape
    across, down = (levels.amax(dim=0) + 1).tolist()
    # An entry is the greatest in the window of 2**j rows and 2**i columns that starts at its cell.
    tables = cells.new_empty(down, across, images, height, width, channels)
    tables[0, 0] = cells
    for i in range(1, across):
        _double(tables[0, i - 1], tables[0, i], 2 ** (i - 1), axis=-2)
    for j in range(1, down):
        _double(tables[j - 1], tables[j], 2 ** (j - 1), axis=-3)
    limits = torch.tensor([width - 1, height - 1])
    ends = (bins[:, 1:3].minimum(limits), (bins[:, 3:] - 2**levels).clamp(min=0))
    planes = ((levels[:, 1] * across + levels[:, 0]) * images + bins[:, 0]) * height
    first, *others = ((planes + y[:, 1]) * width + x[:, 0] for y in ends for x in ends)
    greatest = (entries := tables.view(-1, channels)).index_select(0, first)
    for rows in others:
        torch.maximum(greatest, entries.index_select(0, rows), out=greatest)
    return greatest


def _double(narrow: Tensor, wide: Tensor, step: int, axis: int) -> None:
    """Fill `wide` with windows twice as long. Those that would leave the map are never used."""
    count = narrow.shape[axis] - step
    halves = (narrow.narrow(axis, start, count) for start in (0, step))
    torch.maximum(*halves, out=wide.narrow(axis, 0, count))
    wide.narrow(axis, count, step).copy_(narrow.narrow(axis, count, step))
