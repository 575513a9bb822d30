"""A run: rounds of play and learning, evaluation, saving and restoring. Every driver uses it."""

import logging
import math
import os
import platform
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from su_rllib.agent.blueprint import Blueprint, build_method
from su_rllib.agent.checkpoint.folder import MANIFEST
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer, stored_blueprint
from su_rllib.agent.checkpoint.transfer import load_weights
from su_rllib.agent.inference.given_masks import kept_masks
from su_rllib.agent.seeds import Purpose, make_rng
from su_rllib.agent.surroundings import Surroundings
from su_rllib.agent.tally import Tally, evaluation_result
from su_rllib.agent.trainer import Trainer
from su_rllib.config.environments import env_name
from su_rllib.config.plans import TrialPlan
from su_rllib.paths import AnyPath, for_arrow, upload
from su_rllib.plain import plain
from su_rllib.privacy import hidden
from su_rllib.run.episode_log import EPISODES, EpisodeLog
from su_rllib.run.player import Setup
from su_rllib.run.players import Players
from su_rllib.run.rllib_files import write_rllibs_files

logger = logging.getLogger(__name__)

Result = dict[str, Any]


class Run:
    gpu = "cuda"

    def __init__(
        self,
        plan: TrialPlan,
        players: Players | None = None,
        *,
        folder: AnyPath | None = None,
        trial_id: str | None = None,
        stopping: Callable[[], bool] = bool,
    ):
        """`plan` is settled. `folder` is for the log of episodes."""
        assert plan.task
        self.plan, self.id, self.stopping = plan, trial_id, stopping
        self.settings = settings = plan.settings
        self._blueprint = plan.blueprint(plan.task)
        method = build_method(plan.run, plan.task, self._blueprint.method_settings, settings.seed)
        self.players = players or Players.here(plan, method, stopping)
        self.players.seed = seed = secrets.randbits(63) if settings.seed is None else settings.seed
        self.players.setup = Setup(seed, plan.start and plan.start.folder)
        gpus, rng = settings.num_gpus_per_learner, make_rng(seed, Purpose.TRAINER)
        self.trainer = Trainer(method, settings, rng, self.gpu if gpus else "cpu", gpus)
        self.tally = Tally(settings.metrics_num_episodes_for_smoothing, settings.info_keys)
        self.episode_log = EpisodeLog(
            folder / EPISODES if folder and settings.episode_log else None
        )
        self.iteration, self.seconds = 0, 0.0
        self._begin()
        about: dict[str, Any] = {"run": plan.run, "env": env_name(plan.env)}
        about |= {"game": plan.source.game, "protocol": plan.protocol} if plan.protocol else {}
        self.shown_config = hidden(plain(about | settings.model_dump()))

    @property
    def blueprint(self) -> Blueprint:
        seed, folder, learnt = self.players.current_setup()
        origin = self._blueprint.origin
        origin = replace(origin, working_folder=folder or origin.working_folder)
        now = replace(self._blueprint, origin=origin, wrapper_state=learnt, build_seed=seed)
        return replace(now, masks=kept_masks(self.trainer.replay))

    def step(
        self,
        play_round: Callable[[], None] | None = None,
        evaluate: Callable[[], Result] | None = None,
    ) -> Result:
        """An iteration: rounds until it is long enough, then any evaluation that is due.

        The arguments replace the two methods of their names.
        """
        settings, counters, start = self.settings, self.trainer.counters, time.perf_counter()
        enough_steps = counters.steps + settings.min_sample_timesteps_per_iteration
        limit, enough_s = self.plan.step_limit or math.inf, settings.min_time_s_per_iteration or 0
        only_evaluates = settings.evaluation_at_end and counters.steps >= limit
        while True:
            if not only_evaluates:  # as when that evaluation was interrupted
                (play_round or self.play_round)()
            seconds = time.perf_counter() - start
            long_enough = counters.steps >= enough_steps and seconds >= enough_s
            if long_enough or counters.steps >= limit or self.stopping():
                break
        self._log_episodes()
        atari, players = bool(self.plan.protocol), self.players
        result = self.tally.result(self.trainer, seconds, atari, players.healthy, players.restarts)
        self.iteration += 1
        if (interval := settings.evaluation_interval) or settings.evaluation_at_end:
            due = bool(interval and self.iteration % interval == 0)
            due |= settings.evaluation_at_end and counters.steps >= limit
            result["evaluation"] = evaluation_result([], settings.info_keys)
            if due and not self.stopping():
                result["evaluation"] = (evaluate or self.evaluate)()
        return result | self._as_tune_reports(time.perf_counter() - start)

    def play_round(self) -> None:
        trainer, counters = self.trainer, self.trainer.counters
        with trainer.timed("broadcast"):
            self.players.take_weights(trainer.method)
        with trainer.timed("wait"):
            replies = self.players.next_round(counters.steps, counters.updates)
        self.episode_log.add(self.tally.add(replies, counters))
        with self.learners_luck.entered():
            trainer.learn([reply.fragment for reply in replies if reply.fragment])

    def evaluate(self) -> Result:
        step, episodes = self.trainer.counters.steps, self.settings.evaluation_duration
        rng = make_rng(self.players.seed, Purpose.EVALUATION, step)
        played = self.players.evaluate(self.trainer.method, episodes, rng, step)
        whole = all(games.returns for games in played)  # if cut short, the rest would be biased
        return evaluation_result(played if whole else [], self.settings.info_keys)

    def save(self, path: AnyPath, algorithm: type | None = None) -> None:
        """A kill leaves any checkpoint that `path` held. `algorithm` is a user's subclass."""
        self._log_episodes()
        self.episode_log.sync()
        if isinstance(path, Path) and path.exists():
            self._write(path, algorithm)
        elif isinstance(path, Path):  # it gets its name last, so that no listing shows half of it
            shutil.rmtree(partial := path.with_name(".saving"), ignore_errors=True)
            self._write(partial, algorithm)
            partial.rename(path)
        else:
            with tempfile.TemporaryDirectory() as folder:
                self._write(Path(folder), algorithm)
                upload(Path(folder), *for_arrow(path), last=MANIFEST)

    def restore(self, path: AnyPath) -> None:
        """Everything but the games in progress."""
        start = self.plan.start
        verified = bool(start and start.verified and start.path == path)
        state = load_trainer(self.trainer, self._blueprint, path, verified)
        self.iteration, self.seconds = state["iteration"], state["seconds"]
        self.tally.set_state(state["scores"])
        self.players.set_state(state["rounds"])
        saved, players, seed = stored_blueprint(path), self.players, self.settings.seed
        players.setup = Setup(saved.build_seed, players.setup.folder, saved.wrapper_state)
        if seed is None and self.id and self.id != state.get("id"):
            seed = secrets.randbits(63)  # or all trials from this checkpoint would be one
        if seed not in (None, players.seed):
            players.seed, self.trainer.rng = seed, make_rng(seed, Purpose.TRAINER)
        self.episode_log.close()
        self._begin()

    def start(self) -> None:
        """From the checkpoint that the plan names, if any."""
        if (start := self.plan.start) and start.weights_only:
            load_weights(self.trainer, self._blueprint, start.path)
        elif start:
            self.restore(start.path)

    def close(self) -> None:
        self.episode_log.close()
        self.players.close()

    def _begin(self) -> None:
        self._begun_at, self._info_checked = (self.iteration, self.seconds), False
        rng = make_rng(self.players.seed, Purpose.TRAINER, self.trainer.counters.steps)
        self.learners_luck = Surroundings(rng)  # so that dropout repeats

    def _log_episodes(self) -> None:
        self.episode_log.write(self.tally.games)
        if self.tally.numbers and not self._info_checked:
            self._info_checked = True
            for key in self.tally.unseen_keys():
                logger.warning(f"`info_keys` names {key}, which no game's `info` has had so far")

    def _as_tune_reports(self, seconds: float) -> Result:
        self.seconds += seconds
        return {
            "done": False,
            "training_iteration": self.iteration,
            "trial_id": self.id or "default",
            "date": time.strftime("%Y-%m-%d_%H-%M-%S"),
            "timestamp": int(time.time()),
            "time_this_iter_s": seconds,
            "time_total_s": self.seconds,
            "pid": os.getpid(),
            "hostname": platform.node(),
            "node_ip": "127.0.0.1",
            "config": self.shown_config,
            "time_since_restore": self.seconds - self._begun_at[1],
            "iterations_since_restore": self.iteration - self._begun_at[0],
        }

    def _write(self, folder: Path, algorithm: type | None) -> None:
        state = {
            "id": self.id,
            "iteration": self.iteration,
            "seconds": self.seconds,
            "scores": self.tally.get_state(),
            "rounds": self.players.get_state(),
            "config": plain(self.settings.model_dump()),
        }
        replay = self.settings.store_buffer_in_checkpoints
        save_trainer(self.trainer, self.blueprint, folder, state, replay)
        write_rllibs_files(folder, self.plan, algorithm)
