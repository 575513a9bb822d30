"""Evaluation, a resume, `load_agent` and an export all get the task that was trained."""

import json
import random
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

from su_rllib import load_agent
from su_rllib.envs.source import EnvSource
from su_rllib.envs.wrapper_state import Watch, restore
from tests.habit_envs import Sign
from tests.odd_envs import Signpost
from tests.rllib.building import built
from tests.support import (
    Loop,
    experiment_file,
    loaded,
    results_of,
    rllib,
    scored,
    slow,
    trials_in,
)

pytestmark = pytest.mark.usefixtures("local_ray")

HABITS = "tests.habit_envs"
NORMALIZE = "gymnasium.wrappers.NormalizeObservation"
FAR = {"env": f"{HABITS}.Sign", "env_config": {"offset": 900}, "normalize_observations": False}
LEARNING = {"min_sample_timesteps_per_iteration": 1200, "lr": 3e-3, "evaluation_duration": 8}


def saved(folder, **keys):
    with built(**LEARNING | keys) as algorithm:
        algorithm.train()
        algorithm.save(folder)
        return algorithm.evaluate()["env_runners"]["episode_return_mean"]


@pytest.mark.parametrize(
    ("wrapper", "runners"),
    [
        (NORMALIZE, 0),
        (f"{HABITS}.Centred", 0),
        (f"{HABITS}.CentredInAClosure", 0),
        slow(NORMALIZE, 1),
    ],
)
def test_what_a_wrapper_has_learnt_reaches_every_later_game(wrapper, runners, tmp_path):
    keys = FAR | {"wrappers": [wrapper], "num_env_runners": runners}
    assert saved(tmp_path, **keys) == 1
    assert scored(tmp_path, "--episodes", 20)["mean"] == 1  # each copy's very first game
    agent = load_agent(tmp_path)
    for seed in range(8):
        observation, _ = (env := agent.make_env()).reset(seed=seed)
        assert env.step(agent.act(observation))[1] == 1
    with built(**LEARNING | keys) as resumed:
        resumed.restore(str(tmp_path))
        resumed.train()
        first = resumed.trainer.fetch(torch.arange(8) + agent.steps).observations
    assert first.abs().min() > 0.3  # a fresh wrapper's first is near 0


@pytest.mark.parametrize("stack", [1, slow(2)])
def test_an_agent_and_its_export_do_their_own_normalising(stack, tmp_path):
    saved(tmp_path, wrappers=[NORMALIZE], frame_stack=stack, **FAR)
    raw = np.float32([[900, 901], [901, 900]])
    raw = np.stack([0 * raw, raw], 1) if stack > 1 else raw
    rllib("export", tmp_path, "--out", file := tmp_path / "a.onnx")
    alone = onnxruntime.InferenceSession(file).run(["actions"], {"observations": raw})[0]
    for actions in (load_agent(tmp_path).act(raw), load_agent(file).act(raw), alone):
        assert actions.tolist() == [0, 1]
    assert scored(file, "--episodes", 20)["mean"] == 1


def test_only_what_has_changed_is_given_back():
    def made(limit):
        wrappers = [{"gymnasium.wrappers.TimeLimit": {"max_episode_steps": limit}}]
        wrappers += ["gymnasium.wrappers.NormalizeReward", f"{HABITS}.Centred"]
        return EnvSource("CartPole-v1", wrappers=wrappers).creator()({})

    watch = Watch(old := made(9))
    old.reset(seed=0)
    old.step(0)
    restore(new := made(5), json.loads(json.dumps(watch.state())))
    assert (new.seen, new.mean.count) == (old.seen, 2)
    assert new.env.return_rms.count == old.env.return_rms.count > 1
    assert new.env.env._max_episode_steps == 5


@pytest.mark.parametrize(
    ("run", "wrapper", "message"),
    [
        ("SU", f"{HABITS}.Ticking", "a checkpoint cannot hold its `clock`"),
        ("SU", {f"{HABITS}.Ticking": {"matters": False}}, None),
        ("PPO", "gymnasium.wrappers.NormalizeReward", "NormalizeReward changes as it is played"),
        ("PPO", NORMALIZE, None),
    ],
)
def test_state_that_cannot_be_carried_is_refused_before_training(run, wrapper, message, tmp_path):
    flags = ("--algo", run, "--env", "CartPole-v1", "--set", f"wrappers={json.dumps([wrapper])}")
    result = rllib("train", *flags, "--dry-run")
    assert (result.exit_code, (message or "") in result.stderr) == (2 * bool(message), True)


def test_a_seed_fixes_the_global_generators_and_leaves_the_callers_alone(tmp_path):
    def rewards(algorithm):
        start = algorithm.trainer.counters.steps
        algorithm.train()
        return algorithm.trainer.replay.columns["rewards"][start : start + 200].tolist()

    played = []
    for callers in (1, 2):
        with built(env=f"{HABITS}.Dice") as algorithm:
            random.seed(callers)
            played.append(rewards(algorithm))
            assert random.random() == random.Random(callers).random()
            algorithm.save(tmp_path)
    with built(env=f"{HABITS}.Dice") as resumed:
        resumed.restore(str(tmp_path))
        later = rewards(resumed)
    assert played[0] == played[1] != later
    prizes = {int(reward) for reward in played[0]}
    assert {int(reward) for reward in later} == prizes
    first, again, other = (scored(tmp_path, "--seed", seed)["returns"] for seed in (1, 1, 2))
    assert first == again != other
    assert {int(score) for score in first} <= prizes


def test_overrides_merge_at_every_depth(tmp_path):
    keys = {
        "env": f"{HABITS}.Shop",
        "env_config": {"till": {"price": 9, "tax": 1}, "a.b": {"c": 1}},
    }
    change = {"env_config": {"till": {"tax": 5}}}
    assert saved(tmp_path, evaluation_config=change, **keys) == 4
    assert scored(tmp_path, "--config", json.dumps(change))["mean"] == 4
    path = experiment_file(tmp_path, env=keys.pop("env"), config=keys)
    change["env_config"]["a.b"] = {"d": 2}
    (trial,) = json.loads(
        rllib("train", "file", path, "--dry-run", "-c", json.dumps(change)).stdout
    )
    assert trial["config"]["env_config"] == {
        "till": {"price": 9, "tax": 5},
        "a.b": {"c": 1, "d": 2},
    }


def test_relative_paths_lead_from_the_folder_of_the_run(tmp_path, monkeypatch):
    for name, price in (("home", 3), ("away", 50)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "price").write_text(str(price))
    monkeypatch.chdir(tmp_path / "home")
    saved(tmp_path / "agent", env=f"{HABITS}.Priced", env_config={"file": "price"})
    monkeypatch.chdir(tmp_path / "away")
    assert scored("../agent")["mean"] == 3
    assert scored("../agent", "--config", "{env_config: {file: price}}")["mean"] == 50
    (tmp_path / "home/price").unlink()
    assert f"led from {tmp_path / 'home'}" in rllib("evaluate", "../agent").stderr


def test_an_env_config_comes_back_as_it_was_or_is_asked_for(tmp_path):
    keys = {"offset": np.float32([0, 1]), "cells": {(0, 1): {2}}, "rule": lambda: 0}
    saved(tmp_path, env=Sign, env_config=keys)
    stored = load_agent(tmp_path).blueprint.env_config
    assert (stored["offset"].dtype, stored["cells"]) == (np.float32, keys["cells"])
    assert "env_config.rule was a" in rllib("evaluate", tmp_path).stderr
    assert scored(tmp_path, "--config", "{env_config: {rule: null}}")["mean"] == 1


@pytest.mark.parametrize(
    "keys",
    [
        {"num_envs_per_env_runner": 1, "licences": 1},
        {"num_envs_per_env_runner": 3},
        slow({"num_env_runners": 2}),
        slow({"num_env_runners": 1, "evaluation_num_env_runners": 2}),
    ],
    ids=str,
)
def test_each_live_copy_has_its_own_indices_and_is_closed(keys, tmp_path):
    env_config = {"folder": str(tmp_path), "licences": keys.get("licences", 99)}
    keys = {key: value for key, value in keys.items() if key != "licences"}
    keys |= {"env_config": env_config, "evaluation_interval": 1}
    with built(env=f"{HABITS}.Socket", **keys) as algorithm:
        results = [algorithm.train() for _ in range(2)]
        algorithm.save(tmp_path / "agent")
    assert [each["evaluation"]["env_runners"]["num_episodes"] for each in results] == [10, 10]
    assert results[-1]["fault_tolerance"]["num_remote_worker_restarts"] == 0
    fewest = {"env_config": {"licences": algorithm.settings.num_envs_per_env_runner}}
    assert len(scored(tmp_path / "agent", "--config", json.dumps(fewest))["returns"]) == 100
    assert not list(tmp_path.glob("port-*"))


def test_the_command_evaluates_on_one_thread(tmp_path, request):
    with built(env=f"{HABITS}.PaysInThreads") as algorithm:
        algorithm.save(tmp_path)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    assert scored(tmp_path, "--episodes", 2)["returns"] == [1, 1]
    assert torch.get_num_threads() == 2


def test_a_seed_gives_the_same_games_with_any_number_of_copies(tmp_path):
    loop, games = Loop(), []
    for copies in (1, 8, 20):
        loop.blueprint = replace(loop.blueprint, copies=copies)
        games.append(scored(loaded(loop, tmp_path).path, "--episodes", 30)["returns"])
    assert games[0] == games[1] == games[2] != games[0][:1] * 30


@pytest.mark.parametrize(
    "fault", [{"crashes_after": 5}, {"licences": 3}, {"wrappers": ["nowhere.Wrapper"]}], ids=str
)
def test_every_copy_is_closed_when_a_run_fails(fault, tmp_path):
    keys = fault if "wrappers" in fault else {}
    keys |= {"env_config": {"folder": str(tmp_path)} | ({} if keys else fault)}
    with pytest.raises((RuntimeError, ValueError)), built(env=f"{HABITS}.Socket", **keys) as run:
        run.train()
    assert not list(tmp_path.glob("port-*"))


@pytest.mark.slow
def test_a_slow_simulator_is_not_taken_for_a_hung_one():
    keys = {"env_config": {"pause": 0.1}, "num_env_runners": 1, "rollout_fragment_length": 10}
    keys |= {"sample_timeout_s": 2, "env_runner_restore_timeout_s": 6}
    with built(env=f"{HABITS}.Sign", min_sample_timesteps_per_iteration=1, **keys) as algorithm:
        result = algorithm.train()
    assert result["timers"]["runner_sample_s"] > 8
    assert result["fault_tolerance"]["num_remote_worker_restarts"] == 0


def test_a_film_of_what_draws_only_in_a_window_is_refused(tmp_path):
    loaded(Loop(env=f"{HABITS}.Windowed"), tmp_path)
    result = rllib("evaluate", tmp_path, "--video", tmp_path / "a.gif")
    assert (result.exit_code, "lack rgb_array" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "wrappers"),
    [
        ([], ["su_rllib.envs.PayAtGoal"]),
        (["--env", "MountainCar-v0"], ["su_rllib.envs.PayAtGoal"]),
        (["--env", "FrozenLake8x8-v1"], None),
        (["--set", "env=Acrobot-v1"], None),
        (["--set", "wrappers=[]"], None),
    ],
)
def test_a_wrapper_of_an_examples_task_goes_with_that_task(flags, wrappers):
    (trial,) = json.loads(rllib("example", "run", "su_mountain_car", "--dry-run", *flags).stdout)
    assert trial["config"].get("wrappers") == wrappers


def test_so_it_does_under_extends_while_the_users_own_stay(tmp_path):
    (path := tmp_path / "a.yaml").write_text(
        f"a: {{extends: su_mountain_car, wrappers: [{NORMALIZE}]}}\n"
        f"b: {{extends: su_mountain_car, wrappers: [{NORMALIZE}], env: Acrobot-v1}}"
    )
    trials = json.loads(rllib("train", "file", path, "--dry-run").stdout)
    assert [each["config"]["wrappers"] for each in trials] == [
        ["su_rllib.envs.PayAtGoal", NORMALIZE],
        [NORMALIZE],
    ]


@pytest.mark.parametrize(
    ("env", "observation", "message"),
    [
        ("CartPole-v1", [0, 0, np.nan, 0], "NaN or infinite"),
        ("CartPole-v1", [1e300] * 4, "NaN or infinite"),
        ("CartPole-v1", ["1"] * 4, "of numbers"),
        ("CartPole-v1", [1j] * 4, "of numbers"),
        ("CartPole-v1", None, "of numbers"),
        ("CartPole-v1", [0] * 5, "of shape"),
        ("FrozenLake-v1", -1, "states from 0 to 15"),
        ("FrozenLake-v1", [3, 16], "states from 0 to 15"),
        ("FrozenLake-v1", 1.5, "int64"),
        ("tests.toy_envs.Noise", [0, 256], "uint8"),
        ("Blackjack-v1", (40, 1, 0), "out of the range"),
        ("Blackjack-v1", (4.5, 1, 0), "out of the range"),
        ("Blackjack-v1", {"sum": 4}, "as the environment gives them"),
    ],
)
def test_an_agent_refuses_what_is_no_observation(env, observation, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        loaded(Loop(env=env), tmp_path).act(observation)


@pytest.mark.parametrize("make", [Signpost, lambda: gym.make("Blackjack-v1")])
@pytest.mark.parametrize("count", [1, 3])
def test_an_agent_takes_a_batch_as_a_vector_environment_gives_it(make, count, tmp_path):
    agent = loaded(Loop(env=lambda _: make()), tmp_path)
    batch, _ = gym.vector.SyncVectorEnv([make] * count).reset(seed=0)
    apart = [agent.q_values(make().reset(seed=seed)[0]) for seed in range(count)]
    np.testing.assert_allclose(agent.q_values(batch), apart, atol=1e-5)


@pytest.mark.slow
def test_rllibs_own_plays_the_right_actions_on_normalised_observations(tmp_path, train):
    config = {"env_config": {"offset": 900}, "num_env_runners": 0, "train_batch_size": 500}
    keys = {"run": "PPO", "env": f"{HABITS}.FromSeven", "wrappers": [NORMALIZE]}
    keys |= {"config": config | {"lr": 1e-3, "num_epochs": 5}, "stop": {"training_iteration": 3}}
    (path := tmp_path / "a.yaml").write_text(json.dumps({"a": keys}))
    assert "wrapped: NormalizeObservation" in train(path, "--storage-path", tmp_path).finish()
    (trial,) = trials_in(tmp_path)
    assert results_of(trial)[-1]["env_runners"]["episode_return_mean"] > 0.7
    assert "--trust" in rllib("evaluate", trial).stderr
    firsts = [scored(trial, "--trust", "--episodes", 1, "--seed", seed) for seed in range(8)]
    assert [each["mean"] for each in firsts] == [1] * 8
    assert "wrappers: NormalizeObservation" in firsts[0]["protocol"]["summary"]


@pytest.mark.slow
def test_a_resume_from_another_folder_reads_the_runs_own_files(tmp_path, train):
    for name, price in (("home", 3), ("away", 50)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "price").write_text(str(price))
    path = experiment_file(
        tmp_path, env=f"{HABITS}.Priced", config={"env_config": {"file": "price"}}
    )
    train(path, cwd=tmp_path / "home").finish()
    train(path, "--resume", "--set", "stop.timesteps_total=800", cwd=tmp_path / "away").finish()
    assert results_of(*trials_in(tmp_path))[-1]["env_runners"]["episode_return_max"] == 3
