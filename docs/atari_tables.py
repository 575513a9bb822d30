"""The docs' tables of Atari runs, from the points in docs/curves."""

from pathlib import Path

import numpy as np

from su_rllib.analysis.keys import RETURN_MEAN, STEPS
from su_rllib.analysis.results import find_trials, parse_results
from su_rllib.analysis.wording import millions

CURVES = Path(__file__).parent / "curves"
GAMES = "env_runners/num_episodes_lifetime"
CUT = "evaluation/env_runners/num_episodes_cut"
MARKS = (400_000, 800_000, 1_200_000)  # frames
FULL_SIZE_MARKS = (200_000, 300_000, 450_000, 550_000, 600_000)  # steps


def runs_of(*games):
    rows = [
        (
            game.title(),
            trials[0].record["run"],
            "; ".join(f"{trial.score('final').mean:.1f}" for trial in trials),
            "; ".join(f"{trial.scores[-1]:.1f}" for trial in trials),
            f"{np.median([trial.seconds[-1] for trial in trials]) / 60:.1f}",
        )
        for game in games
        for method in ("su", "double_dqn")
        if (trials := kept_trials(f"{method}_atari_small-{game}-*"))
    ]
    return ("Game", "Method", "Evaluation", "Last training score", "Median minutes"), rows


def lagging_runs():
    rows = []
    for rounds in ("", "-rounds_4096"):
        trials = kept_trials(f"su_atari_small{rounds}-pong-[123]")
        scores = [
            (*np.interp(MARKS, trial.frames, trial.scores), trial.score("final").mean)
            for trial in trials
        ]
        cells = ("; ".join(f"{score:.1f}" for score in column) for column in np.transpose(scores))
        rows.append((f"{np.median([_lag(trial) for trial in trials]):.0f}", *cells))
    return ("Lag in updates", *(f"{millions(mark)} frames" for mark in MARKS), "Evaluation"), rows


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
    return find_trials(sorted(CURVES.glob(pattern)))


def _lag(trial):
    points = parse_results((trial.folder / "result.json").read_bytes())
    return np.median([point["env_runners/policy_lag_updates"] for point in points])
