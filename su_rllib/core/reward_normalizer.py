"""The unit in which rewards are learnt, so that a task's own makes no difference."""

import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

LONE_REWARD_LIMIT = 10  # times the next largest, or times a usual return if that is more
TOLERANCE = 2  # the unit stays until the rewards call for one this many times larger or smaller


class Tally(NamedTuple):
    """Of the rewards' sizes. The largest is held apart from the rest, since it may be a glitch."""

    largest: float = 0
    runner_up: float = 0
    total: float = 0
    squares: float = 0
    steps: float = 0
    horizons: float = 0  # the episodes that the steps amount to, as the discount sees them

    def add(self, rewards: np.ndarray, ends: np.ndarray, gamma: float) -> Self:
        sizes = np.sort(np.append(np.abs(rewards).astype(float), self.largest))
        rest = sizes[:-1]
        return type(self)(
            sizes[-1],
            max(self.runner_up, rest[-1]),
            self.total + rest.sum(),
            self.squares + rest @ rest,
            self.steps + rewards.size,
            self.horizons + np.where(ends, 1, 1 - gamma).sum(),
        )

    @property
    def unit(self) -> float:
        """Between the largest reward and a usual one, so that neither is far from 1. 0: unknown."""
        if not self.steps:
            return 0.0
        large = self.runner_up or self.largest  # which stands in for the one that is held apart
        return math.sqrt(large * math.sqrt((self.squares + large**2) / self.steps))

    @property
    def limit(self) -> float:
        """The most that one reward counts for."""
        usual_return = self.total / max(1, self.horizons)
        return LONE_REWARD_LIMIT * max(self.runner_up, usual_return) or math.inf


class RewardNormalizer(nn.Module):
    """Its state is in buffers, so that checkpoints and exported agents have it."""

    unit: Tensor
    numbers: Tensor  # the tally's

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("unit", torch.ones(()))
        self.register_buffer("numbers", torch.tensor(Tally(), dtype=torch.float64))

    @property
    def tally(self) -> Tally:
        return Tally(*self.numbers.tolist())

    def measure(self, rewards: np.ndarray, ends: np.ndarray, gamma: float) -> float:
        """Take in fresh steps. Returns the factor that puts learnt values into the new unit."""
        before = self.tally
        tally = before.add(rewards, ends, gamma)
        self.numbers.copy_(torch.tensor(tally, dtype=torch.float64))
        old, new = self.unit.item(), tally.unit
        if not new or (before.unit and 1 / TOLERANCE < new / old < TOLERANCE):
            return 1.0
        self.unit.fill_(new)
        # Rewards of 0 had no unit. After a far larger one, what was learnt is mostly noise.
        return min(old / self.unit.item(), TOLERANCE**2) if before.unit else 1.0
