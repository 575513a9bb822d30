"""One self-contained page, with its tables as CSV and its figures as PNG beside it."""

import base64
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from su_rllib.analysis import plots, statistics
from su_rllib.analysis.comparison import SOURCES, Entry, our_entries, published_entries
from su_rllib.analysis.published import (
    DRAFT_FRAMES,
    DRAFT_SCORES,
    human_normalised,
    published_scores,
)
from su_rllib.analysis.ranking import Ranked, rank_settings
from su_rllib.analysis.results import Trial
from su_rllib.analysis.tables import csv_text
from su_rllib.analysis.wording import millions

SUMMARY_COLUMNS = ("method", "games", "p25", "median", "p75", "mean", "iqm", "superhuman")
SCORE_COLUMNS = (
    *("method", "game", "seed", "score", "human_normalised", "frames"),
    *("source", "protocol", "status", "experiment", "trial"),
)


def write_report(trials: list[Trial], folder: Path, paper: bool, source: str) -> None:
    """The page has published scores for our games. `paper` adds all 49, in the CSVs too."""
    ours = our_entries(trials, source)
    envs = sorted({trial.record["env"] for trial in trials})
    games = [game for game in published_scores() if paper or game in envs]
    entries = [*ours, *published_entries(games)]
    aggregated = [entry for entry in entries if entry.normalised()]

    summaries = [_summary(entry) for entry in aggregated]
    rows = [
        row | {"method": row["method"] + row["caveat"] * paper}
        for row in summaries
        if paper or not row["entry"].published
    ]
    (folder / "summary.csv").write_text(csv_text(rows, SUMMARY_COLUMNS), "utf-8", newline="")
    rows = [row for entry in (entries if paper else ours) for row in _score_rows(entry)]
    (folder / "scores.csv").write_text(csv_text(rows, SCORE_COLUMNS), "utf-8", newline="")

    curves = {}
    for number, env in enumerate(envs, 1):
        name = env if env in published_scores() else re.sub(r"\W", "-", f"{number}-{env:.60}")
        curves[env] = _save(plots.learning_curves(env, ours), folder / f"curves-{name}.png")
    profiles = aggregated and _save(plots.performance_profiles(aggregated), folder / "profiles.png")

    loader = PackageLoader(__package__, "data")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["millions"] = millions
    page = templates.get_template("report.html").render(
        source=SOURCES[source],
        source_name=source,
        ours=ours,
        entries=entries,
        summaries=summaries,
        envs=sorted({*envs, *games}),
        curves=curves,
        profiles=profiles,
        draft=_draft_rows(ours) if paper or DRAFT_SCORES.keys() & envs else [],
        rankings=_rankings(trials),
    )
    (folder / "index.html").write_text(page, "utf-8")


def _summary(entry: Entry) -> dict[str, Any]:
    scores = entry.normalised()
    return {
        "entry": entry,
        "method": entry.label,
        "caveat": f" (partial: {entry.frames()} frames)" if entry.partial else "",
        "median_interval": statistics.interval(scores, statistics.median),
        "iqm_interval": statistics.interval(scores, statistics.interquartile_mean),
        **statistics.summary(scores),
    }


def _score_rows(entry: Entry) -> list[dict[str, Any]]:
    rows = []
    for env, scores in entry.scores.items():
        for score in scores:
            row = {"method": entry.label, "game": env, "source": entry.source, **score}
            row |= {"score": float(score["mean"]), "frames": int(score["frames"])}
            row["human_normalised"] = human_normalised(env, row["score"])
            if trial := score.get("trial"):
                row |= {"seed": trial.seed, "status": trial.status, "trial": trial.folder.name}
                row["experiment"] = trial.record["experiment"]
            rows.append(row)
    return rows


def _draft_rows(ours: list[Entry]) -> list[dict[str, Any]]:
    """Each entry's training score where its runs first reach the draft's frames."""
    rows = []
    for game, published in DRAFT_SCORES.items():
        cells = []
        for entry in ours:
            own = [t for t in entry.trials if t.record["env"] == game]
            there = [t.scores[t.frames >= DRAFT_FRAMES][:1] for t in own]
            scores = [float(score[0]) for score in there if len(score)]
            cells.append({"scores": scores, "ran": bool(own)})
        rows.append({"game": game, "published": published, "cells": cells})
    return rows


def _rankings(trials: list[Trial]) -> dict[str, list[Ranked]]:
    by_experiment = defaultdict(list)
    for trial in trials:
        by_experiment[trial.record["experiment"]].append(trial.record)
    rankings = {name: rank_settings(records) for name, records in by_experiment.items()}
    return {name: ranking for name, ranking in rankings.items() if len(ranking) > 1}


def _save(figure: Figure, path: Path) -> str:
    figure.savefig(path, dpi=100)
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
