import itertools
import json
import os
import pickletools
import subprocess
import sys
import time
from contextlib import ExitStack

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray import cloudpickle, tune
from ray.rllib.algorithms import Algorithm
from ray.rllib.policy.torch_policy_v2 import TorchPolicyV2

from su_rllib import SU, SUConfig, SUTorchPolicy, config_for, load_agent
from su_rllib.agent.checkpoint import folder as checkpoint_folder
from su_rllib.agent.checkpoint.folder import FORMAT_VERSION
from su_rllib.agent.inference.scoring import Scoring, ScoringOptions
from su_rllib.analysis.results import find_trials
from su_rllib.methods import METHODS
from su_rllib.nested import leaves
from tests.odd_envs import Signpost
from tests.rllib.building import built
from tests.support import ROOT, SMALL, SMALL_IMAGE_NETWORK, rllib, slow, whole_state
from tests.users_classes import Flat, Mood, Plain, Wider

pytestmark = pytest.mark.usefixtures("local_ray")


def test_the_python_interface(tmp_path):
    tune.register_env("short-pole", lambda keys: gym.make("CartPole-v1", **keys))
    seen = []
    algorithm = (
        SUConfig()
        .environment("short-pole", env_config={"max_episode_steps": 7})
        .env_runners(num_envs_per_env_runner=4, rollout_fragment_length=25)
        .training(feature_dim=8, train_batch_size_per_learner=16, training_intensity=8)
        .training(
            num_steps_sampled_before_learning_starts=1000, replay_buffer_config={"capacity": 1500}
        )
        .evaluation(evaluation_interval=2, evaluation_duration=5)
        .callbacks(on_train_result=lambda result, **_: seen.append(result))
        .build_algo()
    )
    assert isinstance(algorithm, SU)
    first, second = (dict(leaves(algorithm.train(), "/")) for _ in range(2))
    assert first.keys() == second.keys()
    assert len(seen) == 2
    assert (first["num_updates_lifetime"], second["num_updates_lifetime"]) == (0, 500)
    assert second["timesteps_total"] == second["num_env_steps_sampled_lifetime"] == 2000
    assert second["episode_reward_mean"] == second["env_runners/episode_return_mean"] == 7
    assert second["replay_size"] == 1500
    assert second["evaluation/env_runners/num_episodes"] == 5
    for name in ("reward_loss", "q_loss", "successor_loss", "mean_q", "posterior_std"):
        assert second[f"learners/default_policy/{name}"] > 0
    assert 0 < second["env_runners/off_greedy_share"] < 1
    assert algorithm.evaluate()["env_runners"]["episode_return_mean"] == 7

    policy, observations = algorithm.get_policy(), np.random.default_rng(0).normal(size=(20, 4))
    assert isinstance(policy, SUTorchPolicy)
    assert isinstance(policy, TorchPolicyV2)
    state = policy.get_initial_state()
    assert np.array_equal(policy.compute_single_action(observations[0], state)[1][0], state[0])
    saved = algorithm.save(tmp_path / "with space")
    algorithm.stop()
    restored = Algorithm.from_checkpoint(saved.checkpoint)
    actions = [restored.compute_single_action(each, explore=False) for each in observations]
    assert actions == load_agent(saved.checkpoint.path).act(observations).tolist()
    assert restored.train()["training_iteration"] == 3
    restored.stop()


@pytest.mark.parametrize(
    ("overrides", "right"), [({"explore": True}, 0.6), ({"epsilon": 0.4}, 0.8)]
)
def test_an_evaluation_has_its_own_epsilon_or_explores_with_trainings(overrides, right):
    keys = {"final_epsilon": 0.8, "epsilon_timesteps": 100, "evaluation_duration": 1000}
    keys |= {"evaluation_config": overrides, "min_sample_timesteps_per_iteration": 2000}
    with built("DoubleDQN", "tests.toy_envs.Recall", break_loops=False, **keys) as algorithm:
        algorithm.train()
        score = algorithm.evaluate()["env_runners"]["episode_return_mean"]
    assert score == pytest.approx(right**2, abs=0.05)


def test_asking_for_actions_leaves_the_run_alone():
    states = []
    for calls in (0, 5):
        with built() as algorithm:
            for _ in range(2):
                algorithm.train()
                for _ in range(calls):
                    algorithm.compute_single_action(np.zeros(4), explore=True)
            states.append(whole_state(algorithm.trainer))
    assert states[0] == states[1]


def test_the_callers_policy_is_copied_once_for_each_change_of_the_weights(tmp_path):
    with built() as algorithm:
        first, copies = algorithm.get_weights(), []
        algorithm.save(tmp_path)
        method = algorithm.get_module().method
        method.register_load_state_dict_post_hook(lambda *_: copies.append(1))
        changes = (algorithm.train, lambda: algorithm.set_weights(first)) * 2
        for count, change in enumerate([*changes[:3], lambda: algorithm.restore(tmp_path)], 1):
            change()
            for _ in range(3):
                algorithm.compute_single_action(np.zeros(4))
            assert len(copies) == count
            assert torch.equal(method.w, algorithm.trainer.method.w)


def test_the_policy_can_be_built_alone():
    policy = SUTorchPolicy(gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(2), {"feature_dim": 5})
    action, (state,), _ = policy.compute_single_action(np.ones(3), policy.get_initial_state())
    assert (action in (0, 1), state.shape) == (True, (5,))


@pytest.mark.parametrize("explore", [True, False])
def test_the_lean_compute_actions_answers_as_rllibs_own(explore):
    spaces = gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(4, start=2)
    lean, stock = (SUTorchPolicy(*spaces, {"seed": 0}) for _ in range(2))
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(50, 3)), [rng.normal(size=(50, 64))]
    actions, (states,), extra = lean.compute_actions(*arguments, explore=explore)
    expected = TorchPolicyV2.compute_actions(stock, *arguments, explore=explore)
    np.testing.assert_equal((actions, [states], extra), expected)
    assert (states.dtype, lean.global_timestep) == (expected[1][0].dtype, stock.global_timestep)
    assert len(set(actions)) > 1


def test_a_subclass_of_the_policy_gets_rllibs_arguments():
    class Mine(SUTorchPolicy):
        def extra_action_out(self, input_dict, state_batches, model, action_dist):
            seen.append((input_dict["obs"].dtype, state_batches[0].dtype, torch.is_grad_enabled()))
            return {}

    policy, seen = Mine(gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(2), {}), []
    for compute in (Mine.compute_actions, TorchPolicyV2.compute_actions):
        compute(policy, np.ones((2, 3)), [np.ones((2, 64))])
    assert seen == [(torch.float32, torch.float32, False)] * 2


def test_another_seed_branches_off_a_checkpoint(tmp_path):
    with built() as algorithm:
        algorithm.train()
        algorithm.save(tmp_path)
    played = []
    for seed in (0, None, 1):
        with built(seed=seed) as branch:
            branch.restore(tmp_path)
            branch.train()
            played.append(whole_state(branch.trainer))
    assert played[0] == played[1] != played[2]


@pytest.mark.parametrize("verified", [False, True])
def test_replay_is_not_hashed_again_once_the_command_has_checked_it(
    verified, tmp_path, monkeypatch
):
    digest, hashed = checkpoint_folder._digest, []
    with built() as algorithm:
        algorithm.save(tmp_path)
        if verified:
            algorithm.run.plan = algorithm.run.plan.going_on_from(tmp_path, 0)
        monkeypatch.setattr(
            checkpoint_folder, "_digest", lambda path: hashed.append(path.name) or digest(path)
        )
        algorithm.restore(tmp_path)
    assert checkpoint_folder.WEIGHTS in hashed
    assert hashed.count(checkpoint_folder.REPLAY) == (not verified)


def test_mistakes_in_python_are_named():
    with pytest.raises(ValueError, match="did you mean feature_dim"):
        SUConfig().training(feature_dims=8)
    with pytest.raises(ValueError, match="noise_variance"):
        SUConfig().environment("CartPole-v1").training(noise_variance=0).validate()
    with pytest.raises(ValueError, match="conv_filters: needs images of at least 90×90"):
        SUConfig().environment("pong").training(conv_filters=[[8, 90, 1]]).validate()
    with pytest.raises(ValueError, match="num_epochs"):
        SUConfig().environment("CartPole-v1").training(num_epochs=3).validate()


@pytest.mark.parametrize("runners", [0, 1, slow(2)])
def test_the_ratio_and_target_period_hold_with_any_runners(runners):
    with built(num_env_runners=runners, min_sample_timesteps_per_iteration=1500) as algorithm:
        result = algorithm.train()
    paying = result["timesteps_total"] - SMALL["num_steps_sampled_before_learning_starts"]
    assert result["num_updates_lifetime"] == paying * 8 // 32
    assert result["num_target_updates"] == paying // 200
    assert (result["env_runners"]["policy_lag_updates"] > 0) == (runners > 0)


@pytest.mark.parametrize("runners", [0, slow(2)])
def test_one_seed_gives_the_same_weights_twice(runners):
    states = []
    for _ in range(2):
        with built(num_env_runners=runners, min_sample_timesteps_per_iteration=800) as algorithm:
            algorithm.train()
            states.append(whole_state(algorithm.trainer))
    assert states[0] == states[1]
    starts = states[0]["observations"][1][
        : 8 * max(1, runners) * algorithm.settings.fragment_length
    ]
    assert len({tuple(start) for start in starts}) == len(starts)


@pytest.mark.slow
def test_a_runner_goes_on_before_a_slower_one_has_answered(tmp_path):
    went_on = tmp_path / "went on"

    def hold_the_first_until_the_second_starts_again(runner):
        unpack, calls = runner._receiver.unpack, itertools.count(1)

        def at_each_request(parcel):
            if runner.worker_index == 2 and next(calls) == 2:
                went_on.touch()
            while runner.worker_index == 1 and not went_on.exists():
                time.sleep(0.01)
            unpack(parcel)

        runner._receiver.unpack = at_each_request

    with built(num_env_runners=2) as algorithm:
        algorithm.env_runner_group.foreach_env_runner(
            hold_the_first_until_the_second_starts_again, local_env_runner=False
        )
        size = algorithm.settings.fragment_steps
        rounds, asked = algorithm.rounds, []
        request = rounds._request
        rounds._request = lambda *given: asked.append(made := request(*given)) or made
        rounds.take_weights(algorithm.trainer.method)
        played = [rounds.next_round(2 * size * k, 0) for k in range(3)]
    assert [[reply.fragment.stream for reply in each] for each in played] == [[0, 1]] * 3
    requests = [(each.stream, each.first_step // size) for each in asked]
    assert sorted(requests) == sorted((n % 2, n) for n in range(8))


@pytest.mark.slow
def test_a_remote_runners_draws():
    def watch(runner):
        actor, used = runner.player.actor, []
        compute = runner.policy.compute_actions
        runner.policy.compute_actions = lambda observations, states, **keys: (
            used.append(states[0].copy()) or compute(observations, states, **keys)
        )
        return runner.policy.draw(40_000), actor.play(80, 10**6).ends, np.array(used)

    with built(num_env_runners=1, feature_dim=6, noise_variance=10) as algorithm:
        algorithm.train()
        gram = algorithm.trainer.method.posterior.gram.clone()
        algorithm.training_step()  # its request carries the posterior of that moment
        runners = algorithm.env_runner_group
        ((draws, ends, used),) = runners.foreach_env_runner(watch, local_env_runner=False)
    covariance = (torch.eye(6) + gram / 10).inverse().numpy()
    assert abs(covariance - np.eye(6)).max() > 0.2
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.03)
    assert len(np.unique(used[0], axis=0)) == 8
    assert ends.any()
    np.testing.assert_array_equal((used[1:] != used[:-1]).any(2), ends[:-1])


@pytest.mark.parametrize("run", METHODS)
def test_every_algorithm_restores_from_its_own_checkpoint(run, tmp_path):
    with built(run) as algorithm:
        result = algorithm.train()
        algorithm.save(tmp_path)
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert type(restored).__name__ == run
    assert whole_state(restored.trainer) == whole_state(algorithm.trainer)
    assert restored.train()["num_updates_lifetime"] > result["num_updates_lifetime"] > 0
    restored.stop()


@pytest.mark.slow
def test_a_gpu_clusters_checkpoint_restores_whole_in_a_new_process(tmp_path):
    with built() as algorithm:
        algorithm.train()
        algorithm.save(tmp_path)
    constructor = tmp_path / "class_and_ctor_args.pkl"
    saved = cloudpickle.loads(constructor.read_bytes())
    saved["ctor_args_and_kwargs"][0][0].update(
        num_gpus_per_learner=1, num_env_runners=64, custom_resources_per_env_runner={"runner": 1}
    )
    constructor.write_bytes(cloudpickle.dumps(saved))
    script = f"""
import json, pathlib, ray
from ray.rllib.algorithms import Algorithm
from tests.rllib.building import built
from tests.support import whole_state
ray.init(address="local", num_cpus=1, num_gpus=1, include_dashboard=False)  # torch has none
restored = Algorithm.from_checkpoint({str(tmp_path)!r})
state = [whole_state(restored.trainer), restored.run.tally.get_state(), restored.rounds.get_state()]
pathlib.Path({str(tmp_path / "restored.json")!r}).write_text(json.dumps(state))
assert restored.train()["training_iteration"] == 2
"""
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": "99"}
    subprocess.run([sys.executable, "-c", script], check=True, env=no_gpu)
    state = [
        whole_state(algorithm.trainer),
        algorithm.run.tally.get_state(),
        algorithm.rounds.get_state(),
    ]
    assert json.loads((tmp_path / "restored.json").read_text()) == json.loads(json.dumps(state))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_version_still_trains_on(version):
    folder = ROOT / f"tests/fixtures/format_{version}"
    (trial,) = find_trials([folder])
    restored = Algorithm.from_checkpoint(str(load_agent(folder).path))
    assert len(restored.trainer.replay) == trial.frames[-1] == restored.trainer.counters.steps
    assert np.mean(restored.run.tally.returns) == pytest.approx(trial.scores[-1])
    assert restored.train()["timesteps_total"] > trial.frames[-1]
    restored.stop()


@pytest.mark.slow
def test_a_checkpoint_that_a_real_gpu_wrote_trains_on_here():
    restored = Algorithm.from_checkpoint(str(ROOT / "tests/fixtures/format_3_gpu"))
    trainer = restored.trainer
    assert len(trainer.replay) == 3072
    assert restored.train()["timesteps_total"] > 3072
    steps = {int(each["step"]) for each in trainer.update.optimizer.state.values()}
    assert steps == {trainer.counters.updates}
    restored.stop()


@pytest.mark.parametrize(("dtype", "runners"), [("uint8", 0), slow("bool", 1)])
def test_a_grid_agent_of_format_1_trains_on_with_its_own_scaling_and_layers(
    dtype, runners, tmp_path
):
    old = load_agent(ROOT / "tests/fixtures/format_1_grids" / dtype)
    keys = {"hiddens": [8], "feature_dim": 4, "num_env_runners": runners}
    grid = np.eye(4, dtype=dtype)[..., None]
    with built(env="tests.toy_envs.Lit", env_config={"dtype": dtype}, **keys) as algorithm:
        assert algorithm.trainer.method.task != old.method.task
        algorithm.restore(str(old.path))
        algorithm.save(tmp_path)
        assert (load_agent(tmp_path).q_values(grid) == old.q_values(grid)).all()
        assert algorithm.compute_single_action(grid, explore=False) == old.act(grid)
        assert algorithm.train()["replay_size"] > old.steps
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert restored.trainer.method.task == old.method.task
    restored.stop()


def test_mixed_observations_from_python_lose_their_text_with_a_warning():
    with ExitStack() as stack:
        with pytest.warns(UserWarning, match=r"text .* is dropped"):
            algorithm = stack.enter_context(built(env=Signpost, frame_stack=2))
        algorithm.train()
        assert algorithm.compute_single_action([Signpost().reset()[0]] * 2) in (0, 1)


@pytest.mark.slow
def test_a_checkpoint_that_rllibs_dqn_saved_from_python_is_scored(tmp_path):
    from ray.rllib.algorithms.dqn import DQNConfig

    config = DQNConfig().environment("CartPole-v1", env_config={"max_episode_steps": 4})
    algorithm = config.reporting(min_sample_timesteps_per_iteration=40).build_algo()
    steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    algorithm.save_to_path(tmp_path)
    algorithm.stop()
    output = rllib("evaluate", tmp_path, "--episodes", 3, "--trust").stdout
    assert f"DQN on CartPole-v1 after {steps:.0f} steps" in output
    assert "mean 4.00" in output


@pytest.mark.slow
def test_a_small_network_on_a_small_screen_plays_remotely_and_is_restored(tmp_path):
    keys = SMALL_IMAGE_NETWORK | {"env_config": {"screen_size": 20}, "num_envs_per_env_runner": 2}
    with built(env="pong", num_env_runners=1, **keys) as algorithm:
        algorithm.train()
        algorithm.save(tmp_path)
        held = algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.module.get_state(), local_env_runner=False
        )[0]
        state = whole_state(algorithm.trainer)
    assert np.shape(state["observations"][1])[1:] == (4, 20, 20)
    for name in ("network.torso.scaler.offset", "network.torso.scaler.gain"):
        assert held[name].tolist() == state[name][1]
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert whole_state(restored.trainer) == state
    restored.stop()
    assert Scoring(load_agent(tmp_path), ScoringOptions(episodes=1)).play().returns[0] <= -19


@pytest.mark.slow
def test_the_search_from_python_in_the_docs(tmp_path, monkeypatch):
    code = (ROOT / "docs/search.md").read_text().split("```python")[1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert [result.error for result in names["results"]] == [None, None]
    trials = find_trials([tmp_path])
    assert sorted(trial.record["config"]["noise_variance"] for trial in trials) == [1e-3, 1e-2]
    assert load_agent(trials[0].folder).steps == trials[0].frames[-1]


@pytest.mark.slow
def test_population_based_training_changes_the_noise_of_a_clone(tmp_path):
    from ray.tune.schedulers import PopulationBasedTraining

    mutations = {"noise_variance": lambda: 0.5}
    scheduler = PopulationBasedTraining(
        "training_iteration",
        perturbation_interval=1,
        hyperparam_mutations=mutations,
        resample_probability=1,
        synch=True,
    )
    keys = SMALL | {"noise_variance": 0.001, "seed": tune.grid_search([1, 2]), "env": "CartPole-v1"}
    results = tune.Tuner(
        SU,
        param_space=keys,
        tune_config=tune.TuneConfig(mode="max", metric="episode_reward_mean", scheduler=scheduler),
        run_config=tune.RunConfig(storage_path=tmp_path, stop={"training_iteration": 2}, verbose=0),
    ).fit()
    assert [result.error for result in results] == [None, None]
    assert sorted(each.metrics["config"]["noise_variance"] for each in results) == [0.001, 0.5]


MOTION = {"env": "tests.toy_envs.Motion", "hiddens": [32], "feature_dim": 16, "lr": 5e-4}
MOTION |= {"target_network_update_freq": 100, "min_sample_timesteps_per_iteration": 3000}
MOTION |= {"evaluation_duration": 100}


@pytest.mark.parametrize("gpus", [slow(0), pytest.param(1, marks=pytest.mark.gpu)])
def test_remote_runners_solve_a_task_that_needs_the_frame_stack(gpus):
    with built(frame_stack=4, num_env_runners=2, num_gpus_per_learner=gpus, **MOTION) as stacked:
        assert stacked.train()["replay_device"] == ("cuda" if gpus else "cpu")
        assert stacked.evaluate()["env_runners"]["episode_return_mean"] == 1


@pytest.mark.slow
def test_that_task_cannot_be_solved_with_too_short_a_stack():
    with built(frame_stack=2, evaluation_num_env_runners=1, **MOTION) as too_short:
        too_short.train()
        assert 0.3 < too_short.evaluate()["env_runners"]["episode_return_mean"] < 0.7


def test_a_users_method_and_torso_restore_by_their_names(tmp_path):
    config = config_for(Plain).environment("CartPole-v1").update_from_dict(SMALL)
    config.training(torso=Flat, torso_config={"width": 5}, scale=3, mood=Mood.SHY)
    assert (
        config.algo_class.get_default_config().update_from_dict(config.to_dict()).settings
        == config.settings
    )
    algorithm = config.build_algo()
    assert algorithm.train()["learners"]["default_policy"]["scale"] == 3
    algorithm.save(tmp_path)
    algorithm.stop()
    pickled = (tmp_path / "class_and_ctor_args.pkl").read_bytes()
    assert not any(arg == "tests.users_classes" for _, arg, _ in pickletools.genops(pickled))
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert whole_state(restored.trainer) == whole_state(algorithm.trainer)
    assert restored.settings == algorithm.settings
    restored.stop()


def test_a_subclass_of_su_keeps_its_own_class_and_a_subclass_of_its_method_its_draws():
    class Mine(SU):
        pass

    assert Mine.get_default_config().algo_class is Mine
    spaces = gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(2)
    ours, wider = (SUTorchPolicy(*spaces, config_for(m).debugging(seed=0)) for m in ("SU", Wider))
    np.testing.assert_array_equal(wider.draw(3), 2 * ours.draw(3))
