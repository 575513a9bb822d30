"""One of RLlib's own algorithms, and what it needs to run what the file says."""

from collections.abc import Collection
from functools import partial
from typing import Any

import ale_py
import gymnasium as gym
from ray.rllib.algorithms.registry import ALGORITHMS
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from ray.tune.registry import register_env, register_trainable

from su_rllib.core.task import Task
from su_rllib.envs.atari import STACK, AtariProtocol
from su_rllib.envs.source import EnvSource
from su_rllib.experiment.spec import old_keys
from su_rllib.experiment.spec.algorithms import stock_keys
from su_rllib.experiment.spec.algorithms.base import AlgorithmSpec, Config
from su_rllib.experiment.spec.algorithms.stock_keys import ATARI_KEYS, for_rllib
from su_rllib.experiment.spec.env_sources import plain_context, source_of
from su_rllib.experiment.spec.findings import Findings, nearest
from su_rllib.methods import METHODS
from su_rllib.rllib.machine import with_stand_ins
from su_rllib.rllib.nested import MISSING, lookup
from su_rllib.rllib.ray_internals import is_registered_trainable


class StockAlgorithm(AlgorithmSpec):
    uses_our_trainer = False

    def check_name(self, findings: Findings) -> bool:
        if self.name in ALGORITHMS or is_registered_trainable(self.name):
            return True
        names = [*METHODS, *ALGORITHMS]
        hint = nearest(self.name.upper(), names) or nearest(self.name, names)
        problem = f"unknown algorithm {self.name!r}" if self.name else "is missing"
        if self.name in old_keys.REMOVED_ALGORITHMS:
            problem, hint = f"{self.name} is gone from RLlib", ""
        findings.refuse(problem + (hint or f"; there are {', '.join(names)}"))
        return False

    def check_config(self, config: Config, findings: Findings) -> Config:
        return stock_keys.check_config(self.name, config, findings)

    def probe(self, source: EnvSource) -> None:
        """RLlib's algorithms have their own rules about spaces."""
        source.creator()(plain_context(source.env_config, 0)).close()

    def check_task(self, config: Config, task: Task, atari: bool, findings: Findings) -> None:
        if atari and isinstance(config.get("env_config", {}), dict | None):
            stock_keys.check_atari(config, findings)

    def result_keys(self, config: Config, task: Task | None) -> Collection[str]:
        return ("learners/", "timers/")

    def fixed_keys(self) -> Collection[str]:
        return ("env_config", "seed", "model_config", "num_atoms", "dueling", "clip_rewards")

    def full_config(self, config: Config) -> Any:
        defaults = stock_keys.default_config(self.name)
        return defaults.copy().update_from_dict(for_rllib(with_stand_ins(config)))

    def spelled_out(self, config: Config) -> Config:
        return config

    def replay_bytes(self, config: Config, task: Task, capacity: int) -> int:
        """RLlib's buffers keep every stack of Atari frames whole, in float32."""
        return capacity * task.stack * image_side(config) ** 2 * 4

    def describe(self, protocol: AtariProtocol) -> str:
        sticky = f"sticky actions {protocol.repeat_action_probability:g}"
        return f"RLlib's wrappers: {sticky}, 4 frames a step, a score for each life"

    def register(self, env: Any, config: Config, step_limit: float | None) -> Config:
        register_trainable(self.name, stock_keys.stock_class(self.name))
        return stock_config(env, config)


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
