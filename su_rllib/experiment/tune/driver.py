"""One experiment's runs, under Tune."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from ray import tune
from ray.tune.logger import CSVLoggerCallback, JsonLoggerCallback, TBXLoggerCallback
from ray.tune.registry import get_trainable_cls

from su_rllib.experiment.runs.arrangement import Prepared
from su_rllib.experiment.session.interruption import Interruption
from su_rllib.experiment.session.ray_session import RayOptions, wait_for_nodes
from su_rllib.experiment.session.sizing import trials_at_once, with_resources
from su_rllib.experiment.spec.plans import TrialPlan
from su_rllib.experiment.tune.early_stopping import make_scheduler
from su_rllib.experiment.tune.progress import Progress, choices
from su_rllib.experiment.tune.supervisor import SaveWhenCutShort, SupervisedStop, Supervisor
from su_rllib.experiment.tune.trials import Queue, trial_config
from su_rllib.rllib.machine import Machine
from su_rllib.rllib.ray_internals import quiet_driver


def run_under_tune(
    prepared: Prepared,
    machine: Machine,
    options: RayOptions,
    interruption: Interruption,
    say: Callable[[str], None],
) -> None:
    experiment, store, runs = prepared.experiment, prepared.store, prepared.to_do
    if not options.verbosity:
        quiet_driver()
    if options.cluster:  # `auto` counts the nodes that are there once the smallest trial would fit
        smallest = with_resources(runs[0].plan, replace(machine, cpus=1), 1)
        wait_for_nodes(_bundles(smallest), options.wait_s, say)
        machine = Machine.cluster()
    at_once = trials_at_once(experiment, [run.plan for run in runs], machine)
    for run in runs:
        run.plan = with_resources(run.plan, machine, at_once)

    first = runs[0].plan
    what = f"{first.algorithm.name} on {first.env_name}"
    say(f"{experiment.name}: " + (f"{len(runs)} trials, {at_once} at a time" if runs[1:] else what))
    lines = dict.fromkeys(item for run in runs for item in choices(run.plan).items())
    for label, text in [*lines, ("results", store.shown())]:
        say(f"  {label + ':':9}{text}")

    queue = Queue(runs, experiment.settings, store, at_once)
    supervisor = Supervisor(runs, store, queue, interruption, options.wait_s, say)
    callbacks = [JsonLoggerCallback(), CSVLoggerCallback(), TBXLoggerCallback(), supervisor]
    callbacks.append(progress := Progress(runs, say))
    if experiment.settings.wandb:
        from su_rllib.experiment.tune.wandb_logger import WandbLogger

        callbacks.append(WandbLogger(experiment.settings.wandb, runs, store, say))
    os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # its own stops trials without saving them
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # only the old output can be silenced
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(at_once)
    trial_config(first)  # registers the algorithm, which Tune looks up before any trial
    with closing(progress):
        tune.run(
            first.algorithm.name,
            name=experiment.name,
            storage_path=store.storage_path,
            search_alg=queue,
            scheduler=make_scheduler(experiment.settings.scheduler, prepared.runs, store),
            stop=SupervisedStop(supervisor),
            callbacks=[*callbacks, SaveWhenCutShort(interruption)],
            verbose=0,
            raise_on_failed_trial=False,
        )
    if supervisor.starved:
        say(
            f"No trial could be placed for {supervisor.patience_s:g} s: the cluster has lost nodes."
        )


def _bundles(trial: TrialPlan) -> list[dict[str, float]]:
    config = trial_config(trial)
    return get_trainable_cls(trial.algorithm.name).default_resource_request(config).bundles
