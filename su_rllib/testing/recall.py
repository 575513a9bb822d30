"""The simplest task that needs bootstrapping, in the shapes of any other."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from su_rllib.core.task import Task


class Recall(gym.Env):
    """It shows one of two frames. Say which, twice running, to be paid 1."""

    def __init__(self, like: Task):
        self.first_action = like.first_action
        self.action_space = Discrete(2, start=like.first_action)
        self.frames: Any
        if like.num_states:
            self.observation_space = Discrete(max(2, like.num_states), start=like.first_state)
            self.frames = [like.first_state, like.first_state + 1]
        else:
            top = int(max(like.high, default=255)) if like.dtype == "uint8" else 1
            self.observation_space = Box(0, top, like.frame_shape, np.dtype(like.dtype).type)
            pattern = np.random.default_rng(0).integers(2, size=like.frame_shape)
            self.frames = (top * np.array([pattern, 1 - pattern])).astype(like.dtype)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        right, self.time = bool(action == self.first_action + self.shown), self.time + 1
        return self._show(), float(right and self.time == 2), not right or self.time == 2, False, {}

    def _show(self) -> Any:
        self.shown = int(self.np_random.integers(2))
        return self.frames[self.shown]
