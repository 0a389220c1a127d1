"""Batches for testing, in which no image is padded more than it would be alone."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import mmcv
import numpy as np
from mmcv.transforms import Resize
from mmdet.registry import DATA_SAMPLERS
from torch.utils.data import Sampler

T = TypeVar("T")

_MOST_PIXELS = 4 * 1400 * 800  # in a batch, which bounds its memory


def usual_batch_size(device_type: str) -> int:
    """On a CPU, a larger batch only falls out of the cache."""
    return 8 if device_type == "cuda" else 1


def like_batches(
    items: Iterable[T], shapes: Iterable[tuple[int, int]], size: int
) -> Iterator[list[T]]:
    """Lists of up to `size` items of one shape.

    >>> list(like_batches("abcd", [(4, 3), (3, 4), (4, 3), (4, 3)], 2))
    [['a', 'c'], ['b'], ['d']]
    """
    waiting: dict[Hashable, list[T]] = {}
    for item, shape in zip(items, shapes, strict=True):
        (batch := waiting.setdefault(shape, [])).append(item)
        if len(batch) == size or (len(batch) + 1) * shape[0] * shape[1] > _MOST_PIXELS:
            yield waiting.pop(shape)
    yield from waiting.values()


def padded(size: Sequence[int], divisor: int) -> tuple[int, int]:
    first, second = (-(-side // divisor) * divisor for side in size)
    return first, second


@DATA_SAMPLERS.register_module()
class LikeShapesBatchSampler(Sampler[list[int]]):
    """Batches of a `PedestrianDataset`'s images that have one size after resizing and padding.

    Padding changes a network's output near the edges, so mixed sizes would change the boxes.
    """

    def __init__(self, sampler: Any, batch_size: int, pad_size_divisor: int = 1) -> None:
        self.sampler, dataset = sampler, sampler.dataset
        indices = list(sampler)
        resizes = [step for step in dataset.pipeline.transforms if "Resize" in type(step).__name__]
        scale = resizes[0].scale if len(resizes) == 1 and _is_fitting(resizes[0]) else None
        sizes = [(each["width"], each["height"]) for each in map(dataset.get_data_info, indices)]
        if scale:
            sizes = [padded(mmcv.rescale_size(size, scale), pad_size_divisor) for size in sizes]
        turns = list(like_batches(range(len(indices)), sizes, batch_size))
        self._batches = [[indices[at] for at in batch] for batch in turns]
        self._places = np.argsort(np.concatenate(turns))

    def in_dataset_order(self, results: list[T]) -> list[T]:
        """From one result for each image, in the order of the batches."""
        return [results[at] for at in self._places]

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self._batches)

    def __len__(self) -> int:
        return len(self._batches)


def _is_fitting(step: Any) -> bool:
    return isinstance(step, Resize) and step.keep_ratio and bool(step.scale)
