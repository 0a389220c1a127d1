"""Finding out, before the first step, whether a model would learn ignore regions as background."""

import copy
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData

from widerperson.errors import InputError, some_of
from widerperson.plugin.datasets.dataset import datasets_in

Boxes = Sequence[Sequence[float]]

_EVERYTHING = (-1e5, -1e5, 1e5, 1e5)
_IMAGES = 2  # a batch norm after global pooling fails on one


def require_ignoring(model: Any, dataset: Any) -> None:
    """Refuse a model whose loss does not respond to an ignore region. It is left as it is."""
    if not any(each.has_ignore_regions for each in datasets_in(dataset)):
        return
    with _left_unchanged(model):
        terms = unresponsive_terms(model, dataset[0])
    if terms:
        raise InputError(
            f"This model would learn the data's ignore regions as background: its {some_of(terms)} "
            "does not fall when a region covers the image. A loss must apply the `weight` that it "
            "is given, and a head must leave out the negatives that `in_ignore_region` marks (see "
            "docs/detectors.md). Or set ignore_regions=False in its training dataset, and do not "
            "compare it with detectors that ignore them."
        )


def unresponsive_terms(model: Any, example: dict[str, Any]) -> list[str]:
    """The terms of the loss that teach background and stay high when the whole image is ignored.

    A term teaches background if it is above 0 on an image with nobody in it, and changes when
    somebody is. So a regulariser is not held against a model.
    """
    height, width = example["inputs"].shape[1:]
    person = [(0.4 * width, 0.25 * height, 0.4 * width + 0.2 * height, 0.75 * height)]
    empty, empty_ignored, peopled, peopled_ignored = (
        _losses(model, example, people, regions)
        for people in ([], person)
        for regions in ([], [_EVERYTHING])
    )
    if peopled_ignored == peopled:
        return ["loss"]
    return [
        name
        for name, value in empty.items()
        if 0 < value != peopled.get(name) and empty_ignored.get(name, 0) > value / 2
    ]


@torch.no_grad()
def _losses(model: Any, example: dict[str, Any], people: Boxes, regions: Boxes) -> dict[str, float]:
    example = copy.deepcopy(example)
    sample = example["data_samples"]
    sample.gt_instances, sample.ignored_instances = _instances(people), _instances(regions)
    torch.manual_seed(0)  # so that samplers and dropout draw alike
    batch = pseudo_collate([copy.deepcopy(example) for _ in range(_IMAGES)])
    _, terms = model.parse_losses(model(**model.data_preprocessor(batch), mode="loss"))
    return {
        name: value.item() for name, value in terms.items() if "loss" in name and name != "loss"
    }


def _instances(boxes: Boxes) -> InstanceData:
    xyxy, labels = torch.tensor(boxes).view(-1, 4), torch.zeros(len(boxes), dtype=torch.long)
    return InstanceData(bboxes=xyxy, labels=labels, visible_bboxes=xyxy, has_visible=labels == 0)


@contextmanager
def _left_unchanged(model: torch.nn.Module) -> Iterator[None]:
    """In training mode, after which its statistics and all random generators are put back."""
    buffers = {name: value.clone() for name, value in model.named_buffers()}
    numpy_state, python_state = np.random.get_state(), random.getstate()
    was_training = model.training
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus):
        model.train()
        yield
    model.train(was_training)
    for name, value in model.named_buffers():
        value.copy_(buffers.get(name, value))
    np.random.set_state(numpy_state)
    random.setstate(python_state)
