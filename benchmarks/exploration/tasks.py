"""The tasks, each with its budget, its games of evaluation and its seeds."""

from typing import NamedTuple

from benchmarks.exploration.bsuite_scores import DEEP_SEA_EPISODES
from benchmarks.ordinary.tasks import TASKS as ORDINARY


class Task(NamedTuple):
    env: str
    steps: int
    keys: dict  # that make the task, and none that sets the agent
    mark: float | None = None
    games: int = 100
    seeds: int = 5


def bsuite(bsuite_id, steps, **keys):
    return Task("su_rllib.envs.Bsuite", steps, {"env_config": {"bsuite_id": bsuite_id}} | keys)


def deep_sea(kind, size):
    logged = {"info_keys": ["bad_episodes"], "episode_log": True}
    return bsuite(f"{kind}/{size // 2 - 5}", size * DEEP_SEA_EPISODES, **logged)._replace(seeds=1)


DOOR_KEY, CAR, SWINGUP = "DoorKey-8x8", "Mountain Car paying at the flag", "Swing-up"
SPARSE = {
    DOOR_KEY: Task("minigrid:MiniGrid-DoorKey-8x8-v0", 200_000, {}, 0.9),
    "MultiRoom-N4-S5": Task("minigrid:MiniGrid-MultiRoom-N4-S5-v0", 500_000, {}, 0.6),
    "KeyCorridorS3R3": Task("minigrid:MiniGrid-KeyCorridorS3R3-v0", 2_000_000, {}, 0.7, seeds=3),
    CAR: Task("MountainCar-v0", 100_000, {"wrappers": ["su_rllib.envs.PayAtGoal"]}, 0.9),
    SWINGUP: bsuite("cartpole_swingup/10", 250_000)._replace(mark=600, games=20),
}
PUBLISHED_DQN = {"Asterix": 7, "Breakout": 9, "Freeway": 48, "Seaquest": 1, "SpaceInvaders": 33}
"""At 1M steps, read from the plots of Young and Tian (2019)."""
MINATAR = {
    f"MinAtar {game}, 1M": Task(f"MinAtar/{game}-v0", 1_000_000, {}, mark, seeds=3)
    for game, mark in PUBLISHED_DQN.items()
}
SEA_KINDS, SEA_SIZES = ("deep_sea", "deep_sea_stochastic"), range(10, 51, 2)
SEAS = {f"{kind} {size}": deep_sea(kind, size) for size in SEA_SIZES for kind in SEA_KINDS}
SUITE = {
    name: Task(task.env, task.steps, {"wrappers": task.source.wrappers}, games=task.games)
    for name, task in ORDINARY.items()
}
TASKS = SPARSE | MINATAR | SEAS | SUITE
