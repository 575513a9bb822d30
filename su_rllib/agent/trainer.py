"""Stores fragments and makes the updates that their steps pay for."""

import copy
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from su_rllib.agent import surveys
from su_rllib.agent.devices import flushing_denormals, prepare_for_device, replay_device
from su_rllib.agent.feed import Feed
from su_rllib.agent.settings import TrainingSettings
from su_rllib.agent.shifts import with_random_shifts
from su_rllib.agent.units import Units
from su_rllib.agent.update import Update
from su_rllib.core.targets import IMAGES_AT_ONCE
from su_rllib.core.transitions import Fragment, NonFiniteError, to_device
from su_rllib.methods import with_bonus
from su_rllib.methods.base import Method, standard_normal
from su_rllib.replay.priorities import Priorities
from su_rllib.replay.ring import Replay

UPDATES_PER_DRAW = 64  # random numbers go to the GPU in blocks, while it works on the last
UPDATES_PER_RANKING = 8  # on a CPU, where taking back errors waits for nothing


@dataclass
class Counters:
    steps: int = 0
    updates: int = 0
    target_copies: int = 0
    owed_updates: float = 0.0
    steps_since_target_copy: float = 0.0
    steps_since_refit: int = 0
    refill_until_step: int = 0  # after a restore without replay, nothing trains before this
    surveyed: bool = False
    unseen_error: float = 1.0  # the largest of the last updates, for a step that has had none


class Fresh(NamedTuple):
    ids: torch.Tensor  # [time, envs], on the CPU
    ends: np.ndarray


class Trainer:
    def __init__(
        self,
        method: Method,
        settings: TrainingSettings,
        rng: np.random.Generator,
        device: torch.device | str = "cpu",
        gpu_share: float = 1.0,
    ):
        self.device = torch.device(device)
        self.method = prepare_for_device(method.eval(), self.device, settings.cpu_bfloat16)
        self.settings = settings
        self.rng = rng
        self.target = method
        if settings.target_network_update_freq:
            self.target = copy.deepcopy(method).requires_grad_(False)
        wanted = settings.replay_buffer_config
        place = replay_device(method.task, wanted, self.device, gpu_share, 4 * method.state_size)
        self.replay = Replay(method.task, wanted.capacity, place)
        alpha, beta = wanted.prioritized_replay_alpha, wanted.prioritized_replay_beta
        self.priorities = Priorities(self.replay, alpha, beta) if alpha else None
        self.feed = Feed(method, self.target, self.replay, settings, self.device)
        self.fetch, self.update = self.feed.fetch, Update(self.feed)
        self.optimizers = [self.update.optimizer, *with_bonus.optimizers(method)]
        self.counters = Counters()
        self.seconds: dict[str, float] = defaultdict(float)
        self.failure: NonFiniteError | None = None
        self._totals = np.zeros(len(self.update.names))
        self._updates_in_totals = 0
        self.units = Units(method, self.target, self.replay, self.device)
        with self._in_training_mode():
            self.update.choose_mode()

    def learn(self, fragments: Sequence[Fragment]) -> None:
        """Take in one round."""
        if self.failure:
            raise self.failure
        try:
            with self.timed("replay"):
                steps_before = self.counters.steps
                fresh, steps, episodes = self._store(fragments)
                self._measure(fragments)
                if self.feed.adopt(self.settings.horizon_at(self.counters.steps)):
                    self.update.forget_graph()
            with self.timed("posterior"), torch.no_grad():
                self._observe(fresh)
                self._survey_if_due(steps_before)
            with self.timed("update"):
                self.train(self._paid_for(steps, episodes), steps)
            with self.timed("posterior"):
                self._refit_if_due(steps)
        except NonFiniteError as error:
            self.failure = error
            raise

    def take_metrics(self) -> dict[str, float]:
        """Means over the updates since the last call, NaN if there were none."""
        means = self._totals / (self._updates_in_totals or math.nan)
        self._totals, self._updates_in_totals = np.zeros_like(means), 0
        metrics = dict(zip(self.update.names, means.tolist(), strict=True))
        if not self.settings.grad_clip:
            metrics["grad_norm"] = math.nan  # it is only computed for clipping
        total = sum(metrics[name] for name in self.update.loss_names)
        metrics |= {"total_loss": total, "bonus_loss": metrics.get("bonus_loss", 0.0)}
        return metrics | with_bonus.metrics(self.method)

    def train(self, updates: int, steps: int = 0) -> None:
        """Make the updates, with the newest `steps` spread evenly over them."""
        settings, counters = self.settings, self.counters
        if not updates:
            self._advance_target(steps)
            return
        at_once = UPDATES_PER_DRAW
        if self.priorities and self.device.type == "cpu":
            at_once = UPDATES_PER_RANKING
        with flushing_denormals(), self._in_training_mode():
            for first in range(0, updates, at_once):
                if isinstance(settings.lr, tuple):
                    step = counters.steps - steps * (1 - first / updates)
                    self.update.set_rate(settings.rate_at(step))
                self._train_block(min(at_once, updates - first), steps / updates)
        counters.updates += updates
        self._collect_totals(updates)

    def _train_block(self, updates: int, steps_each: float) -> None:
        feed, priorities, weights, errors = self.feed, self.priorities, None, []
        if priorities:
            priorities.catch_up(self.counters.unseen_error)
            ids, weights = priorities.draw(self.rng, updates, feed.draws)
        else:
            ids = self.replay.draw_ids(self.rng, updates, feed.draws)
        noise = standard_normal(self.rng, updates, *with_bonus.noise_shape(self.method, feed.rows))
        batches = self.update.batches(ids, noise, weights)
        for batch in with_random_shifts(batches, updates, self.method, self.rng):
            self.update(*batch)
            self._advance_target(steps_each)
            errors += [self.update.errors.clone()] if priorities else []
        if priorities:
            of_steps = torch.stack(errors).cpu().numpy().reshape(*ids.shape, -1)
            of_draws = 0.9 * of_steps.max(2) + 0.1 * of_steps.mean(2)  # R2D2's, for a sequence
            of_draws += self.settings.replay_buffer_config.prioritized_replay_eps
            if np.isfinite(of_draws).all():  # or else the totals will say what went wrong
                priorities.take_back(ids.numpy(), of_draws)
                self.counters.unseen_error = float(of_draws.max())

    def _store(self, fragments: Sequence[Fragment]) -> tuple[list[Fresh], int, int]:
        """What came after the warm-up, and the steps and episodes that pay for updates."""
        counters, warm_up = self.counters, self.settings.num_steps_sampled_before_learning_starts
        fresh, steps, episodes = [], 0, 0
        for fragment in fragments:
            columns, ids = len(self.replay.columns), self.replay.add(fragment)
            if len(self.replay.columns) > columns:  # for the first mask
                self.update.forget_graph()
            self.feed.price_in_episodes(fragment, ids)
            self.feed.count_finds(fragment)
            random_rows = max(0, math.ceil((warm_up - counters.steps) / ids.shape[1]))
            if random_rows < len(ids):
                fresh.append(Fresh(ids[random_rows:], fragment.ends[random_rows:]))
            unpaid = max(0, max(warm_up, counters.refill_until_step) - counters.steps)
            paying = fragment.ends.ravel()[unpaid:]
            steps, episodes = steps + len(paying), episodes + int(paying.sum())
            counters.steps += fragment.steps
        return fresh, steps, episodes

    def _measure(self, fragments: Sequence[Fragment]) -> None:
        self.units.measure(fragments, self.settings.gamma)
        warm_up = self.settings.num_steps_sampled_before_learning_starts
        if self.counters.steps >= warm_up:
            self.units.measure_warm_up(warm_up)

    def _observe(self, fresh: list[Fresh]) -> None:
        """Fragments go side by side, so that many runners cost no more than one."""
        kept = (each for each in fresh if each.ids[0, 0] >= self.replay.oldest)
        for _, group in groupby(kept, key=lambda each: len(each.ids)):
            ids, ends = zip(*group, strict=True)
            steps = self.fetch(torch.hstack(ids), with_next=self.method.observes_next, fresh=True)
            side_by_side = to_device(torch.from_numpy(np.hstack(ends)), self.device)
            self.method.observe(steps, side_by_side, self.rng)
            self.feed.teach_the_bonus(torch.hstack(ids))

    def _survey_if_due(self, steps_before: int) -> None:
        counters, warm_up = self.counters, self.settings.num_steps_sampled_before_learning_starts
        if surveys.is_due(self.replay, warm_up, steps_before, counters.steps, counters.surveyed):
            counters.surveyed |= surveys.survey(self.method, self.feed, self.rng)

    def _paid_for(self, steps: int, episodes: int) -> int:
        settings, counters = self.settings, self.counters
        if settings.updates_per_episode:
            earned: float = episodes * settings.updates_per_episode
        else:
            earned = steps * settings.training_intensity / settings.train_batch_size
        count, counters.owed_updates = divmod(counters.owed_updates + earned, 1)
        return int(count)

    def _refit_if_due(self, steps: int) -> None:
        method, counters, replay = self.method, self.counters, self.replay
        counters.steps_since_refit += steps
        if not method.refit_interval or counters.steps_since_refit < method.refit_interval:
            return
        counters.steps_since_refit %= method.refit_interval
        size = min(len(replay), method.refit_sample_size)
        ids = torch.from_numpy(replay.oldest + self.rng.choice(len(replay), size, replace=False))
        batches = (self.fetch(chunk, self.feed.n_step) for chunk in ids.split(IMAGES_AT_ONCE))
        with torch.no_grad():
            method.refit(batches, self.target, self.rng)

    def _advance_target(self, steps: float) -> None:
        """Spread a round's steps over its updates, so the period holds whatever a round's size."""
        counters, period = self.counters, self.settings.target_network_update_freq
        counters.steps_since_target_copy += steps
        if period and counters.steps_since_target_copy >= period:
            counters.steps_since_target_copy %= period
            counters.target_copies += 1
            self.target.load_state_dict(self.method.state_dict())

    def _collect_totals(self, updates: int) -> None:
        totals = self.update.totals.tolist()  # the one wait for the GPU's updates in a round
        self.update.totals.zero_()
        for name, total in zip(self.update.names, totals, strict=True):
            if not math.isfinite(total):
                raise NonFiniteError(
                    f"the loss is NaN or infinite ({name} = {total}) by step "
                    f"{self.counters.steps:,}; try a lower `lr`, or `normalize_rewards`"
                )
        self._totals += totals
        self._updates_in_totals += updates

    @contextmanager
    def _in_training_mode(self) -> Iterator[None]:
        """Dropout and batch normalisation act in updates alone, and never in the target network."""
        self.method.train()
        try:
            yield
        finally:
            self.method.eval()

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start
