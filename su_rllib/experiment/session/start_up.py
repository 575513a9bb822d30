"""What each of the command's processes does first."""

import gc
import threading

from su_rllib.rllib.ray_internals import quiet_worker

LOADING_S = 30


def postpone_garbage_collection() -> None:
    """Loading torch and RLlib makes little garbage, yet a third of its time goes on looking."""
    gc.disable()
    timer = threading.Timer(LOADING_S, gc.enable)
    timer.daemon = True
    timer.start()


def start_quiet_worker() -> None:
    postpone_garbage_collection()
    quiet_worker()
