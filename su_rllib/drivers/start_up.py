"""What each of the command's processes does first."""

import gc
import multiprocessing
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker
from typing import Any

from su_rllib.drivers.interruption import STOP_SIGNALS
from su_rllib.drivers.options import Options

LOADING_S = 30


def prepare_environment(options: Options) -> None:
    """Call this before Ray is imported, which is when it reads these."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # its warning, at every start
    if not options.cluster:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # use the loopback address
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
        os.environ.setdefault("RAY_worker_niceness", "0")  # at Ray's 15, other programs starve them
        # Otherwise glibc hands an update's buffers back to the system, and faults them in again.
        os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
        os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**29))


def postpone_garbage_collection() -> None:
    """Loading torch and RLlib makes little garbage, yet a third of its time goes on looking."""
    gc.disable()
    timer = threading.Timer(LOADING_S, gc.enable)
    timer.daemon = True
    timer.start()


def fork_server() -> Any:
    """A context whose processes start with torch loaded. Ask early: it loads in the background."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["su_rllib.drivers.preload"])
    os.environ["PYTHONSAFEPATH"] = "1"  # so that no file in the working folder hides a library
    for start in (resource_tracker.ensure_running, forkserver.ensure_running):
        with children_deaf_to_stop_signals():
            start()
    del os.environ["PYTHONSAFEPATH"]
    return context


@contextmanager
def children_deaf_to_stop_signals() -> Iterator[None]:
    """Slurm, and a terminal that hangs up, signal every process, but they must outlive the save."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def start_worker(own_signals: tuple[int, ...] = ()) -> bool:
    """Returns whether it began with stop signals blocked, as a simulator that it starts would.

    A handler that does nothing has the same effect, and is not passed on.
    """
    del sys.argv[1:]  # which a user's module may try to parse
    inherited = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    blocked = [each for each in STOP_SIGNALS if each in inherited and each not in own_signals]

    def handle_with(handler: Any) -> None:
        for each in blocked:
            signal.signal(each, handler)

    handle_with(lambda *_: None)
    os.register_at_fork(after_in_child=lambda: handle_with(signal.SIG_DFL))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)
    return bool(blocked)
