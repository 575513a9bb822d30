import os

import pytest

from su_rllib.agent.gpus import only_gpu
from su_rllib.config import machine
from su_rllib.config.check_experiment import plan
from su_rllib.config.files import examples, read_experiments
from su_rllib.config.findings import Findings
from su_rllib.config.machine import Machine, resolve_auto
from su_rllib.config.sizing import with_resources
from tests.support import rllib


@pytest.mark.parametrize(
    ("cpus", "gpus", "at_once", "expected"),
    [
        (2, 0, 1, (0, 0, 2)),
        (16, 0, 1, (0, 2, 14)),
        (16, 1, 1, (1, 15, 1)),
        (16, 1, 4, (0.25, 3, 1)),
        (64, 2, 5, (0.33, 11, 1)),
        (2, 0, 2, (0, 0, 1)),
    ],
)
def test_auto_fills_a_trials_share_of_the_machine(cpus, gpus, at_once, expected):
    keys = ("num_gpus_per_learner", "num_env_runners", "num_cpus_for_main_process")
    resolved = resolve_auto(
        dict.fromkeys(keys, "auto"), Machine(cpus, gpus, 1, cpus), True, at_once
    )
    assert tuple(resolved.values()) == expected


@pytest.mark.parametrize(
    ("example", "cpus", "expected"),
    [
        ("su_atari", 2, (0, 2)),
        ("su_atari_fast", 16, (2, 14)),
        ("su_atari_small", 1, (0, 1)),
        ("su_atari_small", 2, (0, 2)),
        ("su_atari_small", 4, (1, 3)),
        ("su_atari_small", 8, (2, 6)),
    ],
)
def test_a_small_network_leaves_more_cores_to_the_runners(example, cpus, expected):
    findings = Findings(example)
    auto = [("config.num_env_runners", "auto")]
    (experiment,) = plan(read_experiments(examples()[example], findings), auto, findings)
    config = with_resources(experiment.trials[0], Machine(cpus, 0, 1, cpus), 1).config
    assert (config["num_env_runners"], config["num_cpus_for_main_process"]) == expected


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": [["max", "100000"], ["150000", "100000"]]}, 1),
        ({"cpu.cfs_quota_us": [["50000"]], "cpu.cfs_period_us": [["100000"]]}, 1),
        ({"cpu.cfs_quota_us": [["-1"]], "cpu.cfs_period_us": [["100000"]]}, None),
    ],
)
def test_a_containers_share_of_the_cores_counts(files, cpus, monkeypatch):
    monkeypatch.setattr(machine, "cgroup_values", lambda _, name: files.get(name, []))
    assert Machine.local().cpus == (cpus or len(os.sched_getaffinity(0)))


@pytest.mark.parametrize(
    "job",
    [
        {"MEM_PER_NODE": 3000},
        {"MEM_PER_CPU": 750, "CPUS_ON_NODE": 4},
        {"MEM_PER_GPU": 1500, "GPUS_ON_NODE": 2, "MEM_PER_NODE": 0},
    ],
    ids=str,
)
def test_a_replay_that_outgrows_a_slurm_job_is_refused_at_once(job, monkeypatch, tmp_path):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert Machine.local().memory_bytes == 3000 * 2**20
    result = rllib("example", "run", "su_atari", "--storage-path", tmp_path)
    assert result.exit_code == 2
    assert "replay needs 7.3 GB and this machine's memory is 3.1 GB" in result.stderr


@pytest.mark.parametrize(
    ("hip", "given", "chosen"),
    [
        (None, {}, "1"),
        (None, {"CUDA": "4,6", "HIP": "2,3"}, "6"),
        ("7.0", {"ROCR": "4,6"}, "1"),
        ("7.0", {"CUDA": "4,6"}, "6"),
        ("7.0", {"CUDA": "4,6", "HIP": "2,3"}, "3"),
    ],
)
def test_a_trial_gets_one_of_the_gpus_that_the_command_may_use(hip, given, chosen, monkeypatch):
    monkeypatch.setattr("torch.version.hip", hip)
    for maker in ("CUDA", "HIP", "ROCR"):
        monkeypatch.setenv(f"{maker}_VISIBLE_DEVICES", given.get(maker, ""))
    names = ["CUDA_VISIBLE_DEVICES", *["HIP_VISIBLE_DEVICES"] * bool(hip)]
    assert only_gpu(1) == dict.fromkeys(names, chosen)
