"""What a method is given of replay: spans, with any memory's history and any bonus's prices."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from su_rllib.agent.settings import Horizon, TrainingSettings
from su_rllib.bonuses.value import Path
from su_rllib.core.recurrence import History
from su_rllib.core.targets import IMAGES_AT_ONCE
from su_rllib.core.transitions import Fragment, Transitions, to_device
from su_rllib.methods.base import Method
from su_rllib.replay.ring import Replay
from su_rllib.replay.sequences import Sequences


class Batch(NamedTuple):
    """All that an update reads of replay."""

    spans: Transitions
    path: Path | None = None
    history: History | None = None


class Feed:
    def __init__(
        self,
        method: Method,
        target: Method,
        replay: Replay,
        settings: TrainingSettings,
        device: torch.device,
    ):
        self.method, self.target, self.replay = method, target, replay
        self.settings, self.device = settings, device
        self.gamma, self.n_step = settings.horizon_at(0)
        self.sequences, self.draws = None, settings.train_batch_size  # ids for one update
        if method.recurrence:
            length = min(method.settings.max_seq_len, settings.train_batch_size)
            self.sequences = Sequences(replay, method.settings.burn_in_len, length, self.n_step)
            self.draws //= length
            replay.add_column("memories", "float32", method.state_size)
            replay.add_column("backward", "int32")
        if method.bonus_value and method.bonus_value.is_episodic:
            replay.add_column("prices", "float32")
        self.rows = self.draws * (self.sequences.length if self.sequences else 1)
        self._memos: dict[int, tuple[int, list[dict[str, Any]]]] = {}  # by stream
        self._being_paid: dict[int, np.ndarray] = {}  # likewise

    def adopt(self, horizon: Horizon) -> bool:
        """Whether it is another than before."""
        if horizon == (self.gamma, self.n_step):
            return False
        self.gamma, self.n_step = horizon
        self.sequences = self.sequences and replace(self.sequences, n_step=self.n_step)
        return True

    def widened(self, ids: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """From drawn ids and weights, both on the host, to what `gather` and the loss take."""
        ids = to_device(ids, self.replay.device)
        weights = None if weights is None else to_device(weights, self.device)
        if not self.sequences:
            return ids, weights
        windows, of_steps = self.sequences.windows(ids)
        of_steps = to_device(of_steps, self.device)
        return windows, (of_steps if weights is None else of_steps * weights[..., None]).flatten(-2)

    def gather(self, ids: Tensor) -> Batch:
        """In static shapes, and without reading a value."""
        bonus, path, history = self.method.bonus_value, None, None
        if self.sequences:
            ids, history = self.sequences.trained(ids), self.sequences.history(ids, self.device)
        if bonus and not bonus.counts:
            path = self._path(ids)
        spans = self.replay.gather(ids, self.gamma, self.n_step, self.device)
        if bonus and bonus.counts and bonus.is_episodic:
            along = self.replay.later(ids, self.n_step - 1)
            spans = spans._replace(bonuses=torch.as_tensor(self._stored_prices(along)).mean(-1))
        return Batch(spans, path, history)

    def for_the_loss(self, batch: Batch) -> Transitions:
        spans, method = batch.spans, self.method
        if method.bonus_value:
            spans = method.bonus_value.priced(spans, batch.path)
        if batch.history and method.recurrence and self.target.recurrence:
            spans = method.recurrence.replayed(spans, batch.history, self.target.recurrence)
        return spans

    def raw(self, ids: Tensor, n_step: int = 1, with_next: bool = True) -> Transitions:
        ids = to_device(ids, self.replay.device)
        return self.replay.gather(ids, self.gamma, n_step, self.device, with_next)

    @torch.no_grad()
    def fetch(
        self, ids: Tensor, n_step: int = 1, with_next: bool = True, fresh: bool = False
    ) -> Transitions:
        """As the method's hooks read them. The states of `fresh` steps need no burn-in."""
        if not ((memory := self.method.recurrence) and self.sequences):
            return self.raw(ids, n_step, with_next)
        singles = Sequences(self.replay, 0 if fresh else self.sequences.burn_in, 1, n_step)
        parts = []
        for chunk in ids.flatten().split(max(1, IMAGES_AT_ONCE // (singles.burn_in + 1 + n_step))):
            windows, _ = singles.windows(to_device(chunk, self.replay.device))
            history = singles.history(windows, self.device)
            parts.append(memory.replayed(self.raw(chunk, n_step, False), history, memory))
        return Transitions.joined(parts).map(lambda member: member.unflatten(0, ids.shape))

    @torch.no_grad()
    def price_in_episodes(self, fragment: Fragment, ids: Tensor) -> None:
        """Each environment's steps go to the bonus in order, an episode at a time."""
        value = self.method.bonus_value
        if not (value and value.is_episodic) or ids[0, 0] < self.replay.oldest:
            return
        sequence, memos = self._memos.pop(fragment.stream, (0, []))
        if sequence != fragment.sequence - 1 or not memos:
            memos = [{} for _ in fragment.ends.T]
        steps, prices = self.raw(ids := ids.T.contiguous()), []
        for env, ends in enumerate(fragment.ends.T):
            start = 0
            for last in sorted({*np.flatnonzero(ends).tolist(), len(ends) - 1}):
                part = steps.rows((env, slice(start, start := last + 1)))
                prices.append(value.bonus.in_episode(part, memos[env]))
                memos[env] = {} if ends[last] else memos[env]
        self._memos[fragment.stream] = fragment.sequence, memos
        column = self.replay.columns["prices"]
        rows = to_device(ids.flatten() % self.replay.capacity, self.replay.device)
        column[rows] = torch.cat(prices).float().to(self.replay.device)  # type: ignore[arg-type]

    def count_finds(self, fragment: Fragment) -> None:
        """Steps in a row that pay, as for holding a pose, are one find."""
        if (value := self.method.bonus_value) and value.fades_after:
            paid = fragment.rewards > 0
            earlier = self._being_paid.get(fragment.stream, np.zeros_like(paid[0]))
            going_on = np.vstack([earlier, paid & ~fragment.ends])
            value.finds += int(np.count_nonzero(paid & ~going_on[:-1]))
            self._being_paid[fragment.stream] = going_on[-1]

    def teach_the_bonus(self, ids: Tensor) -> None:
        """With steps just played, [time, envs]."""
        method, value = self.method, self.method.bonus_value
        for chunk in ids.flatten().split(IMAGES_AT_ONCE) if value else ():
            assert value
            steps = self.raw(chunk, with_next=value.is_episodic or not value.counts)
            seen = self.fetch(chunk, fresh=True) if method.recurrence else steps
            shares = self._stored_prices(to_device(chunk, self.replay.device))
            value.observe(steps, shares, method.bonus_input(seen.observations))

    def _path(self, ids: Tensor) -> Path:
        along = self.replay.later(ids, self.n_step - 1)
        steps = self.replay.gather(along, self.gamma, 1, self.device)
        places = torch.arange(self.n_step, device=self.device)
        within = places <= (steps.ids[..., 1:] != steps.ids[..., :-1]).sum(-1, keepdim=True)
        return Path(steps, within * self.gamma**places * self._stored_prices(along))

    def _stored_prices(self, ids: Tensor) -> Tensor | float:
        if "prices" not in self.replay.columns:
            return 1.0
        return to_device(self.replay.columns["prices"][ids % self.replay.capacity], self.device)
