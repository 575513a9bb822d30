"""Environments that make a particular fault show."""

import math
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Recall(gym.Env):
    """Act 5 in state 3 and 6 in state 4, twice running. Neither space starts at 0."""

    observation_space, action_space = Discrete(2, start=3), Discrete(2, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.state = 0, int(self.np_random.integers(3, 5))
        return self.state, {}

    def step(self, action):
        assert action in (5, 6)
        right, self.time = action == self.state + 2, self.time + 1
        self.state = int(self.np_random.integers(3, 5))
        return self.state, float(right and self.time == 2), not right or self.time == 2, False, {}


class Noise(gym.Env):
    """Every frame is different, and episodes end at random in either way."""

    action_space = Discrete(3)

    def __init__(self, shape=(2,), ending=0.2):
        self.observation_space, self.ending = Box(0, 255, shape, np.uint8), ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.frame(), {}

    def step(self, action):
        terminated, truncated = self.np_random.random(2) < self.ending / 2
        return self.frame(), self.np_random.normal(), terminated, truncated, {}

    def frame(self):
        return self.np_random.integers(1, 256, self.observation_space.shape, np.uint8)


class NoisyPixels(Noise):
    def __init__(self):
        super().__init__((40, 44), ending=0.01)


class Motion(gym.Env):
    """A bar shows at one of three places, then another, then not at all. Which way did it move?

    No single frame tells, and neither do the two in the wrong order.
    """

    observation_space, action_space = Box(0, 255, (36, 36), np.uint8), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.start, self.way) = 0, self.np_random.integers((3, 2))
        return self.frame(), {}

    def step(self, action):
        self.time += 1
        return self.frame(), float(self.time == 3 and action == self.way), self.time == 3, False, {}

    def frame(self):
        frame = np.zeros((36, 36), np.uint8)
        if self.time < 2:
            place = (self.start + self.time * (1 + self.way)) % 3
            frame[:, 12 * place : 12 * place + 12] = 255
        return frame


class ThreeWayMotion(Motion):
    action_space = Discrete(3)


class Faulty(gym.Env):
    """Takes its config as RLlib's environments do. `fault` strikes from step `after` on."""

    observation_space, action_space = Box(-math.inf, math.inf, (2,)), Discrete(2)

    def __init__(self, config):
        self.fault, self.after, self.steps = config.get("fault"), config.get("after", 0), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.steps += 1
        fault = self.fault if self.steps > self.after else None
        if fault == "raise":
            raise RuntimeError("the joystick is on fire")
        observation = np.full(2, math.inf if fault == "observation" else 0.5, np.float32)
        reward = {"reward": math.nan, "loss": 3e38}.get(fault, 1.0)
        return observation, reward, self.steps % 10 == 0, False, {}


class Countdown(gym.Env):
    """It shows the time, and pays 1, 2, 3 and 4 in its four steps."""

    observation_space, action_space = Box(0, 4, (1,)), Discrete(2)
    ends_by_time = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        over, timed = self.time == 4, self.ends_by_time
        return np.float32([self.time]), float(self.time), over and not timed, over and timed, {}


class TimedCountdown(Countdown):
    ends_by_time = True


class Stalling(Faulty):
    """Each step takes `pause` seconds once the file `flag` exists."""

    def __init__(self, config):
        super().__init__(config)
        self.flag, self.pause = Path(config["flag"]), config["pause"]

    def step(self, action):
        if self.flag.exists():
            self.flag.with_suffix(".seen").touch()
            time.sleep(self.pause)
        return super().step(action)


class Lit(gym.Env):
    """One cell of a grid is lit. The right action is its row, modulo 2."""

    action_space = Discrete(2)

    def __init__(self, dtype="uint8", shape=(4, 4, 1)):
        self.observation_space = Box(0, 1, shape, np.dtype(dtype).type)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, column = self.np_random.integers(4, size=2)
        grid = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        grid[self.row, column] = 1
        return grid, {}

    def step(self, action):
        reward = float(action == self.row % 2)
        return self.reset()[0], reward, True, False, {}


class Rooms(gym.Env):
    """Games of five steps. The first game pays nothing, and only later ones report success."""

    observation_space = gym.spaces.Discrete(6)
    action_space = gym.spaces.Discrete(2)
    games = 0

    def reset(self, *, seed=None, options=None):
        self.time, self.games = 0, self.games + 1
        return 0, {"seen": {"rooms": 1}}

    def step(self, action):
        self.time += 1
        won = self.time == 5 and self.games > 1
        info = {"seen": {"rooms": 2}} if self.time == 3 else {"success": True} if won else {}
        return self.time, float(won) - (self.time <= 3), self.time == 5, False, info
