"""Environments for RLlib's own algorithms."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import DtypeObservation, TransformObservation
from ray.rllib.env.wrappers.atari_wrappers import EpisodicLifeEnv, wrap_atari_for_new_api_stack

from su_rllib.envs.atari import FRAMES_PER_STEP, STACK, AtariProtocol
from su_rllib.envs.atari_game import make_console
from su_rllib.envs.source import EnvSource
from su_rllib.envs.wrapping import wrap
from su_rllib.rllib.environments import OwnCreator
from su_rllib.rllib.nested import MISSING, lookup


def image_side(config: dict[str, Any]) -> int:
    sides = (lookup(config, path) for path in ("env_config.screen_size", "model_config.dim"))
    return next((side for side in sides if side is not MISSING), AtariProtocol().screen_size)


def stock_creator(source: EnvSource, side: int) -> OwnCreator:
    def create(config: dict[str, Any]) -> gym.Env:
        env = wrap(make(config), source.wrappers) if source.game else make(config)
        space = getattr(env, "observation_space", None)
        # RLlib's networks take nothing else, and a flattened space is often of integers.
        whole = source.wrappers and isinstance(space, gym.spaces.Box) and space.dtype != np.float32
        return DtypeObservation(env, np.float32) if whole else env

    make = partial(make_atari, source.game, side) if source.game else source.creator()
    return OwnCreator(create)


def make_atari(game: str, side: int, env_config: dict[str, Any]) -> gym.Env:
    """RLlib's wrappers skip 4 frames themselves, so the emulator must skip none."""
    protocol = AtariProtocol(**env_config)
    if protocol.obs_type == "ram":
        env = make_console(
            game, protocol, obs_type="ram", frameskip=FRAMES_PER_STEP, render_mode="rgb_array"
        )
        scaled = gym.spaces.Box(0, 1, env.observation_space.shape)
        return TransformObservation(env, lambda ram: ram.astype(np.float32) / 255, scaled)
    env = make_console(game, protocol, frameskip=1, render_mode="rgb_array")
    env.spec = gym.envs.registration.EnvSpec(f"ALE/{game}-v5")  # RLlib's wrappers insist on one
    return wrap_atari_for_new_api_stack(env, dim=side, framestack=STACK)


def for_whole_games(env: gym.Env) -> gym.Env:
    """Take out the wrapper that ends an episode at each lost life."""
    outer = env
    while isinstance(outer, gym.Wrapper):
        if isinstance(outer.env, EpisodicLifeEnv):
            outer.env = outer.env.env
        outer = outer.env
    return env
