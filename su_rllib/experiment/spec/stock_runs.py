"""What RLlib's own algorithms need beside their config, so that they run what the file says."""

from functools import partial
from typing import Any

import ale_py
import gymnasium as gym
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.tune.registry import register_env

from su_rllib.envs.atari import STACK, AtariProtocol
from su_rllib.experiment.spec.check_env import source_of
from su_rllib.experiment.spec.check_stock import ATARI_KEYS, for_rllib
from su_rllib.experiment.spec.nested import MISSING, lookup


def image_side(config: dict[str, Any]) -> int:
    sides = (lookup(config, path) for path in ("env_config.screen_size", "model_config.dim"))
    return next((side for side in sides if side is not MISSING), AtariProtocol().screen_size)


def stock_config(env: Any, config: dict[str, Any]) -> dict[str, Any]:
    source, ready = source_of(env, config), for_rllib(config)
    if game := source.game:
        env = f"{game}-{image_side(config)}px"
        register_env(env, partial(make_atari, game, image_side(config)))
    elif isinstance(env, str) and source.env == env:
        register_env(env, source.creator())
    if "adam_epsilon" in config:  # the new stack keeps this key and never reads it
        ready.setdefault("callbacks_on_algorithm_init", _apply_adam_epsilon)
    return ready | {"env": env}


def make_atari(game: str, side: int, env_config: dict[str, Any]) -> gym.Env:
    """RLlib's wrappers skip 4 frames themselves, so the emulator must skip none."""
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    options = AtariProtocol(**env_config).model_dump(include=ATARI_KEYS)
    spec = gym.envs.registration.EnvSpec(
        f"ALE/{game}-v5", "ale_py.env:AtariEnv", kwargs={"game": game}
    )
    env = gym.make(spec, frameskip=1, **options)
    return wrap_atari_for_new_api_stack(env, dim=side, framestack=STACK)


def _apply_adam_epsilon(*, algorithm: Any, **_: Any) -> None:
    def apply(learner: Any) -> None:
        for _, optimizer in learner.get_optimizers_for_module("default_policy"):
            for group in optimizer.param_groups:
                group["eps"] = learner.config.adam_epsilon

    algorithm.learner_group.foreach_learner(apply)
