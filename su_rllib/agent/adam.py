"""torch's Adam and its state, with two faster ways to step."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

ONE = torch.tensor(1.0)


class Adam(torch.optim.Adam):
    # Wrapped, it would import torch's compiler, which takes longer than the rest of start-up.
    add_param_group = torch.optim.Optimizer.add_param_group.__wrapped__  # type: ignore[attr-defined]

    @torch.no_grad()
    def step_on_cpu(self) -> None:
        """Without the wrappers that cost a small update more than its arithmetic."""
        (group,), lists = self.param_groups, self._lists()
        torch._foreach_add_(lists[-1], ONE, alpha=1)
        beta1, beta2 = group["betas"]
        torch._fused_adam_(
            *lists,
            lr=group["lr"],
            beta1=beta1,
            beta2=beta2,
            weight_decay=0,
            eps=group["eps"],
            amsgrad=False,
            maximize=False,
        )

    @torch.no_grad()
    def step_by(self, descent: Callable[..., Tensor], clip: float | None) -> Tensor:
        """`descent` is `clipped_descent`, compiled."""
        (group,) = self.param_groups
        parameters, gradients, means, squares, _, steps = self._lists()
        torch._foreach_add_(steps, 1)
        state = list(zip(parameters, gradients, means, squares, steps, strict=True))
        return descent(state, group["lr"], group["betas"], group["eps"], clip)

    def _lists(self) -> list[Any]:
        lists: list[Any] = [[] for _ in range(6)]  # of parameters, gradients, moments, steps
        self._init_group(*self.param_groups, *lists)
        return lists


def clipped_descent(
    state: list[tuple[Tensor, ...]],
    rate: Tensor,
    betas: tuple[float, float],
    epsilon: float,
    clip: float | None,
) -> Tensor:
    """Clipping and Adam, for the compiler to fuse. Returns the gradient's norm, or 0 if unclipped.

    torch's own kernels give a layer of millions of weights too few blocks to fill a large GPU.
    """
    norm, scale = torch.zeros_like(rate), torch.ones_like(rate)
    if clip:
        norm = torch.stack([gradient.square().sum() for _, gradient, *_ in state]).sum().sqrt()
        scale = (clip / (norm + 1e-6)).clamp(max=1)
    for parameter, gradient, mean, square, step in state:
        mean.lerp_(scale * gradient, 1 - betas[0])
        square.lerp_((scale * gradient).square(), 1 - betas[1])
        of_mean, of_square = (-torch.expm1(step * math.log(beta)) for beta in betas)
        parameter -= rate / of_mean * mean / ((square / of_square).sqrt() + epsilon)
    return norm
