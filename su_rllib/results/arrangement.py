"""Which trials start afresh, which continue a saved run, and which are already done."""

import re
import secrets
import time
from dataclasses import dataclass, replace
from pathlib import Path

from su_rllib.agent.blueprint import same_environment
from su_rllib.agent.checkpoint.folder import CheckpointError, NewerFormatError, verified_files
from su_rllib.agent.checkpoint.trainer_state import TRANSFER
from su_rllib.analysis.keys import STEPS
from su_rllib.config.findings import Findings
from su_rllib.config.plans import Experiment, Start, TrialPlan
from su_rllib.config.stop_rules import is_complete
from su_rllib.paths import AnyPath, locate
from su_rllib.plain import plain
from su_rllib.privacy import hidden
from su_rllib.results.matching import changes, is_fixed, match
from su_rllib.results.store import Record, Store


@dataclass
class Trial:
    plan: TrialPlan
    record: Record
    resumed_from: str | None = None  # a checkpoint of its own
    done: bool = False
    found_finished: bool = False  # its last checkpoint meets the stop rule, but its record says not

    def go_on_from(self, path: AnyPath, steps: int) -> None:
        """If it has to start again."""
        self.plan, self.resumed_from = self.plan.going_on_from(path, steps), path.name


@dataclass
class Prepared:
    experiment: Experiment
    store: Store
    trials: list[Trial]

    @property
    def to_do(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.done]

    def save_those_found_finished(self) -> None:
        for trial in self.trials:
            if trial.found_finished:
                self.store.save(trial.record)


def arrange(experiment: Experiment, store: Store, resume: bool, trust: bool = False) -> list[Trial]:
    """Problems go to the experiment's findings. Nothing is written."""
    findings, launch, plans = experiment.findings, secrets.token_hex(3), experiment.trials
    try:
        saved = store.records() if resume else []
    except ValueError as error:
        findings.refuse(str(error))
        return []
    trials = [
        _continued(plan, record, store, experiment)
        if record
        else Trial(plan, _new_record(plan, experiment.name, f"{launch}_{number:05d}"))
        for number, (plan, record) in enumerate(zip(plans, match(plans, saved), strict=True))
    ]
    starting = [trial for trial in trials if not (trial.done or trial.resumed_from)]
    for key in ("restore", "restore_weights"):
        if starting and (origin := getattr(experiment.settings, key)):
            _begin_from(origin, starting, key == "restore_weights", trust, findings.at(key))
    for plan in (trial.plan for trial in trials if not trial.done):
        if plan.step_limit and plan.step_limit <= plan.warm_up_steps:
            findings.at("stop").notice("comes within the warm-up, so nothing will be trained")
    used = {trial.record.folder for trial in trials}
    for record in (record for record in saved if record.folder not in used):
        findings.notice(f"{record.folder} matches no trial of this file, and is left as it is")
    return trials


def _new_record(plan: TrialPlan, experiment: str, trial_id: str) -> Record:
    label = re.sub(r"[^\w.-]+", "-", f"{plan.run}_{plan.env_name}")[:80]
    return Record(
        folder=f"{label}_{trial_id}",
        id=trial_id,
        experiment=experiment,
        run=plan.run,
        env=plan.env_name,
        config=hidden(plain(plan.config)),
        stop=plan.stop,
        varied=hidden(plain(plan.varied)),
        sample=plan.sample,
        created=time.time(),
        protocol=plan.protocol,
        defaults=plan.defaults,
    )


def _begin_from(
    where: str, trials: list[Trial], weights_only: bool, trust: bool, findings: Findings
) -> None:
    try:
        if not (path := locate(where)).is_dir():
            raise ValueError(f"there is no checkpoint at {path}")
        path = path.absolute() if isinstance(path, Path) else path
        for trial in trials:
            trial.plan = plan = trial.plan.starting_from(path, weights_only, trust)
            start = plan.start or Start(path)
            trial.record.defaults, trial.record.begun_from = plan.defaults, start.words
            if start.env and not (weights_only or same_environment(start.env, plan.env_name)):
                findings.notice(f"its replay, counters and score are of {start.env}; {TRANSFER}")
        if trials[0].plan.method_settings and not weights_only:
            verified_files(path)
    except (OSError, ValueError) as error:
        findings.refuse(str(error))


def _continued(plan: TrialPlan, record: Record, store: Store, experiment: Experiment) -> Trial:
    plan = replace(plan, defaults=record.defaults)
    trial, findings, step = Trial(plan, record), experiment.findings, 0
    for path, (old, new) in (changed := changes(record, plan)).items():
        if is_fixed(plan, path):
            findings.at(path).refuse(
                f"was {old} in {record.folder} and cannot become {new}; "
                "set it back, or leave out --resume to start another run"
            )
        elif path in ("config.defaults", "config.planned_steps", "config.vector_gamma"):
            findings.at(path).notice("has no effect: a run keeps the defaults that it began with")
        else:
            findings.at(path).notice(f"was {old}, and goes on as {new}")
    over = record.reached_its_end and is_complete(plan, record.result)
    if over or record.status == "stopped early":
        trial.done = True
        return trial

    if name := _last_whole(plan, record, store, experiment):
        step = int((result := record.checkpoints[name]).get(STEPS, 0))
        trial.go_on_from(store.path(record.folder, name), step)
        if is_complete(plan, result):
            trial.done = trial.found_finished = True
            record.result = result
            record.finish()
        elif not plan.method_settings:
            findings.notice(f"RLlib's {plan.run} saves no replay, so any that it has starts empty")
    elif record.reached_its_end:
        findings.refuse(f"{record.folder} saved no checkpoint, so it cannot be extended")
    elif record.starts:
        findings.notice(f"{record.folder} has no checkpoint yet, and starts again")
    if not trial.done:
        record.note_changes(step, changed)
        record.config, record.varied = hidden(plain([plan.config, plan.varied]))
    record.stop = plan.stop
    return trial


def _last_whole(
    plan: TrialPlan, record: Record, store: Store, experiment: Experiment
) -> str | None:
    findings, saves = experiment.findings, experiment.settings.checkpoint_config
    names, faults, steps = store.checkpoints(record.folder), [], None
    while names and steps is None:
        name = names.pop()
        try:
            steps = plan.steps_saved(store.path(record.folder, name), name in record.checkpoints)
        except NewerFormatError as error:
            findings.refuse(str(error))
            return None
        except CheckpointError as error:
            faults.append(str(error))
    for fault in faults:
        (findings.refuse if steps is None else findings.notice)(fault)
    if steps is not None and name not in record.checkpoints:  # a kill came just after the save
        logged = (each for each in store.results(record.folder) if each[STEPS] == steps)
        result = next(logged, {STEPS: steps})
        passing = not (saves.keeps_history or is_complete(plan, result))
        record.add_checkpoint(name, result, for_resuming=passing)
    return None if steps is None else name
