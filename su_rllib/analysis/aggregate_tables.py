"""The report's tables that aggregate over tasks."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from su_rllib.analysis import statistics
from su_rllib.analysis.charts import BOOTSTRAP
from su_rllib.analysis.comparison import Entry
from su_rllib.analysis.published import ATARI5_WEIGHTS, atari57_scales
from su_rllib.analysis.scales import Scale, Scales, normalised
from su_rllib.analysis.tables import Cell, Table, number
from su_rllib.analysis.tasks import TaskId
from su_rllib.analysis.wording import assignments

WITH_INTERVALS = {
    "median": statistics.median,
    "mean": statistics.mean,
    "iqm": statistics.interquartile_mean,
}
BRACKETS = f"Brackets are {BOOTSTRAP} They need two seeds or more on every task."


def summary(entries: Sequence[Entry], scales: Scales, paper: bool) -> Table:
    """`paper` puts the published agents into the CSV file too."""
    task_sets: dict[frozenset[TaskId], int] = {}
    any_human = any(scale.is_human for scale in scales.values())
    rows, records = [], []
    for entry in entries:
        scores = normalised(entry, scales)
        own = list(scores.values())
        human = [float(task.mean()) for name, task in scores.items() if scales[name].is_human]
        record: dict[str, Any] = statistics.summary(own) | {"games": len(own)}
        record["superhuman"] = sum(mean > 1 for mean in human) if human else None
        record["task_set"] = task_sets.setdefault(frozenset(scores), len(task_sets) + 1)
        record["normalisation"] = "; ".join(dict.fromkeys(scales[task].source for task in scores))
        intervals = {key: statistics.interval(own, how) for key, how in WITH_INTERVALS.items()}
        for key, interval in intervals.items():
            record[f"{key}_low"], record[f"{key}_high"] = interval or (None, None)
        caveat = f"(partial: {entry.frames()} frames)" * entry.partial
        if paper or not entry.published:
            records.append(
                record | {"method": entry.label + f" {caveat}" * (paper and entry.partial)}
            )
        cells = [Cell(entry.label, caveat), Cell(str(len(own)), f"set {record['task_set']}")]
        cells += [
            number(record[k], intervals.get(k)) for k in ("p25", "median", "p75", "mean", "iqm")
        ]
        superhuman = Cell(f"{record['superhuman']} of {len(human)}" if human else "–")
        rows.append(cells + [superhuman] * any_human)
    note = f"Each task's scores are normalised as the table of scales says. {BRACKETS}"
    if len(task_sets) > 1:
        note += " Rows over different sets of tasks are not comparable."
    else:
        rows = [[method, Cell(tasks.text), *rest] for method, tasks, *rest in rows]
    header = ["Method", "Tasks", "25%", "Median", "75%", "Mean", "Interquartile mean"]
    columns = ["method", "games", "p25", "median", "p75", "mean", "iqm", "superhuman"]
    columns += [f"{key}_{end}" for key in WITH_INTERVALS for end in ("low", "high")]
    columns += ["task_set", "normalisation"]
    header += ["Superhuman"] * any_human
    return Table("summary", "Normalised scores", note, header, rows, 1, columns, records)


def scales_table(scales: Scales, names: dict[TaskId, str]) -> Table:
    records = [{"task": names.get(task, task.env), **s._asdict()} for task, s in scales.items()]
    rows = [
        [Cell(r["task"]), Cell(r["source"]), number(r["low"]), number(r["high"])] for r in records
    ]
    note = "A normalised score is (score - low) / (high - low)."
    header, columns = ["Task", "From", "Low", "High"], ["task", "low", "high", "source"]
    return Table("scales", "Scales", note, header, rows, 2, columns, records)


def improvements(entries: Sequence[Entry], out_of: int) -> Table:
    rows, records = [], []
    for first, second in combinations(entries, 2):
        if tasks := sorted(first.scores.keys() & second.scores.keys()):
            scores = [entry.means(task) for entry in (first, second) for task in tasks]
            chance = float(statistics.improvement(*scores))
            interval = statistics.interval(scores, statistics.improvement)
            names = [Cell(first.label), Cell(second.label)]
            rows.append([*names, Cell(str(len(tasks))), number(chance, interval)])
            records.append([first.label, second.label, len(tasks), chance, *(interval or ())])
    note = (
        "The chance that a run of X scores above a run of Y on a task that both played, with a tie "
        f"as half (Agarwal et al. 2021). For Y above X, take it from 1. {BRACKETS}"
    ) + f" These are the best {len(entries)} of {out_of:,} methods." * (len(entries) < out_of)
    columns = ["method", "over", "tasks", "probability", "low", "high"]
    named = [dict(zip(columns, record, strict=False)) for record in records]
    header = ["X", "Y", "Tasks", "P(X > Y)"]
    return Table("improvement", "Probability of improvement", note, header, rows, 2, columns, named)


def atari5(entries: Sequence[Entry]) -> Table:
    """For each method that played the five games, all set up alike."""
    rows, records = [], []
    for entry in entries:
        setups: dict[TaskId, dict[str, np.ndarray]] = defaultdict(dict)
        for task in entry.scores:
            if task.env in ATARI5_WEIGHTS:
                scale = Scale(*atari57_scales()[task.env], "")
                setups[task._replace(env="")][task.env] = scale(entry.means(task))
        for setup, games in setups.items():
            if len(games) == len(ATARI5_WEIGHTS):
                scores = [games[game] for game in ATARI5_WEIGHTS]
                median = float(statistics.atari5(*scores))
                interval = statistics.interval(scores, statistics.atari5)
                how = assignments({k: v for k, v in setup.details().items() if v is not None})
                rows.append(
                    [Cell(entry.label, how), Cell(entry.frames()), number(median, interval)]
                )
                records.append([entry.label, how, entry.frames(), median, *(interval or ())])
    note = (
        "The median human-normalised score over 57 games, as predicted from Battle Zone, Double "
        "Dunk, Name This Game, Phoenix and Q*bert (Aitchison et al. 2023). It uses the 57-game "
        f"table's human scores. {BRACKETS} They leave out the prediction's own error."
    )
    columns = ["method", "setup", "frames", "median", "low", "high"]
    named = [dict(zip(columns, record, strict=False)) for record in records]
    header = ["Method", "Frames", "Estimated median"]
    return Table("atari5", "Atari-5", note, header, rows, 1, columns, named)
