"""An experiment and its trials, once they have been checked."""

from dataclasses import dataclass
from typing import Any

from su_rllib.core.task import Task
from su_rllib.experiment.spec.check_env import source_of
from su_rllib.experiment.spec.findings import Findings
from su_rllib.experiment.spec.schema import ExperimentSettings
from su_rllib.methods import METHODS


@dataclass(frozen=True)
class TrialPlan:
    run: str
    env: Any
    config: dict[str, Any]
    stop: dict[str, float]
    varied: dict[str, Any]
    sample: int
    task: Task | None

    @property
    def ours(self) -> bool:
        return self.run in METHODS

    @property
    def game(self) -> str | None:
        return source_of(self.env, self.config).game

    @property
    def protocol(self) -> str | None:
        if not self.game:
            return None
        protocol = source_of(self.env, self.config).protocol
        if self.ours:
            return protocol.describe()
        sticky = protocol.repeat_action_probability
        return (
            f"RLlib's wrappers: sticky actions {sticky:g}, 4 frames a step, a score for each life"
        )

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
