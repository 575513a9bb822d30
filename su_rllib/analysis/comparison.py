"""Trials grouped into the methods that a report compares, with each seed counted once."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from su_rllib.analysis.choices import Choice, chosen
from su_rllib.analysis.keys import UNSCORED
from su_rllib.analysis.labels import method_labels
from su_rllib.analysis.published import AGENTS, PAPER_FRAMES, PAPER_PROTOCOL, published_scores
from su_rllib.analysis.records import UNREADABLE, step_limit
from su_rllib.analysis.results import Score, Trial
from su_rllib.analysis.tasks import TaskId, task_names
from su_rllib.analysis.wording import (
    in_natural_order,
    millions,
    numbered_if_repeated,
    span,
)

SOURCES = {
    "training": "training: the mean of the last whole games, played while exploring",
    "final": "an evaluation of the final checkpoint",
    "best": "the best of a run's evaluations, which flatters it",
}


@dataclass(eq=False)
class Entry:
    """One method: a setting, or the settings that the user gave one name."""

    label: str
    source: str
    trials: dict[TaskId, list[Trial]] = field(default_factory=dict)  # one a seed
    scores: dict[TaskId, list[Score]] = field(default_factory=dict)  # in the same order
    published: bool = False
    partial: bool = False  # it stands beside the paper's scores, with fewer frames

    def means(self, task: TaskId) -> np.ndarray:
        return np.array([score.mean for score in self.scores[task]])

    def frames(self, task: TaskId | None = None) -> str:
        return span([millions(frames) for frames in sorted(s.frames for s in self._scores(task))])

    @property
    def seeds(self) -> str:
        counts = sorted(map(len, self.scores.values()))
        return "not known" if self.published else span(list(map(str, counts)))

    @property
    def protocols(self) -> list[str]:
        return sorted({score.protocol or "not Atari" for score in self._scores()})

    @property
    def is_short_of_the_paper(self) -> bool:
        games = [task for task in self.scores if task.env in published_scores()]
        return any(score.frames < PAPER_FRAMES for game in games for score in self.scores[game])

    def _scores(self, task: TaskId | None = None) -> list[Score]:
        return self.scores[task] if task else [s for own in self.scores.values() for s in own]


@dataclass
class Comparison:
    source: str
    entries: list[Entry]  # ours
    tasks: dict[TaskId, str]  # with their names, in order
    labels: dict[Trial, str]  # the method of every trial that the user chose
    left_out: dict[Trial, str]  # with the reason
    repeats: set[Trial]  # of those, the ones whose seed another trial stands for
    cut: dict[Trial, Trial]  # each that is scored short of its end, as it was then

    def trials_on(self, task: TaskId) -> list[Trial]:
        return [trial for entry in self.entries for trial in entry.trials.get(task, [])]


def compare(
    trials: list[Trial],
    source: str = "training",
    named: Sequence[Choice] = (),
    only: Sequence[Choice] = (),
    exclude: Sequence[Choice] = (),
) -> Comparison:
    left_out = {trial: UNREADABLE for trial in trials if trial.record["status"] == UNREADABLE}
    trials = [trial for trial in trials if trial not in left_out]
    trials += [each for trial in trials if source != "training" for each in trial.on_other_tasks()]
    wanted = chosen(trials, only, exclude)
    left_out |= {trial: "not chosen" for trial in trials if trial not in wanted}
    labels = method_labels(trials, wanted, named)
    order = dict.fromkeys([*(choice.name for choice in named), *labels.values()])
    entries = {label: Entry(label, SOURCES[source]) for label in order}

    counted: dict[tuple, Trial] = {}
    repeats = set()
    for trial in sorted(labels, key=lambda trial: _claim(trial, source), reverse=True):
        if first := counted.get(seed := (labels[trial], trial.task, _origin(trial))):
            left_out[trial] = f"{'is a copy' if _is_copy(trial, first) else 'repeats the seed'} of "
            left_out[trial] += first.name
            repeats.add(trial)
        counted.setdefault(seed, trial)
    groups: dict[tuple[str, TaskId], list[Trial]] = defaultdict(list)
    for trial in sorted(counted.values(), key=lambda t: (t.seed is None, t.seed, str(t.folder))):
        if trial.record["status"] in UNSCORED:
            left_out[trial] = trial.record["status"]
        elif trial.score(source):
            groups[labels[trial], trial.task].append(trial)
        else:
            left_out[trial] = "no game ended" if source == "training" else "not evaluated"
    cut: dict[Trial, Trial] = {}
    for (label, task), seeds in groups.items():
        for trial, alike in _at_one_step(seeds, left_out).items():
            if score := alike.score(source):
                entries[label].trials.setdefault(task, []).append(alike)
                entries[label].scores.setdefault(task, []).append(score)
                cut |= {trial: alike} if alike is not trial else {}
            else:
                left_out[trial] = "has no score where its method's other seeds end"

    tasks = task_names(trial.task for trial in labels)
    ordered = sorted(tasks, key=lambda task: (in_natural_order(tasks[task]), task))
    tasks = dict(zip(ordered, numbered_if_repeated(map(tasks.__getitem__, ordered)), strict=True))
    scored = [entry for entry in entries.values() if entry.scores]
    return Comparison(source, scored, tasks, labels, left_out, repeats, cut)


def published_entries(games: list[str]) -> list[Entry]:
    return [
        Entry(
            f"{agent} (published)",
            "the best checkpoint, as published" if agent == "SU" else "as published",
            scores={
                TaskId(game): [Score(published_scores()[game][agent], PAPER_FRAMES, PAPER_PROTOCOL)]
                for game in games
            },
            published=True,
        )
        for agent in AGENTS
        if games
    ]


def _at_one_step(seeds: list[Trial], left_out: dict[Trial, str]) -> dict[Trial, Trial]:
    """A seed that is short of the finished ones is left out. The rest go as far as all have come.

    One that met a stop rule other than its steps, such as a score, has come as far as it had to.
    """

    def reach(trial: Trial) -> float:
        if trial.record["status"] != "finished":
            return trial.last_frame
        limit = (step_limit(trial.record) or math.inf) * trial.frames_a_step
        return limit if trial.last_frame >= limit else math.inf

    finished = [trial for trial in seeds if trial.record["status"] == "finished"]
    goal = min((min(trial.last_frame, reach(trial)) for trial in finished), default=0)
    for trial in (trial for trial in seeds if reach(trial) < goal):
        left_out[trial] = f"{trial.status} at {trial.last_frame:,.0f}, short of its other seeds"
    kept = [trial for trial in seeds if trial not in left_out]
    end = min(map(reach, kept))
    return {t: t.until(end) if end < reach(t) < math.inf else t for t in kept}


def _origin(trial: Trial) -> Any:
    """What two trials share if they are not independent. Without a seed, only copies do."""
    if trial.seed is not None:
        return trial.seed
    if math.isfinite(trial.last_loss):  # which no two independent runs share
        return trial.last_frame, trial.last_loss, trial.scores.tobytes()
    return trial.record["id"] or hash((trial.seconds.tobytes(), trial.scores.tobytes()))


def _is_copy(trial: Trial, other: Trial) -> bool:
    return trial.seed is None or bool(trial.record["id"] == other.record["id"] is not None)


def _claim(trial: Trial, source: str) -> tuple:
    """To stand for its seed. The size of its score has no say."""
    usable = trial.record["status"] not in UNSCORED and trial.score(source) is not None
    return usable, trial.last_frame, trial.record["created"]
