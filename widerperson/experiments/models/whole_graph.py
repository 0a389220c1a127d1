"""A detector with its resizing and normalisation as one module, for `export`."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from torch import Tensor, nn

from widerperson.errors import InputError
from widerperson.experiments.models.mmdet_model import MmdetModel
from widerperson.plugin.datasets.input_size import size_pair


class WholeGraph(nn.Module):
    """From RGB, uint8 of (height, width, 3), to `xyxy` boxes in its pixels and their scores."""

    def __init__(self, model: MmdetModel, source: object) -> None:
        super().__init__()
        self.network = model.network
        self.input_size = _input_size(model, source)
        settings = getattr(self.network, "test_cfg", None) or {}
        self.final_settings = settings.get("rcnn", settings)
        self._is_rgb = model.model_config.data_preprocessor.get("bgr_to_rgb", False)
        self._find = self._finder(source)
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        planes, size_wh = self.resized(image), _size_wh(image)
        resized_wh = self._resized_wh(size_wh)
        boxes, scores = self._find(self._normalised(planes, resized_wh), resized_wh.float())
        return boxes * (size_wh.float() / resized_wh.float()).repeat(2), scores

    def resized(self, image: Tensor) -> Tensor:
        """Shape (1, 3, height, width). It is within one grey level of what mmdet's step gives."""
        width, height = self._resized_wh(_size_wh(image))
        size_hw: Any = (height, width)  # tensors, so that the graph has no fixed size
        planes = F.interpolate(image.permute(2, 0, 1)[None].float(), size_hw, mode="bilinear")
        return (planes + 0.5).floor()

    def _resized_wh(self, size_wh: Tensor) -> Tensor:
        """In whole numbers throughout: OpenVINO takes any tensor that leads to a size for such."""
        by_long, by_short = (
            (2 * size_wh * limit + side) // (2 * side)  # size_wh * limit / side, rounded
            for limit, side in zip(self.input_size, (size_wh.max(), size_wh.min()), strict=True)
        )
        return by_long.minimum(by_short).clamp(min=1)

    def _normalised(self, rgb: Tensor, size_wh: Tensor) -> Tensor:
        settings = self.network.data_preprocessor
        planes = rgb if self._is_rgb else rgb.flip(1)
        if settings._enable_normalize:
            planes = (planes - settings.mean) / settings.std
        divisor = settings.pad_size_divisor
        right, below = (size_wh + divisor - 1) // divisor * divisor - size_wh
        return F.pad(planes, (0, right, 0, below), value=settings.pad_value)

    def _finder(self, source: object) -> Any:
        """A detector's own `find`. mmdet's have none, but our heads in them can do its work."""
        network = self.network
        if hasattr(network, "find"):
            return network.find
        names = ("rpn_head", "roi_head") if hasattr(network, "roi_head") else ("bbox_head",)
        heads: list[Any] = [getattr(network, name, None) for name in names]
        if all(hasattr(head, "can_select") and head.can_select(head.test_cfg) for head in heads):
            return self._find_in_one_stage if len(heads) == 1 else self._find_in_two_stages
        raise InputError(
            f"{source}: this {type(network).__name__} has no method `find`, which `export` needs "
            "(see docs/extending.md). Our RetinaNet and improved Faster R-CNN export without it, "
            "if they have one class and plain NMS."
        )

    def _find_in_one_stage(self, image: Tensor, size_wh: Tensor) -> tuple[Tensor, Tensor]:
        head = self.network.bbox_head
        return head.select(*head(self.network.extract_feat(image)), size_wh, head.test_cfg)

    def _find_in_two_stages(self, image: Tensor, size_wh: Tensor) -> tuple[Tensor, Tensor]:
        rpn, features = self.network.rpn_head, self.network.extract_feat(image)
        proposals = rpn.select(*rpn(features), size_wh, rpn.test_cfg)
        return self.network.roi_head.find(features, *proposals, size_wh, rpn.test_cfg.max_per_img)


def _size_wh(image: Tensor) -> Tensor:
    return torch.stack([torch.as_tensor(image.shape[axis]) for axis in (1, 0)])


def _input_size(model: MmdetModel, source: object) -> tuple[int, int]:
    kinds = [step["type"] for step in model.steps[1:]]
    is_plain = kinds == ["Resize", "PackDetInputs"] and not model.reads_files
    resize = model.steps[1] if is_plain else {}
    is_fitted = resize.get("keep_ratio") and resize.get("interpolation", "bilinear") == "bilinear"
    if not (is_fitted and type(model.network.data_preprocessor) is DetDataPreprocessor):
        raise InputError(
            f"{source}: `export` needs a test pipeline that only loads a photo and resizes it with "
            f"keep_ratio. This one has {', '.join(step['type'] for step in model.steps)}."
        )
    sides = size_pair(resize["scale"])
    return max(sides), min(sides)
