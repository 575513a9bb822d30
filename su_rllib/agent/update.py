"""One gradient update: gather a batch, take the loss, clip, step Adam.

On CUDA the gather and the loss are compiled and the whole update is replayed as one graph, without
waiting for the GPU. The CPU runs the same functions eagerly. Random numbers come in as arguments,
so every device trains on the same batches and shares one random state.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from su_rllib.agent.settings import TrainingSettings
from su_rllib.core.transitions import Transitions
from su_rllib.methods.base import Method
from su_rllib.replay.ring import Replay

UPDATES_BEFORE_CAPTURE = 3  # they compile, tune cuDNN and create Adam's state
MOST_AGENTS_COMPILED = 256


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy from pinned memory is queued; one from ordinary memory would wait for the GPU."""
    if tensor.device.type == device.type:
        return tensor
    return tensor.contiguous().pin_memory().to(device, non_blocking=True)


def compiled(function: Callable[..., Any], backend: Any = "inductor") -> Callable[..., Any]:
    """As one graph of static shapes. By default, torch refuses a process's ninth such agent."""
    graph = torch.compile(function, fullgraph=True, dynamic=False, backend=backend)
    return torch._dynamo.config.patch(recompile_limit=MOST_AGENTS_COMPILED)(graph)


class Update:
    def __init__(
        self,
        method: Method,
        target: Method,
        replay: Replay,
        settings: TrainingSettings,
        capture: bool = True,
    ):
        self.method = method
        self.target = target
        self.replay = replay
        self.settings = settings
        groups = [group for each in method.own_optimizers() for group in each.param_groups]
        own = {parameter for group in groups for parameter in group["params"]}
        self.parameters = [p for p in method.parameters() if p.requires_grad and p not in own]
        self.device = self.parameters[0].device
        on_gpu = self.device.type == "cuda"
        # A graph would keep the number that it was captured with, but reads a tensor anew.
        rate = settings.rate_at(0)
        self.optimizer = torch.optim.Adam(
            self.parameters,
            torch.tensor(rate, device=self.device) if on_gpu else rate,
            eps=settings.adam_epsilon,
            fused=True,
            capturable=on_gpu,
        )
        self.names = (*method.loss_names, "mean_q", "grad_norm")
        self.totals = torch.zeros(len(self.names), device=self.device)
        self._capture = capture and on_gpu
        self._replay_on_host = replay.device.type != self.device.type
        self._loss: Callable[..., tuple[Tensor, Tensor]] = (
            self.batch_loss if self._replay_on_host else self.sampled_loss
        )
        if self._capture:
            self._loss = compiled(self._loss)
        self.forget_graph()

    def __call__(self, ids: Tensor, noise: Tensor) -> None:
        """Train on the transitions `ids` (on replay's device), and add to `totals`."""
        inputs = [ids, noise]
        if self._replay_on_host:
            batch = self._gather(ids)
            inputs = [*(to_device(member, self.device) for member in batch), noise]
        self._step(*inputs)

    def set_rate(self, rate: float) -> None:
        (group,) = self.optimizer.param_groups
        group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate

    def forget_graph(self) -> None:
        """Call this after replacing any tensor that the update touches, such as Adam's state."""
        self._step: Callable[..., None] = Captured(self.step) if self._capture else self.step

    def sampled_loss(self, ids: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        return self.batch_loss(*self._gather(ids), noise)

    def batch_loss(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """From a batch's members and the noise, the total loss and the figures to log."""
        loss = self.method.loss(Transitions(*inputs[:-1]), self.target, inputs[-1])
        terms = torch.stack([term.mean() for term in loss.terms])
        return terms.sum(), torch.cat([terms.detach(), loss.q_taken.detach().mean()[None]])

    def step(self, *inputs: Tensor) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        loss, figures = self._loss(*inputs)
        loss.backward()
        self.totals[:-1] += figures
        if self.settings.grad_clip:
            self.totals[-1] += nn.utils.clip_grad_norm_(self.parameters, self.settings.grad_clip)
        self.optimizer.step()

    def _gather(self, ids: Tensor) -> Transitions:
        return self.replay.gather(ids, self.settings.gamma, self.settings.n_step)


class Captured:
    """Runs a function of CUDA tensors a few times for real, and from then on as a graph."""

    def __init__(self, function: Callable[..., Any]):
        self.function = function
        self.calls = 0
        self.inputs: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream = torch.cuda.Stream()

    def __call__(self, *inputs: Tensor) -> None:
        self.inputs = self.inputs or [torch.empty_like(value) for value in inputs]
        for static, value in zip(self.inputs, inputs, strict=True):
            static.copy_(value)
        self.calls += 1
        if self.calls <= UPDATES_BEFORE_CAPTURE:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.function(*self.inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream):  # records, and runs nothing
                self.function(*self.inputs)
        self.graph.replay()
