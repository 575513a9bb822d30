"""Trials, as read from their folders."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from su_rllib.analysis.keys import RECORD, RECORD_VERSION, RESULTS, RETURN_MEAN, STEPS
from su_rllib.logs import read_log
from su_rllib.paths import AnyPath

FRAMES_PER_ATARI_STEP = 4


@dataclass(frozen=True)
class Trial:
    folder: AnyPath
    record: dict[str, Any]  # run.json, or what can be told without it
    frames: np.ndarray
    seconds: np.ndarray
    scores: np.ndarray  # NaN until a game has ended
    evaluations: list[dict[str, Any]]  # each with its `frames`, `mean` and `protocol`; oldest first

    @property
    def status(self) -> str:
        status = {"running": "unfinished"}.get(self.record["status"], self.record["status"])
        resumed = len(self.record["starts"]) - 1
        return f"{status}, resumed {resumed}×" if resumed > 0 else status

    @property
    def seed(self) -> int | None:
        return self.record["config"].get("seed")

    def score(self, source: str) -> dict[str, Any] | None:
        """Its `mean`, `frames` and `protocol`. The source is `training`, `final` or `best`."""
        if source == "training":
            if not len(self.scores) or math.isnan(self.scores[-1]):
                return None
            protocol = self.record["protocol"]
            return {"mean": self.scores[-1], "frames": self.frames[-1], "protocol": protocol}
        if source == "best":
            return max(self.evaluations, key=lambda each: each["mean"], default=None)
        last = self.evaluations[-1] if self.evaluations else None
        saved = [result.get(STEPS, 0) for result in self.record["checkpoints"].values()]
        return last if last and last["steps"] >= max(saved, default=0) else None


def parse_results(content: bytes) -> list[dict[str, Any]]:
    """A result.json's lines, flat, as one curve: a resumed run replaces the steps it repeats."""
    results: list[dict[str, Any]] = []
    for line in content.splitlines():
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # a line cut by a kill
            result = json.loads(line)
            flat = _flat({key: value for key, value in result.items() if key != "config"})
            flat |= {
                STEPS: flat.get(STEPS) or flat["timesteps_total"],
                "config": result.get("config"),
            }
            while results and results[-1][STEPS] >= flat[STEPS]:
                results.pop()
            results.append(flat)
    return results


def find_trials(paths: Iterable[AnyPath]) -> list[Trial]:
    folders: dict[AnyPath, None] = {}
    for path in paths:
        found = [file.parent for name in (RESULTS, RECORD) for file in path.rglob(name)]
        if not found:
            fault = "holds no trial (no result.json)" if path.is_dir() else "is not a folder"
            raise ValueError(f"{path} {fault}")
        folders |= dict.fromkeys(sorted(folder.resolve() for folder in found))
    return [_read(folder) for folder in folders]


def _read(folder: AnyPath) -> Trial:
    results = parse_results(read_log(folder / RESULTS))
    record = _guessed_record(folder, results)
    if (folder / RECORD).exists():
        record |= _json(folder / RECORD)
        if record.get("format_version", 0) > RECORD_VERSION:
            raise ValueError(f"{folder} was written by a newer su_rllib; upgrade to read it")
    per_step = FRAMES_PER_ATARI_STEP if record["protocol"] else 1

    def column(*keys: str) -> np.ndarray:
        return np.array([next((r[k] for k in keys if k in r), None) for r in results], float)

    protocol = f"periodic evaluation; {record['protocol'] or 'the training environment'}"
    evaluations = [
        {"steps": steps, "mean": mean, "protocol": protocol}
        for steps, mean in zip(column(STEPS), column(f"evaluation/{RETURN_MEAN}"), strict=True)
        if not math.isnan(mean)
    ]
    for saved in (_json(file) for file in folder.glob("evaluation-*.json")):
        evaluations.append(saved | {"protocol": saved["protocol"]["summary"]})
    evaluations = [each | {"frames": each["steps"] * per_step} for each in evaluations]
    evaluations.sort(key=lambda each: each["steps"])
    scores = column(RETURN_MEAN, "episode_reward_mean")
    return Trial(
        folder, record, column(STEPS) * per_step, column("time_total_s"), scores, evaluations
    )


def _guessed_record(folder: AnyPath, results: list[dict[str, Any]]) -> dict[str, Any]:
    """A trial of a user's own `tune.Tuner` has no run.json."""
    last = results[-1] if results else {}
    config = dict(last.get("config") or {})
    env = config.pop("env", "unknown")
    failed = (folder / "error.txt").exists()
    return {
        "experiment": folder.parent.name,
        "run": config.pop("run", folder.name.partition("_")[0]),
        "env": config.pop("game", None) or str(env),
        "protocol": config.pop("protocol", None),
        "config": config,
        "varied": {},
        "status": "finished" if last.get("done") else "failed" if failed else "running",
        "starts": [],
        "result": last,
        "checkpoints": {},
    }


def _json(path: AnyPath) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _flat(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= (
            _flat(value, f"{prefix}{key}/") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
