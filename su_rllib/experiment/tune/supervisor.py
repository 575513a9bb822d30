"""Keeps each run's record up to date, and stops trials in good order."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.result import SHOULD_CHECKPOINT

from su_rllib.analysis.keys import STEPS
from su_rllib.experiment.runs.arrangement import Run
from su_rllib.experiment.runs.store import Store, plain
from su_rllib.experiment.session.interruption import Interruption
from su_rllib.experiment.spec.stop_rules import reached
from su_rllib.experiment.tune.trials import Queue
from su_rllib.rllib.nested import leaves

LOGS = ("result.json", "progress.csv")
START_UP_S = 300  # allowed for a trial to build itself, beyond the wait for nodes


def numbers_of(result: dict[str, Any]) -> dict[str, Any]:
    flat = plain(dict(leaves({k: v for k, v in result.items() if k != "config"}, "/")))
    return {key: value for key, value in flat.items() if isinstance(value, int | float)}


class Supervisor(tune.Callback):
    def __init__(
        self,
        runs: list[Run],
        store: Store,
        queue: Queue,
        interruption: Interruption,
        wait_s: float,
        say: Callable[[str], None],
    ):
        self.runs = {run.record.id: run for run in runs}
        self.store, self.queue, self.interruption, self.say = store, queue, interruption, say
        self.patience_s = wait_s + START_UP_S
        self.must_end = self.starved = self._announced = False
        self._last_running = time.monotonic()
        self._cut_short: set[str] = set()
        for run in runs:
            self._drop_torn_lines(run.record.folder)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self.interruption.signal_number and not self._announced:
            self._announced = True
            self.say("Stopping: trials save at the end of this iteration. Ctrl-C again quits now.")
            self.queue.set_finished()
        running = any(trial.status == Trial.RUNNING for trial in trials)
        if running:
            self._last_running = time.monotonic()
        self.starved = time.monotonic() - self._last_running > self.patience_s
        self.must_end = self.starved or (self._announced and not running)

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        record, start = self.runs[trial.trial_id].record, trial.latest_checkpoint_result
        record.status = "running"
        record.starts.append(int(numbers_of(start.metrics).get(STEPS, 0)) if start else 0)
        self.store.save(record)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        self.runs[trial.trial_id].record.result = numbers_of(result)

    def should_cut_short(self, trial_id: str) -> bool:
        if self.interruption.signal_number:
            self._cut_short.add(trial_id)
        return trial_id in self._cut_short

    def on_checkpoint(
        self, iteration: int, trials: list[Trial], trial: Trial, checkpoint: Any, **_: Any
    ) -> None:
        record, name = self.runs[trial.trial_id].record, Path(checkpoint.path).name
        present = self.store.checkpoints(record.folder)
        record.checkpoints = {k: v for k, v in record.checkpoints.items() if k in present}
        record.checkpoints[name] = record.result
        self.store.save(record)
        for log in LOGS:  # Tune copies these only now and then, and a kill would leave a gap
            self.store.write(Path(trial.local_path, log).read_bytes(), record.folder, log)
        for older in present:
            if older != name:
                self.store.drop_replay(record.folder, older)

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        run = self.runs[trial.trial_id]
        if reached(run.plan.stop, run.record.result):
            self._end(run, "finished")
        else:
            self._end(run, "interrupted" if trial.trial_id in self._cut_short else "stopped early")

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._end(self.runs[trial.trial_id], "failed")

    def _end(self, run: Run, status: str) -> None:
        run.record.status = status
        self.store.save(run.record)

    def _drop_torn_lines(self, folder: str) -> None:
        """A kill can cut a log's last line, which the next line would then be joined to."""
        for log in filter(lambda name: self.store.exists(folder, name), LOGS):
            if not (content := self.store.read(folder, log)).endswith(b"\n"):
                self.store.write(content[: content.rfind(b"\n") + 1], folder, log)


class SaveWhenCutShort(tune.Callback):
    """It goes last, so that the flag which it sets stays out of the logs."""

    def __init__(self, interruption: Interruption):
        self.interruption = interruption

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        if self.interruption.signal_number:
            result[SHOULD_CHECKPOINT] = True


class SupervisedStop(tune.Stopper):
    def __init__(self, supervisor: Supervisor):
        self.supervisor = supervisor

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self.supervisor.should_cut_short(trial_id)

    def stop_all(self) -> bool:
        return self.supervisor.must_end
