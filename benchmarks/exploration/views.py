"""Mountain Car as other sensors would show it, for the study of what `novelty` can look at."""

import gymnasium as gym
import numpy as np


class InOtherUnits(gym.ObservationWrapper):
    """The position is far from 0, and a billion times the size of the speed."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def observation(self, observation):
        return (observation * (1e4, 1e-4) + (50_000, 0)).astype(np.float32)


class BesideNoise(gym.ObservationWrapper):
    SENSORS = 8

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2 + self.SENSORS,))

    def observation(self, observation):
        return np.append(observation, self.np_random.normal(size=self.SENSORS)).astype(np.float32)


class AsPicture(gym.ObservationWrapper):
    """A soft spot of light, whose row is the position and whose column is the speed."""

    SIDE = 12

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, (self.SIDE, self.SIDE, 1), np.uint8)

    def observation(self, observation):
        seen = self.env.observation_space
        centre = (observation - seen.low) / (seen.high - seen.low) * (self.SIDE - 1)
        rows, columns = np.exp(-((np.arange(self.SIDE) - centre[:, None]) ** 2))
        return (255 * np.outer(rows, columns)[..., None]).astype(np.uint8)
