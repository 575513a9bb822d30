"""Checking a trial's environment, and measuring its observations."""

import json
from typing import Any

from pydantic import ValidationError

from su_rllib.agent.suitability import atari_task
from su_rllib.core.task import Task
from su_rllib.envs.atari import FRAMES_PER_STEP, STACK, AtariProtocol
from su_rllib.envs.base import EnvError
from su_rllib.envs.source import EnvSource
from su_rllib.experiment.spec.algorithms.base import AlgorithmSpec
from su_rllib.experiment.spec.env_sources import source_of
from su_rllib.experiment.spec.findings import Findings


class EnvChecker:
    """Builds each distinct environment once."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task | None] = {}

    def check(
        self, env: Any, config: dict[str, Any], algorithm: AlgorithmSpec, findings: Findings
    ) -> Task | None:
        """The task, if it can be known. On Atari this also tidies `env_config` in place."""
        if not (env and (isinstance(env, str) or callable(env))):
            findings.at("env").refuse("should name an environment, such as pong or CartPole-v1")
            return None
        source = source_of(env, config)
        if source.game:
            protocol = _check_atari(config, findings.at("config"))
            if isinstance(overrides := config.get("evaluation_config"), dict):
                here = findings.at("config", "evaluation_config")
                given = _check_atari(overrides, here).model_dump(exclude_unset=True)
                if given.get("screen_size", protocol.screen_size) != protocol.screen_size:
                    here.at("env_config", "screen_size").refuse("must be as in training")
            return atari_task(protocol)
        key = json.dumps([env, source.env_config, source.frame_stack, algorithm.name], default=repr)
        if key not in self._tasks:
            self._tasks[key] = _probe(source, algorithm, findings)
        return self._tasks[key]


def _check_atari(config: dict[str, Any], findings: Findings) -> AtariProtocol:
    if config.get("frame_stack") not in (None, STACK):
        findings.at("frame_stack").refuse(f"Atari always stacks {STACK} frames")
    if not isinstance(env_config := config.get("env_config"), dict):
        return AtariProtocol()
    findings = findings.at("env_config")
    if "frameskip" in env_config:
        # Old files set 1 because RLlib's wrapper skipped the frames itself.
        report = findings.at("frameskip")
        say = (
            report.notice if env_config.pop("frameskip") in (1, FRAMES_PER_STEP) else report.refuse
        )
        say(f"a step is always {FRAMES_PER_STEP} frames")
    if protocol := findings.validate(AtariProtocol, env_config):
        config["env_config"] = protocol.model_dump(exclude_unset=True)
    return protocol or AtariProtocol()


def _probe(source: EnvSource, algorithm: AlgorithmSpec, findings: Findings) -> Task | None:
    try:
        return algorithm.probe(source)
    except EnvError as error:
        findings.at("env").refuse(str(error))
    except ValidationError as error:  # from our own tasks
        for fault in error.errors():
            findings.at("config", "env_config", *fault["loc"]).refuse(fault["msg"])
    except Exception as error:
        if isinstance(error, TypeError) and "keyword argument" in str(error):
            findings.at("config", "env_config").refuse(str(error).split(" was raised from")[0])
        # Any other fault is the environment's own, and the run shows its traceback.
    return None
