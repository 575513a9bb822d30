"""Every reach into a private part of Ray, and every match on the text of its log.

tests/rllib/test_ray_internals.py fails when Ray changes one, and lists the protected members that
our subclasses use. Ray is imported late, since `--help` and refusals do without it.
"""

import logging
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

FALSE_DEPRECATION = "RLModule(config="
NEW_STACK_ANNOUNCEMENT = "on the new API stack! This is the new default"
OBJECT_STORE_WARNING = "constructor arguments in the object"


def registered_env(name: str) -> Any:
    """What `register_env` was given under this name, or None. Tune has no public look-up."""
    if "ray.tune.registry" not in sys.modules:  # slow to import, and then nothing is registered
        return None
    from ray.tune.registry import ENV_CREATOR, _global_registry

    known = _global_registry.contains(ENV_CREATOR, name)
    return _global_registry.get(ENV_CREATOR, name) if known else None


def is_registered_trainable(name: str) -> bool:
    """Tune's own look-up would import every algorithm, with their warnings."""
    if "ray.tune.registry" not in sys.modules:
        return False
    from ray.tune.registry import TRAINABLE_CLASS, _global_registry

    return _global_registry.contains(TRAINABLE_CLASS, name)


def config_attributes() -> set[str]:
    """AlgorithmConfig's, read off its source, since to import it takes seconds."""
    file = distribution("ray").locate_file("ray/rllib/algorithms/algorithm_config.py")
    source = Path(str(file)).read_text("utf-8")
    return set(re.findall(r"(?m)^(?: {4}def | +self\.)(\w+)", source))


def attribute_for(config: Any, key: str) -> str:
    """The attribute of an AlgorithmConfig in which `update_from_dict` would put this key."""
    return config._translate_special_keys(key, warn_deprecated=False)


def local_learner(algorithm: Any) -> Any:
    """`foreach_learner` is public, but wraps each answer and each error."""
    return algorithm.learner_group._learner


def runner_handles(group: Any) -> dict[int, Any]:
    """RLlib's own calls would hide an environment's traceback, and cannot kill a stalled runner."""
    return dict(group._worker_manager.actors()) if group else {}


def kill_runners(group: Any) -> None:
    """`group.stop()` would wait for a stalled one."""
    group._worker_manager.clear()


@runtime_checkable
class SaveResult(Protocol):
    """What `Algorithm.save` returns. Its class is private."""

    checkpoint: Any
    metrics: dict[str, Any]


def save_result(checkpoint: Any, metrics: dict[str, Any]) -> SaveResult:
    from ray.train._internal.session import _TrainingResult

    return _TrainingResult(checkpoint, metrics)


def next_checkpoint_path(storage: Any, metrics: dict[str, Any]) -> str:
    """Where Tune would copy a trial's next checkpoint, so that it can be written there at once."""
    storage._update_checkpoint_index(metrics)
    return storage.checkpoint_fs_path


def start_trial_from(trial: Any, saved: SaveResult) -> None:
    """Trial's own `restore_path` takes only a local folder."""
    trial._restore_checkpoint_result = saved


def trial_states(records: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """Our records as `ExperimentAnalysis` reads trials. It gives them their place itself."""
    from pyarrow.fs import LocalFileSystem
    from ray.train._internal.storage import StorageContext
    from ray.tune import Checkpoint, PlacementGroupFactory
    from ray.tune.experiment import Trial
    from ray.tune.utils.util import unflatten_dict

    states = []
    for record in records:
        storage = object.__new__(StorageContext)  # its constructor writes a file
        vars(storage).update(storage_fs_path="/unknown", experiment_dir_name="", _timestamp="")
        vars(storage).update(storage_filesystem=LocalFileSystem(), current_checkpoint_index=-1)
        config = record["config"] | {"env": record["env"]}
        trial = Trial(
            record["run"], config=config, trial_id=record["id"], storage=storage, stub=True
        )
        trial.storage.trial_dir_name = trial.relative_logdir = trial.custom_trial_name = record[
            "folder"
        ]
        trial.placement_group_factory = PlacementGroupFactory([{"CPU": 1}])
        trial.status = Trial.ERROR if record["status"] == "failed" else Trial.TERMINATED
        trial.run_metadata.last_result = unflatten_dict(record["result"]) | {"config": config}
        for numbers in (*record["extremes"], record["result"]):
            for key, value in numbers.items():
                trial.run_metadata.update_metric(key, value)
        for figures in trial.run_metadata.metric_analysis.values():
            figures.update({scope: math.nan for scope in figures if scope.endswith("avg")})
        for name, result in record["checkpoints"].items():
            saved = Checkpoint(f"{trial.storage.trial_fs_path}/{name}")
            trial.run_metadata.checkpoint_manager.register_checkpoint(
                save_result(saved, unflatten_dict(result))
            )
        states.append(trial.get_json_state())
    return states


def set_job_flag(name: str, value: bytes = b"set") -> None:
    """Every process of this job can read it, even one too busy to take a call."""
    from ray.experimental.internal_kv import _internal_kv_put

    _internal_kv_put(_of_this_job(name), value)


def job_flag(name: str) -> bytes | None:
    from ray.experimental.internal_kv import _internal_kv_get

    return _internal_kv_get(_of_this_job(name))


def _of_this_job(name: str) -> str:
    import ray

    return f"{name}:{ray.get_runtime_context().get_job_id()}"


def keep_ray_from_handling_sigterm() -> None:
    """Its handlers end the process. A worker sets its own only after our start-up hook."""
    import ray._private.utils

    ray._private.utils.set_sigterm_handler = lambda handler: None


@contextmanager
def only_needed_processes(dashboard: bool) -> Iterator[None]:
    """Around `ray.init`, which has no switch for the first two of these.

    One machine needs no autoscaler. Without a dashboard, its server only keeps usage statistics.
    Workers started in advance lack our runtime environment, so no trial could use them.
    """
    from unittest.mock import patch

    from ray._private.node import Node

    with ExitStack() as changes:
        changes.enter_context(patch.object(Node, "start_monitor"))
        if not dashboard:
            changes.enter_context(patch.object(Node, "start_api_server"))
        no_spares = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
        changes.enter_context(patch.dict(os.environ, no_spares))
        yield


@contextmanager
def killing_without_waiting() -> Iterator[None]:
    """Around `ray.shutdown`, which would wait a second for each daemon to obey SIGTERM."""
    from unittest.mock import patch

    from ray._private.node import Node

    kill_all = Node.kill_all_processes
    with patch.object(Node, "kill_all_processes", lambda node, **_: kill_all(node, False)):
        yield


def keep_tune_from_counting_callbacks() -> None:
    """For its usage statistics it would import wandb, MLflow and Comet, which takes seconds."""
    import ray.air._internal.usage

    ray.air._internal.usage.tag_callbacks = lambda callbacks: False


def silence_false_deprecation() -> None:
    """RLlib warns of `RLModule(config=...)` whenever any module is built, however it was called."""
    logging.getLogger("ray._common.deprecation").addFilter(_says_something)


def quiet_worker() -> None:
    """Drop the messages that say nothing about the user's run, in this process."""
    silence_false_deprecation()
    for name in ("ray.tune", "ray.train"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("ray.rllib.algorithms.algorithm_config").addFilter(_says_something)


def _says_something(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    return FALSE_DEPRECATION not in message and NEW_STACK_ANNOUNCEMENT not in message


def quiet_driver() -> None:
    """For the command's own process, once Ray has started."""
    from ray._private.ray_logging import global_worker_stdstream_dispatcher as dispatcher

    quiet_worker()
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the command prints failures itself
    print_lines = dict(dispatcher.handlers)["ray_print_logs"]

    def print_other_lines(data: dict[str, Any]) -> None:
        # Ray objects that a runner's config is in the object store, where RLlib keeps it alive.
        lines = [line for line in data["lines"] if OBJECT_STORE_WARNING not in line]
        print_lines(data | {"lines": lines})

    dispatcher.remove_handler("ray_print_logs")
    dispatcher.add_handler("ray_print_logs", print_other_lines)
