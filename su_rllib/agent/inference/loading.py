"""A trained agent, loaded without Ray, a GPU or any unpickling."""

import json
import os
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from su_rllib.agent.blueprint import Blueprint
from su_rllib.agent.checkpoint.folder import STATE, WEIGHTS, CheckpointError, verified_files
from su_rllib.agent.checkpoint.migrations import upgraded_weights
from su_rllib.core.task import Task
from su_rllib.methods.base import Method


def as_batch(task: Task, observations: ArrayLike) -> tuple[Tensor, bool]:
    """The observations as a batch, and whether they were a single one."""
    array, shape = np.array(observations), task.observation_shape
    single = array.shape == shape
    if not single and array.shape[1:] != shape:
        raise ValueError(f"expected observations of shape {shape}, or a batch; got {array.shape}")
    if task.dtype != "float32" and array.dtype.kind == "f" and (array % 1).any():
        raise ValueError(f"expected {task.dtype} observations, as the environment gives them")
    batch = array[None] if single else array
    return torch.from_numpy(batch.astype(task.dtype, copy=False)), single


class Agent:
    """Each call takes one observation or a batch, and answers in kind."""

    def __init__(self, method: Method, blueprint: Blueprint, steps: int, path: Path):
        self.method = method.requires_grad_(False)
        self.blueprint = blueprint
        self.steps = steps
        self.path = path

    def act(self, observations: ArrayLike) -> np.ndarray | int:
        """The greedy action."""
        batch, single = as_batch(self.method.task, observations)
        actions = self.method.act_greedily(batch)[0].numpy()
        return int(actions[0]) if single else actions

    def q_values(self, observations: ArrayLike) -> np.ndarray:
        """Mean action values, [actions] or [batch, actions]."""
        batch, single = as_batch(self.method.task, observations)
        values = self.method.q_values(batch).numpy()
        return values[0] if single else values

    def q_std(self, observations: ArrayLike) -> np.ndarray:
        """The posterior standard deviation of each of `q_values`."""
        batch, single = as_batch(self.method.task, observations)
        deviations = self.method.q_deviations(batch)
        if deviations is None:
            raise TypeError(f"{self.blueprint.run} has no posterior over its action values")
        return deviations.numpy()[0] if single else deviations.numpy()


def load_agent(path: str | os.PathLike[str]) -> Agent:
    """Load an exported agent, a checkpoint, or the newest in a folder that holds one trial."""
    folder, *others = find_agents(Path(path).expanduser())
    if others:
        trials = ", ".join(str(each.parent) for each in (folder, *others))
        raise CheckpointError(f"{path} holds several trials; name one of {trials}")
    if folder.is_file():
        from su_rllib.agent.inference.onnx_file import OnnxMethod

        exported = OnnxMethod(folder)
        return Agent(exported, exported.blueprint, exported.steps, folder)
    files = verified_files(folder, (STATE, WEIGHTS))
    state = json.loads(files[STATE].read_bytes())
    blueprint = Blueprint.from_dict(state["blueprint"])
    method = blueprint.build_method()
    weights = safetensors.torch.load(files[WEIGHTS].read_bytes())
    method.load_state_dict(upgraded_weights(weights, method))
    return Agent(method, blueprint, state["counters"]["steps"], folder)


def find_agents(path: Path) -> list[Path]:
    """The newest checkpoint of each trial under `path`, or else `path` itself."""
    for depth in ("", "*/", "*/*/"):
        found = sorted(each for each in path.glob(f"{depth}checkpoint_[0-9]*") if each.is_dir())
        if found:
            return list({each.parent: each for each in found}.values())
    return [path]
