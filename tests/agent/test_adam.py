import pytest
import torch

from su_rllib.agent.adam import Adam, clipped_descent
from su_rllib.agent.capture import compiled
from tests.support import program, slow


@pytest.mark.parametrize("clip", [None, 0.5, 100.0])
@pytest.mark.parametrize("compiles", [False, slow(True)])
def test_the_fused_descent_is_torchs_clipping_and_adam(compiles, clip):
    descent = compiled(clipped_descent) if compiles and program("g++") else clipped_descent
    torch.manual_seed(0)
    filters = torch.randn(4, 3, 2, 2).to(memory_format=torch.channels_last)
    start = filters, torch.randn(5), torch.randn(2)
    ours, theirs = ([each.clone().requires_grad_() for each in start] for _ in range(2))
    fused, plain = Adam(ours, torch.tensor(0.1), eps=1e-2), torch.optim.Adam(theirs, 0.1, eps=1e-2)
    for _ in range(20):
        for own, other in zip(ours[:2], theirs[:2], strict=True):  # the last gets no gradient
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        norm = torch.nn.utils.clip_grad_norm_(theirs, clip) if clip else torch.tensor(0.0)
        plain.step()
        torch.testing.assert_close(fused.step_by(descent, clip), norm)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(fused.state_dict()["state"], plain.state_dict()["state"])


def test_a_step_on_the_cpu_is_torchs():
    ours, theirs = (torch.arange(6.0).requires_grad_() for _ in range(2))
    steps = (
        Adam([ours], 0.1, fused=True).step_on_cpu,
        torch.optim.Adam([theirs], 0.1, fused=True).step,
    )
    for _ in range(3):
        for weights, step in zip((ours, theirs), steps, strict=True):
            weights.grad = weights.detach().sin()
            step()
    assert ours.equal(theirs)
    assert ours[1] < 0.8
