"""Any object detector of Hugging Face's transformers, by its name on the hub or from a folder."""

import inspect
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from widerperson.data.classes import PERSON_NAMES
from widerperson.data.images import Pixels
from widerperson.errors import InputError, some_of
from widerperson.experiments.models.base import Found, Prepared, chosen_device, identity_of
from widerperson.extras import import_extra
from widerperson.plugin.runner.precision import accelerate

log = logging.getLogger(__name__)

PREFIX = "hf:"
_MIN_SCORE = 0.01  # far below where a miss rate is decided
_MAX_ASPECT = 100  # past this an image is a strip, which resizing leaves almost no rows


class HuggingFaceModel:
    """A `Model`. Only architectures that transformers itself has are built: no hub code runs."""

    reads_files = False
    training_images: Sequence[str] = ()
    levels = None

    def __init__(
        self, name: str, precision: str, device: object, input_size: tuple[int, int] | None
    ) -> None:
        self.device = chosen_device(device)
        self._processor, self.network = _load(name)
        if input_size:
            self._processor.size = _resized(self._processor.size, input_size)
        sides = [side for side in dict(self._processor.size).values() if side]
        self.input_size = max(sides), min(sides)
        self.network.to(self.device).eval()
        self.dtype = accelerate(self.network, precision)
        settings = self.network.config
        self._person_labels = _person_labels(settings.id2label, name)
        self._cap = getattr(settings, "num_queries", None) or getattr(
            settings, "num_detection_tokens", None
        )
        if self._cap:
            log.warning(
                f"{PREFIX}{name} has a cap of {self._cap:,} boxes in an image, for all its classes "
                "together, so it misses people in a larger crowd."
            )

    @cached_property
    def identity(self) -> str:
        settings = [self._processor.to_json_string(), self._person_labels, self.dtype]
        return identity_of(self.network, settings)

    def prepare(self, image: Pixels | Path) -> Prepared | None:
        assert not isinstance(image, Path)
        height, width = image.shape[:2]
        if max(height, width) > _MAX_ASPECT * min(height, width):
            return None
        inputs = self._processor(image, return_tensors="pt", input_data_format="channels_last")
        rows, columns = inputs["pixel_values"].shape[2:]
        return Prepared((rows, columns), (inputs, (height, width)))

    @torch.no_grad()
    def find(self, batch: list[Any]) -> list[Found]:
        inputs, sizes_hw = zip(*batch, strict=True)
        joined = {key: torch.cat([each[key] for each in inputs]) for key in inputs[0]}
        outputs = self.network(**{key: each.to(self.device) for key, each in joined.items()})
        finish = self._processor.post_process_object_detection
        # Some keep only the best 100 unless they are told otherwise.
        most = dict(top_k=self._cap) if "top_k" in inspect.signature(finish).parameters else {}
        results = finish(outputs, threshold=_MIN_SCORE, target_sizes=list(sizes_hw), **most)
        return list(map(self._people, results, sizes_hw))

    def _people(self, result: dict[str, torch.Tensor], size_hw: tuple[int, int]) -> Found:
        boxes, scores = (result[key].cpu().double().numpy() for key in ("boxes", "scores"))
        rows = np.column_stack([boxes.clip(0, size_hw[::-1] * 2).round(2), scores])
        rows = rows[np.isin(result["labels"].cpu().numpy(), self._person_labels)]
        return Found(rows[np.argsort(-rows[:, 4], kind="stable")])


def _load(name: str) -> tuple[Any, Any]:
    os.environ["USE_HUB_KERNELS"] = "0"  # a config can name a kernel on the hub, which is code
    transformers = import_extra("transformers", "hf")
    source = str(folder) if (folder := Path(name).expanduser()).is_dir() else name
    try:
        with _quiet(transformers):
            network, loading = transformers.AutoModelForObjectDetection.from_pretrained(
                source,
                trust_remote_code=False,
                attn_implementation="eager",
                dtype=torch.float32,
                output_loading_info=True,
            )
            processor = transformers.AutoImageProcessor.from_pretrained(
                source, trust_remote_code=False
            )
    except Exception as error:  # the hub, the disk and each architecture have errors of their own
        cause = str(error).strip().splitlines()[0].split(". ")[0].rstrip(" .")
        if "custom code" in str(error):
            cause = "it comes with code of its own, which is never run"
        raise InputError(
            f"{PREFIX}{name}: cannot be loaded as one of transformers' object detectors ({cause})."
        ) from error
    if lacking := sorted(loading["missing_keys"]):
        raise InputError(
            f"{PREFIX}{name}: has no weights for {some_of(lacking)}, so it is no trained detector."
        )
    return processor, network


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    """It would list the weights that it has no use for. Those that it lacks are an error here."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)


def _resized(size: Any, input_size: tuple[int, int]) -> Any:
    """A processor's `size`, in the terms that it has."""
    short, long = sorted(input_size)
    if size.get("height"):  # it stretches images to this
        return type(size)(height=short, width=long)
    if size.get("max_height"):
        return type(size)(max_height=long, max_width=long)
    return type(size)(shortest_edge=short, longest_edge=long)


def _person_labels(names: dict[int, str], model: str) -> list[int]:
    """Of `person`, `pedestrian` and their like, the first that the model has."""
    for wanted in PERSON_NAMES:
        if labels := [label for label, name in names.items() if name.strip().lower() == wanted]:
            return labels
    if len(names) > 1:
        raise InputError(
            f"{PREFIX}{model}: has no label named person or pedestrian, only "
            f"{some_of(list(names.values()), shown=10)}. Rename it in its config.json's id2label."
        )
    log.warning("%s%s: its only label, %r, is taken to be people.", PREFIX, model, *names.values())
    return list(names)
