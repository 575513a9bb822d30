"""Which trials start afresh, which continue a saved run, and which are already done."""

import json
import re
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from su_rllib.agent.blueprint import Blueprint
from su_rllib.agent.checkpoint.folder import (
    STATE,
    CheckpointError,
    NewerFormatError,
    verified_files,
)
from su_rllib.envs.atari import AtariProtocol, find_game
from su_rllib.experiment.runs.store import Record, Store, plain
from su_rllib.experiment.spec.findings import Findings
from su_rllib.experiment.spec.plans import Experiment, TrialPlan
from su_rllib.experiment.spec.stop_rules import reached
from su_rllib.rllib.nested import leaves
from su_rllib.rllib.settings import method_settings


@dataclass
class Run:
    plan: TrialPlan
    record: Record
    checkpoints: list[str] = field(default_factory=list)  # up to the one that it continues from
    done: bool = False


@dataclass
class Prepared:
    experiment: Experiment
    store: Store
    runs: list[Run]

    @property
    def to_do(self) -> list[Run]:
        return [run for run in self.runs if not run.done]


def arrange(experiment: Experiment, store: Store, resume: bool) -> list[Run]:
    """Problems go to the experiment's findings. Nothing is written."""
    findings, launch = experiment.findings, secrets.token_hex(3)
    try:
        saved = store.records() if resume else []
    except ValueError as error:
        findings.refuse(str(error))
        return []
    runs = []
    for number, trial in enumerate(experiment.trials):
        place = (plain(_same_names(trial.varied)), trial.sample)
        earlier = [
            record for record in saved if (_same_names(record.varied), record.sample) == place
        ]
        if not earlier:  # perhaps a setting has moved into or out of a grid
            earlier = [r for r in saved if r.sample == trial.sample and not _changes(r, trial)]
        if earlier:
            # The newest of those that suit it best.
            record = min(reversed(earlier), key=lambda record: _distance(record, trial))
            saved.remove(record)
            runs.append(_continued(trial, record, store, findings))
        else:
            runs.append(Run(trial, _new_record(trial, experiment.name, f"{launch}_{number:05d}")))
            if experiment.settings.restore:
                _check_restore(trial, experiment.settings.restore, findings.at("restore"))
    for record in saved:
        findings.notice(f"{record.folder} matches no trial of this file, and is left as it is")
    return runs


def _new_record(trial: TrialPlan, experiment: str, trial_id: str) -> Record:
    label = re.sub(r"[^\w.-]+", "-", f"{trial.algorithm.name}_{trial.env_name}")[:80]
    return Record(
        folder=f"{label}_{trial_id}",
        id=trial_id,
        experiment=experiment,
        run=trial.algorithm.name,
        env=trial.env_name,
        config=plain(trial.config),
        stop=trial.stop,
        varied=plain(trial.varied),
        sample=trial.sample,
        created=time.time(),
        protocol=trial.protocol,
    )


def _continued(trial: TrialPlan, record: Record, store: Store, findings: Findings) -> Run:
    run, changes = Run(trial, record), _changes(record, trial)
    for path, (old, new) in changes.items():
        if _is_fixed(trial, path):
            findings.at(path).refuse(
                f"was {old} in {record.folder} and cannot become {new}; "
                "set it back, or leave out --resume to start another run"
            )
        else:
            findings.at(path).notice(f"was {old}, and goes on as {new}")
    over = record.status == "finished" and reached(trial.stop, record.result)
    if over or record.status == "stopped early":
        run.done = True
        return run

    run.checkpoints = _up_to_last_whole(trial, record, store, findings)
    if run.checkpoints:
        run.done = reached(trial.stop, record.checkpoints.get(run.checkpoints[-1], {}))
        if not trial.algorithm.uses_our_trainer:
            name = trial.algorithm.name
            findings.notice(f"RLlib's {name} saves no replay, so any that it has starts empty")
    elif record.status == "finished":
        findings.refuse(f"{record.folder} saved no checkpoint, so it cannot be extended")
    elif record.starts:
        findings.notice(f"{record.folder} has no checkpoint yet, and starts again")
    record.config, record.stop, record.varied = plain(trial.config), trial.stop, plain(trial.varied)
    return run


def _up_to_last_whole(
    trial: TrialPlan, record: Record, store: Store, findings: Findings
) -> list[str]:
    names, faults = store.checkpoints(record.folder), []
    while names:
        if trial.algorithm.uses_our_trainer and (store.is_local or names[-1] in record.checkpoints):
            try:
                _verify(store.path(record.folder, names[-1]), store.filesystem)
                break
            except NewerFormatError as error:
                findings.refuse(str(error))
                return []
            except CheckpointError as error:
                faults.append(str(error))
        elif names[-1] in record.checkpoints:  # recorded only once it had been copied whole
            break
        names.pop()
    for fault in faults:
        (findings.notice if names else findings.refuse)(fault)
    return names


def _verify(path: str, filesystem: Any = None) -> dict[str, Any]:
    from ray.tune import Checkpoint

    with Checkpoint(path, filesystem).as_directory() as folder:
        return json.loads(verified_files(Path(folder))[STATE].read_bytes())


def restore_location(path: str) -> str:
    return path if "://" in path else str(Path(path).expanduser().absolute())


def _check_restore(trial: TrialPlan, path: str, findings: Findings) -> None:
    if "://" not in path and not Path(restore_location(path)).is_dir():
        findings.refuse(f"there is no checkpoint at {path}")
    elif trial.algorithm.uses_our_trainer:
        try:
            saved = Blueprint.from_dict(_verify(restore_location(path))["blueprint"])
        except (CheckpointError, OSError) as error:
            findings.refuse(str(error))
            return
        name = trial.algorithm.name
        task = None if trial.game else trial.task  # a game's actions are counted once it is built
        conflicts = saved.conflicts(name, method_settings(name, trial.full_config), task)
        for key, (old, new) in conflicts.items():
            findings.refuse(f"{key} was {old} in {path} and cannot become {new}")


def _same_names(varied: dict[str, Any]) -> dict[str, Any]:
    env = varied.get("env")
    return varied | {"env": find_game(env) or env} if isinstance(env, str) else varied


def _changes(record: Record, trial: TrialPlan) -> dict[str, tuple[Any, Any]]:
    def described(env: str, config: dict[str, Any]) -> dict[str, Any]:
        config = trial.algorithm.spelled_out(config)
        if record.protocol and trial.protocol:
            config = config | {"env_config": dict(AtariProtocol(**config.get("env_config", {})))}
        return dict(leaves(plain({"env": env, "config": config})))

    if record.run != trial.algorithm.name:  # whose class may be gone
        return {"run": (record.run, trial.algorithm.name)}
    old = described(record.env, record.config)
    new = described(trial.env_name, trial.config)
    paths = [path for path in old | new if old.get(path) != new.get(path)]
    return {path: (old.get(path), new.get(path)) for path in (["env"] if "env" in paths else paths)}


def _distance(record: Record, trial: TrialPlan) -> tuple[bool, bool]:
    changes = _changes(record, trial)
    return any(_is_fixed(trial, path) for path in changes), bool(changes)


def _is_fixed(trial: TrialPlan, path: str) -> bool:
    fixed = trial.algorithm.fixed_keys()
    return not path.startswith("config.") or path.split(".")[1] in fixed
