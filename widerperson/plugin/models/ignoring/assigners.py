"""Ignore regions in the heads that give no weight to what their assigner marks as unused."""

from typing import Any

from mmdet.models.task_modules import AssignResult, DynamicSoftLabelAssigner, MaxIoUAssigner
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData

from widerperson.plugin.models.assigner import NEGATIVE, UNUSED
from widerperson.plugin.models.ignoring.wrapping import Stock, wrap
from widerperson.plugin.models.overlaps import in_ignore_region


def install() -> None:
    wrap(MaxIoUAssigner, "assign", _assign)
    wrap(DynamicSoftLabelAssigner, "assign", _assign)


def _assign(
    assigner: object,
    stock: Stock,
    pred_instances: InstanceData,
    gt_instances_ignore: InstanceData | None = None,
    **unused: Any,
) -> AssignResult:
    result = stock()
    if gt_instances_ignore:
        boxes = get_box_tensor(pred_instances.get("bboxes", pred_instances.priors))
        is_covered = in_ignore_region(boxes, get_box_tensor(gt_instances_ignore.bboxes))
        result.gt_inds.masked_fill_(is_covered & (result.gt_inds == NEGATIVE), UNUSED)
    return result
