"""One gradient update: gather a batch, take the loss, clip, step Adam.

At best they are all compiled, and a GPU replays the whole update as one graph,
without being waited for. Random numbers come in as arguments, so every device and every mode trains
on the same batches and shares one random state.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten

from su_rllib.agent.adam import Adam, clipped_descent
from su_rllib.agent.capture import CALLS_BEFORE_CAPTURE, Captured, compiled
from su_rllib.agent.feed import Batch, Feed
from su_rllib.agent.tape import Taped
from su_rllib.core.transitions import to_device
from su_rllib.methods import with_bonus
from su_rllib.methods.base import Loss, Method
from su_rllib.replay.ring import SMALL_FRAME_BYTES

logger = logging.getLogger(__name__)

MODES = ("compiled", "captured", "eager")  # fastest first
BLOCK_BYTES = 2**24  # of batches that the host gathers at once
BLOCKS_AHEAD = 4  # of the GPU, which bounds the pinned memory


class UpdateModeError(RuntimeError):
    """The update cannot run in the mode that was asked for."""


class Update:
    def __init__(self, feed: Feed):
        self.feed, self.target, self.replay = feed, feed.target, feed.replay
        self.method, self.settings = method, settings = feed.method, feed.settings
        groups = [group for each in with_bonus.optimizers(method) for group in each.param_groups]
        own = {parameter for group in groups for parameter in group["params"]}
        self.parameters = [p for p in method.parameters() if p.requires_grad and p not in own]
        self.device = self.parameters[0].device
        self._on_gpu = on_gpu = self.device.type == "cuda"
        # A graph would keep the number that it was captured with, but reads a tensor anew.
        rate = settings.rate_at(0)
        self.optimizer = Adam(
            self.parameters,
            torch.tensor(rate, device=self.device) if on_gpu else rate,
            eps=settings.adam_epsilon,
            fused=True,
            capturable=on_gpu,
        )
        self.loss_names = (*method.loss_names, *["bonus_loss"] * bool(method.bonus_value))
        self.names = (*self.loss_names, "mean_q", "grad_norm")
        self.totals = torch.zeros(len(self.names), device=self.device)
        self.ranks = bool(settings.replay_buffer_config.prioritized_replay_alpha)
        self.errors = torch.zeros(feed.rows, device=self.device)  # the last batch's, if it `ranks`
        self._replay_on_host = feed.replay.device.type != self.device.type
        self._assemble: Callable[..., Any] = lambda *inputs: inputs
        self._blocks_queued: deque[Any] = deque()
        self._use("eager")

    def choose_mode(self) -> None:
        """Take the fastest that works, by trying it now, and not after the warm-up."""
        asked, problems = self.settings.update_mode, []
        if not self._on_gpu and asked in ("auto", "eager"):
            self._use(
                "captured" if asked == "auto" and _gains_from_a_tape(self.method) else "eager"
            )
            return
        for mode in MODES if asked == "auto" else (asked,):
            self._use(mode)
            try:
                self._try_out()
                break
            except Exception as error:
                if mode == "eager":  # then the fault is the method's own
                    raise
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                problems.append(f"cannot be {mode} ({cause})")
                if asked != "auto":
                    advice = "`update_mode: auto` finds a mode that works"
                    raise UpdateModeError(f"the update {problems[0]}; {advice}") from error
        if problems:
            logger.warning(f"The update {' and '.join(problems)}; it is {self.mode}, and slower")

    def batches(
        self, ids: Tensor, noise: Tensor, weights: Tensor | None = None
    ) -> Iterator[tuple[Tensor, ...]]:
        """The arguments of an update for each row of `ids`, which are on the host like the rest."""
        (ids, weights), noise = self.feed.widened(ids, weights), to_device(noise, self.device)
        task = self.replay.task
        if self.mode != "compiled" and not self._on_gpu and task.frame_bytes <= SMALL_FRAME_BYTES:
            # A gather's calls cost more than such rows, so one serves all the batches.
            yield from self._rows(self.feed.gather(ids), noise, weights)
            return
        if not self._replay_on_host:
            yield from self._rows(ids, noise, weights)
            return
        # The GPU's work is only queued, so the host gathers a block while the last one trains.
        size = max(1, BLOCK_BYTES // (ids[0].numel() * (task.stack + 1) * task.frame_bytes))
        for first in range(0, len(ids), size):
            if len(self._blocks_queued) == BLOCKS_AHEAD:
                self._blocks_queued.popleft().synchronize()
            block = slice(first, first + size)
            of_block = None if weights is None else weights[block]
            yield from self._rows(self.feed.gather(ids[block]), noise[block], of_block)
            self._blocks_queued.append(torch.cuda.current_stream(self.device).record_event())

    def _rows(self, *block: Any) -> Iterator[tuple[Tensor, ...]]:
        """A tape and a graph take bare tensors, which `_assemble` puts together again."""
        leaves, layout = tree_flatten(block)
        given = [leaf is not None for leaf in leaves]

        def assemble(*tensors: Tensor) -> Any:
            each = iter(tensors)
            return layout.unflatten([next(each) if is_given else None for is_given in given])

        self._assemble = assemble
        return zip(*(leaf for leaf in leaves if leaf is not None), strict=True)

    def __call__(self, *batch: Tensor) -> None:
        """Train on one of `batches`, and add to `totals`."""
        self._step(*batch)
        if not self._on_gpu:  # a tape would keep the rate that it was recorded with
            self.optimizer.step_on_cpu()

    def set_rate(self, rate: float) -> None:
        (group,) = self.optimizer.param_groups
        group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate

    def forget_graph(self) -> None:
        """Call this after replacing any tensor that the update touches, such as Adam's state."""
        self._step: Callable[..., None] = self.step
        if self._on_gpu and self.mode != "eager":
            self._step = Captured(self.step, self.device)
        elif self.mode == "captured":
            self._step = Taped(self.step)

    def loss(
        self, batch: Batch | Tensor, noise: Tensor, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """From a batch or its ids: the total loss, and the figures to log, then any errors."""
        batch = self.feed.gather(batch) if isinstance(batch, Tensor) else batch
        loss = with_bonus.loss(self.method, self.feed.for_the_loss(batch), self.target, noise)
        terms = torch.stack([_mean(term, weights) for term in loss.terms])
        mean_q = _mean(loss.q_taken.detach(), weights) * self.method.reward_unit
        errors = [self._errors(loss).detach()] if self.ranks else []
        errors = errors if weights is None else [each * (weights > 0) for each in errors]  # padding
        return terms.sum(), torch.cat([terms.detach(), mean_q[None], *errors])

    def _errors(self, loss: Loss) -> Tensor:
        own = len(self.method.loss_names)
        if loss.q_target is None:
            return torch.stack(loss.terms).sum(0).abs().sqrt()
        errors = (loss.q_taken - loss.q_target).abs()
        if not (bonus := self.method.bonus_value):
            return errors
        return errors + bonus.weight(errors.new_zeros(())) * loss.terms[own].sqrt()

    def step(self, *inputs: Tensor) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        loss, figures = self._loss(*self._assemble(*inputs))
        loss.backward()
        self.totals[:-1] += figures[: len(self.names) - 1]
        if self.ranks:
            self.errors.copy_(figures[len(self.names) - 1 :])
        if self._descent:
            self.totals[-1] += self.optimizer.step_by(self._descent, self.settings.grad_clip)
            return
        if self.settings.grad_clip:
            self.totals[-1] += nn.utils.clip_grad_norm_(self.parameters, self.settings.grad_clip)
        if self._on_gpu:
            self.optimizer.step()

    def _use(self, mode: str) -> None:
        self.mode = mode
        self._loss = compiled(self.loss) if mode == "compiled" else self.loss
        self._descent = compiled(clipped_descent) if mode == "compiled" and self._on_gpu else None
        self.forget_graph()

    def _try_out(self) -> None:
        """Whole updates on the empty replay's blank frames, which leave no trace."""
        before = {name: value.clone() for name, value in self.method.state_dict().items()}
        self.replay.frames[0] = self.replay.task.first_state  # 0 may be no state
        ids = torch.zeros(updates := CALLS_BEFORE_CAPTURE + 2, self.feed.draws).long()
        noise = torch.zeros(updates, *with_bonus.noise_shape(self.method, self.feed.rows))
        try:
            with torch.random.fork_rng([self.device] * self._on_gpu):
                for batch in self.batches(
                    ids, noise, torch.ones(ids.shape) if self.ranks else None
                ):
                    self(*batch)
            self.totals.tolist()  # waits for any error of the GPU's
        finally:
            self.method.load_state_dict(before)
            self.optimizer.state.clear()
            self.totals.zero_()
            self.forget_graph()


def _mean(values: Tensor, weights: Tensor | None) -> Tensor:
    return values.mean() if weights is None else (values * weights).mean()


def _gains_from_a_tape(method: Method) -> bool:
    """Convolutions outweigh their calls. A user's code may read Python values that change."""
    ours = all(
        type(each).__module__.startswith(("su_rllib.", "torch.")) for each in method.modules()
    )
    return ours and not any(isinstance(each, nn.Conv2d) for each in method.modules())
