"""Any method's hooks, with its bonus if it has one. The method need not know of it."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from su_rllib.bonuses import bonus_class
from su_rllib.bonuses.value import BonusValue
from su_rllib.core.contract import blaming
from su_rllib.core.legal import masked
from su_rllib.core.successor_networks import DuelingHead
from su_rllib.core.targets import pick
from su_rllib.core.transitions import Transitions
from su_rllib.methods.base import Loss, Method, Shared, standard_normal

CAUTIOUS_DECADES = 3


def add_bonus(method: Method) -> Method:
    if name := method.settings.bonus_name:
        arguments, torso = copy.deepcopy(method.settings.bonus_arguments), None
        if (head := method.make_bonus_head()) is None:
            torso = method.make_torso()
            head = DuelingHead(torso.size, 1 + method.task.num_actions)
        scale, kind = arguments.pop("scale"), bonus_class(name)
        with blaming(name, "cannot be built from `bonus_config`"):
            bonus = kind(method.task, **arguments)
        error = F.smooth_l1_loss if getattr(method.settings, "loss", "") == "huber" else F.mse_loss
        fades_after = method.settings.bonus_fades_after
        method.bonus_value = BonusValue(bonus, head, torso, scale, error, fades_after)
    return method


def noise_shape(method: Method, rows: int) -> tuple[int, int]:
    return 1 if method.noise_per_batch else rows, method.noise_size + bool(method.bonus_value)


def optimizers(method: Method) -> list[torch.optim.Optimizer]:
    """All but the trainer's."""
    return [
        *method.own_optimizers(),
        *(method.bonus_value.optimizers if method.bonus_value else ()),
    ]


def draw(method: Method, count: int, rng: np.random.Generator) -> Tensor:
    hypotheses = method.draw(count, rng)
    if stands_apart(method):
        hypotheses = torch.cat([hypotheses, standard_normal(rng, count, 1)], 1)
    share = method.settings.cautious_share
    if not share or "cautious_share" in method.settings.idle_keys():
        return hypotheses
    powers = rng.uniform(-CAUTIOUS_DECADES, 0, (count, 1)) * (rng.random((count, 1)) < share)
    scales = torch.from_numpy(10**powers).float()
    if not method.bonus_value:
        return method.narrowed(hypotheses, scales)
    own, of_bonus = hypotheses[:, :-1], hypotheses[:, -1:]  # the logarithm of its weight
    return torch.cat([method.narrowed(own, scales), of_bonus + scales.log()], 1)


def explore(
    method: Method, raw: Tensor, inputs: Tensor, hypotheses: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """`inputs` are what any memory has made of the `raw` observations."""
    if stands_apart(method):
        mean, values = method.explore(inputs, hypotheses[:, :-1], rng)
        values = method.with_bonus(values, method.bonus_input(inputs), hypotheses)
    else:
        mean, values = method.explore(inputs, hypotheses, rng)
    if (bonus := method.bonus_value) and (untried := bonus.untried(raw)) is not None:
        values = values + bonus.weight(hypotheses[:, -1:]) * untried
    return mean, values


def loss(method: Method, batch: Transitions, target: Method, noise: Tensor) -> Loss:
    """The bonus's term comes last."""
    own = method.loss(batch, target, noise[:, :-1] if stands_apart(method) else noise)
    if not (method.bonus_value and target.bonus_value):
        return own
    hidden, next_hidden, next_actions = own.shared or _unshared(method, batch, target, noise)
    with torch.no_grad():
        ahead = target.bonus_value.head(next_hidden)
        ahead = ahead if batch.next_bonuses is None else ahead + batch.next_bonuses
        wanted = method.bonus_value.target(batch, pick(ahead, next_actions))
    taken = pick(method.bonus_value.head(hidden), batch.actions)
    term = method.bonus_value.error(taken, wanted, reduction="none")
    if method.bonus_value.fades_after:  # or a shared torso would still spend itself on the bonus
        term = term * method.bonus_value.left**2
    return own._replace(terms=(*own.terms, term))


def metrics(method: Method) -> dict[str, float]:
    """Zeros without a bonus, so that runs with and without one have the same columns."""
    figures = [0.0, 0.0, 0.0]
    if bonus := method.bonus_value:
        median_weight = bonus.weight(bonus.recent.new_zeros(())) * method.reward_unit
        figures = [*bonus.recent.tolist(), median_weight.item()]
    names = ("novelty_mean", "novelty_value", "novelty_weight")
    return dict(zip(names, figures, strict=True)) | method.metrics()


def _unshared(method: Method, batch: Transitions, target: Method, noise: Tensor) -> Shared:
    """a′ is the best by Q and the bonus's value together, or else by the latter alone."""
    after = batch.next_observations
    with torch.no_grad():
        values, hidden = method.q_values(after), method.bonus_input(after)
        values = 0 * values if method.settings.separate_targets else values
        values = method.with_bonus(values, hidden, noise, batch.next_bonuses)
        next_hidden = hidden if target is method else target.bonus_input(after)
    next_actions = masked(values, batch.next_legal).argmax(1)
    return Shared(method.bonus_input(batch.observations), next_hidden, next_actions)


def stands_apart(method: Method) -> bool:
    """Whether it has a bonus with a torso of its own, of which the method knows nothing."""
    return method.bonus_value is not None and method.bonus_value.torso is not None
