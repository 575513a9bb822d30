"""What several test modules build or run."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil
import pytest
import torch
from typer.testing import CliRunner

from su_rllib import load_agent
from su_rllib.agent.actor import task_of
from su_rllib.agent.checkpoint.trainer_state import save_trainer
from su_rllib.cli.app import app
from su_rllib.config.settings import defaults_for
from su_rllib.core.torsos import ImageTorso
from su_rllib.core.transitions import Transitions
from su_rllib.envs.source import EnvSource
from su_rllib.run.run import Run
from su_rllib.testing import loop

ROOT = Path(__file__).parents[1]
whole_state = loop.whole_state
EXAMPLES = ROOT / "tuned_examples"
SMALL = {
    "hiddens": [16],
    "lr": 1e-3,
    "train_batch_size": 32,
    "training_intensity": 8,
    "num_steps_sampled_before_learning_starts": 100,
    "target_network_update_freq": 200,
    "replay_buffer_config": {"capacity": 2000},
    "min_sample_timesteps_per_iteration": 200,
    "seed": 0,
}
"""A config that trains in moments."""

FOREVER = {"timesteps_total": 10**9}
EVERY_ITERATION = {"checkpoint_frequency": 1, "num_to_keep": 2}
PACED = {"min_time_s_per_iteration": 0.5}

SMALL_IMAGE_NETWORK = {
    "conv_filters": [[4, 3, 3], [4, 4, 2]],
    "layer_norm": True,
    "normalize_observations": True,
    "num_steps_sampled_before_learning_starts": 20,
    "n_step": 3,
    "lr": [[0, 1e-3], [1000, 1e-4]],
}
"""Keys that `su_atari_small` adds to the paper's network and targets."""

VARIANTS = {
    "SU": ("SU", {"feature_dim": 16}),
    "SU-double": ("SU", {"feature_dim": 16, "double_q": True}),
    "SU-novelty": ("SU", {"feature_dim": 16, "novelty": 1}),
    "DoubleDQN": ("DoubleDQN", {"epsilon_timesteps": 500}),
    "Bootstrap": ("BootstrapDQN", {"ensemble_size": 3, "epsilon_timesteps": 500}),
    "Bootstrap+Prior": (
        "BootstrapDQN",
        {"ensemble_size": 3, "prior_scale": 1, "mask_probability": 0.5, "epsilon_timesteps": 500},
    ),
    "BDQN": ("BDQN", {"refit_interval": 100, "resample_interval": 5, "prior_variance": 1}),
    "UBE": ("UBE", {"uncertainty_scale": 1}),
    "UBE-n-step": ("UBE", {"uncertainty_scale": 1, "uncertainty_n_step": 5}),
    "EzGreedy": ("EzGreedyDQN", {"epsilon_timesteps": 500}),
    "Noisy": ("NoisyDQN", {}),
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def quickly(cases, quick):
    """The cases of a sweep, of which only those in `quick` are in the quick run."""
    return [
        case if case in quick else slow(*case if isinstance(case, tuple) else [case])
        for case in cases
    ]


class Loop(Run):
    """A run that goes a round at a time."""

    def __init__(self, variant="SU", env="CartPole-v1", seed=0, stack=None, device="cpu", **keys):
        run, own = VARIANTS.get(variant, (variant, {}))
        source = env if isinstance(env, EnvSource) else EnvSource(env, {}, stack)
        self.gpu, keys = device, own | keys | {"num_gpus_per_learner": int(device != "cpu")}
        super().__init__(loop.quick_plan(run, source, keys, seed))
        self.method, self.acting = self.trainer.method, self.players.player.explorer.method

    @cached_property
    def blueprint(self):
        return super().blueprint

    @cached_property
    def envs(self):
        return self.plan.source.build(4)

    def play(self, length=10):
        players = self.players
        players.take_weights(self.method)
        stream = players.player.actor and players.player.actor.stream
        request = players._request(stream, self.trainer.counters.steps, 0)
        return players.player.collect(request, length).fragment

    def run(self, rounds, length=10):
        for _ in range(rounds):
            self.trainer.learn([self.play(length)])
        return self

    def in_bfloat16(self, on):
        for module in (*self.method.modules(), *self.trainer.target.modules()):
            if isinstance(module, ImageTorso):
                module.use_bfloat16 = on
        return self


def batch_of(observations, actions, rewards, discounts, next_observations):
    columns = (observations, actions, rewards, discounts, next_observations, range(len(actions)))
    return Transitions(*(torch.tensor(list(column)) for column in columns))


def need(what, found):
    """CI may skip nothing but the GPU's tests, and those of files that a clone lacks."""
    if not found:
        (pytest.fail if os.environ.get("SU_RLLIB_SKIP_NOTHING") else pytest.skip)(f"needs {what}")
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def program(name):
    return need(name, shutil.which(name))


def shared(*parts):
    if not (folder := os.environ.get("SU_RLLIB_SHARED")):
        pytest.skip(f"needs {'/'.join(parts)} from SU_RLLIB_SHARED")
    return Path(folder, *parts)


def rllib(*arguments):
    """The command in this process, for whatever starts no Ray."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def scored(path, *flags):
    with tempfile.TemporaryDirectory() as folder:
        result = rllib("evaluate", path, "--json", file := Path(folder, "score.json"), *flags)
        assert result.exit_code == 0, result.stderr
        return json.loads(file.read_text())


def experiment_file(folder, name="trial", config=None, **keys):
    experiment = {"run": "SU", "env": "CartPole-v1", "stop": {"timesteps_total": 400}} | keys
    experiment = {"storage_path": str(folder / "results")} | experiment
    experiment["config"] = SMALL | (config or {})
    (path := folder / "experiment.yaml").write_text(json.dumps({name: experiment}))
    return path


def as_in_a_terminal():
    """The suite itself may be running under nohup, or in a script's background."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


class Command:
    """The command as a process of its own."""

    def __init__(self, *arguments, log, program=(sys.executable, "-m", "su_rllib"), **options):
        self.log, self.seen = log, set()
        with log.open("w") as output:
            self.process = psutil.Popen(
                [*program, *map(str, arguments)],
                start_new_session=True,
                **{"stdout": output, "stderr": subprocess.STDOUT, "preexec_fn": as_in_a_terminal}
                | options,
            )

    @property
    def output(self):
        return self.log.read_text()

    def until(self, condition, timeout=300):
        deadline = time.monotonic() + timeout
        while True:
            running = self.process.poll() is None
            with suppress(psutil.NoSuchProcess):
                self.seen |= set(self.process.children(recursive=True))
            if found := condition():
                return found
            if not running or time.monotonic() > deadline:
                self.kill()
                pytest.fail(f"waited in vain; the output was:\n{self.output}")
            time.sleep(0.1)

    def finish(self, status=0, timeout=600):
        self.until(lambda: self.process.poll() is not None, timeout)
        assert self.process.returncode == status, self.output
        return self.output

    def signal_all(self, number):
        """As Slurm does: each process of the job, whatever its group."""
        for each in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.send_signal(number)

    def survivors(self):
        return [each for each in self.seen if is_alive(each)]

    def kill(self):
        for each in (self.process, *self.seen):
            if each.is_running():
                try:
                    each.kill()
                except psutil.NoSuchProcess:
                    continue
        self.process.wait()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != "zombie"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def saves(folder, count=1):
    """Each trial's record, once all of `count` trials have a checkpoint."""
    records = [json.loads((trial / "run.json").read_text()) for trial in trials_in(folder)]
    return sum(bool(record["checkpoints"]) for record in records) == count and records


def results_of(trial):
    """The whole lines of a trial's result.json."""
    log = trial / "result.json"
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def trials_in(folder):
    """A live run removes folders as it saves, and `rglob` raises on one that has just gone."""
    return sorted(Path(name) for name, _, files in os.walk(folder) if "run.json" in files)


def with_defaults(run, env, steps, env_config=None, seed=0, **keys):
    """A loop with the defaults that suit the task, as a run of that many steps would get."""
    source = EnvSource(env, env_config or {})
    return Loop(run, source, seed, **suited(run, source, steps, **keys))


def suited(run, source, steps, **keys):
    return defaults_for(run, task_of(source.build(1)), keys, steps) | keys


def loaded(trained, folder):
    save_trainer(trained.trainer, trained.blueprint, folder, {}, replay=False)
    return load_agent(folder)
