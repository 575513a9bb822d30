"""An experiment and its trials, once they have been checked."""

from dataclasses import dataclass
from typing import Any

from su_rllib.core.task import Task
from su_rllib.experiment.spec.algorithms.base import AlgorithmSpec
from su_rllib.experiment.spec.env_sources import source_of
from su_rllib.experiment.spec.findings import Findings
from su_rllib.experiment.spec.schema import ExperimentSettings


@dataclass(frozen=True)
class TrialPlan:
    algorithm: AlgorithmSpec
    env: Any
    config: dict[str, Any]
    stop: dict[str, float]
    varied: dict[str, Any]
    sample: int
    task: Task | None

    @property
    def game(self) -> str | None:
        return source_of(self.env, self.config).game

    @property
    def protocol(self) -> str | None:
        if not self.game:
            return None
        return self.algorithm.describe(source_of(self.env, self.config).protocol)

    @property
    def full_config(self) -> Any:
        return self.algorithm.full_config(self.config)

    @property
    def env_name(self) -> str:
        """The same for every name of one game."""
        return self.game or (self.env if isinstance(self.env, str) else self.env.__qualname__)


@dataclass(frozen=True)
class Experiment:
    name: str
    settings: ExperimentSettings
    trials: list[TrialPlan]
    findings: Findings
