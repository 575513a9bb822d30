import gc
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import psutil
import pytest
import ray

from su_rllib.config.findings import Refusal
from su_rllib.drivers import start_up
from su_rllib.drivers.interruption import STOP_SIGNALS, Interruption
from su_rllib.drivers.options import Options
from su_rllib.drivers.start_up import prepare_environment
from su_rllib.drivers.tune.session import (
    ray_session,
    wait_for_nodes,
)


def test_the_environment_keeps_a_local_ray_on_loopback(monkeypatch):
    monkeypatch.setattr(os, "environ", {"RAY_USAGE_STATS_ENABLED": "1"})
    prepare_environment(Options())
    assert (
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
        == os.environ["RAY_USAGE_STATS_ENABLED"]
        == "0"
    )
    assert len(os.environ["RAY_AUTH_TOKEN"]) == 64


def test_daemons_get_a_home_that_stops_the_probe_and_trials_get_the_real_one(monkeypatch):
    monkeypatch.delenv("RAY_worker_niceness")
    prepare_environment(Options())
    home, before, said = os.environ["HOME"], set(psutil.Process().children(recursive=True)), []
    with ray_session(Options(num_cpus=1)):
        daemons = set(psutil.Process().children()) - before
        homes = {Path(daemon.environ()["HOME"]) for daemon in daemons}
        assert len(daemons) >= 3
        programs = {Path(word).name for daemon in daemons for word in daemon.cmdline()}
        assert {"raylet", "monitor.py", "dashboard.py"} & programs == {"raylet"}
        assert Path(home) not in homes
        assert all((each / "ray_bootstrap_config.yaml").exists() for each in homes)
        assert (
            ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == home == os.environ["HOME"]
        )
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
        assert ray.get(ray.remote(lambda: os.nice(0)).remote()) == os.nice(0)

        with pytest.raises(Refusal, match=r"after 3 s .* 1 GPU \(0 free\)"):
            wait_for_nodes([{"CPU": 1, "GPU": 1}], 3, said.append)
        assert "Waiting up to" in said[0]
        wait_for_nodes([{"CPU": 1}], 60, said.append)
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.slow
def test_ray_outlives_stop_signals_and_a_workers_own_children_obey_them():
    def stop_a_simulator():
        os.kill(os.getpid(), signal.SIGTERM)
        with subprocess.Popen(["sleep", "60"]) as simulator:
            simulator.terminate()
        return simulator.returncode

    before = set(psutil.Process().children(recursive=True))
    with ray_session(Options(num_cpus=1)) as session:
        for process in set(psutil.Process().children(recursive=True)) - before:
            for number in STOP_SIGNALS:
                process.send_signal(number)
        assert ray.get(ray.remote(max_retries=0)(stop_a_simulator).remote()) == -signal.SIGTERM
        assert session.fault() is None


def test_an_ending_that_arrives_twice_counts_once(monkeypatch):
    with (interruption := Interruption()).catching():
        for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGHUP, signal.SIGHUP):
            signal.raise_signal(number)
        assert interruption.signal_number == signal.SIGTERM
        monkeypatch.setattr(interruption, "_asked_at", -100)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)


def test_garbage_collection_is_only_postponed(monkeypatch):
    monkeypatch.setattr(start_up, "LOADING_S", 600)
    start_up.postpone_garbage_collection()
    (timer,) = (each for each in threading.enumerate() if getattr(each, "interval", 0) == 600)
    timer.cancel()
    assert not gc.isenabled()
    timer.function()
    assert gc.isenabled()


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        options = Options(f"127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(Refusal, match="cannot join the cluster"), ray_session(options):
            pass
