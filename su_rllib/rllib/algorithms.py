"""Each method as an Algorithm and an AlgorithmConfig."""

from functools import cache

from su_rllib.methods import METHODS
from su_rllib.rllib.config import MethodConfig
from su_rllib.rllib.env_runner import MethodEnvRunner
from su_rllib.rllib.method_algorithm import MethodAlgorithm


class RunnableConfig(MethodConfig):
    """A config that knows its algorithm and its runners, which themselves read configs."""

    def __init__(self, algo_class: type | None = None):
        super().__init__(algo_class or algorithm_class(self.run))
        self.env_runner_cls = MethodEnvRunner


class SUConfig(RunnableConfig):
    """Settings of Successor Uncertainties. The defaults are the paper's, for Atari."""

    run = "SU"


class SU(MethodAlgorithm):
    """Successor Uncertainties (Janz et al. 2019)."""

    config_class = SUConfig


@cache
def algorithm_class(run: str) -> type[MethodAlgorithm]:
    """The Algorithm for any `run:` name in `METHODS`."""
    if run == "SU":
        return SU
    config_class = type(f"{run}Config", (RunnableConfig,), {"run": run, "__module__": __name__})
    return type(run, (MethodAlgorithm,), {"config_class": config_class, "__module__": __name__})


def __getattr__(name: str) -> type:
    """`BDQN`, `BDQNConfig` and so on. Checkpoints find their class by these names."""
    run = name.removesuffix("Config")
    if run not in METHODS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return algorithm_class(run) if name == run else algorithm_class(run).config_class
