"""SU with `novelty`, as a trainer and an actor use it."""

import dataclasses

import numpy as np
import pytest
import torch

from su_rllib.agent.checkpoint.trainer_state import save_trainer
from su_rllib.agent.checkpoint.transfer import load_weights
from su_rllib.envs.source import EnvSource
from su_rllib.methods import with_bonus
from su_rllib.testing.checks import Checks
from tests.support import Loop

FLAT = "gymnasium.wrappers.FlattenObservation"
WARM_UP = "num_steps_sampled_before_learning_starts"


def counted(loop):
    return (
        loop.method.bonus_value.bonus.visits.sum().item()
        / loop.method.bonus_value.bonus.cells.grids
    )


@pytest.mark.parametrize("warm_up", [0, 600])
def test_every_step_is_counted_once_through_the_surveys_and_after_replay_has_lost_some(warm_up):
    keys = {WARM_UP: warm_up, "training_intensity": 0.1, "replay_buffer_config": {"capacity": 1500}}
    loop = Loop("SU-novelty", **keys).run(4, length=40)
    layouts = set()
    for _ in range(14):
        assert counted(loop.run(1, length=40)) == loop.trainer.counters.steps
        layouts.add(tuple(loop.method.bonus_value.bonus.cells.mean.tolist()))
    assert len(layouts) == 2  # at the first survey and at twice its steps, but not at four times


def test_the_counts_are_the_same_from_one_runner_as_from_two():
    one, two = (Loop("SU-novelty", "Chain-v0", training_intensity=0.1) for _ in range(2))
    fragments = [one.play(50) for _ in range(6)]
    for fragment in fragments:
        one.trainer.learn([fragment])
    for first, second in zip(fragments[::2], fragments[1::2], strict=True):
        two.trainer.learn([dataclasses.replace(second, stream=1), first])
    assert torch.equal(one.method.bonus_value.bonus.rarity, two.method.bonus_value.bonus.rarity)


def test_it_changes_what_is_explored_and_never_what_is_evaluated():
    loop = Loop("SU-novelty", training_intensity=1).run(3, length=50)
    method, seen = loop.method, torch.from_numpy(loop.players.player.actor.observations)
    hypotheses = method.draw(4, rng := np.random.default_rng(0))
    before = method.greedy_scores(seen), *method.explore(seen, hypotheses, rng)
    method.bonus_value.head.bias.data += 1
    method.bonus_value.bonus.rarity.fill_(1)
    after = method.greedy_scores(seen), *method.explore(seen, hypotheses, rng)
    assert list(map(torch.equal, before, after)) == [True, True, False]
    assert all(
        with_bonus.metrics(method)[f"novelty_{name}"] > 0 for name in ("mean", "value", "weight")
    )


@pytest.mark.parametrize(
    ("env", "keys"), [("CartPole-v1", {}), ("Chain-v0", {"successor_table": True})]
)
def test_after_a_survey_it_still_restores_and_reaches_runners(env, keys):
    class Surveyed(Checks):
        def loop(self, seed=0):
            return super().loop(seed).run(1, length=130)

    checks = Surveyed("SU", env, novelty=1, feature_dim=4, training_intensity=1, **keys)
    checks.restores_and_goes_on_alike()
    checks.sends_runners_all_that_acting_needs()


@pytest.mark.parametrize("saved", ["SU", "SU-novelty"])
def test_a_network_is_carried_over_without_its_counts(saved, tmp_path):
    old, new = Loop(saved, training_intensity=0.1).run(1, length=130), Loop("SU-novelty", seed=1)
    save_trainer(old.trainer, old.blueprint, tmp_path, {}, replay=False)
    load_weights(new.trainer, new.blueprint, tmp_path)
    assert torch.equal(new.method.w, old.method.w)
    assert counted(new) == 0


@pytest.mark.slow
def test_novelty_reaches_a_reward_that_dithering_does_not():
    def rewards_found(run, seed, **keys):
        """Random play gets there once in a million episodes, and this is 2,000."""
        source = EnvSource("su_rllib.envs.Bsuite", {"bsuite_id": "deep_sea/5"}, wrappers=(FLAT,))
        keys |= {"hiddens": [64], "gamma": 1, "lr": 5e-3, "target_network_update_freq": 0}
        keys |= {"train_batch_size": 256, "training_intensity": 16}
        loop = Loop(run, source, seed, replay_buffer_config={"capacity": 40_000}, **keys)
        while loop.trainer.counters.steps < 40_000:
            if loop.run(1, 64).trainer.replay.columns["rewards"].max() > 0.5:
                return True
        return False

    own = {"feature_dim": 16, "feature_norm": "none", "prior_variance": 1e-4}
    assert [rewards_found("SU", seed, novelty=1, **own) for seed in (1, 2, 3)] == [True] * 3
    assert not rewards_found("DoubleDQN", 1, epsilon_timesteps=20_000)
