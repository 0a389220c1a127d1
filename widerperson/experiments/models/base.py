"""What `Detector` needs of a model."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmengine.device import get_device
from torch import nn

from widerperson.data import Floats, Ints
from widerperson.data.images import Levels, Pixels
from widerperson.errors import InputError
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


class Model(ABC):
    device: torch.device
    dtype: torch.dtype | None = None  # of its convolutions; None for float32
    input_size: tuple[int, int] | None  # that images are resized to fit, if it has one
    parameters: int | None  # how many it has, if that is known
    reads_files = False  # it has a loader of its own, such as for RAW frames, and takes no pixels
    sees_mosaics = False
    levels: Levels | None = None  # black and white of the deep images that it was trained on
    threshold: float | None = None  # the score with the best F1 on its validation split

    @cached_property
    def seen(self) -> SeenImages:
        """What it remembers of its training images."""
        return SeenImages()

    @property
    @abstractmethod
    def identity(self) -> str:
        """A hash of the weights and of all the settings that change the boxes."""

    @abstractmethod
    def prepare(self, image: Pixels | Path) -> Prepared | None:
        """From RGB, or from a file if it `reads_files`. None if resizing would leave no pixels.

        It may be called from another thread than `find`.
        """

    @abstractmethod
    def find(self, batch: list[Any]) -> list[Found]:
        """From the `content` of images of one shape."""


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
