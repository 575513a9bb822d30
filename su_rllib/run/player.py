"""One process's environments: it builds them, plays them on request, and always closes them."""

import logging
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from su_rllib.agent.acting import Behaviour, Explorer
from su_rllib.agent.actor import Actor
from su_rllib.agent.games import Games, play_games
from su_rllib.agent.seeds import Purpose, make_rng
from su_rllib.agent.surroundings import Surroundings
from su_rllib.agent.tally import Reply
from su_rllib.config.settings import EvaluationOverrides, RunSettings
from su_rllib.core.transitions import NonFiniteError
from su_rllib.envs.base import EnvError, Envs
from su_rllib.envs.source import EnvSource
from su_rllib.privacy import scrubbed

logger = logging.getLogger(__name__)

MOST_ENV_ERRORS = 3  # that many within the window are a fault, not bad luck
ENV_ERROR_WINDOW_S = 300


class Setup(NamedTuple):
    """What makes fresh environments the ones that the run has been playing."""

    build_seed: int = 0
    folder: str | None = None
    wrapper_state: dict[str, Any] = {}  # noqa: RUF012


class Request(NamedTuple):
    seed: int | None  # the run's
    stream: int  # a new number starts new games, with their own seeds
    first_step: int
    updates: int  # that the weights have had
    setup: Setup = Setup()  # read only for a new stream


class Player:
    heartbeat: Callable[[], None] | None = None  # for its environments

    def __init__(
        self,
        source: EnvSource,
        settings: RunSettings,
        explorer: Explorer,
        index: int = 0,
        stopping: Callable[[], bool] = bool,
        behaviour: Behaviour | None = None,
    ):
        """`index` is RLlib's `worker_index`. Any `behaviour` acts by way of `explorer`."""
        self.source, self.settings, self.index, self.stopping = source, settings, index, stopping
        self.explorer, self.behaviour = explorer, behaviour or explorer
        self.clips_rewards = settings.clips_rewards(on_atari=bool(source.game))
        cpus = settings.num_cpus_per_env_runner if index else settings.num_cpus_for_main_process
        self.threads = max(1, int(cpus))
        self.envs: Envs | None = None
        self.actor: Actor | None = None
        self._learnt: dict[str, Any] = {}  # by the wrappers of environments that had to go
        self._env_errors: deque[float] = deque(maxlen=MOST_ENV_ERRORS)

    def collect(self, request: Request, length: int | None = None) -> Reply:
        settings, start = self.settings, time.perf_counter()
        try:
            if not (self.actor and self.actor.stream == request.stream):
                self._start(request)
            assert self.actor
            with self._surroundings.entered():
                length = length or settings.fragment_length
                fragment = self.actor.play(length, request.first_step, stopping=self.stopping)
        except Exception as error:
            self._env_errors.append(now := time.monotonic())
            recent = sum(now - then < ENV_ERROR_WINDOW_S for then in self._env_errors)
            with suppress(Exception):  # what has just raised may raise again
                self._set_aside()
            hopeless = recent == MOST_ENV_ERRORS or isinstance(error, NonFiniteError | EnvError)
            if hopeless or not settings.restart_failed_env_runners:
                raise
            cause = scrubbed(traceback.format_exc().rstrip())
            logger.warning(f"An environment raised, and is being rebuilt\n{cause}")
            return Reply(request.updates, None, time.perf_counter() - start)
        return Reply(request.updates, fragment, time.perf_counter() - start)

    def evaluate(
        self, episodes: int, rng: np.random.Generator, step: int, setup: Setup, index: int
    ) -> Games:
        """Whole games in fresh environments of worker `index`, so training's are not disturbed."""
        settings, method = self.settings, self.explorer.method
        overrides = settings.evaluation_config or EvaluationOverrides()
        source = self.source.with_config(overrides.env_config)
        limit = settings.evaluation_max_episode_steps
        count = min(episodes, settings.num_envs_per_env_runner)
        try:
            envs = self._build(source, count, setup, 0, index, limit)
        except Exception:
            if not self.envs:
                raise
            self._set_aside()  # some simulators allow only so many at once
            envs = self._build(source, count, setup, 0, index, limit)
        with Surroundings(rng, setup.folder).entered(), closing(envs):
            envs.restore_wrappers(setup.wrapper_state, frozen=True)
            if (epsilon := overrides.epsilon) is None:
                epsilon = method.epsilon(step) if overrides.explore else 0
            behaviour = Explorer(method, rng, not overrides.explore, epsilon)
            trails = behaviour.trails(count, settings.gamma, self.clips_rewards)
            return play_games(
                envs, behaviour, episodes, rng, method.settings, self.stopping, limit, trails
            )

    def wrapper_state(self) -> dict[str, Any] | None:
        """None until it has played."""
        return self.envs.wrapper_state() if self.envs else self._learnt or None

    def close(self) -> None:
        envs, self.envs, self.actor, self._learnt = self.envs, None, None, {}
        if envs:
            with self._surroundings.entered():
                envs.close()

    def _set_aside(self) -> None:
        learnt = self.wrapper_state()
        try:
            self.close()
        finally:
            self._learnt = learnt or {}

    def _start(self, request: Request) -> None:
        settings, setup, learnt = self.settings, request.setup, self._learnt
        self.close()
        self.explorer.rng = rng = make_rng(request.seed, Purpose.ACTOR, request.stream)
        self._surroundings = Surroundings(rng, setup.folder)
        count, place = settings.num_envs_per_env_runner, max(0, self.index - 1)
        self.envs = envs = self._build(self.source, count, setup, place, self.index)
        envs.heartbeat = self.heartbeat
        envs.restore_wrappers(learnt or setup.wrapper_state, frozen=False)
        with self._surroundings.entered():
            self.actor = Actor(
                envs,
                self.behaviour,
                rng,
                stream=request.stream,
                warm_up_steps=settings.num_steps_sampled_before_learning_starts,
                clip_rewards=self.clips_rewards,
                redraw=self.explorer.method.settings,
            )

    def _build(
        self,
        source: EnvSource,
        count: int,
        setup: Setup,
        place: int,
        index: int,
        step_limit: int | None = None,
    ) -> Envs:
        """Those of one `place` draw the same layouts, if they draw any, whenever they are built."""
        luck, settings = make_rng(setup.build_seed, Purpose.BUILDING, place), self.settings
        with Surroundings(luck, setup.folder).entered():
            worker = index, settings.num_env_runners
            return source.build(count, self.threads, worker, step_limit, settings.info_keys)
