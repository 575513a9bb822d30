"""One Weights & Biases run for each of ours.

Ray's own logger counts in iterations, never resumes, and ends the search if a trial fails to start.
"""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import wandb
from ray import tune
from ray.tune.experiment import Trial

from su_rllib.analysis.keys import STEPS
from su_rllib.experiment.runs.arrangement import Run
from su_rllib.experiment.runs.store import Store, plain
from su_rllib.experiment.spec.schema import WandbSettings


class WandbLogger(tune.Callback):
    """It reads the records, so it goes after the supervisor."""

    def __init__(
        self, settings: WandbSettings, runs: list[Run], store: Store, say: Callable[[str], None]
    ):
        self.settings, self.store, self.say = settings, store, say
        self.runs = {run.record.id: run for run in runs}
        self.open: dict[str, wandb.Run] = {}

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        if trial.trial_id in self.open:  # restarted after its learner died
            return
        run, settings = self.runs[trial.trial_id], self.settings
        record, name = run.record, settings.name
        if name and len(self.runs) > 1:
            name = f"{name}_{record.id}"
        config = run.plan.algorithm.spelled_out(run.plan.config)
        with self._guard(trial):
            self.open[record.id] = logged = wandb.init(
                project=settings.project,
                entity=settings.entity,
                group=settings.group or record.experiment,
                name=name or record.folder,
                tags=settings.tags,
                id=record.id,
                resume="allow",
                reinit="create_new",
                config=plain({"run": record.run, "env": record.env, **config}),
                allow_val_change=True,
                dir=self.store.path() if self.store.is_local else tempfile.gettempdir(),
                settings=wandb.Settings(silent=True, console="off"),
            )
            logged.define_metric("*", step_metric=STEPS)

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        if logged := self.open.get(trial.trial_id):
            result = self.runs[trial.trial_id].record.result
            with self._guard(trial):
                logged.log({key: value for key, value in result.items() if not math.isnan(value)})

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **_: Any
    ) -> None:
        self._finish(trial, exit_code=0)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        self._finish(trial, exit_code=1)

    def on_experiment_end(self, trials: list[Trial], **_: Any) -> None:
        for trial in trials:
            self._finish(trial, exit_code=1)
        with self._guard(trials[0] if trials else "wandb"):
            wandb.teardown()

    def _finish(self, trial: Trial, exit_code: int) -> None:
        if logged := self.open.pop(trial.trial_id, None):
            with self._guard(trial):
                logged.finish(exit_code)

    @contextmanager
    def _guard(self, trial: Trial) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.say(f"{trial}: wandb failed, and training goes on without it: {error}")
            self.open.pop(getattr(trial, "trial_id", ""), None)
