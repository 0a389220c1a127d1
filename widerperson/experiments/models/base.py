"""What `Detector` needs of a model."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from mmengine.device import get_device
from torch import nn

from widerperson.data import Floats, Ints
from widerperson.data.images import Levels, Pixels
from widerperson.errors import InputError
from widerperson.plugin.datasets.batches import like_batches
from widerperson.plugin.runner.seen import SeenImages


class Found(NamedTuple):
    """In one image."""

    people: Floats  # rows of x1 y1 x2 y2 score, in pixels of the original image, the best first
    caps: Sequence[str] = ()  # a phrase for each of the model's limits that the image reached
    every_class: tuple[Floats, Ints] | None = None  # all rows and their labels, if it has several
    seconds: float = 0  # that the model took, from its input to the boxes
    least_px: float = 0  # as in `Prepared`
    height_px: int = 0


class Prepared(NamedTuple):
    """An image as a model's input. Those of one `shape` can share a batch."""

    shape: tuple[int, int]
    content: Any
    least_px: float = 0  # how tall a person must be in the original image to be found; 0 if unknown
    height_px: int = 0  # of that image


class Model(Protocol):
    device: torch.device
    dtype: torch.dtype | None  # of its convolutions; None for float32
    reads_files: bool  # it has a loader of its own, such as one for RAW frames, and takes no pixels

    @property
    def input_size(self) -> tuple[int, int] | None:
        """The size that images are resized to fit, if it has one."""

    @property
    def levels(self) -> Levels | None:
        """Black and white of the deep images that it was trained on."""

    @property
    def seen(self) -> SeenImages:
        """What it remembers of its training images."""

    @property
    def threshold(self) -> float | None:
        """The score with the best F1 on its validation split, if it remembers one."""

    @property
    def parameters(self) -> int | None:
        """How many it has, if that is known."""

    @property
    def identity(self) -> str:
        """A hash of the weights and of all the settings that change the boxes."""

    def prepare(self, image: Pixels | Path) -> Prepared | None:
        """From RGB, or from a file if it `reads_files`. None if resizing would leave no pixels.

        It may be called from another thread than `find`.
        """

    def find(self, batch: list[Any]) -> list[Found]:
        """From the `content` of images of one shape."""


def find_in_all(model: Model, images: Sequence[Prepared | None]) -> list[Found]:
    """In batches of one shape, so that each image gets the boxes that it would get alone."""
    found = [Found(np.empty((0, 5)))] * len(images)
    inputs = {at: each for at, each in enumerate(images) if each}
    for batch in like_batches(inputs, [each.shape for each in inputs.values()], len(images)):
        started = perf_counter()
        results = model.find([inputs[at].content for at in batch])
        seconds = (perf_counter() - started) / len(batch)
        for at, result in zip(batch, results, strict=True):
            least_px, height_px = inputs[at][2:]
            found[at] = result._replace(seconds=seconds, least_px=least_px, height_px=height_px)
    return found


def device_name(name: object) -> str:
    """A number is that of a GPU."""
    return f"cuda:{name}" if str(name).isdecimal() else str(name)


def chosen_device(name: object) -> torch.device:
    """By default the GPU, if there is one."""
    try:
        device = torch.device(device_name(get_device() if name is None else name))
        torch.empty(1, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0].split(". ")[0]
        raise InputError(f"The device {name} cannot be used ({cause}).") from None
    return device


def parameters_of(network: nn.Module) -> int:
    return sum(weights.numel() for weights in network.parameters())


def identity_of(network: nn.Module, settings: list[Any]) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for weights in network.state_dict().values():
        digest.update(weights.cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
