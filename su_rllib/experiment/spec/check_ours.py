"""Checking the config of one of our algorithms against its declared settings."""

import pkgutil
from functools import cache
from typing import Any

import numpy as np
from pydantic import ValidationError

from su_rllib.agent.blueprint import build_method
from su_rllib.agent.settings import ReplaySettings, TrainingSettings
from su_rllib.agent.suitability import problems_on_atari
from su_rllib.agent.trainer import Trainer
from su_rllib.core.task import Task
from su_rllib.experiment.spec import old_keys
from su_rllib.experiment.spec.findings import Findings
from su_rllib.experiment.spec.nested import MISSING, leaves, remove
from su_rllib.methods import METHODS
from su_rllib.rllib.machine import AUTO
from su_rllib.rllib.results import Tally, evaluation_result
from su_rllib.rllib.settings import RunSettings, method_settings, settings_class

AUTO_STAND_INS = {"num_env_runners": 0, "num_gpus_per_learner": 0, "num_cpus_for_main_process": 1}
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


def check_config(run: str, config: dict[str, Any], findings: Findings) -> dict[str, Any]:
    """The config under today's names, with each value in its proper type."""
    old_keys.rename(config, "config of our algorithms", findings)
    for path, (allowed, reason) in ALWAYS_SO.items():
        if (value := remove(config, path)) in allowed:
            findings.at(path).notice(f"is not needed: {reason}")
        elif value is not MISSING:
            findings.at(path).refuse(f"cannot be {value!r} for {run}: {reason}")
    passed_on = {key: config.pop(key) for key in list(config) if key.startswith("callbacks")}
    if isinstance(name := passed_on.get("callbacks"), str):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            findings.at("callbacks").refuse(f"cannot import {name}: {error}")
    for key in passed_on.keys() - {"callbacks"}:
        if not callable(passed_on[key]):
            findings.at(key).refuse("takes a function, so it needs a Python file")

    settings = findings.validate(
        settings_class(run), with_stand_ins(config), old_keys.RENAMED["config"]
    )
    if settings is None:
        return config
    if settings.updates_per_episode and "training_intensity" in config:
        findings.at("training_intensity").notice("is replaced by updates_per_episode")
    if settings.replay_buffer_config.device == "cuda" and not config.get("num_gpus_per_learner"):
        findings.at("replay_buffer_config", "device").refuse("is cuda, but the learner has no GPU")
    typed = settings.model_dump(exclude_unset=True, mode="python")
    return {key: AUTO if config[key] == AUTO else typed[key] for key in config} | passed_on


def check_suited(
    run: str, config: dict[str, Any], task: Task, atari: bool, findings: Findings
) -> None:
    try:
        settings = method_settings(run, settings_of(run, config))
    except ValidationError:
        return  # `check_config` has said why
    problems = problems_on_atari(settings, task) if atari else settings.problems_with(task)
    for key, reason in problems.items():
        findings.at(key).refuse(reason)


def with_stand_ins(config: dict[str, Any]) -> dict[str, Any]:
    return config | {
        key: number for key, number in AUTO_STAND_INS.items() if config.get(key) == AUTO
    }


def settings_of(run: str, config: dict[str, Any]) -> RunSettings:
    """The full settings of a config that has passed `check_config`."""
    kind = settings_class(run)
    return kind(**{k: v for k, v in with_stand_ins(config).items() if k in kind.model_fields})


@cache
def result_keys(run: str) -> list[str]:
    """The numbers in a result, read off a tiny trainer's."""
    task = Task((1,), "float32", num_actions=2)
    method = build_method(run, task, METHODS[run].settings_class(), seed=0)
    settings = TrainingSettings(replay_buffer_config=ReplaySettings(capacity=1))
    result = Tally(1).result(Trainer(method, settings, np.random.default_rng(0)), 1, False, 0, 0)
    result["evaluation"] = evaluation_result([], [])
    return [key for key, value in leaves(result, "/") if not isinstance(value, str)]
