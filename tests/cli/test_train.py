"""The command from end to end, as processes."""

import csv
import json
import os
import shlex
import signal

import pytest
from ruamel.yaml import YAML

from su_rllib import load_agent
from su_rllib.analysis.keys import STEPS
from su_rllib.analysis.results import find_trials
from tests.support import (
    EVERY_ITERATION,
    EXAMPLES,
    FOREVER,
    PACED,
    ROOT,
    experiment_file,
    results_of,
    rllib,
    saves,
    shared,
    trials_in,
)


def wandb_history(folder):
    """(run id, group, config, logged steps) of each offline wandb session, oldest first."""
    from wandb.proto.wandb_internal_pb2 import Record

    sessions = []
    for path in sorted(folder.rglob("offline-run-*/*.wandb")):
        content, position, records = path.read_bytes(), 7, [b""]
        while position + 7 <= len(content):  # LevelDB's log format, in blocks of 32 KiB
            if (left := -position % 32768) and left < 7:
                position += left
            size, kind = (
                int.from_bytes(content[position + 4 : position + 6], "little"),
                content[position + 6],
            )
            records[-1] += content[position + 7 : position + 7 + size]
            records += [b""] * (kind in (1, 4))
            position += 7 + size
        parsed = [Record.FromString(record) for record in records]
        run = next(record.run for record in parsed if record.HasField("run"))
        items = [item for record in parsed for item in record.history.item]
        steps = [int(i.value_json) for i in items if "timesteps_total" in (i.key, *i.nested_key)]
        sessions.append(
            (run.run_id, run.run_group, {i.key: i.value_json for i in run.config.update}, steps)
        )
    return sessions


@pytest.mark.slow
@pytest.mark.both_drivers
def test_resume_starts_then_extends_then_does_nothing(tmp_path, train):
    path = experiment_file(tmp_path, checkpoint_config=EVERY_ITERATION, wandb={"project": "p"})
    secret = {"env": os.environ | {"WANDB_API_KEY": "k" * 40}}
    output = train(path, "--resume", **secret).finish()
    for expected in ("device:  cpu", "runners: 0", "replay:  2,000 steps", "frames/s", "score"):
        assert expected in output
    assert not any(noise in output.lower() for noise in ("warn", "deprecat", "leak", "error"))
    (trial,) = trials_in(tmp_path)
    assert f"checkpoint: {load_agent(trial).path}" in output

    longer = (path, "--resume", "--stop", '{"timesteps_total": 1000}')
    assert "resuming from" in train(*longer, "--set", "config.lr=1e-4", **secret).finish()
    assert "Nothing to do" in rllib("train", "file", *longer).stdout
    assert trials_in(tmp_path) == [trial]
    results = results_of(trial)
    steps = [result["timesteps_total"] for result in results]
    assert steps == sorted(set(steps))
    assert [result["training_iteration"] for result in results] == list(range(1, len(steps) + 1))
    assert [result["replay_size"] for result in results] == steps
    with (trial / "progress.csv").open() as table:
        assert [int(row["timesteps_total"]) for row in csv.DictReader(table)] == steps
    older, newest = sorted(trial.glob("checkpoint_*"))
    assert (len([*older.rglob("replay.zst")]), len([*newest.rglob("replay.zst")])) == (0, 1)
    assert load_agent(older).steps == steps[-2]
    assert list(trial.glob("events.out.tfevents.*"))

    first, second = wandb_history(tmp_path)
    assert first[:2] == second[:2] == (results[0]["trial_id"], "trial")
    assert (first[2]["feature_dim"], second[2]["lr"]) == ("16", "0.0001")
    assert first[3] + second[3] == steps
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"k" * 40 in file.read_bytes() for file in files)


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.both_drivers
def test_a_signal_saves_every_trial_and_leaves_no_process(tmp_path, train, blow):
    config = PACED | {"seed": {"grid_search": [1, 2, 3]}}
    path = experiment_file(
        tmp_path, config=config, stop=FOREVER, checkpoint_config={"checkpoint_at_end": False}
    )
    command = train(path, "--ray-num-cpus", 2)
    command.until(
        lambda: (
            len({line.split(":")[0] for line in command.output.splitlines() if ": step" in line})
            == 2
        )
    )
    (os.killpg if blow == signal.SIGINT else os.kill)(
        command.process.pid, blow
    )  # as a terminal does
    assert f"{path} --ray-num-cpus 2 --resume" in command.finish(128 + blow)
    assert not command.survivors()
    reached = [results_of(trial)[-1]["timesteps_total"] for trial in trials_in(tmp_path)]
    assert [load_agent(trial).steps for trial in trials_in(tmp_path)] == reached
    if blow == signal.SIGINT:
        train(path, "--resume", "--set", f"stop.timesteps_total={max(reached) + 100}").finish()
        starts = [trial.record["starts"] for trial in find_trials([tmp_path])]
        assert sorted(starts) == sorted([[0], *([0, steps] for steps in reached)])


@pytest.mark.slow
@pytest.mark.both_drivers
def test_a_dead_learner_restarts_and_a_killed_command_resumes(tmp_path, train):
    path = experiment_file(tmp_path, config=PACED, stop=FOREVER, checkpoint_config=EVERY_ITERATION)
    command = train(path)
    command.until(lambda: saves(tmp_path))
    (trial,) = trials_in(tmp_path)
    learner = command.until(lambda: results_of(trial))[0]["pid"]
    assert learner in {process.pid for process in command.seen}
    os.kill(learner, signal.SIGKILL)
    restarted = command.until(lambda: [r for r in results_of(trial) if r["pid"] != learner])[0]
    assert restarted["training_iteration"] > 1
    command.kill()

    saved = load_agent(trial).steps
    train(path, "--resume", "--set", f"stop.timesteps_total={saved + 500}").finish()
    (read,) = find_trials([tmp_path])
    assert read.status == "finished, resumed 2×"
    assert read.frames[-1] >= saved + 500
    last = results_of(trial)[-1]
    assert last["num_updates_lifetime"] == (last["timesteps_total"] - 100) // 4


@pytest.mark.slow
@pytest.mark.both_drivers
def test_a_run_goes_on_from_a_checkpoint_or_starts_with_its_weights(tmp_path, train):
    (checkpoint,) = (ROOT / "tests/fixtures/format_1").glob("SU_*/checkpoint_000000")
    (tiny,) = YAML().load(checkpoint.parents[1] / "tiny.yaml").values()
    old = load_agent(checkpoint)
    config = tiny["config"] | {"num_steps_sampled_before_learning_starts": 10**6}
    tiny |= {"config": config, "stop": {"timesteps_total": old.steps + 1}}
    experiments = {
        "whole": tiny | {"restore": str(checkpoint)},
        "weights": tiny | {"restore_weights": str(checkpoint), "env": "CartPole-v0"},
    }
    (path := tmp_path / "both.yaml").write_text(json.dumps(experiments))
    train(path, "--storage-path", tmp_path).finish()
    for name, start in (("whole", old.steps), ("weights", 0)):
        (trial,) = trials_in(tmp_path / name)
        first, agent = results_of(trial)[0], load_agent(trial)
        assert first["timesteps_total"] - first["env_runners"]["num_env_steps_sampled"] == start
        assert first["replay_size"] == first["timesteps_total"]
        assert (agent.q_values([0.1] * 4) == old.q_values([0.1] * 4)).all()  # still warming up
        assert (agent.covariance() == old.covariance()).all() == (name == "whole")
    assert checkpoint.exists()


@pytest.mark.slow
@pytest.mark.both_drivers
def test_the_best_checkpoints_and_the_newest_are_kept_across_a_resume(tmp_path, train):
    saves = {"checkpoint_frequency": 1, "num_to_keep": 2}
    saves["checkpoint_score_attribute"] = "min-timesteps_total"
    path = experiment_file(tmp_path, checkpoint_config=saves, stop={"training_iteration": 3})
    train(path).finish()
    evaluating = ("--set", "config.evaluation_interval=1", "--set", "config.evaluation_duration=3")
    train(path, "--resume", "--set", "stop.training_iteration=5", *evaluating).finish()
    (trial,) = trials_in(tmp_path)
    steps = [result["timesteps_total"] for result in results_of(trial)]
    kept = [load_agent(folder).steps for folder in sorted(trial.glob("checkpoint_*"))]
    assert kept == [steps[0], steps[1], steps[4]]
    with (trial / "progress.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [int(row["timesteps_total"]) for row in rows] == steps
    assert [row["evaluation/env_runners/num_episodes"] for row in rows] == ["", "", "", "3", "3"]


@pytest.mark.slow
@pytest.mark.both_drivers
def test_an_environment_that_always_raises_fails_with_its_own_traceback(tmp_path, train, driver):
    config = {"env_config": {"fault": "raise"}, "num_env_runners": int(driver == "ray")}
    output = train(experiment_file(tmp_path, config=config, env="tests.toy_envs.Faulty")).finish(1)
    assert 'toy_envs.py", line' in output.partition(": failed")[2]
    assert "the joystick is on fire" in output
    assert "being restarted" not in output


@pytest.mark.slow
def test_a_search_outlives_a_failed_trial_and_writes_its_winner(tmp_path, train):
    candidates = [{"env_config": {"fault": "reward"}}, {"env_config": {"fault": None}, "lr": 0.01}]
    keys = {"env": "tests.toy_envs.Faulty", "candidates": candidates, "wandb": {"project": "p"}}
    output = train(experiment_file(tmp_path, scheduler={"grace_period": 200}, **keys)).finish(1)
    assert "a reward that is NaN or infinite" in output
    assert [trial.status for trial in find_trials([tmp_path])] == ["failed", "finished"]
    assert [bool(steps) for *_, steps in sorted(wandb_history(tmp_path))] == [False, True]
    (best,) = json.loads(
        rllib("train", "file", tmp_path / "results/trial/best.yaml", "--dry-run").stdout
    )
    assert best["config"]["env_config"] == {"fault": None}


@pytest.mark.slow
def test_asha_stops_a_live_trial_that_is_behind(tmp_path, train):
    # Neither learns. Random pushes keep the pole up for longer than an untrained network's.
    candidates = [{"initial_epsilon": epsilon, "final_epsilon": epsilon} for epsilon in (1, 0)]
    keys = {"candidates": candidates, "max_concurrent_trials": 1, "stop": {"timesteps_total": 1500}}
    keys |= {"run": "DoubleDQN", "config": {"lr": 1e-12}, "scheduler": {"grace_period": 400}}
    train(experiment_file(tmp_path, **keys)).finish()
    ahead, behind = find_trials([tmp_path])
    assert (ahead.status, ahead.scores[-1] > behind.scores[-1]) == ("finished", True)
    assert behind.status == "stopped early"
    assert behind.frames[-2] < 400 <= behind.frames[-1] < 1500 <= ahead.frames[-1]


@pytest.mark.slow
def test_stock_dqn_trains_from_rays_old_example_and_resumes(tmp_path, train):
    path = shared("experiment-files", "ray-cartpole-dqn.yaml")
    train(path, "--storage-path", tmp_path, "--set", "stop.timesteps_total=2000").finish()
    last = results_of(trials_in(tmp_path)[0])[-1]
    assert last["config"]["n_step"] == 3
    assert last["learners"]["default_policy"]["total_loss"] > 0
    longer = ("--set", f"stop.training_iteration={last['training_iteration'] + 1}", "--resume")
    assert "saves no replay" in train(path, "--storage-path", tmp_path, *longer).finish()
    (trial,) = trials_in(tmp_path)
    *_, before, resumed = results_of(trial)
    assert before["timestamp"] == last["timestamp"]
    assert resumed["training_iteration"] == last["training_iteration"] + 1
    assert resumed[STEPS] > last[STEPS]
    assert len(list(trial.glob("checkpoint_*"))) == 2  # the end of each launch


@pytest.mark.slow
def test_su_cartpole_reaches_195(tmp_path, train):
    train(
        EXAMPLES / "su_cartpole.yaml", "--storage-path", tmp_path, "--set", "config.seed=0"
    ).finish()
    assert results_of(trials_in(tmp_path)[0])[-1]["episode_reward_mean"] >= 195


@pytest.mark.slow
def test_the_small_atari_example_ends_by_saying_how_to_watch_it(tmp_path, train, monkeypatch):
    flags = ("--storage-path", tmp_path / "my results", "--stop", "{num_updates_lifetime: 1}")
    flags += ("--set", "config.num_env_runners=1")
    output = train(EXAMPLES / "su_atari_small.yaml", *flags, "--ray-num-cpus", 2).finish()
    assert "runners: 1, each with 16 environments" in output
    assert "object store" not in output
    program, *arguments = shlex.split(output.splitlines()[-1].removeprefix("To watch it play: "))
    monkeypatch.chdir(tmp_path)
    watched = rllib(*arguments, "--video-steps", 20)
    assert (program, watched.exit_code) == ("rllib", 0)
    assert "screen_size 42" in watched.stdout
    assert (tmp_path / "pong.mp4").stat().st_size > 5000


@pytest.mark.slow
def test_train_evaluate_export_and_report_on_atari_from_the_wheel(tmp_path, installed):
    def run(line):
        return installed(line, tmp_path).finish()

    output = run(
        "example run su_atari --env breakout --storage-path results "
        "--set stop.timesteps_total=4300 --set config.learning_starts=4096 "
        "--set config.buffer_size=1e4 --set config.num_envs_per_worker=8"
    )
    assert "the paper's protocol" in output
    assert "leak" not in output
    assert results_of(trials_in(tmp_path)[0])[-1]["num_updates_lifetime"] == 64

    evaluate = "--episodes 3 --epsilon 0.5 --seed 4"
    assert "human-normalised" in run(
        f"evaluate results/su_atari {evaluate} --json a.json --save --video v.mp4"
    )
    run("export results/su_atari --out agent.onnx")
    run(f"evaluate agent.onnx {evaluate} --json b.json")
    ours, exported = (json.loads((tmp_path / name).read_text()) for name in ("a.json", "b.json"))
    assert ours == exported
    assert (tmp_path / "v.mp4").stat().st_size > 10_000
    run("report results --score final --out report")
    with (tmp_path / "report/scores.csv").open() as table:
        (row,) = csv.DictReader(table)
    assert (row["game"], float(row["score"])) == ("breakout", pytest.approx(ours["mean"], abs=1e-5))
