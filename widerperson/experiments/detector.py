"""One way to run any detector."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar, overload

import numpy as np
import PIL.Image
from mmengine.config import Config
from numpy.typing import NDArray
from torch import Tensor

from rawlight import Frame
from rawlight.photos.depth import checked_levels
from widerperson.data import Annotations, Floats
from widerperson.data.images import Pixels, check_levels, read_rgb
from widerperson.data.images.in_memory import as_rgb
from widerperson.data.searching import is_one_split
from widerperson.errors import InputError
from widerperson.experiments.models import MmdetModel, load_model, short_name
from widerperson.experiments.models.base import Found, Prepared
from widerperson.experiments.threads import ahead
from widerperson.files import StrPath
from widerperson.plugin.datasets.batches import like_batches, usual_batch_size
from widerperson.plugin.datasets.dataset import LEAST_PX
from widerperson.plugin.datasets.split import Split
from widerperson.plugin.models.caps import warn_of_caps
from widerperson.plugin.runner.precision import name_of

log = logging.getLogger(__name__)

USUAL_THRESHOLD = 0.5

T = TypeVar("T")
Picture = str | Path | PIL.Image.Image | NDArray[Any] | Tensor
Loaded = Pixels | Path | Frame


class Detector:
    """Detect people in images, with a checkpoint, an exported `.onnx` or a Hugging Face model.

    `Detector("hf:facebook/detr-resnet-50")("street.jpg")` gives a row of `x1 y1 x2 y2 score` for
    each person, in pixels of the upright image, the best first. Its `threshold` is the score
    that had the best F1 when the model was validated, or None.

    Args:
        precision: `auto`, `mixed` or `full`. By default that of a checkpoint's run, or else `full`.
        config: for a checkpoint that does not describe its model, such as one of mmdet's.
        options: changes to the config, or with none, to the checkpoint's `model`.
        device: such as `cpu` or `cuda:1`. By default the GPU, if there is one.
        input_size: the size that images are resized to fit, as `896` or `(1400, 800)`.
        levels: black and white, for images of more than 8 bits. By default those of its training.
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
        levels: Sequence[float] | None = None,
    ) -> None:
        options = dict(options or {}) | ({} if input_size is None else dict(input_size=input_size))
        self.model = own = load_model(model, precision, device, config, options)
        self.name, self.device, self.precision = short_name(model), own.device, name_of(own.dtype)
        self.input_size, self.reads_files = own.input_size, own.reads_files
        self.levels = checked_levels(levels) if levels else own.levels
        self.sees_mosaics = own.sees_mosaics
        self.threshold, self.parameters = own.threshold, own.parameters
        self.batch_size = usual_batch_size(self.device.type)

    @property
    def identity(self) -> str:
        """A hash of the weights and of the model's settings that change the boxes."""
        return self.model.identity

    @overload
    def __call__(self, images: Picture) -> Floats: ...

    @overload
    def __call__(self, images: list[Picture] | tuple[Picture, ...]) -> list[Floats]: ...

    def __call__(self, images: Any) -> Floats | list[Floats]:
        """The rows of an image: a path, a PIL image, or an RGB array or tensor.

        A list of images, or an array of them, gives a list of their rows.
        """
        is_batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
        pictures = list(map(_without_torch, images if is_batch else [images]))
        check_levels([] if self.reads_files else pictures, self.levels)
        found = [each for _, each in self.stream(pictures, self.load)]
        warn_of_limits(found)
        return [each.people for each in found] if is_batch else found[0].people

    def split_to_read(self, data_root: StrPath, split: str | None) -> str | None:
        """`split`, unless the images to score were held out from the only one that there is."""
        is_held_out = (
            self.model.seen.hold_out and split in (None, "val") and is_one_split(data_root)
        )
        return "train" if is_held_out else split

    def require_unseen(
        self, truth: Annotations, split: str | None = None
    ) -> tuple[Annotations, int]:
        """The images to score, and how many of them the model was trained on.

        It refuses those unless `split`, as the user gave it, says `train`. Of a dataset that was
        trained on with `hold_out`, it gives the share that was held out.
        """
        return self.model.seen.require_unseen(Split(truth, self.sees_mosaics), split)

    def load(self, image: Picture) -> Pixels | Path:
        """An image as `prepare` takes it."""
        if isinstance(image, str | Path):
            path = Path(image).expanduser()
            return path if self.reads_files else read_rgb(path, self.levels)
        if self.reads_files:
            raise InputError("This model has a loader of its own, so it takes only paths of files.")
        return as_rgb(_without_torch(image), self.levels)

    def prepare(self, image: Loaded | None) -> Prepared | None:
        """The model's input, on any thread. A `Frame` is for a model that `sees_mosaics`."""
        if isinstance(image, Frame):
            assert isinstance(self.model, MmdetModel)
            return self.model.prepare_frame(image)
        prepared = None if image is None else self.model.prepare(image)
        if prepared and self.input_size and isinstance(image, np.ndarray):
            shrinking = max(np.divide(sorted(image.shape[:2]), sorted(self.input_size)))
            return prepared._replace(least_px=LEAST_PX * shrinking, height_px=len(image))
        return prepared

    def find(self, images: Sequence[Prepared | None]) -> list[Found]:
        """In batches of one shape, so each gets the boxes that it would get alone.

        None has nobody.
        """
        found = [Found(np.empty((0, 5)))] * len(images)
        inputs = {at: each for at, each in enumerate(images) if each}
        for batch in like_batches(inputs, [each.shape for each in inputs.values()], len(images)):
            started = perf_counter()
            results = self.model.find([inputs[at].content for at in batch])
            seconds = (perf_counter() - started) / len(batch)
            for at, result in zip(batch, results, strict=True):
                least_px, height_px = inputs[at][2:]
                found[at] = result._replace(seconds=seconds, least_px=least_px, height_px=height_px)
        return found

    def stream(
        self, items: Iterable[T], load: Callable[[T], Loaded | None]
    ) -> Iterator[tuple[T, Found]]:
        """Each item with its people, in order. Images are loaded ahead, and few are held.

        An item for which `load` gives None has nobody.
        """
        ready = ahead(lambda item: (item, self.prepare(load(item))), items, self.batch_size)
        while window := list(islice(ready, self.batch_size)):
            own, prepared = zip(*window, strict=True)
            yield from zip(own, self.find(prepared), strict=True)


def chosen_threshold(given: float | None, remembered: float | None) -> float:
    """The user's, or else the one that a model remembers. It says which, unless one is given."""
    if given is not None:
        return given
    if remembered is None:
        log.info(f"This model remembers no score threshold, so {USUAL_THRESHOLD} is used.")
        return USUAL_THRESHOLD
    log.info(f"The score threshold is {remembered:.4g}, which had the best F1 in validation.")
    return remembered


def warn_of_limits(found: Iterable[Found]) -> None:
    """Say where people may have been missed for a cap, or because the images were shrunk."""
    images = list(found)
    warn_of_caps(each.caps for each in images)
    if shrunk := [each for each in images if each.least_px > 2 * LEAST_PX]:
        worst = max(shrunk, key=lambda each: each.least_px / each.height_px)
        log.log(
            logging.WARNING if worst.least_px > worst.height_px / 8 else logging.INFO,
            f"An image that is {worst.height_px:,} px high was shrunk so far that a person in it "
            f"must be about {worst.least_px:,.0f} px tall to be found. A larger input size finds "
            "smaller people.",
        )


def _without_torch(image: Picture) -> Any:
    """A tensor as an array of (rows, columns, channels)."""
    if not isinstance(image, Tensor):
        return image
    values = (image.float() if image.is_floating_point() else image).numpy(force=True)
    return np.moveaxis(values, 0, 2) if values.ndim == 3 and len(values) in (1, 3, 4) else values
