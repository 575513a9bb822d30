"""Environments as RLlib names them."""

from collections.abc import Mapping
from typing import Any

from su_rllib.envs.base import EnvError
from su_rllib.envs.source import EnvSource
from su_rllib.rllib.ray_internals import registered_env


def env_source(env: Any, env_config: Mapping[str, Any], frame_stack: int | None) -> EnvSource:
    """A name given to `register_env` comes before any other meaning."""
    if env is None:
        raise EnvError("the config names no environment; call `config.environment(...)`")
    if isinstance(env, str):
        env = registered_env(env) or env
    return EnvSource(env, env_config, frame_stack)


def env_name(env: Any) -> str:
    """A name that finds the environment again."""
    return env if isinstance(env, str) else f"{env.__module__}.{env.__qualname__}"
