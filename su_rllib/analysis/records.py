"""A trial's run.json as the report reads it, whoever wrote the trial and whenever."""

import json
from typing import Any

from su_rllib.analysis.keys import RECORD, RECORD_VERSION, STEPS, UNTRAINED, UPDATES
from su_rllib.analysis.tasks import TASK_KEYS
from su_rllib.paths import AnyPath
from su_rllib.privacy import hidden

Record = dict[str, Any]

UNREADABLE = f"its {RECORD} is damaged, or is not ours"  # a status
NEEDED = {"run": str, "env": str, "config": dict, "status": str, "format_version": int}
HISTORY_KEYS = ("begun_from", "earlier", "trained_on")
NOT_THE_METHOD = (
    *TASK_KEYS,
    *("seed", "num_env_runners", "num_gpus", "num_cpus", "custom_resources", "evaluation_"),
    *("min_sample", "min_time", "store_buffer", "log_level", "sample_timeout"),
    *("imports", "info_keys", "episode_log", "restart_failed", "env_runner_restore"),
    *(
        "defaults",
        "planned_steps",
        "vector_gamma",
    ),  # the keys that these choose are compared instead
    *("update_mode", "replay_buffer_config.device"),
)
"""Beginnings of the config keys in which runs of one method may differ."""


def read_record(folder: AnyPath, first: dict[str, Any], last: dict[str, Any]) -> Record:
    """`first` and `last` are its results, flat but for their `config`."""
    record = _guessed(folder, last)
    if (folder / RECORD).exists():
        record |= _stored(folder)
    if "changes" not in record:
        record |= _history_in_the_log(folder, record, first, last)
    if record["status"] == "finished" and last.get(UPDATES) == 0:  # from a Tuner, or in version 1
        record["status"] = UNTRAINED
    return record | {key: hidden(record[key]) for key in ("config", "varied", "changes")}


def history(record: Record) -> dict[str, str]:
    """What sets a run apart from one that had its present settings from the start."""
    earlier = ", ".join(
        f"{key} {each['old']} until {each['step']:,}"
        for each in record.get("changes", ())
        if not (key := each["key"].removeprefix("config.")).startswith(NOT_THE_METHOD)
    )
    facts = record | {"earlier": earlier}
    return {key: facts[key] for key in HISTORY_KEYS if facts.get(key)}


def step_limit(record: Record) -> float | None:
    limits = record["stop"].items()
    return min((n for key, n in limits if key.endswith((STEPS, "timesteps_total"))), default=None)


def _stored(folder: AnyPath) -> Record:
    try:
        stored = dict(json.loads((folder / RECORD).read_bytes()))
    except (ValueError, TypeError, OSError):
        stored = {}
    if not all(isinstance(stored.get(key), kind) for key, kind in NEEDED.items()):
        return {"status": UNREADABLE}
    if stored["format_version"] > RECORD_VERSION:
        raise ValueError(f"{folder} was written by a newer su_rllib; upgrade to read it")
    return stored


def _guessed(folder: AnyPath, last: dict[str, Any]) -> Record:
    """A trial of a user's own `tune.Tuner` has no run.json."""
    config = dict(last.get("config") or {})
    env = config.pop("env", "unknown")
    failed = (folder / "error.txt").exists()
    return {
        "id": last.get("trial_id"),
        "experiment": folder.parent.name,
        "run": config.pop("run", folder.name.partition("_")[0]),
        "env": config.pop("game", None) or str(env),
        "protocol": config.pop("protocol", None),
        "config": config,
        "defaults": {},
        "varied": {},
        "stop": {},
        "created": last.get("timestamp", 0),
        "status": "finished" if last.get("done") else "failed" if failed else "running",
        "starts": [],
        "result": last,
        "checkpoints": {},
    }


def _history_in_the_log(
    folder: AnyPath, record: Record, first: dict[str, Any], last: dict[str, Any]
) -> Record:
    """Neither a Tuner's trial nor a record of version 1 has its history written down."""
    then, now = (each.get("config") or {} for each in (first, last))
    resumed = max(record["starts"], default=0)
    changes = [
        {"step": resumed, "key": key, "old": old, "new": now[key]}
        for key, old in then.items()
        if resumed and key in now and key in record["config"] and now[key] != old
    ]
    before = first.get(STEPS, 0) - first.get("env_runners/num_env_steps_sampled", float("inf"))
    restored = UPDATES in first and before > 0
    begun_from = f"a run of {before:,} steps on {record['env']}" if restored else None
    if (
        params := folder / "params.json"
    ).exists() and b'"_initial_weights": "' in params.read_bytes():
        begun_from = "the weights of another run"
    return {"changes": changes, "begun_from": begun_from}
