"""Published Atari scores.

The agents' columns in data/published_scores.csv are Table 2 in the appendix of Janz et al. (2019),
"Successor Uncertainties: Exploration and Uncertainty in Temporal Difference Learning". The random
and human columns are from Mnih et al. (2015), as transcribed in seungjaeryanlee/rldb (MIT). The
paper normalised by these; the later 57-game table differs in 33 of the 49 games.

data/atari57_scales.csv is that later table, with no-op starts, from google-deepmind/dqn_zoo
(Apache-2.0). Atari-5 was fitted to it.

data/atari100k_scores.csv has the means of the runs in eloialonso/iris. Those of SimPLe, DrQ(ε) and
SPR were made for Agarwal et al. (2021).

data/early_curves.csv is from the baselines of google/dopamine (Apache-2.0): five seeds' training
scores, with sticky actions, each averaged over the million frames before its point.
"""

import csv
from collections import defaultdict
from functools import cache
from importlib.resources import files

import numpy as np

PAPER_FRAMES = 200_000_000
PAPER_PROTOCOL = "no-op starts, no sticky actions, 30 emulator minutes"
AGENTS = ("SU", "Bootstrapped DQN", "UBE", "DQN")

DRAFT_FRAMES = 20_000_000
DRAFT_SCORES = {
    "bank_heist": 1224,
    "crazy_climber": 111_770,
    "enduro": 1614,
    "freeway": 28,
    "ms_pacman": 2777,
    "qbert": 14_290,  # after 8M steps
}
"""SU after 5M steps, from Table 1 of the paper's earlier draft."""


ATARI5_WEIGHTS = {
    "battle_zone": 0.3820,
    "double_dunk": 0.0679,
    "name_this_game": 0.3108,
    "phoenix": 0.1241,
    "qbert": 0.0805,
}
"""Of Aitchison et al. (2023), "Atari-5", as refitted from the data of maitchison/Atari-5."""

ATARI100K_OF_RUNS = {
    "SimPLe": {"iqm": 0.130, "gap": 0.729},
    "DrQ(ε)": {"iqm": 0.280, "gap": 0.631},
    "SPR": {"iqm": 0.337, "gap": 0.577},
    "IRIS": {"iqm": 0.501, "gap": 0.512},
}
"""Over all 26 games, from Table 1 of Micheli et al. (2023). The games' means cannot give these."""


@cache
def atari57_scales() -> dict[str, tuple[float, float]]:
    """By game, the random and the human score."""
    rows = _rows("atari57_scales.csv")
    return {row["game"]: (float(row["random"]), float(row["human"])) for row in rows}


@cache
def published_scores() -> dict[str, dict[str, float]]:
    """By game, then by agent, `random` or `human`."""
    return _by_game("published_scores.csv")


@cache
def atari100k_scores() -> dict[str, dict[str, float]]:
    """By game, then by agent."""
    return _by_game("atari100k_scores.csv")


def early_curves(game: str, most_frames: float) -> dict[str, np.ndarray]:
    """By agent, rows of frames and the seeds' mean, lowest and highest score."""
    curves = defaultdict(list)
    for row in _rows("early_curves.csv"):
        frames = 1e6 * float(row["frames_millions"])
        if row["game"] == game and frames <= most_frames:
            curves[row["agent"]].append([frames, *(float(row[k]) for k in ("mean", "min", "max"))])
    return {agent: np.array(points) for agent, points in curves.items()}


def human_normalised(game: str | None, score: float) -> float | None:
    """0 is random play and 1 the human tester. None outside the paper's 49 games."""
    marks = published_scores().get(game or "")
    return (score - marks["random"]) / (marks["human"] - marks["random"]) if marks else None


def _by_game(name: str) -> dict[str, dict[str, float]]:
    return {row.pop("game"): {k: float(score) for k, score in row.items()} for row in _rows(name)}


def _rows(name: str) -> list[dict[str, str]]:
    return list(
        csv.DictReader((files(__package__) / "data" / name).read_text("utf-8").splitlines())
    )
