import copy

import pytest
import torch
from torch import nn

from widerperson.plugin.runner.optimizer import MuonAdamW, orthogonalised


@pytest.fixture
def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 1, 1))


def take_steps(network, optimizer, count, scaler=None):
    scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
    images = torch.linspace(-1, 1, 192).view(1, 3, 8, 8).mul(9).sin()
    for _ in range(count):
        optimizer.zero_grad()
        scaler.scale(network(images).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
    return copy.deepcopy(network.state_dict())


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_orthogonalising_keeps_the_directions_and_evens_their_lengths(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    lengths = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(lengths, lengths.diag().diag(), atol=1e-3, rtol=0)
    assert ((lengths.diag() > 0.65) & (lengths.diag() < 1.25)).all()


@pytest.mark.parametrize(("muon", "differing"), [(True, {"0.weight"}), (False, set())])
def test_only_hidden_matrices_step_otherwise_than_with_adamw(network, muon, differing):
    twin = copy.deepcopy(network)
    ours = take_steps(network, MuonAdamW([dict(params=network.parameters(), muon=muon)]), 1)
    plain = take_steps(twin, torch.optim.AdamW(twin.parameters()), 1)
    assert {name for name in ours if not torch.equal(ours[name], plain[name])} == differing


@pytest.mark.parametrize("fused", [False, True])
def test_resuming_takes_the_same_steps(network, fused):
    optimizer = MuonAdamW(network.parameters(), fused=fused)
    take_steps(network, optimizer, 2)
    resumed = MuonAdamW((twin := copy.deepcopy(network)).parameters(), fused=fused)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    torch.testing.assert_close(take_steps(twin, resumed, 2), take_steps(network, optimizer, 2))


def test_loss_scaling_changes_no_step_and_skips_an_overflow(network):
    twin, before = copy.deepcopy(network), copy.deepcopy(network.state_dict())
    optimizer = MuonAdamW(network.parameters(), fused=True)
    overflowing = torch.amp.GradScaler("cpu", init_scale=torch.inf)
    torch.testing.assert_close(take_steps(network, optimizer, 1, overflowing), before)
    scaled = take_steps(network, optimizer, 3, torch.amp.GradScaler("cpu"))
    torch.testing.assert_close(scaled, take_steps(twin, MuonAdamW(twin.parameters()), 3))
