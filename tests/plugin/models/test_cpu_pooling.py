import numpy as np
import pytest
import torch
import torchvision

from tests.builders import random_boxes
from widerperson.plugin.models.cpu_pooling import roi_pool


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("seed", "size"), [(0, 7), (1, 14), (2, 2)])
def test_values_and_gradients_are_torchvisions(dtype, seed, size):
    """Half of the features tie at 0. Boxes leave the map, have no area, or end on half a cell."""
    rng = np.random.default_rng(seed)
    boxes = random_boxes(rng, 300, extent=330, heights=(0, 400)) - 60
    boxes[:100] = boxes[:100] // 4 * 4
    rois = torch.tensor(np.column_stack([rng.integers(2, size=300), boxes])).float()
    features = torch.tensor(rng.normal(size=(2, 5, 23, 31))).relu().to(dtype).requires_grad_()
    weights = torch.tensor(rng.integers(-2, 3, (300, 5, size, size))).to(dtype)
    theirs = torchvision.ops.roi_pool(features.float(), rois, size, 1 / 8).to(dtype)
    ours = roi_pool(features, rois, size, 8)
    assert ours.equal(theirs)
    assert roi_pool(features.detach(), rois, size, 8).equal(theirs)
    assert torch.equal(
        *(torch.autograd.grad(each, features, weights)[0] for each in (ours, theirs))
    )


def test_negative_features_are_pooled_too():
    features = -1 - torch.rand(1, 3, 9, 9, generator=torch.Generator().manual_seed(0))
    rois = torch.tensor([[0.0, 0, 8, 60, 70]])
    wanted = torchvision.ops.roi_pool(features, rois, 3, 1 / 8)
    assert roi_pool(features.requires_grad_(), rois, 3, 8).equal(wanted)
