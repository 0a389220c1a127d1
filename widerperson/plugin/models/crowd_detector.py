"""The crowd detector: any backbone, a feature pyramid and `CrowdHead`."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from torch import Tensor, nn

from widerperson.errors import InputError
from widerperson.plugin.models.timm_backbones import TimmPyramid
from widerperson.plugin.models.visible_head import VisibleCrowdHead

_FINEST_STRIDE = 8
_PROBE_PX = 128


@MODELS.register_module()
class CrowdDetector(SingleStageDetector):
    """A one-stage detector whose neck and head are sized to fit its backbone.

    The head gets the backbone's maps from stride 8 on. Where those are fewer than the neck's
    `num_outs`, it makes coarser ones. So a config changes the backbone and nothing else.

    A model that is trained on small crops never sees a large person whole. If `test_cfg` has
    `large_person_px`, the people who are taller than that are found in a copy of half the size.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        neck: dict[str, Any],
        bbox_head: dict[str, Any],
        **settings: Any,
    ) -> None:
        network = MODELS.build(backbone)
        channels, all_strides = _channels_and_strides(network)
        if not (strides := [stride for stride in all_strides if stride >= _FINEST_STRIDE]):
            raise InputError(f"The backbone has no map of stride 8 or more, only {all_strides}.")
        skipped = len(all_strides) - len(strides)
        while len(strides) < neck["num_outs"]:
            strides.append(2 * strides[-1])
        super().__init__(
            backbone=dict(type=lambda: network),  # or mmdet would build it again
            neck=dict(neck, in_channels=channels, start_level=skipped, num_outs=len(strides)),
            bbox_head=dict(bbox_head, in_channels=neck["out_channels"], strides=strides),
            **settings,
        )
        is_augmented = getattr(self.data_preprocessor, "batch_augments", None)
        if is_augmented and isinstance(self.bbox_head, VisibleCrowdHead):
            raise InputError("mmdet's batch_augments do not move visible boxes. Use a transform.")

    def loss(self, images: Tensor, samples: SampleList) -> dict[str, Tensor]:
        """The norm of a skipped map gets a gradient of 0, as DDP refuses weights that get none."""
        losses = super().loss(images, samples)
        if isinstance(self.backbone, TimmPyramid):
            idle = self.backbone.norms[0]  # of stride 4
            first = next(name for name in losses if "loss" in name)
            losses[first] = losses[first] + 0 * sum(each.sum() for each in idle.parameters())
        return losses

    def predict(self, images: Tensor, samples: SampleList, rescale: bool = True) -> SampleList:
        found = self.bbox_head.predict(
            self.extract_feat(images), samples, rescale, self._halved(images)
        )
        return self.add_pred_to_datasample(samples, found)

    def find(self, image: Tensor, size_wh: Tensor) -> tuple[Tensor, Tensor]:
        """`predict` for a batch of one, from tensors to tensors, as an export needs."""
        logits, boxes = self.bbox_head.candidates(self.extract_feat(image), self._halved(image))
        boxes, scores = self.bbox_head.select(logits[0], boxes[0], size_wh)
        return self.bbox_head.described(boxes, None)["bboxes"], scores

    def _halved(self, images: Tensor) -> tuple[Tensor, ...] | None:
        has_second_look = self.test_cfg.get("large_person_px")
        return self.extract_feat(F.avg_pool2d(images, 2)) if has_second_look else None


@torch.no_grad()
def _channels_and_strides(backbone: nn.Module) -> tuple[list[int], list[int]]:
    backbone.eval()  # mmdet's backbones return None from this
    maps = backbone(torch.zeros(1, 3, _PROBE_PX, _PROBE_PX))
    backbone.train()
    return [each.shape[1] for each in maps], [round(_PROBE_PX / each.shape[2]) for each in maps]
