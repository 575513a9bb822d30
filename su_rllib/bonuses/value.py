"""The value of a bonus, learnt apart from Q, and what a hypothesis pays for it."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from su_rllib.bonuses.base import Bonus
from su_rllib.bonuses.counts import Counts
from su_rllib.bonuses.frontier import Frontier
from su_rllib.core.transitions import NonFiniteError, Transitions

LARGEST_DISCOUNT = 0.99  # of a span; without one, the bonus could always wait
NEAR_DISCOUNT = 0.6  # where a map has the far view; a wasted step then costs enough to be learnt
VALUE_OF_ALL_NEW = 20.0  # of a future in which every step has a price of 1
RECENT_STEPS = 2000  # that the running means remember
STEPS_AN_UPDATE = 64  # of the bonus's own networks


class Path(NamedTuple):
    """Each of the single steps that make up replayed spans, [batch, n]."""

    steps: Transitions
    shares: Tensor  # γʲ times any price in the episode, or 0 past the span's end


class BonusValue(nn.Module):
    """`head` learns how much bonus follows each action, from `torso` or else from the method's."""

    reward_scale: Tensor  # 0 until the first survey
    recent: Tensor  # means over the steps played of their price, and of their value
    played: Tensor  # the sum of all their prices' sizes, and their count
    finds: Tensor  # of rewards; None if it never fades

    def __init__(
        self,
        bonus: Bonus,
        head: nn.Module,
        torso: nn.Module | None,
        scale: float,
        error: Callable[..., Tensor] = F.mse_loss,
        fades_after: int = 0,
    ):
        super().__init__()
        self.bonus, self.head, self.torso, self.scale, self.error = bonus, head, torso, scale, error
        self.counts = isinstance(bonus, Counts)  # whose prices have a unit already
        self.is_episodic = type(bonus).in_episode is not Bonus.in_episode
        self.fades_after = fades_after
        self.register_buffer("finds", torch.zeros((), dtype=torch.int64) if fades_after else None)
        self.register_buffer("reward_scale", torch.zeros(()))
        self.register_buffer("recent", torch.ones(2))
        self.register_buffer("played", None if self.counts else torch.zeros(2, dtype=torch.float64))

    @cached_property
    def optimizers(self) -> list[torch.optim.Optimizer]:
        trained = [each for each in self.bonus.parameters() if each.requires_grad]
        return [torch.optim.Adam(trained, self.bonus.lr, fused=True)] if trained else []

    def is_for_acting(self, name: str) -> bool:
        """Of an entry of its state."""
        kept_back = self.bonus.learner_only if isinstance(self.bonus, Counts) else ("",)
        return not name.startswith(tuple(f"bonus.{each}" for each in kept_back))

    def weight(self, noise: Tensor) -> Tensor:
        """What a hypothesis pays for the bonus's value, from standard normal `noise`."""
        scale = self.scale * self.left * self.reward_scale
        return noise.exp() * (scale / self.recent[1].clamp(min=1))

    @property
    def left(self) -> Tensor | float:
        """The share of it that has not faded."""
        return (self.fades_after / self.finds).clamp(max=1) if self.fades_after else 1.0

    def untried(self, observations: Tensor) -> Tensor | None:
        """The prices that are known before an action is played, [batch, actions]."""
        return self.bonus.known_values(observations) if isinstance(self.bonus, Counts) else None

    @torch.no_grad()
    def priced(self, spans: Transitions, path: Path | None) -> Transitions:
        if isinstance(self.bonus, Counts):  # a span's last state stands for the others
            new, untried = self.bonus.rarities(spans.next_observations)
            new = new if spans.bonuses is None else new * spans.bonuses
            return spans._replace(bonuses=new, next_bonuses=untried)
        assert path is not None
        prices = self.bonus(path.steps.map(lambda member: member.flatten(0, 1)))
        total = (prices.float().view_as(path.shares) * path.shares).sum(1)
        return spans._replace(bonuses=total / self._usual_price)

    def target(self, batch: Transitions, next_value: Tensor) -> Tensor:
        """What `head` should give, from the span's price and the value of a′ at its end."""
        assert batch.bonuses is not None
        discounts, paid = batch.discounts.clamp(max=LARGEST_DISCOUNT), batch.bonuses
        if isinstance(self.bonus, Frontier):
            discounts = torch.where(
                self.bonus.recurs > 0, discounts.clamp(max=NEAR_DISCOUNT), discounts
            )
        # A goal that ended all bonus would be shunned, so the next episode's counts there.
        at_the_end = (batch.rewards > 0) * self.recent[1]
        if self.counts:
            going_on = torch.lerp(VALUE_OF_ALL_NEW * paid, next_value, discounts)
            return torch.where(discounts > 0, going_on, at_the_end)
        later = torch.where(discounts > 0, discounts * next_value, at_the_end)
        return VALUE_OF_ALL_NEW * (1 - LARGEST_DISCOUNT) * paid + later

    def observe(self, steps: Transitions, shares: Tensor | float, hidden: Tensor) -> None:
        """Take in steps just played, with their prices in the episode and what `head` reads."""
        values = self.head(hidden)
        if isinstance(self.bonus, Counts):
            prices, untried = self.bonus.rarities(steps.observations)
            values = untried + values
        else:
            prices = self.bonus(steps).float() * shares
            if not prices.isfinite().all():
                raise NonFiniteError(f"the bonus {type(self.bonus).__name__} is NaN or infinite")
            self.played[0] += prices.abs().sum()
            self.played[1] += len(prices)
            prices = prices / self._usual_price
        legal = steps.legal
        value = values.mean() if legal is None else (values * legal).sum() / legal.sum()
        means = torch.stack([prices.mean(), value])
        self.recent.lerp_(means, -math.expm1(-len(prices) / RECENT_STEPS))
        self.bonus.observe(steps)
        for optimizer in self.optimizers:
            self._train(optimizer, steps.chunks(STEPS_AN_UPDATE), self.bonus.loss)

    def survey(self, sample: Transitions, everything: Iterable[Transitions]) -> None:
        self.bonus.survey(sample, everything)
        if not self.reward_scale:  # later returns would raise it just as they should take over
            sizes = sample.rewards.abs()
            usual_return = sizes.sum() / (1 - sample.discounts).sum().clamp(min=1)
            self.reward_scale.copy_(torch.maximum(usual_return, sizes.max()).clamp(min=1))

    def change_unit(self, factor: float) -> None:
        """The rewards' unit has changed. The bonus stays worth at least one of them."""
        if self.reward_scale:
            self.reward_scale.mul_(factor).clamp_(min=1)

    @property
    def _usual_price(self) -> Tensor:
        return torch.where(self.played[0] > 0, self.played[0] / self.played[1], 1).float()

    @staticmethod
    @torch.enable_grad()
    def _train(
        optimizer: torch.optim.Optimizer, batches: Iterable[Transitions], loss: Callable[..., Any]
    ) -> None:
        for losses in (each for each in map(loss, batches) if each is not None):
            optimizer.zero_grad()
            losses.mean().backward()
            optimizer.step()
