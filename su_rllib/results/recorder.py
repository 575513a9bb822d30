"""Writes an experiment's folder as its trials go, and says when each saves and stops."""

import json
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from su_rllib.analysis.keys import PRIVATE, STEPS
from su_rllib.config.stop_rules import is_complete, reached
from su_rllib.paths import AnyPath
from su_rllib.privacy import hidden, scrubbed
from su_rllib.results.arrangement import Prepared, Trial
from su_rllib.results.logs import Logs
from su_rllib.results.progress import Progress
from su_rllib.results.store import numbers_of
from su_rllib.results.tune_state import TuneState


class Order(NamedTuple):
    checkpoint: AnyPath | None  # to save now
    done: bool


class Recorder:
    """A driver tells it what happens to each trial, by the trial's id."""

    def __init__(
        self, prepared: Prepared, stopping: Callable[[], bool], say: Callable[[str], None]
    ):
        self.store, self.stopping, self.say = prepared.store, stopping, say
        self.saves = prepared.experiment.settings.checkpoint_config
        self.trials = {trial.record.id: trial for trial in prepared.to_do}
        # Each has `started`, `reported`, `saved`, `ended` and `close`, and may read the record.
        self.listeners: list[Any] = [Logs(self.store, say), TuneState(prepared), Progress(say)]
        if settings := prepared.experiment.settings.wandb:
            from su_rllib.results.wandb_logger import WandbLogger

            self.listeners.append(WandbLogger(settings, len(self.trials) > 1, self.store, say))
        self._due: dict[str, float] = {}
        self._cut_short: set[str] = set()

    def started(self, trial_id: str) -> None:
        """Again, too, if its learner has died."""
        record, plan = (trial := self.trials[trial_id]).record, trial.plan
        record.status = "running"
        record.starts.append(plan.start.steps if plan.start else 0)
        if private := plan.private():
            self.store.write(json.dumps(private).encode(), record.folder, PRIVATE)
        self.store.save(record)
        self._due[trial_id] = time.monotonic() + self.saves.interval_s
        self._tell("started", trial)

    def is_over(self, trial_id: str, result: dict[str, Any]) -> bool:
        if self.stopping():
            self._cut_short.add(trial_id)
        stop = self.trials[trial_id].plan.stop
        return trial_id in self._cut_short or reached(stop, numbers_of(result))

    def reported(self, trial_id: str, result: dict[str, Any]) -> Order:
        """Its `done` says whether it `is_over`, or a scheduler has stopped it."""
        trial, saves, done = self.trials[trial_id], self.saves, result["done"]
        trial.record.result = numbers_of(result)
        self._tell("reported", trial, result | {"config": hidden(result.get("config"))})
        every = saves.checkpoint_frequency
        due = trial_id in self._cut_short or time.monotonic() >= self._due[trial_id]
        due |= bool(every and result["training_iteration"] % every == 0)
        due |= done and saves.checkpoint_at_end
        return Order(self.store.next_checkpoint(trial.record.folder) if due else None, done)

    def saved(self, trial_id: str, name: str) -> None:
        trial, store = self.trials[trial_id], self.store
        record, present = trial.record, store.checkpoints(trial.record.folder)
        record.checkpoints = {k: v for k, v in record.checkpoints.items() if k in present}
        at_end = record.result["done"] and trial_id not in self._cut_short
        lasting = self.saves.keeps_history or at_end or is_complete(trial.plan, record.result)
        record.add_checkpoint(name, record.result, for_resuming=not lasting)
        trial.go_on_from(store.path(record.folder, name), int(record.result.get(STEPS, 0)))
        self._tell("saved", trial)
        store.save(record)  # before any goes, and again after: a kill then loses and leaves none
        superseded = record.drop_superseded(self.saves)
        for older in (each for each in present if each != name):
            drop = store.drop_checkpoint if older in superseded else store.drop_replay
            drop(record.folder, older)
        if superseded:
            store.save(record)
        self._due[trial_id] = time.monotonic() + self.saves.interval_s

    def ended(self, trial_id: str, error: str | None = None) -> None:
        record = (trial := self.trials[trial_id]).record
        if error:
            record.status = "failed"
            self.store.write(scrubbed(error).encode(), record.folder, "error.txt")
            self.say(f"{record.folder}: failed\n{error}")
        elif is_complete(trial.plan, record.result):
            record.finish()
        else:
            record.status = "interrupted" if trial_id in self._cut_short else "stopped early"
        self.store.save(record)
        self._tell("ended", trial)

    def died(self, trial_id: str) -> None:
        self.say(
            f"{self.trials[trial_id].record.folder}: its learner died, and it is being restarted"
        )

    def close(self) -> None:
        self._tell("close")

    def _tell(self, event: str, *arguments: Trial | dict[str, Any]) -> None:
        for listener in self.listeners:
            getattr(listener, event)(*arguments)
