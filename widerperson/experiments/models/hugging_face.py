"""Any object detector of Hugging Face's transformers, by its name on the hub or from a folder."""

import inspect
import logging
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from widerperson.data.images import Pixels
from widerperson.experiments.models.base import (
    Found,
    Model,
    Prepared,
    chosen_device,
    identity_of,
    parameters_of,
)
from widerperson.plugin.models.hugging_face.loading import (
    PREFIX,
    nearest_taken,
    person_labels,
    queries_setting,
    read_network,
    read_processor,
)
from widerperson.plugin.runner.precision import accelerate

log = logging.getLogger(__name__)

_MIN_SCORE = 0.01  # far below where a miss rate is decided
_MAX_ASPECT = 100  # past this an image is a strip, and stretching it shows nobody
_LEAST_SIDE_PX = 16  # one patch; a strip that is resized to less has nobody either


class HuggingFaceModel(Model):
    """Only architectures that transformers itself has are built: no hub code runs."""

    input_size: tuple[int, int]

    def __init__(
        self, name: str, precision: str, device: object, input_size: tuple[int, int] | None
    ) -> None:
        self.device = chosen_device(device)
        self.network, self._processor = read_network(name), read_processor(name)
        settings, self.parameters = self.network.config, parameters_of(self.network)
        if input_size:
            self._resize_to(input_size)
        sides = [side for side in dict(self._processor.size).values() if side]
        self.input_size = max(sides), min(sides)
        self.network.to(self.device).eval()
        self.dtype = accelerate(self.network, precision)
        self._person_labels = person_labels(settings.id2label, PREFIX + name)
        self._cap = getattr(settings, queries_setting(settings), None)
        if self._cap:
            log.warning(
                f"{PREFIX}{name} has a cap of {self._cap:,} boxes in an image, for all its classes "
                "together, so it misses people in a larger crowd."
            )

    @cached_property
    def identity(self) -> str:
        settings = [self._processor.to_json_string(), self._person_labels, self.dtype]
        if getattr(self._processor, "pad_size", None):
            settings.append("boxes are fractions of the padded image")
        return identity_of(self.network, settings)

    def prepare(self, image: Pixels | Path) -> Prepared | None:
        assert not isinstance(image, Path)
        aspect = max(image.shape[:2]) / min(image.shape[:2])
        is_stretched = self._processor.size.get("height")
        if aspect > (_MAX_ASPECT if is_stretched else self.input_size[0] / _LEAST_SIDE_PX):
            return None
        process = partial(
            self._processor, image, return_tensors="pt", input_data_format="channels_last"
        )
        inputs = process()
        own_hw = tuple(inputs["pixel_values"].shape[2:])
        if (taken_hw := nearest_taken(self.network.config, own_hw)) != own_hw:
            size = dict(height=taken_hw[0], width=taken_hw[1])
            inputs = process(size=size, pad_size=size, do_resize=True)
        return Prepared(taken_hw, (inputs, image.shape[:2]))

    @torch.no_grad()
    def find(self, batch: list[Any]) -> list[Found]:
        inputs, sizes_hw = zip(*batch, strict=True)
        joined = {key: torch.cat([each[key] for each in inputs]) for key in inputs[0]}
        outputs = self.network(**{key: each.to(self.device) for key, each in joined.items()})
        finish = self._processor.post_process_object_detection
        # Some keep only the best 100 unless they are told otherwise.
        most = dict(top_k=self._cap) if "top_k" in inspect.signature(finish).parameters else {}
        padded_hw = list(map(_padded_hw, inputs, sizes_hw))
        results = finish(outputs, threshold=_MIN_SCORE, target_sizes=padded_hw, **most)
        return list(map(self._people, results, sizes_hw))

    def _resize_to(self, input_size: tuple[int, int]) -> None:
        """In the processor's own way: stretched, fitted into a square, or fitted as it is."""
        processor, settings = self._processor, self.network.config
        short, long = sorted(input_size)
        as_size, pads = type(processor.size), getattr(processor, "pad_size", None)
        is_stretched = processor.size.get("height")
        height, width = nearest_taken(settings, (short if is_stretched else long, long))
        if is_stretched:
            processor.size = as_size(height=height, width=width)
        elif pads or processor.size.get("max_height"):
            processor.size = as_size(max_height=height, max_width=width)
        else:
            processor.size = as_size(shortest_edge=short, longest_edge=long)
        if pads:
            processor.pad_size = as_size(height=height, width=width)
        processor.do_resize = True
        settings.anchor_image_size = None  # with one, anchors are made once, for that size only

    def _people(self, result: dict[str, torch.Tensor], size_hw: tuple[int, int]) -> Found:
        boxes, scores = (result[key].cpu().double().numpy() for key in ("boxes", "scores"))
        rows = np.column_stack([boxes.clip(0, size_hw[::-1] * 2).round(2), scores])
        rows = rows[np.isin(result["labels"].cpu().numpy(), self._person_labels)]
        return Found(rows[np.argsort(-rows[:, 4], kind="stable")])


def _padded_hw(inputs: Any, size_hw: tuple[int, int]) -> tuple[float, float]:
    """An image with its padding, in its own pixels. A model learns boxes as fractions of that."""
    if "pixel_mask" not in inputs:
        return size_hw
    [mask] = inputs["pixel_mask"].double()
    return size_hw[0] / mask[:, 0].mean().item(), size_hw[1] / mask[0].mean().item()
