"""Networks for the features φ̂ and the successor features ψ̂, each [batch, actions, features]."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from su_rllib.core.task import Task
from su_rllib.core.torsos import StateTorso, Torso, xavier_linear

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu, "softplus": F.softplus}


class SuccessorNetwork(nn.Module, ABC):
    @abstractmethod
    def encode(self, observations: Tensor) -> Tensor:
        """The work that all heads share."""

    @abstractmethod
    def phi_of(self, encoded: Tensor) -> Tensor: ...

    @abstractmethod
    def psi_of(self, encoded: Tensor) -> Tensor: ...

    @abstractmethod
    def make_head(self) -> nn.Module:
        """A new one, from what `encode` gives to [batch, actions]."""

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        encoded = self.encode(observations)
        return self.phi_of(encoded), self.psi_of(encoded)

    def phi(self, observations: Tensor) -> Tensor:
        return self.phi_of(self.encode(observations))

    def psi(self, observations: Tensor) -> Tensor:
        return self.psi_of(self.encode(observations))


class SharedTorsoNetwork(SuccessorNetwork):
    """The paper's Atari network: two heads on one torso, with ψ̂(s,a) = ψ̄(s) + ψ̃(s,a)."""

    def __init__(self, torso: Torso, num_actions: int, feature_dim: int, activation: str = "relu"):
        super().__init__()
        self.activation = ACTIVATIONS[activation]
        self.num_actions, self.feature_dim = num_actions, feature_dim
        self.torso = torso
        self.phi_head = xavier_linear(torso.size, num_actions * feature_dim)
        self.psi_head = xavier_linear(torso.size, (1 + num_actions) * feature_dim)

    def encode(self, observations: Tensor) -> Tensor:
        return self.torso(observations)

    def phi_of(self, encoded: Tensor) -> Tensor:
        return self._rows(self.phi_head(encoded))

    def psi_of(self, encoded: Tensor) -> Tensor:
        return _dueling(self._rows(self.psi_head(encoded)))

    def make_head(self) -> nn.Module:
        return DuelingHead(self.torso.size, 1 + self.num_actions)

    def _rows(self, outputs: Tensor) -> Tensor:
        return self.activation(outputs).unflatten(1, (-1, self.feature_dim))


class DuelingHead(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return _dueling(super().forward(input))


def _dueling(rows: Tensor) -> Tensor:
    """The first row is the state's, and is added to each action's."""
    return rows[:, :1] + rows[:, 1:]


class TableNetwork(SuccessorNetwork):
    """The paper's tabular network: φ̂ has two layers that start positive, ψ̂ is a table of ones."""

    def __init__(self, task: Task, feature_dim: int):
        super().__init__()
        assert task.num_states is not None
        self.shape = (task.num_actions, feature_dim)
        self.torso = StateTorso(task, [feature_dim])
        self.phi_head = nn.Linear(feature_dim, task.num_actions * feature_dim)
        with torch.no_grad():
            nn.init.xavier_normal_(self.torso.table.weight).abs_()
            nn.init.xavier_normal_(self.phi_head.weight).abs_()
        self.psi_table = nn.Embedding(task.num_states, task.num_actions * feature_dim)
        nn.init.ones_(self.psi_table.weight)

    def encode(self, observations: Tensor) -> Tensor:
        return self.torso.rows(observations)

    def phi_of(self, encoded: Tensor) -> Tensor:
        hidden = self.torso(encoded + self.torso.first_state)
        return self.phi_head(hidden).relu().view(-1, *self.shape)

    def psi_of(self, encoded: Tensor) -> Tensor:
        return self.psi_table(encoded).view(-1, *self.shape)

    def make_head(self) -> nn.Module:
        zeros = torch.zeros(self.psi_table.num_embeddings, self.shape[0])
        return nn.Embedding.from_pretrained(zeros, freeze=False)
