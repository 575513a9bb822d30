"""The docs' tables of Atari-100k, as the report makes them from the runs in docs/curves."""

from collections import defaultdict
from functools import cache

import numpy as np

from docs.atari_tables import CUT, kept_trials
from su_rllib.analysis.atari100k import boards
from su_rllib.analysis.choices import Choice
from su_rllib.analysis.comparison import compare

METHODS = ("SU", "DoubleDQN")
BESIDE_EACH_GAME = ("DrQ(ε)", "SPR")


def aggregates():
    table = _board().table()
    rows = [
        (label.text, *(" ".join(cell).strip() for cell in cells)) for label, *cells in table.rows
    ]
    return table.header, rows


def games():
    board = _board()
    entries = [e for e in board.entries if not e.published or e.source in BESIDE_EACH_GAME]
    rows = [
        (
            game.env.replace("_", " ").title(),
            *map(_score, board.scales[game][:2]),
            *("; ".join(_score(each.mean) for each in e.scores[game]) for e in entries),
        )
        for game in board.scales
    ]
    return ("Game", "Random", "Human", *(entry.label for entry in entries)), rows


def costs():
    by_seed = defaultdict(list)
    for trial in _trials():
        by_seed[trial.record["run"], trial.seed].append(trial)
    rows = []
    for (run, seed), trials in sorted(by_seed.items(), key=lambda each: (each[0][0] != "SU", each)):
        minutes = np.array([trial.seconds[-1] / 60 for trial in trials])
        rows.append(
            (
                run,
                str(seed),
                str(len(trials)),
                f"{np.median(minutes):.0f} ({minutes.min():.0f} to {minutes.max():.0f})",
                f"{minutes.sum() / 60:.1f}",
                f"{sum(trial.record['result'][CUT] for trial in trials):.0f}",
            )
        )
    return ("Method", "Seed", "Games", "Median minutes", "CPU hours", "Evaluation games cut"), rows


TABLES = {"aggregates": aggregates, "games": games, "costs": costs}


@cache
def _trials():
    return kept_trials("*_atari_100k-*")


@cache
def _board():
    named = [Choice.parse("--method", f"{run}: run={run}", named=True) for run in METHODS]
    (board,) = boards(compare(_trials(), "final", named))
    return board


def _score(value):
    return f"{value:,.{int(abs(value) < 100)}f}".replace("-", "−")
