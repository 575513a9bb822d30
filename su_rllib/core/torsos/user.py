"""A user's network as a torso."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from su_rllib.core.class_paths import find_class
from su_rllib.core.contract import blaming, require_shape
from su_rllib.core.task import Task
from su_rllib.core.torso_settings import TorsoSettings
from su_rllib.core.torsos.base import (
    TwoPartTorso,
    make_scaler,
    relu_layers,
)


class UserTorso(TwoPartTorso):
    """The network that `torso` names, then any fully connected layers.

    It gets float32: bytes scaled to [0, 1], and a Discrete state as a one-hot vector.
    """

    def __init__(self, task: Task, hiddens: Sequence[int], settings: TorsoSettings, members: int):
        super().__init__()
        assert settings.torso
        self.task, self.on_images = task, settings.convolves(task)
        self.scaler = make_scaler(task, settings)
        seen = replace(task, frame_shape=(task.num_states,)) if task.num_states else task
        kind = find_class(settings.torso, nn.Module)
        with blaming(settings.torso, "cannot be built"):
            self.network = kind(seen, **copy.deepcopy(settings.torso_config)).eval()
        for rows in (2, 3):
            given = [rows, *seen.observation_shape]
            with blaming(settings.torso, f"fails on a batch of shape {given}"), torch.no_grad():
                hidden = self.network(torch.zeros(given))
            require_shape(hidden, (rows, None), settings.torso, "should give [batch, width]")
        self.convolved_size = hidden.shape[1]
        self.dense = relu_layers([self.convolved_size, *hiddens], settings.layer_norm, members)
        self.size = hiddens[-1] if hiddens else self.convolved_size

    def convolve(self, observations: Tensor) -> Tensor:
        if self.task.num_states:
            states = torch.arange(self.task.num_states, device=observations.device)
            observations = observations[:, None] == states + self.task.first_state
        inputs = self.scaler(observations)
        with self._precision(inputs):  # it may work in place, so it never gets the original
            return self.network(inputs.clone() if inputs is observations else inputs)

    def set_bfloat16(self, on: bool, round_weights: bool = False) -> None:
        self.use_bfloat16 = on and self.on_images
