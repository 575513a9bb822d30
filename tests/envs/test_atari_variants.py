import numpy as np
import pytest

from su_rllib.agent.actor import task_of
from su_rllib.envs.base import EnvError
from su_rllib.envs.source import EnvSource

STILL = {"noop_max": 0, "use_fire_reset": False}


PATHS = pytest.mark.parametrize("path", [{}, {"mode": 0}], ids=["vector", "single"])


def played(game, keys, steps, wrappers=(), seed=0):
    envs, rng = EnvSource(game, STILL | keys, wrappers=wrappers).build(1), np.random.default_rng(0)
    envs.reset([seed])
    return [envs.step(rng.integers(envs.action_space.n, size=1)) for _ in range(steps)]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"noop_max": 30, "use_fire_reset": True, "repeat_action_probability": 0.25},
        {"noop_max": 30, "use_fire_reset": True, "max_num_frames_per_episode": 200},
    ],
)
def test_one_game_at_a_time_plays_as_the_vector_environment_does(keys):
    fast, single = (played("breakout", keys | path, 400, seed=3) for path in ({}, {"mode": 0}))
    for name in ("rewards", "terminated", "truncated", "life_lost"):
        assert [getattr(s, name)[0] for s in fast] == [getattr(s, name)[0] for s in single]
    assert any(step.life_lost[0] for step in fast)
    assert any(step.terminated[0] or step.truncated[0] for step in fast)
    ours, theirs = (np.array([s.observations for s in run], int) for run in (single, fast))
    assert np.abs(ours - theirs).max() <= 1


@PATHS
@pytest.mark.parametrize("lives_matter", [True, False])
def test_breakout_does_not_wait_for_an_agent_that_never_fires(path, lives_matter):
    envs = EnvSource("breakout", path | {"terminal_on_life_loss": lives_matter}).build(1)
    envs.reset([0])
    steps = [envs.step(np.zeros(1, int)) for _ in range(500)]
    first, _, *_ = np.flatnonzero([step.terminated[0] for step in steps])
    assert sum(step.life_lost[0] for step in steps[:first]) == 4 * lives_matter


@PATHS
def test_the_last_life_ends_with_the_game_and_not_before_it(path):
    steps = played("qbert", path, 600)
    end = [step.terminated[0] for step in steps].index(True)
    assert sum(step.life_lost[0] for step in steps[:end]) == 3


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
