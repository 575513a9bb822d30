"""The numbers in an environment's `info` that a run asks for."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from su_rllib.envs.base import EnvError


def read_numbers(info: Any, keys: Sequence[str], numbers: np.ndarray) -> None:
    """Put each key's value in its place in `numbers`. One that `info` lacks leaves its place be."""
    for place, key in enumerate(keys):
        if (value := _find(info, key)) is None:
            continue
        try:
            numbers[place] = np.asarray(value).item() + 0.0  # text cannot be added to
        except (TypeError, ValueError) as error:
            raise EnvError(
                f"`info_keys` names {key}, which is {value!r} and not one number"
            ) from error


def no_numbers(count: int, keys: Sequence[str]) -> np.ndarray:
    return np.full((count, len(keys)), math.nan)


def _find(info: Any, key: str) -> Any:
    """`a/b` is a key of its own, or else `b` inside `a`."""
    if not isinstance(info, Mapping):
        return None
    outer, _, inner = key.partition("/")
    return info[key] if key in info else _find(info.get(outer), inner)
