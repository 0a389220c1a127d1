"""Any detector of transformers as a model of mmdet's, to fine-tune on people."""

import logging
import re
from collections.abc import Mapping
from types import MethodType
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import BaseDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh
from mmengine.registry import WEIGHT_INITIALIZERS
from mmengine.structures import InstanceData
from torch import Tensor

from widerperson.errors import InputError
from widerperson.plugin.models.hugging_face import loading
from widerperson.plugin.models.ignoring.criteria import only_people_learnt
from widerperson.plugin.models.imagenet import ImageNetInit, ImageNetPart
from widerperson.plugin.models.overlaps import areas, ious, stacked_regions, uploaded
from widerperson.plugin.models.selection import survivors, voted

log = logging.getLogger(__name__)


@MODELS.register_module()
class HuggingFaceDetector(BaseDetector, ImageNetPart):
    """The network with its own loss and all of its labels, of which one is learnt and given.

    Images are stretched to the nearest size that it takes. As in `CrowdHead`, boxes are clipped
    to the image unless those that it was trained on left theirs.

    Args:
        architecture: from `read_architecture`. `load_config` fills it in.
        num_queries: the most people that it can find in an image. By default as it was trained.
        frozen_norm: fixes the batch norms, as a batch of 2 needs.
        test_cfg: has `score_thr`, and perhaps an `nms` as in mmdet, for NMS with box voting.
    """

    whole_boxes: Tensor

    def __init__(
        self,
        architecture: str,
        test_cfg: Mapping[str, Any],
        num_queries: int | None = None,
        num_classes: int = 1,
        frozen_norm: bool = True,
        **base_settings: Any,
    ) -> None:
        super().__init__(**base_settings)
        if num_classes != 1:
            raise InputError("A Hugging Face detector learns only people: num_classes must be 1.")
        settings, self.test_cfg = loading.settings_of(architecture), test_cfg
        self.architecture, key = loading.as_json(settings), loading.queries_setting(settings)
        self._own_queries = own = getattr(settings, key)
        if (queries := own if num_queries is None else num_queries) < own:
            raise InputError(f"model.num_queries is {queries}; expected {own}, its own, or more.")
        log.warning(f"This model has a cap of {queries:,} people in an image (model.num_queries).")
        # With an `anchor_image_size`, anchors are made once, for that size only.
        settings.update({key: queries, "anchor_image_size": None})
        self._label = loading.person_labels(settings.id2label, "The model")[0]
        self.network = loading.new_network(settings)
        for name, weights in self.network.named_parameters():
            if re.search(r"backbone\..*stages\.[123]\.", name):
                weights.requires_grad_(True)  # transformers means to, and misspells their names
        for layer in self.network.modules():
            if type(layer).__name__.endswith("FrozenBatchNorm2d"):
                layer.forward = MethodType(_normalised, layer)
        self.network.is_init = True  # or mmengine would initialise it again, after the loading
        self.register_buffer("whole_boxes", torch.tensor(False))
        if frozen_norm:
            self.freeze_norms()

    def select(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        named = {f"network.{name}": weights[name] for name in self.network.state_dict()}
        return self.with_all_queries(named | {"whole_boxes": self.whole_boxes})

    def with_all_queries(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Weights of this architecture, with more rows wherever there is one for each query."""
        groups, own = getattr(self.network.config, "group_detr", 1), self.state_dict()
        return {
            name: _with_more_queries(trained, own.get(name, trained), self._own_queries, groups)
            for name, trained in weights.items()
        }

    def loss(self, images: Tensor, samples: SampleList) -> dict[str, Tensor]:
        frame, targets = _frame(images), []
        for sample in samples:
            people = sample.gt_instances.bboxes
            own_frame = uploaded(sample.img_shape[::-1] * 2, images.device)
            self.whole_boxes |= ((people < -1) | (people > own_frame + 1)).any()
            shares = bbox_xyxy_to_cxcywh(people / frame).clamp(0, 1)  # as far as a sigmoid reaches
            labels = torch.full_like(sample.gt_instances.labels, self._label)
            targets.append(dict(boxes=shares, class_labels=labels))
        regions = stacked_regions([each.get("ignored_instances") for each in samples], frame.device)
        with only_people_learnt(self._label, self.network.config.num_labels, regions, frame):
            return dict(loss_total=self._forward(images, labels=targets).loss)

    def predict(self, images: Tensor, samples: SampleList, rescale: bool = True) -> SampleList:
        outputs = self._forward(images)
        has_background = outputs.logits.shape[-1] > self.network.config.num_labels
        chances = outputs.logits.softmax(-1) if has_background else outputs.logits.sigmoid()
        all_boxes = bbox_cxcywh_to_xyxy(outputs.pred_boxes) * _frame(images)
        all_scores = chances[..., self._label]
        for sample, boxes, scores in zip(samples, all_boxes, all_scores, strict=True):
            clipped = boxes.clamp(min=0).minimum(boxes.new_tensor(sample.img_shape[::-1] * 2))
            boxes = torch.where(self.whole_boxes, boxes, clipped)
            if rescale:
                boxes = boxes / boxes.new_tensor(sample.scale_factor).repeat(2)
            boxes, scores = self._selected(boxes, scores)
            labels = torch.zeros_like(scores).long()
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        return samples

    def _selected(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        order = scores.argsort(descending=True, stable=True)
        rows = order[scores[order] > self.test_cfg["score_thr"]]
        if not (nms := self.test_cfg.get("nms")):
            return boxes[rows], scores[rows]
        rows = rows[areas(boxes[rows]) > 0]  # any other would not get even its own vote
        boxes, scores = boxes[rows], scores[rows]
        kept, kept_scores = survivors(boxes, scores, nms)
        return voted(ious(boxes[kept], boxes), boxes, scores), kept_scores

    def extract_feat(self, images: Tensor) -> Tensor:
        """What each query holds at the end: (images, queries, channels)."""
        return self._forward(images).last_hidden_state

    def _forward(self, images: Tensor, samples: object = None, **training: Any) -> Any:
        size_hw = loading.nearest_taken(self.network.config, images.shape[2:])
        return self.network(F.interpolate(images, size_hw, mode="bilinear"), **training)


@WEIGHT_INITIALIZERS.register_module(name="HuggingFace")
class HuggingFaceInit(ImageNetInit):
    """Fills a `HuggingFaceDetector`. `weights` is the detector's name on the hub, or its folder."""

    report = (
        "Loaded the detector %s. What it was trained on is extra training data: say so beside any "
        "result."
    )

    def __call__(self, model: Any) -> None:
        if loading.read_architecture(str(self.weights)) != getattr(model, "architecture", None):
            raise InputError(
                f"{self.weights}: is not the model that this config was loaded for. Train it as "
                f"{loading.PREFIX}{self.weights}, or name it in the config's file."
            )
        super().__call__(model)

    def read(self, name: str) -> dict[str, Tensor]:
        return loading.read_network(name).state_dict()


def _normalised(norm: Any, features: Tensor) -> Tensor:
    """transformers' frozen batch norm, in one pass and without widening bfloat16."""
    return F.batch_norm(features, norm.running_mean, norm.running_var, norm.weight, norm.bias)


def _frame(images: Tensor) -> Tensor:
    """The width and the height twice. The network's boxes are shares of this, padding included."""
    return uploaded(images.shape[:1:-1] * 2, images.device)


def _with_more_queries(trained: Tensor, wanted: Tensor, queries: int, groups: int) -> Tensor:
    """In the shape of `wanted`. Each group ends with its `queries`, and new ones come after those.

    They are drawn with the mean and spread of the trained ones, as copies could never differ.
    """
    if trained.shape == wanted.shape:
        return trained
    [axis] = [at for at, size in enumerate(trained.shape) if size != wanted.shape[at]]
    old, new = (each.movedim(axis, 0).unflatten(0, (groups, -1)) for each in (trained, wanted))
    spread, mean = torch.std_mean(old[:, -queries:], dim=1, keepdim=True)
    drawn = mean + spread * torch.randn(new[:, old.shape[1] :].shape)
    return torch.cat([old, drawn], dim=1).flatten(0, 1).movedim(0, axis)
