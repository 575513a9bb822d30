"""Environments and wrappers with the habits of real simulators."""

import itertools
import random
import time
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete


class Sign(gym.Env):
    """Games of one step. The observation shows which of two actions pays `prize`."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Discrete(2)
    prize = 1.0

    def __init__(self, config):
        self.config, self.steps = config, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.way = int(self.np_random.integers(2))
        return self.shown(), {}

    def shown(self):
        return np.float32([self.way, 1 - self.way]) + self.config.get("offset", 0)

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        time.sleep(self.config.get("pause", 0))
        if self.steps > self.config.get("crashes_after", np.inf):
            raise RuntimeError(f"it crashed, with {dict(self.config)}")
        right = action - self.action_space.start == self.way
        return self.shown(), self.prize * right, True, False, {}


class FromSeven(Sign):
    action_space = Discrete(2, start=7)


class PaysInThreads(Sign):
    def step(self, action):
        return self.shown(), torch.get_num_threads(), True, False, {}


class Dice(Sign):
    """It ignores its seed. Its prize is drawn once, and its pay at every step."""

    def __init__(self, config):
        super().__init__(config)
        self.prize = random.randrange(1000)

    def step(self, action):
        luck = random.random() + np.random.random()  # noqa: NPY002
        return self.shown(), self.prize + luck / 2, True, False, {}


class Shop(Sign):
    def __init__(self, config):
        super().__init__(config)
        self.prize = config["till"]["price"] - config["till"]["tax"]


class Priced(Sign):
    """It reads its file at every game."""

    def reset(self, **keys):
        self.prize = float(Path(self.config["file"]).read_text())
        return super().reset(**keys)


class Socket(Sign):
    """A file in `folder` stands for a port that its indices choose, until it is closed."""

    open_in_this_process = Counter()  # noqa: RUF012

    def __init__(self, config):
        super().__init__(config)
        folder = Path(config["folder"])
        if self.open_in_this_process[folder] >= config.get("licences", np.inf):
            raise RuntimeError("no licence is left")
        self.port = folder / f"port-{config.worker_index}-{config.vector_index}"
        self.port.touch(exist_ok=False)
        self.open_in_this_process[folder] += 1

    def close(self):
        self.port.unlink()
        self.open_in_this_process[self.port.parent] -= 1


class Windowed(Sign):
    metadata = {"render_modes": ["human"]}  # noqa: RUF012


class Centred(gym.ObservationWrapper):
    """Its mean is in a helper object, and its first attribute comes only with the first step."""

    class Mean:
        value = 0.0

        def __init__(self):
            self.count = 0

    def __init__(self, env):
        super().__init__(env)
        self.mean = self.Mean()

    def observation(self, observation):
        self.seen = getattr(self, "seen", Counter()) + Counter([tuple(observation.tolist())])
        self.mean.count += 1
        self.mean.value = self.mean.value + (observation - self.mean.value) / self.mean.count
        return observation - self.mean.value


class CentredInAClosure(gym.wrappers.TransformObservation):
    def __init__(self, env):
        total, count = np.zeros(2), 0

        def centred(observation):
            nonlocal count
            total[:], count = total + observation, count + 1
            return np.float32(observation - total / count)

        super().__init__(env, centred, env.observation_space)


class Ticking(gym.RewardWrapper):
    def __init__(self, env, matters=True):
        super().__init__(env)
        self.clock, self.matters = itertools.count(1), matters

    def reward(self, reward):
        return reward / next(self.clock) ** self.matters
