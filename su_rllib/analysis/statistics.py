"""Aggregates over tasks, with stratified bootstrap intervals over seeds (Agarwal et al. 2021)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from su_rllib.analysis.published import ATARI5_WEIGHTS

Scores = Sequence[np.ndarray]
"""For each task, the normalised score of each seed."""

RESAMPLES = 2000
RESAMPLED_AT_ONCE = 2**17  # scores


def median(*tasks: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.median([task.mean(axis) for task in tasks], axis=0)


def mean(*tasks: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.mean([task.mean(axis) for task in tasks], axis=0)


def interquartile_mean(*tasks: np.ndarray, axis: int = -1) -> np.ndarray:
    """Of all runs together."""
    return stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis=axis)


def optimality_gap(*tasks: np.ndarray, axis: int = -1) -> np.ndarray:
    """How far a run falls short of 1, on average."""
    return 1 - mean(*(task.clip(max=1) for task in tasks), axis=axis)


def profile(thresholds: np.ndarray, of_means: bool = False) -> Callable[..., np.ndarray]:
    """The share of runs, or of tasks' means, above each threshold. Every task weighs alike."""

    def shares(*tasks: np.ndarray, axis: int = -1) -> np.ndarray:
        counted = (task.mean(-1, keepdims=True) if of_means else task for task in tasks)
        above = (np.less.outer(thresholds, task).mean(-1) for task in counted)
        return sum(above, np.zeros(())) / len(tasks)

    return shares


def improvement(*tasks: np.ndarray, axis: int = -1) -> np.ndarray:
    """The chance that a run of one method beats a run of another on a task; a tie counts half.

    It takes the first method's tasks, and then the same tasks of the second.
    """
    count = len(tasks) // 2
    wins = (
        np.sign(ours[..., None] - theirs[..., None, :]).mean((-2, -1))
        for ours, theirs in zip(tasks[:count], tasks[count:], strict=True)
    )
    return 0.5 + sum(wins, np.zeros(())) / count / 2


def atari5(*games: np.ndarray, axis: int = -1) -> np.ndarray:
    """The 57-game median that five games predict (Aitchison et al. 2023), in their order."""
    percents = np.array([100 * game.mean(axis).clip(min=0) for game in games])
    return (10 ** (np.array([*ATARI5_WEIGHTS.values()]) @ np.log10(1 + percents)) - 1) / 100


def interval(scores: Scores, statistic: Callable[..., np.ndarray]) -> tuple | None:
    """The 95% interval from resampling seeds within each task. None unless each has two or more."""
    if min(map(len, scores)) < 2:
        return None
    rng, values = np.random.default_rng(0), []
    at_once = max(1, RESAMPLED_AT_ONCE // max(map(len, scores)) ** 2)
    for first in range(0, RESAMPLES, at_once):
        count = min(at_once, RESAMPLES - first)
        values.append(statistic(*(rng.choice(task, (count, len(task))) for task in scores)))
    return tuple(np.percentile(np.concatenate(values, -1), [2.5, 97.5], axis=-1))


def summary(scores: Scores) -> dict[str, float]:
    means = np.array([task.mean() for task in scores])
    p25, middle, p75 = np.percentile(means, [25, 50, 75]).tolist()
    iqm = float(interquartile_mean(*scores))
    return {"p25": p25, "median": middle, "p75": p75, "mean": float(means.mean()), "iqm": iqm}


def mean_with_interval(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the first axis, with Student's 95% interval. That is NaN for a single seed.

    With a few seeds, a bootstrap's interval would be much too narrow.
    """
    middle, count = seeds.mean(0), len(seeds)
    half = stats.t.ppf(0.975, count - 1) * seeds.std(0, ddof=1) if count > 1 else math.nan
    return middle, middle - half / count**0.5, middle + half / count**0.5
