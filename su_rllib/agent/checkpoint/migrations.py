"""Checkpoints of earlier formats, in today's shapes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from su_rllib.agent.checkpoint.folder import CheckpointError
from su_rllib.agent.surveys import FIRST_SURVEY_STEP
from su_rllib.bonuses.counts import Counts
from su_rllib.core.torsos import ImageTorso
from su_rllib.envs.source import EnvSource
from su_rllib.paths import AnyPath


def upgraded_keys(config: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 may have null for `feature_norm: none`. No key starts with `_`."""
    config = {key: value for key, value in config.items() if not key.startswith("_")}
    return config | ({"feature_norm": "none"} if config.get("feature_norm", "") is None else {})


def upgraded_state(state: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 have these only in the run's config."""
    blueprint, counters, config = state["blueprint"], state["counters"], state["run"].get("config")
    blueprint["settings"] = upgraded_keys(blueprint["settings"])
    if config and "copies" not in blueprint:
        clips = config["clip_rewards"]
        clips = bool(EnvSource(blueprint["env"]).game) if clips is None else clips
        blueprint |= {"copies": config["num_envs_per_env_runner"], "clip_rewards": clips}
        first = max(config["num_steps_sampled_before_learning_starts"], FIRST_SURVEY_STEP)
        counters["surveyed"] = counters["steps"] >= first
    return state


def fitted_weights(
    weights: dict[str, Tensor], method: nn.Module, folder: AnyPath
) -> dict[str, Tensor]:
    """Upgraded, and refused if a user's class no longer builds the network that was saved."""
    weights = upgraded_weights(weights, method)
    then, now = (
        {k: list(v.shape) for k, v in each.items()} for each in (weights, method.state_dict())
    )
    for name in sorted(then | now):
        if then.get(name) != now.get(name):
            raise CheckpointError(
                f"the code of the method or its torso has changed since {folder} was saved: "
                f"{name} was {then.get(name, 'absent')}, and is {now.get(name, 'absent')}"
            )
    return weights


def upgraded_weights(weights: dict[str, Tensor], method: nn.Module) -> dict[str, Tensor]:
    """Format 1 cropped the images that are padded today, so it had fewer outputs to weigh.

    The missing ones get weights of 0 and a `reach` of 0. Such an agent therefore computes what it
    always did, and training cannot change that. Weights that already fit come back as they are.
    """
    own, weights = method.state_dict(), {renamed(name, method): v for name, v in weights.items()}
    for name, counts in method.named_modules():  # format 2 had a column for every action
        visits = weights.get(f"{name}.visits") if isinstance(counts, Counts) else None
        if visits is not None and visits.shape[1] > counts.visits.shape[1]:
            folded = counts.folded(visits)
            weights = weights | {f"{name}.{key}": value for key, value in folded.items()}
    narrow = [name for name, saved in weights.items() if _is_narrow(saved, own.get(name), method)]
    if not narrow:
        return weights
    weights = weights | {name: widened(weights[name], own[name], method) for name in narrow}
    for name, torso in _padding_torsos(method).items():
        rows, columns = _cropped_outputs(torso)
        reach = torch.zeros(*torso.outputs, 1)
        reach[:rows, :columns] = 1
        weights[f"{name}.reach"] = reach
    return weights


def renamed(name: str, method: nn.Module) -> str:
    """In format 2, the counts and their value were one module of SU's."""
    owner, _, rest = name.partition(".")
    if owner != "novelty" or not getattr(method, "bonus_value", None) or hasattr(method, owner):
        return name
    of_counts = rest.startswith(("cells.", "rarity", "visits"))
    return f"bonus_value.{'bonus.' * of_counts}{rest}"


def widened(saved: Tensor, wanted: Tensor, method: nn.Module) -> Tensor:
    """A format 1 weight, or one of Adam's moments for it, in the shape of `wanted`."""
    if not _is_narrow(saved, wanted, method):
        return saved
    torso, *_ = _padding_torsos(method).values()
    rows, columns = _cropped_outputs(torso)
    edges = (0, 0, 0, torso.outputs[1] - columns, 0, torso.outputs[0] - rows)
    return F.pad(saved.unflatten(1, (rows, columns, -1)), edges).flatten(1)


def _is_narrow(saved: Tensor, wanted: Tensor | None, method: nn.Module) -> bool:
    if wanted is None or saved.dim() != 2 or saved.shape == wanted.shape:
        return False
    return any(
        torso.convolved_size == wanted.shape[1] for torso in _padding_torsos(method).values()
    )


def _padding_torsos(method: nn.Module) -> dict[str, ImageTorso]:
    return {
        name: module
        for name, module in method.named_modules()
        if isinstance(module, ImageTorso) and module.reach is not None
    }


def _cropped_outputs(torso: ImageTorso) -> tuple[int, int]:
    rows, columns = (
        count - (padded > side)
        for count, padded, side in zip(torso.outputs, torso.padded, torso.image.sides, strict=True)
    )
    return rows, columns
