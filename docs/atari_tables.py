"""The docs' tables of Atari runs, from the points in docs/curves."""

from pathlib import Path

import numpy as np

from su_rllib.analysis.results import find_trials, parse_results
from su_rllib.analysis.wording import millions

CURVES = Path(__file__).parent / "curves"
AIMS = {"pong": 15, "freeway": 24}
RUN_COLUMNS = ("Seed", "First at the aim", "Frames in all", "Final score")


def runs_of(*games):
    trials = [t for t in find_trials([CURVES]) if t.record["env"] in games and not _long_rounds(t)]
    trials.sort(key=lambda t: (games.index(t.record["env"]), t.record["run"] != "SU", t.seed))
    rows = [(t.record["env"].title(), t.record["run"], *_cells(t)) for t in trials]
    return ("Game", "Method", *RUN_COLUMNS), rows


def lagging_runs():
    trials = [
        t for t in find_trials([CURVES]) if (t.record["run"], t.record["env"]) == ("SU", "pong")
    ]
    trials.sort(key=lambda t: (_long_rounds(t), t.seed))
    rows = [(f"{_lag(t):.0f}", *_cells(t)) for t in trials]
    return ("Lag in updates", *RUN_COLUMNS), rows


def _cells(trial):
    reached = np.flatnonzero(trial.scores >= AIMS[trial.record["env"]])
    when = "never"
    if len(reached):
        when = (
            f"{trial.seconds[reached[0]] / 60:.1f} min, {millions(trial.frames[reached[0]])} frames"
        )
    return str(trial.seed), when, millions(trial.frames[-1]), f"{trial.scores[-1]:.1f}"


def _long_rounds(trial):
    return "rollout_fragment_length" in trial.record["config"]


def _lag(trial):
    points = parse_results((trial.folder / "result.json").read_bytes())
    return np.median([point["env_runners/policy_lag_updates"] for point in points])
