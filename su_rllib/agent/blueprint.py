"""All that it takes to rebuild a method, and the environment it was trained on."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import torch

from su_rllib.agent.seeds import Purpose, make_rng
from su_rllib.agent.suitability import refuse_unsuited
from su_rllib.core.task import Task
from su_rllib.envs.source import EnvSource
from su_rllib.methods import method_class
from su_rllib.methods.base import Method, MethodSettings


def build_method(run: str, task: Task, settings: MethodSettings, seed: int | None) -> Method:
    """Initial weights depend on the seed alone, and torch's global random state is left as is."""
    refuse_unsuited(settings.problems_with(task))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(make_rng(seed, Purpose.NETWORK).integers(2**63)))
        return method_class(run)(task, settings).eval()


@dataclass(frozen=True)
class Blueprint:
    run: str
    env: str
    env_config: dict[str, Any]
    task: Task
    settings: dict[str, Any]  # the method's own

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        task = Task(**data["task"] | {"frame_shape": tuple(data["task"]["frame_shape"])})
        return cls(data["run"], data["env"], data["env_config"], task, data["settings"])

    def conflicts(
        self, run: str, settings: MethodSettings, task: Task | None
    ) -> dict[str, tuple[Any, Any]]:
        """Why such a trainer cannot restore this agent: the saved and the wanted value, by key."""
        pairs: dict[str, Any] = {"run": (self.run, run), "env": (self.task, task or self.task)}
        if self.run == run:
            saved = type(settings)(**self.settings)  # keys newer than the agent have their defaults
            for name in saved.fixed_names():
                pairs[f"config.{name}"] = getattr(saved, name), getattr(settings, name)
        return {key: (old, new) for key, (old, new) in pairs.items() if old != new}

    def build_method(self) -> Method:
        settings = method_class(self.run).settings_class(**self.settings)
        return build_method(self.run, self.task, settings, seed=0)

    @property
    def source(self) -> EnvSource:
        return EnvSource(self.env, self.env_config, self.task.stack)
