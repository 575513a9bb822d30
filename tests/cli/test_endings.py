"""However the command is ended, it keeps its logs and the same command goes on."""

import csv
import json
import os
import random
import signal
import statistics
import subprocess
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest
from ray.tune import ExperimentAnalysis

from su_rllib import load_agent
from su_rllib.agent.checkpoint.folder import STATE, CheckpointError, verified_files
from tests.support import (
    FOREVER,
    PACED,
    experiment_file,
    results_of,
    rllib,
    saves,
    trials_in,
    wait_until,
)

pytestmark = pytest.mark.slow

BLOWS = {
    "SIGKILL": lambda command: command.process.kill(),
    "SIGKILL to every process": lambda command: command.signal_all(signal.SIGKILL),
    "SIGTERM": lambda command: command.signal_all(signal.SIGTERM),
    "SIGHUP": lambda command: os.killpg(command.process.pid, signal.SIGHUP),
    "SIGINT": lambda command: os.killpg(command.process.pid, signal.SIGINT),
}


def newest_whole(trial):
    for folder in sorted(trial.glob("checkpoint_*"), reverse=True):
        try:
            return json.loads(verified_files(folder)[STATE].read_bytes())["counters"]["steps"]
        except CheckpointError:
            continue
    return 0


def whole_lines(path):
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]


def logged(folder):
    return [result for trial in trials_in(folder) for result in results_of(trial)]


def is_rays_agent(process):
    """After a kill these idle for a minute. They write no results."""
    with suppress(psutil.NoSuchProcess):
        return "Agent" in process.name() or any("agent" in word for word in process.cmdline()[:3])
    return True


ENDINGS = int(os.environ.get("SU_RLLIB_ENDINGS", 10))


@pytest.mark.timeout(90 * ENDINGS)
@pytest.mark.both_drivers
def test_a_run_outlives_endings_at_random_moments(tmp_path, train):
    """About half of the endings come at any time in the start-up, and the rest in training."""
    config = {"min_sample_timesteps_per_iteration": 50}  # so that much of its time goes on saving
    config["episode_log"] = True
    path = experiment_file(
        tmp_path, config=config, stop=FOREVER, checkpoint_config={"checkpoint_interval_s": 0.2}
    )
    rng, tally, exits = random.Random(0), Counter(), []
    logs, saved, start_up = {}, 0, None
    for _ in range(ENDINGS):
        blow, early, share = rng.choice(list(BLOWS)), rng.random() < 0.5, rng.random()
        before, began = len(logged(tmp_path)), time.monotonic()
        command = train(path, "--resume")
        if not (early and start_up):
            command.until(lambda: len(logged(tmp_path)) > before)  # noqa: B023
            start_up, began = time.monotonic() - began, time.monotonic()
        moment = began + share * (start_up if early else 1.5)
        command.until(lambda: time.monotonic() >= moment)  # noqa: B023
        training, struck = len(logged(tmp_path)) > before, time.monotonic()
        BLOWS[blow](command)
        command.until(lambda: command.process.poll() is not None, timeout=60)  # noqa: B023
        exits += [time.monotonic() - struck] * ("KILL" not in blow)
        wait_until(lambda: all(map(is_rays_agent, command.survivors())))  # noqa: B023
        assert "KILL" in blow or not command.survivors()
        command.kill()

        (trial,) = trials_in(tmp_path)
        for name in ("result.json", "progress.csv"):
            content = whole_lines(trial / name)
            assert content.startswith(logs.get(name, b"")), (blow, name)
            logs[name] = content
        if new := results_of(trial)[before:]:
            first = new[0]
            assert first["timesteps_total"] - first["env_runners"]["num_env_steps_sampled"] == saved
            assert first["replay_size"] == min(2000, first["timesteps_total"])
        assert newest_whole(trial) >= saved
        saved = newest_whole(trial)
        if training and "KILL" not in blow:
            assert command.process.returncode == 128 + signal.Signals[blow], command.output
            assert saved == new[-1]["timesteps_total"], command.output
        if "KILL" not in blow:
            assert "Traceback" not in command.output, command.output
        (frame,) = ExperimentAnalysis(trial.parent).trial_dataframes.values()
        assert len(frame) == len(results_of(trial))
        tally[blow, "training" if training else "starting"] += 1

    train(path, "--resume", "--set", f"stop.timesteps_total={saved + 100}").finish()
    assert len(list(trial.glob("checkpoint_*"))) == 1
    assert not list(trial.parent.glob(".lock-*"))
    with (trial / "progress.csv").open() as table:
        rows = Counter(row["timesteps_total"] for row in csv.DictReader(table))
    assert rows <= Counter(str(result["timesteps_total"]) for result in results_of(trial))
    episodes = [json.loads(line) for line in (trial / "episodes.jsonl").read_text().splitlines()]
    games = results_of(trial)[-1]["env_runners"]["num_episodes_lifetime"]
    assert [each["episode"] for each in episodes] == [*range(1, games + 1)]
    assert all(early["step"] < late["step"] for early, late in pairwise(episodes))
    print(*sorted(tally.items()), sep="\n")
    print(f"{len(results_of(trial))} lines, {saved} steps; exits took at most {max(exits):.1f} s")
    print(f"and {statistics.median(exits):.1f} s in the median")


@pytest.mark.both_drivers
def test_a_closed_output_cuts_a_long_iteration_and_its_evaluation_short_and_saves(
    tmp_path, train, driver
):
    config = {"min_time_s_per_iteration": 3000, "num_env_runners": int(driver == "ray")}
    config |= {"evaluation_interval": 1, "evaluation_duration": 10**6}
    command = train(experiment_file(tmp_path, config=config, stop=FOREVER), stdout=subprocess.PIPE)
    command.until(lambda: b"started" in command.process.stdout.readline())
    command.process.stdout.close()  # as `| head` does
    command.finish(128 + signal.SIGPIPE)
    (trial,) = trials_in(tmp_path)
    (result,) = results_of(trial)
    assert load_agent(trial).steps == result["timesteps_total"] > 0
    assert result["evaluation"]["env_runners"]["num_episodes"] == 0
    assert not command.survivors()


@pytest.mark.both_drivers
def test_a_second_resume_is_refused_and_a_lost_claim_or_raylet_ends_the_first(
    tmp_path, train, driver
):
    keys = {"stop": FOREVER, "checkpoint_config": {"checkpoint_interval_s": 1}}
    path = experiment_file(tmp_path, config=PACED, **keys)
    command = train(path, "--resume", preexec_fn=lambda: signal.signal(1, signal.SIG_IGN))
    command.until(lambda: saves(tmp_path))
    second = rllib("train", "file", path, "--resume")
    assert second.exit_code == 2
    assert f"in use by process {command.process.pid} on {os.uname().nodename}" in second.stderr

    os.killpg(command.process.pid, signal.SIGHUP)  # under nohup
    lines = len(logged(tmp_path))
    command.until(lambda: len(logged(tmp_path)) > lines + 2)
    if driver == "local":
        next(trials_in(tmp_path)[0].parent.glob(".lock-*")).unlink()
        assert "another command has taken over" in command.finish(1, timeout=60)
        wait_until(lambda: not command.survivors())
        return
    next(
        each for each in psutil.Process(command.process.pid).children() if each.name() == "raylet"
    ).kill()
    assert "raylet has died" in command.finish(1, timeout=60)
    assert saves(tmp_path)[0]["status"] == "interrupted"
    assert not list(tmp_path.rglob(".lock-*"))
    wait_until(lambda: not command.survivors())


@pytest.mark.both_drivers
def test_a_trial_that_is_stuck_does_not_keep_a_signalled_command(tmp_path, train):
    config = PACED | {"env_config": {"flag": str(flag := tmp_path / "flag"), "pause": 3000}}
    keys = {"env": "tests.toy_envs.Stalling", "checkpoint_config": {"checkpoint_interval_s": 0.1}}
    command = train(
        experiment_file(tmp_path, config=config, stop=FOREVER, **keys), "--stop-timeout", 1
    )
    command.until(lambda: saves(tmp_path))
    flag.touch()
    command.until(flag.with_suffix(".seen").exists)
    command.signal_all(signal.SIGTERM)
    output = command.finish(128 + signal.SIGTERM, timeout=60)
    assert "--stop-timeout" in output
    assert f"checkpoint: {load_agent(tmp_path / 'results').path}" in output
    wait_until(lambda: not command.survivors())
