"""One Atari game as a Gymnasium environment, for what ALE's faster vector environment lacks.

That is RAM, modes, difficulties and wrappers.
"""

from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.env import AtariEnv

from su_rllib.envs.atari import CONSOLE_KEYS, FRAMES_PER_STEP, AtariProtocol, lost_a_life
from su_rllib.envs.base import LIFE_LOST, EnvError


def make_console(game: str, protocol: AtariProtocol, **options: Any) -> AtariEnv:
    """ALE's own environment. It would raise from C++ on a mode that the game lacks."""
    options = protocol.model_dump(include=CONSOLE_KEYS) | options
    ALEInterface.setLoggerMode(LoggerMode.Error)  # or it prints its banner
    console = AtariEnv(game, **options)
    offered = {
        "mode": console.ale.getAvailableModes(),
        "difficulty": console.ale.getAvailableDifficulties(),
    }
    wanted = protocol.model_dump(include=set(offered), exclude_none=True)
    for name, value in wanted.items():
        if value not in offered[name]:
            raise EnvError(f"{game} has no {name} {value}; it has {list(offered[name])}")
    return AtariEnv(game, **options, **wanted) if wanted else console


class AtariGame(gym.Wrapper):
    """One frame an observation, by the same protocol as `AtariEnvs`."""

    def __init__(self, game: str, protocol: AtariProtocol):
        # Its own observation is the RAM, which costs nothing to fetch.
        options: dict[str, Any] = {"obs_type": "ram", "frameskip": 1, "render_mode": "rgb_array"}
        # Its own time limit would count the no-ops.
        console = make_console(game, protocol, max_num_frames_per_episode=None, **options)
        super().__init__(console)
        self.protocol, self.ale, self._load_game = protocol, console.ale, console.load_game
        self._fire = protocol.fire_action(console.get_action_meanings())
        self._starts = np.random.RandomState()
        self._screens = np.zeros((2, *self.ale.getScreenDims()), np.uint8)
        if protocol.obs_type != "ram":
            self.observation_space = gym.spaces.Box(0, 255, (protocol.screen_size,) * 2, np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:  # as the vector environment does, so that a seed is the same game
            self.np_random = np.random.default_rng(seed)  # for wrappers
            self._starts.seed(seed % 2**31)
            self.ale.setInt("random_seed", seed % 2**31)
            self._load_game()
        _, info = self.env.reset()
        for _ in range(int(self._starts.randint(2**32)) * (self.protocol.noop_max + 1) >> 32):
            self.env.step(0)
        self._screens[:] = self.ale.getScreenGrayscale()
        self._new_life, self._frames_left = True, self.protocol.max_num_frames_per_episode
        return self._observation(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = self._fire if self._new_life and self._fire is not None else action
        score, lives = 0.0, self.ale.lives()
        for left in reversed(range(FRAMES_PER_STEP)):
            _, reward, terminated, _, info = self.env.step(action)
            score += float(reward)
            self._frames_left -= 1
            truncated = not (self._frames_left or terminated)
            if left < 2 or terminated or truncated:
                self.ale.getScreenGrayscale(self._screens[left % 2])
            if terminated or truncated:
                break
        self._new_life = lost_a_life(lives, self.ale.lives())
        if self.protocol.terminal_on_life_loss and self._new_life:
            info[LIFE_LOST] = True
        return self._observation(), score, terminated, truncated, info

    def _observation(self) -> np.ndarray:
        if self.protocol.obs_type == "ram":
            return self.ale.getRAM()
        sides = (self.protocol.screen_size,) * 2
        return cv2.resize(self._screens.max(0), sides, interpolation=cv2.INTER_AREA)
