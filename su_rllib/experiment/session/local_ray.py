"""A Ray of the command's own, which talks to this machine alone and leaves no process behind."""

import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from su_rllib.experiment.session.interruption import STOP_SIGNALS
from su_rllib.rllib.ray_internals import killing_without_waiting, only_needed_processes

VITAL_DAEMONS = ("raylet", "gcs_server")


def prepare_local_environment() -> None:
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # use the loopback address
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Otherwise glibc hands an update's buffers back to the system, and faults them in again.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**29))


@contextmanager
def local_ray(
    runtime_env: dict[str, Any], dashboard: bool, **arguments: Any
) -> Iterator[dict[str, psutil.Process]]:
    """Yields the daemons that it cannot do without, by name. The arguments go to `ray.init`."""
    import ray

    own = {"HOME": str(Path.home()), "PYTHONPATH": os.pathsep.join(sys.path)}
    runtime_env = runtime_env | {"env_vars": runtime_env["env_vars"] | own}
    earlier = set(psutil.Process().children(recursive=True))
    with tempfile.TemporaryDirectory(prefix="su_rllib-") as scratch:
        try:
            with (
                _home_that_stops_the_probe(Path(scratch)),
                only_needed_processes(dashboard),
                _children_deaf_to_stop_signals(),
            ):
                ray.init("local", runtime_env=runtime_env, include_dashboard=dashboard, **arguments)
            started = set(psutil.Process().children()) - earlier
            yield {each.name(): each for each in started if each.name() in VITAL_DAEMONS}
        finally:
            started = set(psutil.Process().children(recursive=True)) - earlier
            with killing_without_waiting():
                ray.shutdown()
            kill(started)


def kill(processes: Collection[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=2)


@contextmanager
def _children_deaf_to_stop_signals() -> Iterator[None]:
    """Slurm, and a terminal that hangs up, signal every process, but Ray must outlive the save."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _home_that_stops_the_probe(scratch: Path) -> Iterator[None]:
    """Ray's head asks the cloud metadata addresses who hosts it, unless its home has this file.

    Only Ray's daemons get this home. Trials get the real one back, for logins and credentials.
    """
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    home, os.environ["HOME"] = str(Path.home()), str(scratch)
    try:
        yield
    finally:
        os.environ["HOME"] = home
