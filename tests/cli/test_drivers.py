"""The local driver, Tune and `su_rllib.train` are three ways to one run."""

import json
import os
import signal
import subprocess
import sys
import threading

import gymnasium as gym
import pytest
from ray.rllib.algorithms import Algorithm
from ray.tune import ExperimentAnalysis

import su_rllib
from su_rllib import load_agent
from su_rllib.agent.checkpoint.folder import REPLAY, TRAINER, WEIGHTS, verified_files
from su_rllib.nested import leaves
from tests.support import FOREVER, SMALL, experiment_file, results_of, rllib, trials_in
from tests.users_classes import Plain

BRIEF = {"timesteps_total": 400}
EVALUATING = {"evaluation_interval": 1, "evaluation_duration": 2, "episode_log": True}
AT_THE_END = {"evaluation_at_end": True, "evaluation_interval": None}
AT_THE_END |= {"evaluation_config": {"epsilon": 0.5}}


def learnt(folder):
    files = verified_files(load_agent(folder).path)
    return [files[name].read_bytes() for name in (WEIGHTS, TRAINER, REPLAY)]


def layout(folder):
    (trial,) = trials_in(folder)
    names = {str(file.relative_to(trial)).partition(".tfevents")[0] for file in trial.rglob("*")}
    return names, [dict(leaves(result)).keys() for result in results_of(trial)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "keys"), [("SU", EVALUATING), ("tests.users_classes.Plain", EVALUATING | AT_THE_END)]
)
def test_every_driver_gives_the_same_bits_and_resumes_the_others_run(tmp_path, train, run, keys):
    path = experiment_file(tmp_path, "default", keys, run=run)

    def go(driver, folder, steps):
        stop, folder = {"timesteps_total": steps}, tmp_path / folder
        if driver == "python":
            su_rllib.train("CartPole-v1", run, stop, folder, resume=True, **SMALL, **keys)
        else:
            flags = "--driver", driver, "--storage-path", folder, "--stop", json.dumps(stop)
            train(path, "--resume", *flags).finish()
        (trial,) = trials_in(folder)
        games = results_of(trial)[-1]["evaluation"]["env_runners"]
        assert games["num_episodes"] == 2
        return learnt(folder), layout(folder), (trial / "episodes.jsonl").read_text(), games

    drivers = ("local", "ray", "python") if run == "SU" else ("local", "ray")
    for steps, folders in ((400, drivers), (900, (*drivers[1:], drivers[0]))):
        first, *others = (go(*pair, steps) for pair in zip(drivers, folders, strict=True))
        assert others == [first] * len(others)
    assert load_agent(tmp_path / "ray").steps >= 900


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_seeds_fill_the_cores_with_no_ray_and_tune_can_read_their_folder(tmp_path, train):
    config = {"seed": {"grid_search": [1, 2, 3]}}
    command = train(experiment_file(tmp_path, config=config), "--ray-num-cpus", 2)
    names = set()
    command.until(
        lambda: names.update(map(name_of, command.seen)) or ": finished" in command.output
    )
    assert "3 trials, 2 at a time" in command.finish()
    assert "raylet" not in names
    assert not command.survivors()

    analysis = ExperimentAnalysis(tmp_path / "results/trial", default_mode="max")
    scores = {each: results_of(each)[-1]["episode_reward_mean"] for each in trials_in(tmp_path)}
    best = analysis.get_best_trial("env_runners/episode_return_mean")
    assert best.path == str(max(scores, key=scores.get))
    assert sorted(each["seed"] for each in analysis.get_all_configs().values()) == [1, 2, 3]
    restored = Algorithm.from_checkpoint(analysis.get_last_checkpoint(best))
    assert restored.settings.seed == best.config["seed"]
    assert restored.trainer.counters.steps == best.last_result["timesteps_total"]
    restored.stop()


def name_of(process):
    return process.is_running() and process.as_dict(["name"])["name"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"config": {"num_env_runners": 1}}, "config.num_env_runners needs Ray"),
        ({"scheduler": {"grace_period": 100}}, "`scheduler` needs Ray"),
    ],
)
def test_the_local_driver_refuses_what_needs_ray(tmp_path, keys, cause):
    result = rllib("train", "file", experiment_file(tmp_path, **keys), "--driver", "local")
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_train_never_imports_ray_and_writes_nothing_unasked(tmp_path):
    script = f"""
import sys, su_rllib
trained = su_rllib.train("CartPole-v1", stop={BRIEF}, **{SMALL})
assert trained.agent.act([0, 0, 0, 0]) in (0, 1) and trained.folder is None
assert trained.agent.steps == trained.results[-1]["timesteps_total"] >= 400
assert "ray" not in sys.modules
"""
    env = os.environ | {"HOME": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True)
    assert run.returncode == 0, run.stderr
    assert b"step 4" in run.stdout
    assert not list(tmp_path.rglob("*.json"))


def test_train_takes_a_function_and_a_class_and_refuses_as_a_file_does():
    def brief(_):
        return gym.make("CartPole-v1", max_episode_steps=3)

    agent, results, _ = su_rllib.train(brief, Plain, BRIEF, **SMALL)
    assert (results[-1]["episode_reward_mean"], type(agent.method)) == (3, Plain)
    with pytest.raises(ValueError, match="did you mean feature_dim"):
        su_rllib.train("CartPole-v1", feature_dims=3)
    with pytest.raises(ValueError, match="needs Ray"):
        su_rllib.train("CartPole-v1", num_env_runners=1)


@pytest.mark.parametrize("stored", [False, True])
def test_ctrl_c_returns_what_was_learnt(tmp_path, stored):
    class Interrupting(gym.Wrapper):
        steps = 0

        def step(self, action):
            Interrupting.steps += 1
            if Interrupting.steps == 800:
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

    handler = signal.getsignal(signal.SIGINT)
    agent, results, folder = su_rllib.train(
        lambda _: Interrupting(gym.make("CartPole-v1")),
        "SU",
        FOREVER,
        tmp_path if stored else None,
        **SMALL,
    )
    assert 400 < agent.steps == results[-1]["timesteps_total"] < 810
    assert signal.getsignal(signal.SIGINT) == handler
    if stored:
        assert (load_agent(folder).q_values([0.1] * 4) == agent.q_values([0.1] * 4)).all()
        assert json.loads((folder / "run.json").read_text())["status"] == "interrupted"


def test_an_evaluation_at_the_end_is_made_once_and_survives_ctrl_c(tmp_path):
    class Interrupting(gym.Wrapper):
        armed = True

        def step(self, action):
            if Interrupting.armed:
                Interrupting.armed = False
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

    def make(config):
        return (Interrupting if config.get("evaluated") else gym.Wrapper)(gym.make("CartPole-v1"))

    def train():
        keys = {"evaluation_at_end": True, "evaluation_config": {"env_config": {"evaluated": 1}}}
        agent, results, folder = su_rllib.train(make, "SU", BRIEF, tmp_path, True, **SMALL | keys)
        games = [each["evaluation"]["env_runners"]["num_episodes"] for each in results]
        return agent.steps, games, json.loads((folder / "run.json").read_text())["status"]

    steps, games, status = train()
    assert (steps >= 400, set(games), status) == (True, {0}, "interrupted")
    assert train() == (steps, [10], "finished")
    assert train() == (steps, [], "finished")


@pytest.mark.slow
def test_the_last_lines_give_the_final_evaluation(tmp_path, train):
    path = experiment_file(tmp_path, config={"evaluation_at_end": True})
    shown = train(path).finish().rpartition(", evaluation ")[2].split()[0]
    (trial,) = trials_in(tmp_path)
    games = results_of(trial)[-1]["evaluation"]["env_runners"]
    assert float(shown) == pytest.approx(games["episode_return_mean"])


def test_another_stop_rule_ends_a_run_without_its_final_evaluation(capsys):
    trained = su_rllib.train("CartPole-v1", stop={"training_iteration": 1}, evaluation_at_end=True)
    (result,) = trained.results
    assert result["evaluation"]["env_runners"]["num_episodes"] == 0
    assert "evaluation_at_end never evaluates" in capsys.readouterr().err


def test_a_stop_rule_cannot_wait_for_a_final_evaluation_that_never_comes():
    stop = {"evaluation/env_runners/episode_return_mean": 100}
    with pytest.raises(ValueError, match="evaluation_at_end never evaluates"):
        su_rllib.train("CartPole-v1", stop=stop, evaluation_at_end=True)


@pytest.mark.parametrize("explore", [False, True])
def test_an_evaluation_takes_its_own_epsilon(explore):
    def games(epsilon):
        keys = SMALL | {"evaluation_config": {"epsilon": epsilon, "explore": explore}}
        keys |= {"evaluation_at_end": True, "evaluation_duration": 40, "break_loops": False}
        stop = {"timesteps_total": 1}
        results = su_rllib.train("CartPole-v1", "DoubleDQN", stop, **keys).results
        return results[-1]["evaluation"]["env_runners"]["episode_len_mean"]

    assert games(0) < 12 < 17 < games(1) < 28  # a new network keeps to one action; chance lasts 22


def test_train_works_outside_the_main_thread():
    trained = []
    thread = threading.Thread(
        target=lambda: trained.append(su_rllib.train("CartPole-v1", stop=BRIEF, **SMALL))
    )
    thread.start()
    thread.join()
    assert trained[0].agent.steps >= 400
