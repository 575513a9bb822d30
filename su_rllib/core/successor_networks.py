"""Networks for the features φ̂ and the successor features ψ̂, each [batch, actions, features]."""

import torch
from torch import Tensor, nn

from su_rllib.core.task import Task
from su_rllib.core.torsos import StateTorso, Torso, xavier_linear


class SharedTorsoNetwork(nn.Module):
    """The paper's Atari network: two heads on one torso, with ψ̂(s,a) = ψ̄(s) + ψ̃(s,a)."""

    def __init__(self, torso: Torso, num_actions: int, feature_dim: int):
        super().__init__()
        self.feature_dim = feature_dim
        self.torso = torso
        self.phi_head = xavier_linear(torso.size, num_actions * feature_dim)
        self.psi_head = xavier_linear(torso.size, (1 + num_actions) * feature_dim)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.torso(observations)
        return self._rows(self.phi_head(hidden)), self._dueling(hidden)

    def phi(self, observations: Tensor) -> Tensor:
        return self._rows(self.phi_head(self.torso(observations)))

    def psi(self, observations: Tensor) -> Tensor:
        return self._dueling(self.torso(observations))

    def _dueling(self, hidden: Tensor) -> Tensor:
        rows = self._rows(self.psi_head(hidden))
        return rows[:, :1] + rows[:, 1:]

    def _rows(self, outputs: Tensor) -> Tensor:
        return outputs.relu().unflatten(1, (-1, self.feature_dim))


class TableNetwork(nn.Module):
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

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.phi(observations), self.psi(observations)

    def phi(self, observations: Tensor) -> Tensor:
        return self.phi_head(self.torso(observations)).relu().view(-1, *self.shape)

    def psi(self, observations: Tensor) -> Tensor:
        return self.psi_table(self.torso.rows(observations)).view(-1, *self.shape)
