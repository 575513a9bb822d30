"""`random_shift`. A batch shares one shift, which a torso folds into work that it does anyway."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
import torch

from su_rllib.core.torsos import ImageTorso
from su_rllib.core.transitions import to_device
from su_rllib.methods.base import Method

Batch = TypeVar("Batch")


def with_random_shifts(
    batches: Iterator[Batch], count: int, method: Method, rng: np.random.Generator
) -> Iterator[Batch]:
    """Before each batch, gives the torsos a new shift, in place, where a graph will read it."""
    most = method.settings.largest_shift
    torsos = [each for each in method.modules() if isinstance(each, ImageTorso)] if most else []
    if not (held := [torso.shift for torso in torsos if torso.shift is not None]):
        yield from batches
        return
    drawn = torch.from_numpy(rng.integers(-most, most + 1, (count, 2)))
    for shift, batch in zip(to_device(drawn, held[0].device), batches, strict=True):
        for each in held:
            each.copy_(shift)
        yield batch
