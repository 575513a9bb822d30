"""A method as an RLModule."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from su_rllib.agent.blueprint import build_method
from su_rllib.agent.checkpoint.migrations import upgraded_weights
from su_rllib.core.task import Task
from su_rllib.core.transitions import view_as_tensor
from su_rllib.methods import method_class
from su_rllib.rllib.ray_internals import silence_false_deprecation

Weights = dict[str, np.ndarray]


class MethodModule(TorchRLModule):
    view_requirements: dict[str, Any] = {}  # noqa: RUF012  (all it takes to be a policy's model)

    loads = 0  # counts `set_state`, so that a copy can tell when it is out of date

    def __init__(self, *args: Any, **kwargs: Any):
        silence_false_deprecation()
        super().__init__(*args, **kwargs)

    def setup(self) -> None:
        config = self.model_config
        task = Task.from_spaces(self.observation_space, self.action_space, config["stack"])
        if stored := config.get("stored_task"):
            task = task.read_as(Task.from_dict(stored))
        settings = method_class(config["run"]).settings_class(**config["settings"])
        self.method = build_method(config["run"], task, settings, config["seed"])

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        """The greedy actions. Exploring needs an episode's state, which the policy keeps."""
        dtype = getattr(torch, self.method.task.dtype)
        actions, _ = self.method.act_greedily(torch.as_tensor(batch[Columns.OBS], dtype=dtype))
        return {Columns.ACTIONS: actions}

    def get_state(self, *args: Any, inference_only: bool = False, **kwargs: Any) -> Weights:
        return as_arrays(self.method.acting_state() if inference_only else self.method.state_dict())

    def set_state(self, state: Weights) -> None:
        self.loads += 1
        own = self.method.state_dict()
        given = {name: view_as_tensor(array).view(array.shape) for name, array in state.items()}
        for name, tensor in upgraded_weights(given, self.method).items():
            own[name].copy_(tensor)


def as_arrays(state: dict[str, torch.Tensor]) -> Weights:
    """RLlib's own conversion would round the posterior's float64 to float32."""
    return {
        name: tensor.to("cpu", _numpy_can_hold(tensor.dtype), copy=True).numpy()
        for name, tensor in state.items()
    }


def _numpy_can_hold(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype == torch.bfloat16 else dtype
