"""Messages from RLlib that say nothing about the user's run."""

import logging
from typing import Any


def silence_false_deprecation() -> None:
    """RLlib warns of `RLModule(config=...)` whenever any module is built, however it was called."""
    logging.getLogger("ray._common.deprecation").addFilter(_is_not_the_false_deprecation)


def _is_not_the_false_deprecation(record: logging.LogRecord) -> bool:
    return "RLModule(config=" not in record.getMessage()


def quiet_worker() -> None:
    """Ray runs this in each process that the command starts."""
    silence_false_deprecation()
    for name in ("ray.tune", "ray.train"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("ray.rllib.algorithms.algorithm_config").addFilter(_is_not_the_announcement)


def _is_not_the_announcement(record: logging.LogRecord) -> bool:
    return "on the new API stack! This is the new default" not in record.getMessage()


def quiet_driver() -> None:
    """For the command's own process, once Ray has started."""
    from ray._private.ray_logging import global_worker_stdstream_dispatcher as dispatcher

    quiet_worker()
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the command prints failures itself
    print_lines = dict(dispatcher.handlers)["ray_print_logs"]

    def print_other_lines(data: dict[str, Any]) -> None:
        # Ray objects that a runner's config is in the object store, where RLlib keeps it alive.
        lines = [
            line for line in data["lines"] if "constructor arguments in the object" not in line
        ]
        print_lines(data | {"lines": lines})

    dispatcher.remove_handler("ray_print_logs")
    dispatcher.add_handler("ray_print_logs", print_other_lines)
