"""Refusing a user's class by name."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from su_rllib.core.class_paths import ClassPathError


class ContractError(ValueError):
    """A user's method or network does not do what the actor and the trainer need of it."""


@contextmanager
def blaming(name: str, failure: str) -> Iterator[None]:
    """Whatever the user's code raises gets its class's name, and its line."""
    try:
        yield
    except (ContractError, ClassPathError):
        raise
    except Exception as error:
        module = name.rpartition(".")[0]
        lines = [
            f" ({Path(frame.f_code.co_filename).name}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__") == module
        ]
        where = lines[-1] if lines else ""
        raise ContractError(f"{name} {failure}: {type(error).__name__}: {error}{where}") from error


def require_shape(value: Any, shape: tuple[int | None, ...], name: str, wanted: str) -> None:
    """Of floating-point numbers. None stands for any length but 0."""
    if not isinstance(value, Tensor):
        raise ContractError(f"{name} {wanted}, not a {type(value).__name__}")
    sides = zip(value.shape, shape, strict=False)
    if value.dim() != len(shape) or not all(side == (want or side or 1) for side, want in sides):
        batch = f" for a batch of {shape[0]}" if shape else ""
        raise ContractError(f"{name} {wanted}, and gives {list(value.shape)}{batch}")
    if value.dtype not in (torch.float32, torch.float64):
        raise ContractError(f"{name} {wanted} in float32, not {value.dtype}")
