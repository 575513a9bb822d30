"""A trial's environment, without waiting for Ray to load."""

from typing import Any

from su_rllib.envs.source import EnvSource
from su_rllib.rllib.environments import env_source


def source_of(env: Any, config: dict[str, Any]) -> EnvSource:
    env_config, stack = config.get("env_config"), config.get("frame_stack")
    return env_source(env, env_config if isinstance(env_config, dict) else {}, stack)


class _Context(dict):
    """Stands in for RLlib's EnvContext, which takes seconds to import."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


def plain_context(env_config: Any, index: int) -> dict[str, Any]:
    return _Context(env_config)
