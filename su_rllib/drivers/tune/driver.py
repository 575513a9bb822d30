"""One experiment's trials, under Tune. The recorder writes the folder, so Tune writes nothing."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.result import SHOULD_CHECKPOINT

from su_rllib.config.machine import Machine
from su_rllib.config.plans import TrialPlan
from su_rllib.config.sizing import with_resources
from su_rllib.drivers.interruption import Interruption
from su_rllib.drivers.options import Options
from su_rllib.drivers.tune.early_stopping import make_scheduler
from su_rllib.drivers.tune.session import cluster_machine, wait_for_nodes
from su_rllib.drivers.tune.trials import Queue, registered
from su_rllib.paths import for_arrow
from su_rllib.ray_internals import keep_tune_from_counting_callbacks, quiet_driver
from su_rllib.results.arrangement import Prepared
from su_rllib.results.recorder import Recorder
from su_rllib.rllib.stop_request import request_stop

START_UP_S = 300  # allowed for a trial to build itself, beyond the wait for nodes


def cluster_with_room(plan: TrialPlan, wait_s: float, say: Callable[[str], None]) -> Machine:
    kind, config = registered(with_resources(plan, replace(cluster_machine(), cpus=1), 1))
    wait_for_nodes(kind.default_resource_request(config).bundles, wait_s, say)
    return cluster_machine()


def run_under_tune(
    prepared: Prepared,
    recorder: Recorder,
    interruption: Interruption,
    at_once: int,
    options: Options,
) -> None:
    if not options.verbosity:
        quiet_driver()
    keep_tune_from_counting_callbacks()
    os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # its own stops trials without saving them
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # only the old output can be silenced
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(at_once)
    queue, first = Queue(prepared, at_once), prepared.to_do[0].plan
    supervisor = Supervisor(recorder, queue, interruption, options.wait_s + START_UP_S)
    registered(first)  # Tune looks the algorithm up before any trial
    root, filesystem = for_arrow(prepared.store.root)
    with suppress(_Ended):
        tune.run(
            first.run,
            name=prepared.experiment.name,
            storage_path=root,
            storage_filesystem=filesystem,
            search_alg=queue,
            scheduler=make_scheduler(prepared),
            stop=supervisor,
            callbacks=[supervisor],
            verbose=0,
            raise_on_failed_trial=False,
        )


class _Ended(Exception):
    pass


class Supervisor(tune.Callback, tune.Stopper):
    """Tells the recorder what Tune does, and Tune what the recorder decides."""

    def __init__(self, recorder: Recorder, queue: Queue, interruption: Interruption, wait_s: float):
        self.recorder, self.queue, self.interruption = recorder, queue, interruption
        self.patience_s, self._last_running, self._must_end = wait_s, time.monotonic(), False

    def setup(self, **_: Any) -> None:
        self.interruption.take_signals()  # Tune has just taken SIGUSR1, to stop without saving

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self.recorder.is_over(trial_id, result)

    def stop_all(self) -> bool:
        return self._must_end

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        if self.interruption.announce(self.recorder.say):
            self.queue.set_finished()
            request_stop()
        if any(trial.is_saving for trial in trials):
            self.interruption.note_progress()
        if any(trial.status == Trial.RUNNING for trial in trials):
            self._last_running = time.monotonic()
        elif self.interruption.signal_number:
            self._must_end = True
        elif time.monotonic() - self._last_running > self.patience_s:
            self._must_end = True
            self.recorder.say(
                f"No trial could be placed for {self.patience_s:g} s: nodes are lost."
            )

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self.recorder.started(trial.trial_id)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        result[SHOULD_CHECKPOINT] = bool(self.recorder.reported(trial.trial_id, result).checkpoint)

    def on_checkpoint(
        self, iteration: int, trials: list[Trial], trial: Trial, checkpoint: Any, **_: Any
    ) -> None:
        self.recorder.saved(trial.trial_id, Path(checkpoint.path).name)

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self.recorder.died(trial.trial_id)

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self.recorder.ended(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self.recorder.ended(trial.trial_id, trial.error_text or "it failed")

    def on_experiment_end(self, trials: list[Trial], **_: Any) -> None:
        """Next, Tune would load every log into memory for a result that we never read."""
        if not sys.exception():
            raise _Ended

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its stopper into every snapshot, from which we never resume."""
        return {}
