"""One of our algorithms, whose config is checked against its declared settings."""

import copy
import pkgutil
from collections.abc import Collection
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import ValidationError

from su_rllib.agent.actor import task_of
from su_rllib.agent.blueprint import build_method
from su_rllib.agent.settings import ReplaySettings, TrainingSettings
from su_rllib.agent.suitability import problems_on_atari
from su_rllib.agent.trainer import Trainer
from su_rllib.core.task import Task
from su_rllib.envs.atari import AtariProtocol
from su_rllib.envs.source import EnvSource
from su_rllib.experiment.spec import old_keys
from su_rllib.experiment.spec.algorithms.base import AlgorithmSpec, Config
from su_rllib.experiment.spec.env_sources import plain_context, source_of
from su_rllib.experiment.spec.findings import Findings
from su_rllib.experiment.spec.nested import MISSING, leaves, remove
from su_rllib.methods import METHODS
from su_rllib.replay.ring import replay_bytes
from su_rllib.rllib.machine import AUTO, with_stand_ins
from su_rllib.rllib.results import Tally, evaluation_result
from su_rllib.rllib.settings import RunSettings, method_settings, settings_class

UNIFORM_BUFFERS = ("ReplayBuffer", "MultiAgentReplayBuffer", "EpisodeReplayBuffer")

ALWAYS_SO = {
    "batch_mode": (("truncate_episodes",), "fragments have a fixed length"),
    "enable_env_runner_and_connector_v2": ((True,), "it runs on the new API stack"),
    "enable_rl_module_and_learner": ((True,), "it runs on the new API stack"),
    "evaluation_parallel_to_training": ((False,), "training waits for an evaluation"),
    "exploration_config.type": (("EpsilonGreedy",), "each method explores in its own way"),
    "num_gpus_per_env_runner": ((0,), "runners act on the CPU"),
    "num_learners": ((0, 1), "there is one learner, in the trial's main process"),
    "prioritized_replay": ((False,), "replay is uniform"),
    "replay_buffer_config.type": (UNIFORM_BUFFERS, "replay is uniform"),
}
"""RLlib's keys that our algorithms take only with the values that describe what they do."""


class OurAlgorithm(AlgorithmSpec):
    uses_our_trainer = True

    def check_name(self, findings: Findings) -> bool:
        return self.name in METHODS

    def check_config(self, config: Config, findings: Findings) -> Config:
        old_keys.rename(config, "config of our algorithms", findings)
        for path, (allowed, reason) in ALWAYS_SO.items():
            if (value := remove(config, path)) in allowed:
                findings.at(path).notice(f"is not needed: {reason}")
            elif value is not MISSING:
                findings.at(path).refuse(f"cannot be {value!r} for {self.name}: {reason}")
        passed_on = _take_callbacks(config, findings)
        settings = findings.validate(
            settings_class(self.name), with_stand_ins(config), old_keys.RENAMED["config"]
        )
        if settings is None:
            return config
        if settings.updates_per_episode and "training_intensity" in config:
            findings.at("training_intensity").notice("is replaced by updates_per_episode")
        if settings.replay_buffer_config.device == "cuda" and not config.get(
            "num_gpus_per_learner"
        ):
            findings.at("replay_buffer_config", "device").refuse(
                "is cuda, but the learner has no GPU"
            )
        typed = settings.model_dump(exclude_unset=True, mode="python")
        return {key: AUTO if config[key] == AUTO else typed[key] for key in config} | passed_on

    def probe(self, source: EnvSource) -> Task:
        envs = source.build(1, context=plain_context)
        envs.close()
        return task_of(envs)

    def check_task(self, config: Config, task: Task, atari: bool, findings: Findings) -> None:
        try:
            settings = method_settings(self.name, self.full_config(config))
        except ValidationError:
            return  # `check_config` has said why
        problems = problems_on_atari(settings, task) if atari else settings.problems_with(task)
        for key, reason in problems.items():
            findings.at(key).refuse(reason)

    def result_keys(self) -> list[str]:
        return result_keys(self.name)

    def fixed_keys(self) -> Collection[str]:
        return settings_class(self.name).fixed_names()

    def full_config(self, config: Config) -> RunSettings:
        kind = settings_class(self.name)
        return kind(**{k: v for k, v in with_stand_ins(config).items() if k in kind.model_fields})

    def spelled_out(self, config: Config) -> Config:
        full = self.full_config(config).model_dump()
        return full | {k: v for k, v in config.items() if v == AUTO or k not in full}

    def replay_bytes(self, config: Config, task: Task, capacity: int) -> int:
        return replay_bytes(task, capacity)

    def describe(self, protocol: AtariProtocol) -> str:
        return protocol.describe()

    def register(self, env: Any, config: Config, step_limit: float | None) -> Config:
        from ray import tune

        from su_rllib.rllib.algorithms import algorithm_class

        tune.register_trainable(self.name, algorithm_class(self.name))
        source = source_of(env, config)
        if not source.game and source.env in gym.registry:
            spec = gym.registry[env]  # it may have been registered in this process alone
            tune.register_env(env, lambda keys: gym.make(spec, disable_env_checker=True, **keys))
        return copy.deepcopy(config) | {"env": env, "_step_limit": step_limit}


def _take_callbacks(config: Config, findings: Findings) -> Config:
    passed_on = {key: config.pop(key) for key in list(config) if key.startswith("callbacks")}
    if isinstance(name := passed_on.get("callbacks"), str):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            findings.at("callbacks").refuse(f"cannot import {name}: {error}")
    for key in passed_on.keys() - {"callbacks"}:
        if not callable(passed_on[key]):
            findings.at(key).refuse("takes a function, so it needs a Python file")
    return passed_on


@cache
def result_keys(run: str) -> list[str]:
    """The numbers in a result, read off a tiny trainer's."""
    task = Task((1,), "float32", num_actions=2)
    method = build_method(run, task, METHODS[run].settings_class(), seed=0)
    settings = TrainingSettings(replay_buffer_config=ReplaySettings(capacity=1))
    result = Tally(1).result(Trainer(method, settings, np.random.default_rng(0)), 1, False, 0, 0)
    result["evaluation"] = evaluation_result([], [])
    return [key for key, value in leaves(result, "/") if not isinstance(value, str)]
