import itertools
import math

import numpy as np
import pytest
import torch

from tests.builders import random_boxes
from tests.plugin.upstream.op_cases import CASES, RECORD
from widerperson import SetupError
from widerperson.plugin.upstream import ops

supplied_only = pytest.mark.skipif(ops.is_compiled(), reason="mmcv is compiled here")


@pytest.mark.parametrize("name", CASES)
def test_ops_agree_with_compiled_mmcv(name):
    np.testing.assert_allclose(CASES[name](), np.load(RECORD)[name], rtol=1e-5, atol=1e-5)


@supplied_only
def test_roi_pool_rounds_each_bin_outwards_as_mmcv_does():
    """Compiled mmcv has no CPU kernel to record, so this holds ours against its rule."""
    from mmcv.ops import RoIPool

    torch.manual_seed(0)
    features = torch.randn(2, 3, 12, 14, requires_grad=True)
    boxes = random_boxes(np.random.default_rng(0), 20, 130) - 20
    rois = torch.tensor(np.column_stack([np.arange(20) % 2, boxes])).float()
    wanted = torch.zeros(20, 3, 3, 2)
    for (row, (image, x1, y1, x2, y2)), i, j in itertools.product(
        enumerate(rois.tolist()), range(3), range(2)
    ):
        ys, xs = np.linspace(y1, y2 + 1, 4) / 8, np.linspace(x1, x2 + 1, 3) / 8
        top, left = max(0, math.floor(ys[i])), max(0, math.floor(xs[j]))
        bottom, right = max(0, math.ceil(ys[i + 1])), max(0, math.ceil(xs[j + 1]))
        if (cell := features[int(image), :, top:bottom, left:right]).numel():
            wanted[row, :, i, j] = cell.amax(dim=(1, 2))
    pooled = RoIPool((3, 2), 1 / 8)(features, rois)
    torch.testing.assert_close(pooled, wanted)
    torch.testing.assert_close(
        *(torch.autograd.grad(output.square().sum(), features) for output in (pooled, wanted))
    )


@supplied_only
def test_the_focal_loss_that_a_gpu_calls_equals_mmdets_plain_one():
    from mmdet.models.losses import focal_loss

    torch.manual_seed(0)
    logits, labels = torch.randn(50, 2, requires_grad=True), torch.randint(3, (50,))
    weight = torch.rand(50)
    through_op = focal_loss.sigmoid_focal_loss(logits, labels, weight, avg_factor=7)
    plain = focal_loss.FocalLoss()(logits, labels, weight, avg_factor=7)
    torch.testing.assert_close(through_op, plain)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits) for x in (through_op, plain)))


@supplied_only
def test_any_other_op_names_itself_and_the_fix():
    from mmcv.ops import box_iou_rotated
    from mmengine.utils.dl_utils import mmcv_full_available

    assert not mmcv_full_available()
    with pytest.raises(SetupError, match=r"box_iou_rotated needs compiled mmcv.*conda-forge"):
        box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))


def test_a_compiled_extension_is_left_alone_and_a_broken_one_is_explained(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "sound_ext.py").write_text("")
    (tmp_path / "broken_ext.py").write_text("raise ImportError('undefined symbol')")
    monkeypatch.setattr(ops, "EXTENSION", "sound_ext")
    ops.install()
    assert ops.is_compiled()
    monkeypatch.setattr(ops, "EXTENSION", "broken_ext")
    with pytest.raises(SetupError, match=r"undefined symbol.*mmcv-lite"):
        ops.install()


def test_deformable_attention_needs_no_compiled_op_on_a_gpu():
    """The call that mmcv makes there. One query samples the second of two cells."""
    from mmcv.ops.multi_scale_deform_attn import MultiScaleDeformableAttnFunction

    values, shapes = torch.tensor([3.0, 7.0]).view(1, 2, 1, 1), torch.tensor([[1, 2]])
    place, weight = torch.tensor([0.75, 0.5]).view(1, 1, 1, 1, 1, 2), torch.ones(1, 1, 1, 1, 1)
    assert MultiScaleDeformableAttnFunction.apply(values, shapes, None, place, weight, 64) == 7
