"""Successor Uncertainties on Ray RLlib."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from su_rllib.agent.inference.loading import load_agent
    from su_rllib.rllib.algorithms import SU, SUConfig
    from su_rllib.rllib.policy import SUTorchPolicy

__all__ = ["SU", "SUConfig", "SUTorchPolicy", "load_agent"]

# Imported on first use: RLlib takes seconds to load, and `load_agent` and `--help` do without it.
_HOMES = {
    "SU": "rllib.algorithms",
    "SUConfig": "rllib.algorithms",
    "SUTorchPolicy": "rllib.policy",
    "load_agent": "agent.inference.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
