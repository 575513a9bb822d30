"""Shows all of replay to a method and its bonus, each time that the steps have doubled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from su_rllib.agent.feed import Feed
from su_rllib.core.targets import IMAGES_AT_ONCE
from su_rllib.core.transitions import Transitions
from su_rllib.methods.base import Method
from su_rllib.replay.ring import Replay

FIRST_SURVEY_STEP, LAST_SURVEY_STEP = 500, 250_000
SURVEY_SAMPLE_SIZE, SURVEY_SAMPLE_BYTES = 4096, 2**25


@dataclass
class Batches:
    """Steps of replay, which can be gone through more than once."""

    fetch: Callable[[torch.Tensor], Transitions]
    ids: torch.Tensor
    size: int

    def __iter__(self) -> Iterator[Transitions]:
        return map(self.fetch, self.ids.split(self.size))


def is_due(replay: Replay, warm_up: int, steps_before: int, steps: int, surveyed: bool) -> bool:
    first = max(warm_up, FIRST_SURVEY_STEP)
    done, due = ((each // first).bit_length() for each in (steps_before, steps))
    too_late = replay.oldest or steps_before >= LAST_SURVEY_STEP
    again = done < due and not too_late
    return due > 0 and (again or not surveyed)


def survey(method: Method, feed: Feed, rng: np.random.Generator) -> bool:
    """Whether anything wanted one."""
    readers: list[tuple[Callable, Callable]] = []
    readers += [(method.survey, feed.fetch)] if method.wants_surveys else []
    readers += [(method.bonus_value.survey, feed.raw)] if method.bonus_value else []
    if not readers:
        return False
    replay = feed.replay
    ids = torch.arange(replay.oldest, replay.added)
    size = min(len(ids), SURVEY_SAMPLE_SIZE, SURVEY_SAMPLE_BYTES // replay.task.frame_bytes)
    sample = ids[rng.choice(len(ids), max(1, size), replace=False)]
    for read, fetch in readers:
        read(fetch(sample), Batches(fetch, ids, max(1, min(size, IMAGES_AT_ONCE))))
    return True
