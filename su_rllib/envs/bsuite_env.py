"""bsuite's own environments (Osband et al. 2020) behind Gymnasium's interface."""

from typing import Any

import gymnasium as gym
import numpy as np

from su_rllib.envs.base import EnvError


class Bsuite(gym.Env[np.ndarray, int]):
    """A task of bsuite. An episode's last `info` has what it added to bsuite's running totals."""

    def __init__(self, bsuite_id: str):
        try:
            from bsuite import bsuite, sweep
        except ImportError as error:
            raise EnvError(f"{error}; install su_rllib's `bsuite` extra") from error
        if bsuite_id not in sweep.SETTINGS:
            raise EnvError(f"{bsuite_id!r} is no bsuite id; they look like cartpole_swingup/10")
        name = bsuite_id.partition("/")[0]
        self.env = bsuite.load(name, sweep.SETTINGS[bsuite_id])
        shape = self.env.observation_spec().shape
        self.observation_space = (
            gym.spaces.Box(0, 1, shape, np.uint8)  # a quarter of the memory in replay
            if name.startswith("deep_sea")
            else gym.spaces.Box(-np.inf, np.inf, shape[1:] if shape[0] == 1 else shape)
        )
        self.action_space = gym.spaces.Discrete(self.env.action_spec().num_values)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:  # bsuite takes a seed only when it builds, and not for every task
            for layer in (self.env, getattr(self.env, "raw_env", self.env)):
                layer._rng = np.random.RandomState(self.np_random.integers(2**32))  # noqa: SLF001
        self.totals = self.env.bsuite_info()
        return self._frame(self.env.reset().observation), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.env.step(action)
        totals = self.env.bsuite_info() if step.last() else {}
        info = {
            name.removeprefix("total_"): total - self.totals[name]
            for name, total in totals.items()
            if name != "best_episode"
        }
        return self._frame(step.observation), float(step.reward), step.last(), False, info

    def _frame(self, observation: np.ndarray) -> np.ndarray:
        space: Any = self.observation_space
        return observation.reshape(space.shape).astype(space.dtype, copy=False)
