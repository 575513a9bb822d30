import numpy as np
import pytest

from su_rllib.agent.actor import task_of
from su_rllib.envs.base import EnvError
from su_rllib.envs.source import EnvSource

STILL = {"noop_max": 0, "use_fire_reset": False}


def played(game, keys, steps, wrappers=()):
    envs, rng = EnvSource(game, STILL | keys, wrappers=wrappers).build(1), np.random.default_rng(0)
    envs.reset([0])
    return [envs.step(rng.integers(envs.action_space.n, size=1)) for _ in range(steps)]


def test_one_game_at_a_time_plays_as_the_vector_environment_does():
    fast, single = (played("breakout", keys, 150) for keys in ({}, {"mode": 0}))
    for name in ("rewards", "terminated", "life_lost"):
        assert [getattr(s, name)[0] for s in fast] == [getattr(s, name)[0] for s in single]
    assert any(step.life_lost[0] for step in fast)
    ours, theirs = (np.array([s.observations for s in run], int) for run in (single, fast))
    assert np.abs(ours - theirs).max() <= 1


def test_ram_is_a_vector_of_bytes():
    task = task_of(EnvSource("pong", {"obs_type": "ram"}).build(1))
    assert (task.observation_shape, task.dtype) == ((128,), "uint8")
    first, *_, last = played("pong", {"obs_type": "ram"}, 30)
    assert (first.observations != last.observations).any()


@pytest.mark.parametrize("key", ["mode", "difficulty"])
def test_a_mode_or_a_difficulty_is_another_game(key):
    usual, other = (played("space_invaders", {key: n}, 60)[-1].observations for n in (0, 1))
    assert (usual != other).any()
    with pytest.raises(EnvError, match=rf"has no {key} 99; it has \[0, 1"):
        played("space_invaders", {key: 99}, 1)


def test_wrappers_apply_to_atari_too():
    (step,) = played("pong", {}, 1, [{"tests.odd_envs.Bonus": {"amount": 7}}])
    assert (step.rewards[0], step.observations.shape) == (7, (1, 4, 84, 84))
