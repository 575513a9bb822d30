"""The tables of docs/defaults.md and docs/parts.md: a task's defaults, and what they score."""

import json

import numpy as np

from benchmarks import with_parts
from benchmarks.kept import read
from benchmarks.ordinary.runs import KEPT, PEER, SEEDS
from benchmarks.ordinary.tasks import TASKS
from su_rllib.config.settings import defaults_for
from su_rllib.core.task import Task
from su_rllib.methods import METHODS
from su_rllib.nested import leaves

KINDS = {
    "Vector": Task((8,), "float32", 2),
    "Discrete": Task((), "int64", 2, num_states=8),
    "Small image": Task((10, 10, 4), "uint8", 2, small_image=True),
    "Large image": Task((64, 64, 3), "uint8", 2),
}


def chosen():
    """A row for each key, and for each group of methods that agree on it."""
    groups = {}
    for run in METHODS:
        by_kind = [dict(leaves(defaults_for(run, task, {}, 100_000))) for task in KINDS.values()]
        for key in dict.fromkeys(key for keys in by_kind for key in keys):
            cells = (f"`{json.dumps(keys[key])}`" if key in keys else "" for keys in by_kind)
            groups.setdefault((f"`{key}`", *cells), []).append(run)
    rows = [
        (key, "all" if runs == [*METHODS] else ", ".join(runs), *cells)
        for (key, *cells), runs in groups.items()
    ]
    return ("Key", "Methods", *KINDS), sorted(rows, key=lambda row: row[1] != "all")


def suite():
    records = sorted(read(KEPT), key=lambda record: record["seed"])
    rows = []
    for name, task in TASKS.items():
        runs = {m: [r for r in records if (r["method"], r["task"]) == (m, name)] for m in SEEDS}
        scores = [", ".join(number(run["score"]) for run in runs[method]) for method in SEEDS]
        reached = ""
        if task.mark is not None:
            count = sum(run["score"] >= task.mark for run in runs["SU"])
            reached = f"{count} reach {task.mark:g}".replace("-", "−")
        plain = number(np.mean([run["plain_score"] for run in runs["SU"]]))
        rows.append((name, f"{task.steps:,}", scores[0], reached, plain, *scores[1:], task.zoo))
    su = ("SU, seeds 1 to 5", "Of those", "Their mean, kept in loops")
    return ("Task", "Steps", *su, "Double DQN", PEER, "The Zoo"), rows


def parts():
    records, rows = sorted(read(with_parts.KEPT), key=lambda record: record["seed"]), []
    for task, study in with_parts.STUDIES.items():
        measure = f"evaluation after {study.steps:,} steps"
        measure = f"steps to an evaluation of {study.until}" if study.until else measure
        measure = "updates until Q is right" if task == with_parts.CHAIN else measure
        for method in study.arms:
            runs = [each for each in records if (each["task"], each["method"]) == (task, method)]
            cells = (_effort(r["effort"]) if "effort" in r else f"{r['score']:.3g}" for r in runs)
            rows.append((task, measure, method, "; ".join(cells).replace("-", "−")))
    return ("Task", "Measure", "Method", "Seeds 1 to 3"), rows


def _effort(count):
    return f"{count:,}" if count else "never"


def number(score):
    digits = 0 if abs(score) >= 20 else 1 if abs(score) > 1 else 2 if abs(score) > 0.2 else 3
    return f"{score:,.{digits}f}".replace(",", "").replace("-", "−")
