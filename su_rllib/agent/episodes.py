"""What each of a batch of environments carries from one step to the next."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from su_rllib.agent.acting import Behaviour
from su_rllib.agent.loops import Trail
from su_rllib.methods.settings import MethodSettings

EACH_EPISODE = MethodSettings()


class Episodes:
    """Hypotheses are redrawn when the settings say so. All else lasts until the episode ends."""

    def __init__(
        self, behaviour: Behaviour, settings: MethodSettings, count: int, trails: Sequence[Trail]
    ):
        self.behaviour, self.settings, self.trails = behaviour, settings, trails
        for trail in trails:
            trail.after_step(0.0, ended=True)
        self.states, self.ages = behaviour.draw(count), np.zeros(count, int)
        self._kept = behaviour.carry_size + behaviour.memory_size
        self._drawn = self.states.shape[1] - self._kept

    @property
    def memories(self) -> np.ndarray:
        return self.states[:, self.states.shape[1] - self.behaviour.memory_size :]

    def act(
        self, observations: np.ndarray, legal: np.ndarray | None, step: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.behaviour.act(observations, self.states, step, self.trails, legal)

    def act_where(
        self, playing: np.ndarray, observations: np.ndarray, legal: np.ndarray | None
    ) -> np.ndarray:
        states, trails = self.states[playing], [*compress(self.trails, playing)]
        legal = None if legal is None else legal[playing]
        actions, _ = self.behaviour.act(observations[playing], states, 0, trails, legal)
        self.states[playing] = states
        return actions

    def note_random(self, actions: np.ndarray) -> None:
        """In the warm-up no network runs, so a memory keeps only the time and the last action."""
        if self.behaviour.memory_size:
            self.states[:, -2] += 1
            self.states[:, -1] = 1 + actions

    def after_step(self, rewards: np.ndarray, ends: np.ndarray) -> None:
        due = ends if self.settings.resample_each_episode else np.zeros_like(ends)
        if self.settings.resample_interval:
            self.ages += 1
            due = due | (self.ages >= self.settings.resample_interval)
            self.ages[due] = 0
        if count := np.count_nonzero(due):
            self.states[due, : self._drawn] = self.behaviour.draw(int(count))[:, : self._drawn]
        if self._kept:
            self.states[ends, self._drawn :] = 0
        for trail, reward, ended in zip(self.trails, rewards.tolist(), ends.tolist(), strict=False):
            trail.after_step(reward, ended)
