"""cluster/train.sbatch on a real Slurm of one node, on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from su_rllib import load_agent
from su_rllib.analysis.results import find_trials
from tests.support import (
    FOREVER,
    PACED,
    ROOT,
    experiment_file,
    free_port,
    need,
    program,
    results_of,
    trials_in,
)


@pytest.fixture
def slurm():
    need("root, for slurmd", os.getuid() == 0)
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory())
        )  # a socket's path is short
        (folder / "spool").mkdir()
        (folder / "key").write_bytes(secrets.token_bytes(64))
        (folder / "slurm.conf").write_text(f"""
            ClusterName=test
            SlurmctldHost={socket.gethostname().partition(".")[0]}(127.0.0.1)
            SlurmctldPort={free_port()}
            SlurmdPort={free_port()}
            AuthInfo=socket={folder}/munge,cred_expire=5
            StateSaveLocation={folder}
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SlurmdParameters=config_overrides
            SchedulerParameters=sched_interval=1
            NodeName=node NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
            PartitionName=all Nodes=node Default=YES
        """)
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
        daemons = (
            f"{program('munged')} -F -f --key-file key --socket {folder}/munge --pid-file pid "
            "--seed-file seed",
            f"{program('slurmctld')} -D",
            f"{program('slurmd')} -D -N node",
        )
        for line in daemons:
            daemon = stack.enter_context(psutil.Popen(line.split(), cwd=folder, env=env))
            stack.callback(daemon.kill)
            time.sleep(1)

        def run(*arguments):
            command = list(map(str, arguments))
            return subprocess.check_output(command, env=env, text=True).strip()

        stack.callback(run, "scancel", "--full", "--signal=KILL", "--partition=all")
        yield run


@pytest.mark.slow
def test_a_job_saves_and_requeues_at_its_time_limit_and_saves_when_cancelled(tmp_path, slurm):
    path, log = experiment_file(tmp_path, config=PACED, stop=FOREVER), tmp_path / "log"
    log.touch()
    flags = ("--parsable", "--cpus-per-task=2", "--mem=3G", f"--output={log}")
    job = slurm("sbatch", *flags, ROOT / "cluster/train.sbatch", path)

    def until(condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)

    def steps():
        return [r["timesteps_total"] for trial in trials_in(tmp_path) for r in results_of(trial)]

    until(steps)
    slurm("scancel", "--batch", "--signal=USR1", job)  # the warning that --signal asks for
    until(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job))
    saved = load_agent(tmp_path / "results").steps
    assert saved == steps()[-1]
    until(lambda: steps()[-1] > saved)
    slurm("scancel", job)
    until(lambda: not slurm("squeue", "--noheader"))
    (trial,) = find_trials([tmp_path])
    assert (trial.record["status"], trial.record["starts"]) == ("interrupted", [0, saved])
    assert load_agent(trial.folder).steps == steps()[-1]
    assert log.read_text().count("To continue") == 2
