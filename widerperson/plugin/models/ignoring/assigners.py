"""Ignore regions in the heads that give no weight to what their assigner marks as unused."""

from typing import Any

from mmdet.models import CascadeRoIHead, StandardRoIHead
from mmdet.models.task_modules import AssignResult, DynamicSoftLabelAssigner, MaxIoUAssigner
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor, nn

from widerperson.plugin.models.assigner import NEGATIVE, UNUSED
from widerperson.plugin.models.overlaps import in_ignore_region


class _Assigner:
    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **others: Any,
    ) -> AssignResult:
        result = super().assign(pred_instances, gt_instances, gt_instances_ignore, **others)  # type: ignore[misc]
        if gt_instances_ignore:
            boxes = get_box_tensor(pred_instances.get("bboxes", pred_instances.priors))
            is_covered = in_ignore_region(boxes, get_box_tensor(gt_instances_ignore.bboxes))
            result.gt_inds.masked_fill_(is_covered & (result.gt_inds == NEGATIVE), UNUSED)
        return result


class _RoIHead(nn.Module):
    """A pass that is wholly ignored has no RoIs, and DDP refuses a weight that has no gradient."""

    def loss(self, *args: Any, **settings: Any) -> dict[str, Tensor]:
        losses = super().loss(*args, **settings)  # type: ignore[misc]
        if sum("loss_cls" in name for name in losses) < getattr(self, "num_stages", 1):
            losses["loss_idle"] = 0 * sum(weights.sum() for weights in self.parameters())
        return losses


_PARTS = {
    _Assigner: (MaxIoUAssigner, DynamicSoftLabelAssigner),
    _RoIHead: (StandardRoIHead, CascadeRoIHead),
}
RULES = [type(kind.__name__, (rule, kind), {}) for rule in _PARTS for kind in _PARTS[rule]]
