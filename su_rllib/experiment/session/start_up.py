"""What each of the command's processes does first."""

import gc
import os
import signal
import sys
import threading
from typing import Any

from su_rllib.experiment.session.interruption import STOP_SIGNALS
from su_rllib.rllib.ray_internals import keep_ray_from_handling_sigterm, quiet_worker

LOADING_S = 30


def postpone_garbage_collection() -> None:
    """Loading torch and RLlib makes little garbage, yet a third of its time goes on looking."""
    gc.disable()
    timer = threading.Timer(LOADING_S, gc.enable)
    timer.daemon = True
    timer.start()


def start_worker() -> None:
    del sys.argv[1:]  # Ray's, which a user's module may try to parse
    postpone_garbage_collection()
    _leave_stop_signals_to_the_command()


def start_quiet_worker() -> None:
    start_worker()
    quiet_worker()


def _leave_stop_signals_to_the_command() -> None:
    """A local Ray starts its workers with these blocked, as an environment's simulator would be.

    A handler that does nothing has the same effect, and is not passed on.
    """
    inherited = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    blocked = [each for each in STOP_SIGNALS if each in inherited and each != signal.SIGINT]

    def handle_with(handler: Any) -> None:
        for each in blocked:
            signal.signal(each, handler)

    if blocked:
        keep_ray_from_handling_sigterm()
        handle_with(lambda *_: None)
        os.register_at_fork(after_in_child=lambda: handle_with(signal.SIG_DFL))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)
