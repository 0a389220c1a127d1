"""One way to run any detector."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, overload

import numpy as np
import PIL.Image
from mmengine.config import Config
from numpy.typing import NDArray
from torch import Tensor

from widerperson.data import Floats
from widerperson.data.images import Pixels, read_rgb
from widerperson.data.images.in_memory import as_rgb
from widerperson.errors import InputError
from widerperson.experiments.models import load_model, with_input_size
from widerperson.experiments.models.base import Found, Prepared, find_in_all
from widerperson.experiments.threads import ahead
from widerperson.files import StrPath
from widerperson.plugin.datasets.batches import usual_batch_size
from widerperson.plugin.models.caps import warn_of_caps

T = TypeVar("T")
Picture = str | Path | PIL.Image.Image | NDArray[Any] | Tensor


class Detector:
    """Detect people in images, with a checkpoint, an exported `.onnx` or a Hugging Face model.

    `Detector("hf:facebook/detr-resnet-50")("street.jpg")` gives a row of `x1 y1 x2 y2 score` for
    each person, in pixels of the upright image, the best first.

    Args:
        precision: `auto`, `mixed` or `full`. By default that of a checkpoint's run, or else `full`.
        config: for a checkpoint that does not describe its model, such as one of mmdet's.
        options: changes to the config, or with none, to the checkpoint's `model`.
        device: such as `cpu` or `cuda:1`. By default the GPU, if there is one.
        input_size: the size that images are resized to fit, as `896` or `(1400, 800)`.
    """

    def __init__(
        self,
        model: StrPath,
        precision: str | None = None,
        *,
        config: Config | StrPath | None = None,
        options: Mapping[str, Any] | None = None,
        device: object = None,
        input_size: int | Sequence[int] | None = None,
    ) -> None:
        options = with_input_size(options, input_size)
        self.model = load_model(model, precision, device, config, options)
        self.device = self.model.device
        self.batch_size = usual_batch_size(self.device.type)

    @overload
    def __call__(self, images: Picture) -> Floats: ...

    @overload
    def __call__(self, images: list[Picture] | tuple[Picture, ...]) -> list[Floats]: ...

    def __call__(self, images: Any) -> Floats | list[Floats]:
        """The rows of an image: a path, a PIL image, or an RGB array or tensor.

        A list of images, or an array of them, gives a list of their rows.
        """
        is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
        found = [each for _, each in self.stream(images if is_batch else [images], self.load)]
        warn_of_caps(each.caps for each in found)
        return [each.people for each in found] if is_batch else found[0].people

    def load(self, image: Picture) -> Pixels | Path:
        """An image as the model's `prepare` takes it."""
        if isinstance(image, str | Path):
            path = Path(image).expanduser()
            return path if self.model.reads_files else read_rgb(path)
        if self.model.reads_files:
            raise InputError("This model has a loader of its own, so it takes only paths of files.")
        if isinstance(image, Tensor):
            values = (image.float() if image.is_floating_point() else image).numpy(force=True)
            is_planar = values.ndim == 3 and len(values) in (1, 3, 4)
            return as_rgb(np.moveaxis(values, 0, 2) if is_planar else values)
        return as_rgb(image)

    def stream(
        self, items: Iterable[T], load: Callable[[T], Pixels | Path | None]
    ) -> Iterator[tuple[T, Found]]:
        """Each item with its people, in order. Images are loaded ahead, and few are held.

        An item for which `load` gives None has nobody.
        """

        def prepare(item: T) -> tuple[T, Prepared | None]:
            return item, None if (image := load(item)) is None else self.model.prepare(image)

        ready = ahead(prepare, items, self.batch_size)
        while window := list(islice(ready, self.batch_size)):
            own, prepared = zip(*window, strict=True)
            yield from zip(own, find_in_all(self.model, prepared), strict=True)
