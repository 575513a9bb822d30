"""Trials grouped into the methods that a report compares, beside the published ones."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from su_rllib.analysis.published import (
    AGENTS,
    PAPER_FRAMES,
    PAPER_PROTOCOL,
    human_normalised,
    published_scores,
)
from su_rllib.analysis.ranking import setting_label
from su_rllib.analysis.results import Trial
from su_rllib.analysis.wording import millions

SOURCES = {
    "training": "training: the mean of the last whole games, played while exploring",
    "final": "an evaluation of the final checkpoint",
    "best": "the best of a run's evaluations, which flatters it",
}
NOT_THE_METHOD = (
    *("seed", "num_env_runners", "num_gpus", "num_cpus", "custom_resources", "evaluation_"),
    *("min_sample", "min_time", "store_buffer", "log_level", "sample_timeout"),
)
"""Beginnings of the config keys in which runs of one method may differ."""


@dataclass
class Entry:
    """One method with one setting."""

    label: str
    source: str
    trials: list[Trial] = field(default_factory=list)
    scores: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by env: one a seed

    @property
    def published(self) -> bool:
        return not self.trials

    def normalised(self) -> list[np.ndarray]:
        games = [game for game in self.scores if game in published_scores()]
        return [np.array([human_normalised(g, s["mean"]) for s in self.scores[g]]) for g in games]

    def mean(self, env: str) -> float | None:
        return float(np.mean([s["mean"] for s in self.scores[env]])) if env in self.scores else None

    def frames(self, env: str | None = None) -> str:
        return _span([millions(frames) for frames in sorted(self._each("frames", env))])

    @property
    def seeds(self) -> str:
        counts = sorted(map(len, self.scores.values()))
        return "not known" if self.published else _span(list(map(str, counts)))

    @property
    def protocols(self) -> list[str]:
        return sorted({protocol or "not Atari" for protocol in self._each("protocol")})

    @property
    def partial(self) -> bool:
        """Short of the frames behind the published scores."""
        atari = [
            s["frames"] for g in self.scores if g in published_scores() for s in self.scores[g]
        ]
        return any(frames < PAPER_FRAMES for frames in atari)

    def _each(self, key: str, env: str | None = None) -> list[Any]:
        return [s[key] for name, own in self.scores.items() if env in (None, name) for s in own]


def our_entries(trials: list[Trial], source: str) -> list[Entry]:
    """A failed trial is listed, but has no score."""
    groups: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        config = {
            k: v for k, v in trial.record["config"].items() if not k.startswith(NOT_THE_METHOD)
        }
        groups[trial.record["run"], json.dumps(config, sort_keys=True)].append(trial)
    entries = []
    for label, own in zip(_labels(groups), groups.values(), strict=True):
        entries.append(entry := Entry(label, SOURCES[source], own))
        for trial in own:
            if trial.record["status"] != "failed" and (score := trial.score(source)):
                entry.scores.setdefault(trial.record["env"], []).append(score | {"trial": trial})
    return entries


def published_entries(games: list[str]) -> list[Entry]:
    facts = {"frames": PAPER_FRAMES, "protocol": PAPER_PROTOCOL}
    return [
        Entry(
            f"{agent} (published)",
            "the best checkpoint, as published" if agent == "SU" else "as published",
            scores={game: [{"mean": published_scores()[game][agent], **facts}] for game in games},
        )
        for agent in AGENTS
        if games
    ]


def _labels(groups: dict[tuple[str, str], list[Trial]]) -> list[str]:
    """The algorithm's name, with as much more as tells its settings apart."""
    labels = []
    for (run, text), own in groups.items():
        config, experiment = json.loads(text), own[0].record["experiment"]
        rivals = {other: of_other for (name, other), of_other in groups.items() if name == run}
        beside = [
            json.loads(o) for o, ts in rivals.items() if ts[0].record["experiment"] == experiment
        ]
        differing = {k: v for k, v in config.items() if any(o.get(k) != v for o in beside)}
        details = [experiment] * (len(beside) < len(rivals)) + [setting_label(differing)]
        detail = ", ".join(filter(None, details))
        labels.append(f"{run} ({detail})" if detail else run)
    repeats: Counter[str] = Counter()
    for index, label in enumerate(labels):
        repeats[label] += 1
        labels[index] = f"{label} #{repeats[label]}" if repeats[label] > 1 else label
    return labels


def _span(ordered: list[str]) -> str:
    ends = dict.fromkeys(ordered[:1] + ordered[-1:])
    return " to ".join(ends) or "none"
