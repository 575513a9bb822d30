"""Timing things in turns, so that a machine's slow spells hit them all alike."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch


class Timing(NamedTuple):
    turns: int
    seconds: float  # of one contestant's turn


class Contestant(NamedTuple):
    work: Callable[[], float]  # does a little, and returns the steps that it was worth
    threads: int = 1


def take_turns(contestants, timing):
    """Each one's steps a second in each turn."""
    turns = [
        [_steps_per_s(contestant, timing.seconds) for contestant in contestants.values()]
        for _ in range(timing.turns)
    ]
    return dict(zip(contestants, np.transpose(turns), strict=True))


def spread(values):
    """Take ratios turn by turn, and only then this."""
    low, median, high = np.percentile(values, [25, 50, 75]).tolist()
    return {"median": median, "quartiles": [low, high], "turns": np.asarray(values).tolist()}


def _steps_per_s(contestant, seconds):
    torch.set_num_threads(contestant.threads)
    contestant.work()  # untimed: it warms the caches, and takes what runners played while waiting
    start, steps = _clock(), 0
    while time.perf_counter() - start < seconds:
        steps += contestant.work()
    return steps / (_clock() - start)


def _clock():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
