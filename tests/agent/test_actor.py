import numpy as np
import pytest
import torch

from su_rllib.agent.acting import Behaviour
from su_rllib.agent.actor import Actor
from su_rllib.agent.games import play_games
from su_rllib.agent.seeds import Purpose, env_seeds, make_rng
from su_rllib.core.transitions import NonFiniteError
from su_rllib.envs.source import EnvSource
from su_rllib.methods.settings import MethodSettings
from su_rllib.replay.ring import Replay


class Numbered(Behaviour):
    """Numbers its hypotheses, notes which it acts under, and always takes action 0."""

    def __init__(self):
        self.drawn, self.used = 0, []

    def draw(self, count):
        self.drawn += count
        return np.arange(self.drawn - count, self.drawn)[:, None]

    def act(self, observations, hypotheses, step, trails, legal):
        self.used.append(hypotheses[:, 0].copy())
        return np.zeros(len(observations), int), np.zeros(len(observations), bool)


def actor_of(env, config=None, count=1, **options):
    envs = EnvSource(env, config or {}).build(count)
    return Actor(envs, Numbered(), np.random.default_rng(0), **options)


@pytest.mark.parametrize(("limit", "discount"), [(5, 0.5), (500, 0.0)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(limit, discount):
    actor = actor_of("CartPole-v1", {"max_episode_steps": limit})
    replay = Replay(actor.task, 100, torch.device("cpu"))
    steps = replay.gather(replay.add(actor.play(50, 0, until_game_ends=True))[:, 0], gamma=0.5)
    assert steps.discounts.tolist() == [0.5] * (len(steps.ids) - 1) + [discount]
    assert steps.next_observations[-1, 1] < -0.5  # the cart at speed, not a new game's at rest


def test_breakout_scores_whole_unclipped_games_while_replay_gets_signs_and_life_ends():
    actor = actor_of("breakout", warm_up_steps=10**6, clip_rewards=True)
    step_envs, raw = actor.envs.step, []

    def step(actions):
        # Random play reaches only one-point bricks, so the points are scaled to show clipping.
        outcome = step_envs(actions)
        raw.append(7 * int(outcome.rewards[0]))
        return outcome._replace(rewards=7 * outcome.rewards)

    actor.envs.step = step
    for _ in range(8):
        start = len(raw)
        game = actor.play(5000, 0, until_game_ends=True)
        assert game.game_returns == [sum(raw[start:])]
        assert game.rewards[:, 0].tolist() == np.sign(raw[start:]).tolist()
        assert game.terminal.sum() == 5
    assert sum(raw) > 0
    assert actor.behaviour.drawn == 1 + 8 * 5


def test_resample_interval_also_redraws_within_an_episode():
    actor = actor_of("tests.toy_envs.Faulty", redraw=MethodSettings(resample_interval=4))
    actor.play(15, 0)  # episodes last 10 steps
    assert np.ravel(actor.behaviour.used).tolist() == [0] * 4 + [1] * 4 + [2] * 2 + [3] * 4 + [4]


def test_the_warm_up_is_uniform_and_ends_on_time():
    actions = actor_of("CartPole-v1", count=4, warm_up_steps=2000).play(600, first_step=400).actions
    assert actions[:400].mean() == pytest.approx(0.5, abs=0.05)
    assert not actions[400:].any()


@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_non_finite_values_never_leave_the_actor(fault):
    with pytest.raises(NonFiniteError, match=fault):
        actor_of("tests.toy_envs.Faulty", {"fault": fault, "after": 3}, clip_rewards=True).play(
            5, 0
        )


def test_no_two_seeds_runners_or_environments_share_a_stream():
    rngs = [make_rng(seed, Purpose.ACTOR, stream) for seed in range(8) for stream in range(8)]
    assert len({seed for rng in rngs for seed in env_seeds(rng, 8)}) == 8 * 8 * 8


def test_evaluation_does_not_favour_short_games():
    def create(config):
        import gymnasium as gym

        return gym.make("MountainCar-v0", max_episode_steps=(1, 20)[config.vector_index])

    envs = EnvSource(create).build(2)
    games = play_games(envs, Numbered(), 5, np.random.default_rng(0))
    assert games[:3] == ([-1, -1, -1, -20, -20], [1, 1, 1, 20, 20], 0)
