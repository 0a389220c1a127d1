"""On a GPU, mmcv's deformable attention calls its compiled op, although it has a plain one."""

from typing import Any

from torch import Tensor

from widerperson.plugin.upstream import ops


class _PlainAttention:
    @staticmethod
    def apply(
        value: Tensor, shapes: Tensor, _: Tensor, places: Tensor, weights: Tensor, *unused: Any
    ) -> Tensor:
        from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

        return multi_scale_deformable_attn_pytorch(value, shapes, places, weights)


def install() -> None:
    from mmcv.ops import multi_scale_deform_attn

    if not ops.is_compiled():
        multi_scale_deform_attn.MultiScaleDeformableAttnFunction = _PlainAttention
