"""One method on one task, until it is solved."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from su_rllib.agent.acting import Behaviour, Explorer
from su_rllib.agent.actor import Actor, task_of
from su_rllib.agent.blueprint import build_method
from su_rllib.agent.games import play_games
from su_rllib.agent.seeds import Purpose, make_rng
from su_rllib.agent.settings import TrainingSettings
from su_rllib.agent.trainer import Trainer
from su_rllib.core.task import Task
from su_rllib.envs.gym_envs import GymEnvs
from su_rllib.envs.tasks import ExplorationTask
from su_rllib.methods import METHODS
from su_rllib.tabular.exact import ExactSettings, ExactSU
from su_rllib.tabular.recipes import EXACT, RECIPES, TASKS, method_settings, training_settings

TEST_INTERVAL_EPISODES = 10
OPTIMAL_TESTS_IN_A_ROW = 10


class Job(NamedTuple):
    task: str
    size: int
    method: str
    seed: int


@dataclass(frozen=True)
class Outcome:
    solved_episode: int | None  # the first of the optimal tests in a row
    episodes: int
    cpu_seconds: float
    test_returns: list[float]


def solve(job: Job, max_episodes: int) -> Outcome:
    start = time.process_time()
    env, test_env = make_env(job), make_env(job)
    envs, test_envs = GymEnvs([env]), GymEnvs([test_env])
    learner, behaviour, greedy = _make_agent(job, task_of(envs), env.horizon)
    actor = Actor(envs, behaviour, make_rng(job.seed, Purpose.ACTOR))
    test_rng = make_rng(job.seed, Purpose.EVALUATION)

    test_returns: list[float] = []
    steps = episode = streak = 0
    while episode < max_episodes and streak < OPTIMAL_TESTS_IN_A_ROW:
        fragment = actor.play(env.horizon, steps, until_game_ends=True)
        learner.learn([fragment])
        actor.hypotheses = behaviour.draw(1)  # from the posterior that has seen this episode
        steps, episode = steps + fragment.steps, episode + 1
        if episode % TEST_INTERVAL_EPISODES == 0:
            test_returns += play_games(test_envs, greedy(test_rng), 1, test_rng).returns
            streak = streak + 1 if test_returns[-1] >= env.best_return - 1e-6 else 0

    solved = streak == OPTIMAL_TESTS_IN_A_ROW
    first = episode - (streak - 1) * TEST_INTERVAL_EPISODES if solved else None
    return Outcome(first, episode, time.process_time() - start, test_returns)


def make_env(job: Job) -> ExplorationTask:
    mapping = {} if job.task == "chain" else {"mapping_seed": job.seed}
    env = gym.make(TASKS[job.task], size=job.size, **mapping).unwrapped  # type: ignore[arg-type]
    assert isinstance(env, ExplorationTask)
    return env


def _make_agent(
    job: Job, task: Task, horizon: int
) -> tuple[Trainer | ExactSU, Behaviour, Callable[[np.random.Generator], Behaviour]]:
    """What learns, what explores, and what makes the current greedy policy."""
    run, own = RECIPES[job.method].run, method_settings(job.task, job.method)
    training = TrainingSettings(**training_settings(job.task, job.method))
    rng = make_rng(job.seed, Purpose.TRAINER)
    if run == EXACT:
        exact = ExactSU(task, ExactSettings(gamma=training.gamma, **own), horizon, rng)
        return exact, exact.behaviour, exact.greedy
    method = build_method(run, task, METHODS[run].settings_class(**own), job.seed)

    def greedy(test_rng: np.random.Generator) -> Behaviour:
        return Explorer(method, test_rng, greedy=True, epsilon=0)

    return Trainer(method, training, rng), Explorer(method, rng), greedy
