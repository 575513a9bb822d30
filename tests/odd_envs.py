"""Environments with unusual spaces, and some that break their promises."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Says(gym.Env):
    """It declares `space`, and gives the same `observation` and `reward` every time."""

    action_space = spaces.Discrete(2)
    space, observation, reward = spaces.Box(0, 1, (2,)), np.zeros(2, np.float32), 0.0

    def __init__(self):
        self.observation_space = self.space

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, self.reward, True, False, {}


def saying(**members):
    return type("Says", (Says,), members)


class Masked(Says):
    space = spaces.Dict(action_mask=spaces.MultiBinary(2), seen=Says.space)
    observation = {"action_mask": np.ones(2, np.int8), "seen": Says.observation}  # noqa: RUF012


class Column(Says):
    space, observation = spaces.Box(0, 1, (5, 1)), np.zeros((5, 1), np.float32)


class Unseeded(Says):
    def reset(self):
        return self.observation


class FourValues(Says):
    def step(self, action):
        return self.observation, 0.0, True, {}


class Counter(Says):
    """It counts in one array, which it hands out every time. Its games never end."""

    space = spaces.Box(0, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        self.observation = np.zeros(1, np.float32)
        return self.observation, {}

    def step(self, action):
        self.observation += 1
        return self.observation, -1.0, False, False, {}


class Signpost(gym.Env):
    """A little of every kind of space. The right action is the `way`."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        way=spaces.Discrete(2, start=5),
        note=spaces.Text(8),
        rest=spaces.Tuple(
            [spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), spaces.Box(0, 4, (1,), np.uint8)]
        ),
        wind=spaces.Box(-2, 2, (1,)),
    )

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.seen = self.observation_space.sample()
        return self.seen, {}

    def step(self, action):
        reward = float(action == self.seen["way"] - 5)
        return self.reset()[0], reward, True, False, {}


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount
