"""Runs as Tune's trials.

Tune cannot continue a finished trial or take changed settings, so a resumed run is a new trial
that has the old one's id, folder and checkpoints.
"""

from typing import Any

from ray import tune
from ray.exceptions import RayTaskError
from ray.tune.experiment import Trial
from ray.tune.search import SearchAlgorithm

from su_rllib.analysis.keys import STEPS
from su_rllib.experiment.runs.arrangement import Run, restore_location
from su_rllib.experiment.runs.store import Store
from su_rllib.experiment.spec.plans import TrialPlan
from su_rllib.experiment.spec.schema import ExperimentSettings
from su_rllib.experiment.spec.stop_rules import limit_of, reached
from su_rllib.rllib.ray_internals import save_result, start_trial_from


def trial_config(trial: TrialPlan) -> dict[str, Any]:
    """Register what the trial needs with Tune, and return the config that RLlib gets."""
    return trial.algorithm.register(trial.env, trial.config, limit_of(trial.stop, STEPS))


class RunTrial(Trial):
    error_text = ""  # Tune's own copy reaches the results folder only later

    def should_stop(self, result: dict[str, Any]) -> bool:
        return reached(self.stopping_criterion, result)

    def handle_error(self, exc: Exception | None = None) -> None:
        super().handle_error(exc)
        self.error_text = str(exc)
        if isinstance(exc, RayTaskError) or getattr(exc, "actor_init_failed", False):
            self.max_failures = 0  # code that raised would raise again; only a death is retried


class Queue(SearchAlgorithm):
    """Hands Tune the runs in order, `at_once` at a time."""

    def __init__(self, runs: list[Run], settings: ExperimentSettings, store: Store, at_once: int):
        self.waiting = list(runs)
        self.count = len(runs)
        self.settings, self.store, self.at_once = settings, store, at_once
        self.live: set[str] = set()

    @property
    def total_samples(self) -> int:
        return self.count

    def add_configurations(self, experiments: list[Any]) -> None:
        self.storage = experiments[0].storage

    def next_trial(self) -> Trial | None:
        if not self.waiting or len(self.live) >= self.at_once or self.is_finished():
            return None
        trial = self._trial(self.waiting.pop(0))
        self.live.add(trial.trial_id)
        if not self.waiting:
            self.set_finished()
        return trial

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self.live.discard(trial_id)

    def _trial(self, run: Run) -> Trial:
        settings, record, store = self.settings, run.record, self.store
        config = trial_config(run.plan)
        if run.checkpoints and run.plan.algorithm.uses_our_trainer:
            config["_verified_checkpoint"] = store.path(record.folder, run.checkpoints[-1])
        trial = RunTrial(
            run.plan.algorithm.name,
            config=config,
            trial_id=record.id,
            storage=self.storage,
            evaluated_params={path.replace(".", "/"): v for path, v in record.varied.items()},
            stopping_criterion=run.plan.stop,
            checkpoint_config=tune.CheckpointConfig(**settings.checkpoint_config.model_dump()),
            max_failures=settings.max_failures,
        )
        trial.custom_trial_name = trial.custom_dirname = record.folder
        if settings.restore:
            start_trial_from(trial, tune.Checkpoint(restore_location(settings.restore)))
        for name in run.checkpoints:
            saved = tune.Checkpoint(store.path(record.folder, name), store.filesystem)
            result = save_result(saved, record.checkpoints.get(name, {}))
            trial.run_metadata.checkpoint_manager.register_checkpoint(result)
        if existing := store.checkpoints(record.folder):
            trial.storage.current_checkpoint_index = int(existing[-1].removeprefix("checkpoint_"))
        return trial
