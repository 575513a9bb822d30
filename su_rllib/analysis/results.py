"""Trials, as read from their folders."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from su_rllib.analysis.columns import flat, read_columns
from su_rllib.analysis.keys import EVALUATED, FIRST_REWARD, RECORD, RESULTS, RETURN_MEAN, STEPS
from su_rllib.analysis.records import Record, history, read_record
from su_rllib.analysis.tasks import ATARI_DEFAULTS, TaskId, task_names, task_of
from su_rllib.analysis.wording import in_natural_order, numbered_if_repeated
from su_rllib.nested import merged
from su_rllib.paths import AnyPath
from su_rllib.privacy import hidden

FRAMES_PER_ATARI_STEP = 4
READERS = 4  # threads; each holds a block of a log
SECONDS, OLD_RETURN = "time_total_s", "episode_reward_mean"
LOSS = "learners/default_policy/total_loss"


class Score(NamedTuple):
    mean: float
    frames: float
    protocol: str | None


@dataclass(frozen=True, eq=False)
class Trial:
    folder: AnyPath
    name: str  # its path from the folder that was given, which tells nothing of this machine
    record: Record
    full_config: dict[str, Any]  # with the defaults, where the log has them, and its `history`
    result_keys: list[str]  # of the numbers in its last result
    frames: np.ndarray  # steps, outside Atari
    seconds: np.ndarray
    scores: np.ndarray  # NaN until a game has ended
    others: dict[str, np.ndarray]  # the further result keys that were asked for
    evaluated: dict[TaskId, list[Score]]  # oldest first, by the task that was played
    stray_files: list[str]  # named like evaluations, but none
    last_loss: float
    first_reward: float | None  # its frame: infinite if there has been none, and None if unknown

    @property
    def status(self) -> str:
        status = str(self.record["status"]).replace("running", "unfinished")
        resumed = len(self.record["starts"]) - 1
        return f"{status}, resumed {resumed}×" if resumed > 0 else status

    @property
    def seed(self) -> int | None:
        return self.record["config"].get("seed")

    @cached_property
    def task(self) -> TaskId:
        return task_of(self.record)

    @property
    def evaluations(self) -> list[Score]:
        return self.evaluated.get(self.task, [])

    @property
    def last_frame(self) -> float:
        return float(self.frames[-1]) if len(self.frames) else 0.0

    @property
    def frames_a_step(self) -> int:
        return _frames_a_step(self.record)

    def score(self, source: str) -> Score | None:
        """The source is `training`, `final` or `best`."""
        if source == "training":
            if not (len(self.scores) and math.isfinite(self.scores[-1])):
                return None
            return Score(float(self.scores[-1]), self.last_frame, self.record["protocol"])
        if source == "best":
            return max(self.evaluations, key=lambda each: each.mean, default=None)
        last = self.evaluations[-1] if self.evaluations else None
        saved = max((each.get(STEPS, 0) for each in self.record["checkpoints"].values()), default=0)
        return last if last and last.frames >= saved * self.frames_a_step else None

    def until(self, frames: float) -> Self:
        """As it was at its first result from there on."""
        count = int(np.searchsorted(self.frames, frames)) + 1
        end = self.frames[:count][-1]
        return replace(
            self,
            record=self.record | {"checkpoints": {"": {STEPS: frames / self.frames_a_step}}},
            frames=self.frames[:count],
            seconds=self.seconds[:count],
            scores=self.scores[:count],
            others={key: values[:count] for key, values in self.others.items()},
            evaluated={t: [s for s in own if s.frames <= end] for t, own in self.evaluated.items()},
        )

    def on_other_tasks(self) -> Iterator[Self]:
        """It again, as a trial of each other task that it was evaluated on."""
        trained_on = {"trained_on": task_names([self.task])[self.task]}
        for task in sorted(self.evaluated.keys() - {self.task}):
            config = self.record["config"] | {"env_config": json.loads(task.env_config)}
            record = self.record | trained_on | {"env": task.env, "config": config}
            unknown = np.full_like(self.scores, np.nan)
            full_config = self.full_config | trained_on
            yield replace(self, record=record, full_config=full_config, scores=unknown)


def parse_results(content: bytes) -> list[dict[str, Any]]:
    """A result.json's lines, flat, as one curve: a resumed run replaces the steps it repeats."""
    results: list[dict[str, Any]] = []
    for line in content.splitlines():
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # a line cut by a kill
            result = flat({k: v for k, v in json.loads(line).items() if k != "config"})
            result[STEPS] = result.get(STEPS) or result["timesteps_total"]
            while results and results[-1][STEPS] >= result[STEPS]:
                results.pop()
            results.append(result)
    return results


def find_trials(paths: Iterable[AnyPath], keys: Sequence[str] = ()) -> list[Trial]:
    names: dict[AnyPath, str] = {}
    for path in paths:
        if not (found := sorted(_trial_folders(path))):
            fault = "holds no trial (no result.json)" if path.is_dir() else "is not a folder"
            raise ValueError(f"{path} {fault}")
        for folder, inner in found:
            names.setdefault(folder, inner.strip("/") or folder.name)
    with ThreadPoolExecutor(READERS) as readers:
        distinct = numbered_if_repeated(names.values())
        return list(readers.map(partial(_read, keys=keys), names, distinct))


def _trial_folders(path: AnyPath) -> Iterator[tuple[AnyPath, str]]:
    """Each with the way to it from `path`."""
    if not isinstance(path, Path):
        folders = {file.parent for name in (RESULTS, RECORD) for file in path.rglob(name)}
        yield from ((folder, str(folder).removeprefix(str(path))) for folder in folders)
        return
    visited = set()
    for name, inner, files in os.walk(path, followlinks=True):
        if (folder := Path(name).resolve()) in visited:  # links can form a circle
            inner.clear()
        elif RESULTS in files or RECORD in files:
            yield folder, name.removeprefix(str(path))
        visited.add(folder)


def _read(folder: AnyPath, name: str, keys: Sequence[str]) -> Trial:
    usual = [SECONDS, RETURN_MEAN, OLD_RETURN, EVALUATED]
    columns, first, last = read_columns(folder / RESULTS, [*usual, *keys])
    record = read_record(folder, first, last)
    frames = columns[STEPS] * _frames_a_step(record)
    scores = np.where(np.isnan(columns[RETURN_MEAN]), columns[OLD_RETURN], columns[RETURN_MEAN])
    config = record["defaults"] | hidden(last.get("config") or {}) | record["config"]

    evaluated: dict[TaskId, list[Score]] = defaultdict(list)
    overrides = config.get("evaluation_config") or {}
    changed, epsilon = overrides.get("env_config") or {}, overrides.get("epsilon")
    protocol = "periodic evaluation" if config.get("evaluation_interval") else "evaluation"
    protocol += f", ε = {epsilon}" * bool(epsilon)
    protocol += f"; {record['protocol'] or 'the training environment'}"
    for i in np.flatnonzero(np.isfinite(means := columns[EVALUATED])):
        evaluated[_task_with(record, changed)].append(Score(means[i], frames[i], protocol))
    stray, names = [], (file.name for file in folder.glob("evaluation-*.json"))
    for file in sorted(names, key=lambda name: in_natural_order(name.removesuffix(".json"))):
        try:
            task, score = _evaluation(json.loads((folder / file).read_bytes()), record)
            evaluated[task].append(score)
        except (ValueError, KeyError, TypeError, AttributeError, OSError):
            stray.append(file)
    for own in evaluated.values():
        own.sort(key=lambda each: (each.frames, not str(each.protocol).startswith("exploring")))

    numbers = [key for key, value in last.items() if isinstance(value, int | float)]
    curves = frames, columns[SECONDS], scores, {key: columns[key] for key in keys}
    rewarded = _first_reward(last, scores)
    rewarded = rewarded and rewarded * _frames_a_step(record)
    about = folder, name, record, config | history(record), numbers
    return Trial(*about, *curves, dict(evaluated), stray, last.get(LOSS) or math.nan, rewarded)


def _first_reward(last: dict[str, Any], scores: np.ndarray) -> float | None:
    """A run that began in format 1 has NaN too, whatever it has earned."""
    if (step := last.get(FIRST_REWARD) or math.nan) > 0:
        return step
    return math.inf if FIRST_REWARD in last and not (scores > 0).any() else None


def _evaluation(saved: dict[str, Any], record: Record) -> tuple[TaskId, Score]:
    mean, steps, protocol = float(saved["mean"]), int(saved["steps"]), saved["protocol"]
    if not math.isfinite(mean):
        raise ValueError("it has no score")
    usual = ATARI_DEFAULTS if record["protocol"] else {}  # which every evaluation goes back to
    keys = hidden(protocol.get("env_config") or {})
    changed = {key: value for key, value in keys.items() if usual.get(key, ...) != value}
    env = protocol.get("env", record["env"])
    same = env.rpartition(".")[2] == record["env"].rpartition(".")[2]
    task = _task_with(record if same else record | {"env": env}, changed)
    return task, Score(mean, steps * _frames_a_step(record), str(protocol["summary"]))


def _task_with(record: Record, env_config: dict[str, Any]) -> TaskId:
    config = merged(record["config"], {"env_config": env_config} if env_config else {})
    return task_of(record | {"config": config})


def _frames_a_step(record: Record) -> int:
    return FRAMES_PER_ATARI_STEP if record["protocol"] else 1
