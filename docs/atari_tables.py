"""The docs' tables of Atari runs, from the points in docs/curves."""

from pathlib import Path

import numpy as np

from su_rllib.analysis.keys import RETURN_MEAN, STEPS
from su_rllib.analysis.results import find_trials, parse_results
from su_rllib.analysis.wording import millions

CURVES = Path(__file__).parent / "curves"
GAMES = "env_runners/num_episodes_lifetime"
CUT = "evaluation/env_runners/num_episodes_cut"
AIMS = {"pong": 15, "freeway": 24}
MARKS = (500_000, 1_000_000, 1_500_000, 2_000_000)  # frames
FULL_SIZE_MARKS = (200_000, 300_000, 450_000, 550_000, 600_000)  # steps


def runs_of(*games):
    trials = [
        t
        for t in kept_trials("*_atari_small-*")
        if t.record["env"] in games and not _long_rounds(t)
    ]
    trials.sort(key=lambda t: (games.index(t.record["env"]), t.record["run"] != "SU", t.seed))
    columns = {
        "Game": lambda t: t.record["env"].title(),
        "Method": lambda t: t.record["run"],
        "Seed": lambda t: str(t.seed),
        "First at the mark": _first_at_aim,
        "Minutes": lambda t: f"{t.seconds[-1] / 60:.0f}",
        "Frames": lambda t: millions(t.frames[-1]),
        "Best score": lambda t: f"{np.nanmax(t.scores):.1f}",
        "Final score": lambda t: f"{t.scores[-1]:.1f}",
    }
    if not AIMS.keys() >= set(games):
        del columns["First at the mark"]
    return tuple(columns), [[cell(t) for cell in columns.values()] for t in trials]


def lagging_runs():
    trials = kept_trials("su_atari_small*-pong-*")
    trials.sort(key=lambda t: (_long_rounds(t), t.seed))
    rows = [
        (f"{_lag(t):.0f}", str(t.seed), *(f"{s:.1f}" for s in np.interp(MARKS, t.frames, t.scores)))
        for t in trials
    ]
    return ("Lag in updates", "Seed", *(f"{millions(mark)} frames" for mark in MARKS)), rows


def full_size_run():
    (trial,) = kept_trials("su_atari_fast-enduro-1")
    points = parse_results((trial.folder / "result.json").read_bytes())
    steps, games, means = (
        np.array([p[key] for p in points]) for key in (STEPS, GAMES, RETURN_MEAN)
    )
    at_marks = np.searchsorted(steps, FULL_SIZE_MARKS)
    rows = {"last 100 games": means, "last 16 games": narrowed(games, means, 100, 16)}
    cells = [(name, *(f"{score:.0f}" for score in row[at_marks])) for name, row in rows.items()]
    return ("Steps", *(f"{mark:,}" for mark in FULL_SIZE_MARKS)), cells


def narrowed(games, means, window, last):
    """Means over fewer games than were logged. Games that end in one iteration count as equal."""
    counts, sums = [0], [0.0]
    for count, mean in zip(games, means, strict=True):
        if count > counts[-1]:
            sums.append(mean * min(count, window) + np.interp(count - window, counts, sums))
            counts.append(count)
    recent = np.interp(games, counts, sums) - np.interp(games - last, counts, sums)
    return recent / np.clip(games, 1, last)


def kept_trials(pattern):
    return find_trials(CURVES.glob(pattern))


def _first_at_aim(trial):
    reached = np.flatnonzero(trial.scores >= AIMS[trial.record["env"]])
    if not len(reached):
        return "never"
    return f"{trial.seconds[reached[0]] / 60:.1f} min, {millions(trial.frames[reached[0]])} frames"


def _long_rounds(trial):
    return "rollout_fragment_length" in trial.record["config"]


def _lag(trial):
    points = parse_results((trial.folder / "result.json").read_bytes())
    return np.median([point["env_runners/policy_lag_updates"] for point in points])
