"""The tables of `su_explore`, its rivals and its ablations, from the runs in docs/curves."""

import numpy as np

from benchmarks.exploration import studies, tasks
from benchmarks.exploration.runs import KEPT
from benchmarks.kept import read
from benchmarks.ordinary import runs as ordinary
from docs.suite_tables import number

NOT_RUN = "not run"


def runs_of(task, changes=None, seeds=range(1, 6)):
    kept = (each for each in read(KEPT) if (each["task"], each["changes"]) == (task, changes or {}))
    return sorted((each for each in kept if each["seed"] in seeds), key=lambda each: each["seed"])


def marked():
    rows = []
    for name, task in (tasks.SPARSE | tasks.MINATAR).items():
        runs = runs_of(name)
        reached = sum(run["score"] >= task.mark for run in runs)
        seconds = f"{np.median([run['cpu_seconds'] for run in runs]) / 60:.0f}" if runs else ""
        count = f"{reached} of {len(runs)}" if runs else ""
        rows.append((name, f"{task.steps:,}", _scores(runs), f"{task.mark:g}", count, seconds))
    return (
        "Task",
        "Steps",
        "Scores, from seed 1",
        "Mark",
        "Seeds at the mark",
        "CPU minutes",
    ), rows


def seas():
    rows = []
    for kind in tasks.SEA_KINDS:
        runs = {n: run for n in tasks.SEA_SIZES for run in runs_of(f"{kind} {n}", seeds=[1])}
        solved = sum(run["bsuite_score"] for run in runs.values())
        missed = ", ".join(str(size) for size, run in runs.items() if not run["bsuite_score"])
        episodes = (_solved_at(runs[n]) if n in runs else NOT_RUN for n in tasks.SEA_SIZES[::5])
        rows.append((f"`{kind}`", f"{solved:g} of {len(runs)}", missed or "none", *episodes))
    return ("Task", "Solved", "Unsolved", *map(str, tasks.SEA_SIZES[::5])), rows


def suite():
    rows, defaults = [], [each for each in read(ordinary.KEPT) if each["method"] == "SU"]
    for name, task in tasks.ORDINARY.items():
        if runs := runs_of(name):
            scores = [run["score"] / task.times for run in runs]
            chance = runs[0]["chance"] / task.times
            usual = np.mean([each["score"] for each in defaults if each["task"] == name])
            share = (np.mean(scores) - chance) / (usual - chance)
            shown = ", ".join(map(number, scores))
            rows.append((name, shown, number(usual), number(chance), f"{share:.0%}"))
    return (
        "Task",
        "Scores, from seed 1",
        "The defaults' mean",
        "Chance",
        "Share of their gain",
    ), rows


def rivals():
    settings = {"`su_explore`": {}} | {
        f"{name}, `{studies.TRIED[name][0]}: {value:g}`": studies.rival(name, value)
        for name, value in studies.CHOSEN.items()
    }
    rows = [
        (name, *(_scores(runs_of(task, changes, studies.FEW_SEEDS)) for task in tasks.SPARSE))
        for name, changes in settings.items()
    ]
    return ("Method", *tasks.SPARSE), rows


def ablations():
    cases = {"nothing": ({}, studies.ABLATED_ON)} | studies.ABLATIONS
    rows = [
        (part, *(_outcomes(task, changes) if task in on else "" for task in studies.ABLATED_ON))
        for part, (changes, on) in cases.items()
        if any(runs_of(task, changes) for task in on)
    ]
    return ("Without", *studies.ABLATED_ON), rows


def further():
    cases = {"nothing": {}} | {part: studies.ABLATIONS[part][0] for part in studies.FURTHER}
    rows = [
        (part, *(_outcomes(task, changes, seeds=[1]) for task in studies.FURTHER_ON))
        for part, changes in cases.items()
    ]
    return ("Without", *studies.FURTHER_ON), rows


TABLES = {table.__name__: table for table in (marked, seas, suite, rivals, ablations, further)}


def _outcomes(task, changes, **which):
    runs = runs_of(task, changes, **which)
    return "; ".join(map(_solved_at, runs)) or NOT_RUN if task in tasks.SEAS else _scores(runs)


def _scores(runs):
    return ", ".join(number(run["score"]) for run in runs) or NOT_RUN


def _solved_at(run):
    return f"{run['solved_at']:,}" if run["solved_at"] else "never"
