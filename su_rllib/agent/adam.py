"""torch's fused Adam, less the wrappers that cost a small update more than its arithmetic."""

from typing import Any

import torch

ONE = torch.tensor(1.0)


class Adam(torch.optim.Adam):
    # Wrapped, it would import torch's compiler, which takes longer than the rest of start-up.
    add_param_group = torch.optim.Optimizer.add_param_group.__wrapped__  # type: ignore[attr-defined]

    @torch.no_grad()
    def step_on_cpu(self) -> None:
        (group,) = self.param_groups
        lists: list[Any] = [[] for _ in range(6)]  # of parameters, gradients, moments, steps
        self._init_group(group, *lists)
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
