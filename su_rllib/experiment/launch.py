"""Running checked experiments, one after another."""

from collections.abc import Callable

from su_rllib.experiment.runs.arrangement import Prepared, arrange
from su_rllib.experiment.runs.store import Store
from su_rllib.experiment.runs.summary import how_to_watch, summarise
from su_rllib.experiment.session.interruption import Interruption
from su_rllib.experiment.session.ray_session import RayOptions, ray_session
from su_rllib.experiment.session.sizing import check_local_fit, trials_at_once, with_resources
from su_rllib.experiment.spec.findings import Findings
from su_rllib.experiment.spec.plans import Experiment
from su_rllib.experiment.tune.wandb_login import check_wandb


def prepare(
    experiments: list[Experiment], findings: Findings, options: RayOptions, resume: bool
) -> list[Prepared]:
    """The checks that need this machine and the results folder. No cluster starts."""
    prepared = []
    machine = None if options.cluster else options.local_machine()
    for experiment in experiments:
        here, settings = experiment.findings, experiment.settings
        if machine:
            at_once = trials_at_once(experiment, experiment.trials, machine)
            for trial in experiment.trials:
                check_local_fit(with_resources(trial, machine, at_once), machine, here)
        if settings.wandb:
            check_wandb(here.at("wandb"))
        try:
            store = Store(settings.storage_path, experiment.name)
            prepared.append(Prepared(experiment, store, arrange(experiment, store, resume)))
            store.check_writable(keep=not findings.problems)
        except (OSError, ValueError) as error:
            here.at("storage_path").refuse(f"cannot write to {settings.storage_path}: {error}")
    findings.raise_if_refused()
    return prepared


def launch(prepared: list[Prepared], options: RayOptions, say: Callable[[str], None]) -> int:
    """Returns the exit status: 0, 1 if a trial failed, or 128 plus an interrupting signal."""
    interruption = Interruption()
    if any(each.to_do for each in prepared):
        with interruption.catching():
            from su_rllib.experiment.tune.driver import run_under_tune

            with ray_session(options) as machine, interruption.catching():  # Ray sets its own
                for each in prepared:
                    if each.to_do and not interruption.signal_number:
                        run_under_tune(each, machine, options, interruption, say)
    else:
        say("Nothing to do: every trial has reached its stop rule.")
    for each in prepared:
        summarise(each.experiment, each.runs, each.store, say)
    if interruption.signal_number:
        return 128 + interruption.signal_number
    complete = ("finished", "stopped early")
    if any(run.record.status not in complete for each in prepared for run in each.to_do):
        return 1
    for each in prepared:
        if len(each.runs) == 1 and (command := how_to_watch(each.runs[0], each.store)):
            say(f"To watch it play: {command}")
    return 0
