"""Under its defaults, every method learns the same whatever the task's units."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
import torch

from su_rllib import load_agent
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer
from su_rllib.agent.inference.onnx_file import export_onnx
from su_rllib.core.reward_normalizer import RewardNormalizer, Tally
from su_rllib.core.scaling import RunningNormalizer
from su_rllib.core.task import Task
from su_rllib.envs.source import EnvSource
from su_rllib.methods import METHODS
from su_rllib.testing.checks import Checks
from tests.support import loaded, quickly, slow, suited, with_defaults
from tests.unit_envs import Gamble, Naming, Waking

every_method = pytest.mark.parametrize("run", METHODS)
baselines_slowly = pytest.mark.parametrize("run", quickly(METHODS, ["SU"]))
SMALL = {"hiddens": [32], "train_batch_size": 64}  # only so that the tests are quick
WITHOUT_POSTERIOR = ("DoubleDQN", "EzGreedyDQN", "NoisyDQN")
CART = np.random.default_rng(0).normal(size=(5, 4)) / 20


def trained(run, env, steps, **env_config):
    return with_defaults(run, env, steps, env_config, **SMALL).run(steps // 40)


def paying(times):
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: times * reward)


def cart_pole(run, times):
    return trained(run, lambda _: paying(times), 400)


@every_method
def test_rewards_in_other_units_give_the_same_run_and_are_reported_in_those(run, tmp_path):
    plain = cart_pole(run, 1)
    agent, figures = loaded(plain, tmp_path), plain.trainer.take_metrics()
    for times in (1e-3, 1e3):
        other = cart_pole(run, times)
        for name, weight in plain.method.named_parameters():
            assert torch.equal(weight, other.method.get_parameter(name))
        scaled, reported = loaded(other, tmp_path), other.trainer.take_metrics()
        for name in {"mean_q", "posterior_std"} & figures.keys():
            assert reported[name] == pytest.approx(times * figures[name], rel=1e-4)
        questions = [lambda each: each.q_values(CART), lambda each: each.sample_q(CART, 2, 0)]
        questions += [lambda each: each.q_std(CART)] * (run not in WITHOUT_POSTERIOR)
        for ask in questions:
            np.testing.assert_allclose(ask(scaled), times * ask(agent), rtol=1e-5)


@pytest.mark.slow
def test_the_posterior_and_an_export_are_in_the_tasks_units(tmp_path):
    agent = loaded(cart_pole("SU", 1000), tmp_path)
    psi = agent.psi(CART)
    np.testing.assert_allclose(psi @ agent.reward_weights(), agent.q_values(CART), rtol=1e-4)
    variances = np.einsum("baf,fg,bag->ba", psi, agent.covariance(), psi)
    np.testing.assert_allclose(variances**0.5, agent.q_std(CART), rtol=1e-2)
    export_onnx(agent.method, agent.blueprint, 0, file := tmp_path / "agent.onnx")
    for name in ("q_values", "q_std"):
        ours, exported = (getattr(each, name)(CART) for each in (agent, load_agent(file)))
        np.testing.assert_allclose(exported, ours, rtol=1e-3)
    assert agent.q_values(CART).min() > 1000


@baselines_slowly
def test_shifted_and_scaled_observations_learn_the_same_values(run, tmp_path):
    values = []
    for keys in ({}, {"origin": 500, "units": [1e-4, 1, 1e4]}):
        agent = loaded(trained(run, Naming, 1000, **keys), tmp_path)
        values.append(agent.q_values(Naming(**keys).frames))
        assert values[-1].argmax(1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(*values, atol=0.02)


@baselines_slowly
@pytest.mark.parametrize(("usual", "rare", "worth"), [(0, 100, 20), slow(2, -100, -18.4)])
def test_a_rare_large_gain_or_loss_counts_in_full(run, usual, rare, worth, tmp_path):
    loop = with_defaults(run, Gamble, 2400, {"usual": usual, "rare": rare}, **SMALL).run(60)
    steps = loop.trainer.replay.columns
    seen = steps["rewards"][:2400][steps["actions"][:2400] == 1]
    values = loaded(loop, tmp_path).q_values(Gamble().show())
    assert values.argmax() == (worth > 1)
    assert values[1] == pytest.approx(seen.mean().item(), abs=3)
    assert values[1] == pytest.approx(worth, abs=3 * 40 / len(seen) ** 0.5 + 3)


@baselines_slowly
@pytest.mark.parametrize("glitch", [1e9, slow(-1e9)])
def test_one_outlier_does_not_wipe_out_learning(run, glitch, tmp_path):
    loop = with_defaults(run, Naming, 1600, **SMALL).run(10)
    fragment = loop.play()
    rewards = fragment.rewards.copy()
    rewards.flat[rewards.argmin() if glitch > 0 else rewards.argmax()] = glitch  # to mislead most
    loop.trainer.learn([dataclasses.replace(fragment, rewards=rewards)])
    values = loaded(loop.run(29), tmp_path).q_values(Naming().frames)
    assert values.argmax(1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(values.diagonal(), 1, atol=0.25)


@every_method
def test_values_outlast_a_change_of_unit(run):
    loop, frames = trained(run, Naming, 400), torch.eye(3)
    networks, unit = (loop.method, loop.trainer.target), float(loop.method.reward_unit)
    before = [each.q_values(frames) * unit for each in networks]
    fragment = loop.play()
    loop.trainer.units.measure([dataclasses.replace(fragment, rewards=fragment.rewards * 50)], 0.9)
    assert loop.method.reward_unit > 10 * unit
    for network, values in zip(networks, before, strict=True):
        after = network.q_values(frames) * loop.method.reward_unit
        torch.testing.assert_close(after, values, atol=0.05, rtol=0)


@pytest.mark.parametrize("drifts", [False, slow(True)])
def test_an_entry_that_wakes_late_does_not_spoil_the_score(drifts):
    loop = with_defaults("SU", Waking, 2400, {"drifts": drifts}, **SMALL).run(25)
    returns = []
    for _ in range(35):
        loop.trainer.learn([fragment := loop.play()])
        returns += fragment.game_returns
    assert np.mean(returns[200:]) > 0.97


def test_a_restored_run_goes_on_in_the_same_units(tmp_path):
    saved, restored = (with_defaults("SU", Gamble, 400, seed=seed, **SMALL) for seed in (0, 1))
    save_trainer(saved.run(5).trainer, saved.blueprint, tmp_path, {}, replay=True)
    load_trainer(restored.trainer, restored.blueprint, tmp_path)
    rewards = [each.trainer.fetch(torch.arange(200)).rewards for each in (saved, restored)]
    assert torch.equal(*rewards)
    assert 1 < rewards[0].max() < 10


@baselines_slowly
@pytest.mark.parametrize("env", ["Acrobot-v1", slow("Taxi-v3")], ids=["vector", "table"])
def test_the_defaults_keep_our_promises(run, env):
    keys = suited(run, EnvSource(env), 100, train_batch_size=32, training_intensity=2)
    checks = Checks(run, env, **keys)
    checks.restores_and_goes_on_alike()
    checks.sends_runners_all_that_acting_needs()
    if run == "SU" or env == "Taxi-v3":
        checks.traces_as_one_static_graph()
    if env == "Taxi-v3":
        checks.exports()


def tally_of(rewards, ends=True):
    return Tally().add(np.float32(rewards), np.full(len(rewards), ends), gamma=0.9)


@pytest.mark.parametrize(
    ("tally", "unit", "limit"),
    [
        (tally_of([0, 0]), 0, np.inf),
        (tally_of([-3] * 4), 3, 30),
        (tally_of([0] * 15 + [8]), 4, np.inf),  # the first reward counts, whatever its size
        (tally_of([0] * 30 + [8, -1e9]), 4, 80),
        (tally_of([1] * 99 + [1e9], ends=False), 1, 99),  # a usual return is 9.9
    ],
)
def test_the_unit_and_the_limit_by_hand(tally, unit, limit):
    assert (tally.unit, tally.limit) == pytest.approx((unit, limit))


def test_values_are_not_blown_up_when_the_first_reward_proves_a_glitch():
    scale, ends = RewardNormalizer(), np.ones(1, bool)
    assert [scale.measure(np.float32([r]), ends, 1) for r in (0, 1e9, 1)] == [1, 1, 4]
    assert 0.5 < scale.unit <= 1


def measured(*batches, one_deviation=False):
    normalizer = RunningNormalizer(Task(batches[0].shape[1:], "float32", 2), one_deviation)
    for batch in batches:
        normalizer.measure(batch)
    return normalizer


def test_running_statistics_are_those_of_all_the_frames():
    torch.manual_seed(0)
    frames = torch.rand(3000, 2) * torch.tensor([1e-3, 1e3]) + torch.tensor([1, -1e4])
    frames[1000:] += frames.std(0)
    normalizer = measured(*frames.split([1, 199, 2000, 800]))
    deviation, mean = torch.std_mean(normalizer(frames), 0)
    torch.testing.assert_close(mean, torch.zeros(2), atol=0.01, rtol=0)
    torch.testing.assert_close(deviation, torch.ones(2), atol=0.01, rtol=0)


def test_no_entry_is_blown_up_or_squashed_by_a_glitch():
    frames = torch.zeros(10_000, 3)  # a constant, a rare flag, and a signal with one glitch
    frames[[10, 5000], 1], frames[::2, 2], frames[77, 2] = 1, 1, 1e9
    normalizer = measured(*frames.split(100))
    scaled = normalizer(torch.tensor([[1e9, 1, 1], [0, 1e9, 0]]))
    torch.testing.assert_close(scaled, torch.tensor([[0.0, 5, 1], [0, 10, -1]]), atol=0.01, rtol=0)
