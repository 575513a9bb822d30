"""The Ray that a command runs on: its own, or a cluster."""

import logging
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from su_rllib.experiment.session.local_ray import local_ray, prepare_local_environment
from su_rllib.experiment.session.start_up import postpone_garbage_collection, start_quiet_worker
from su_rllib.experiment.spec.findings import Refusal

if TYPE_CHECKING:
    from su_rllib.rllib.machine import Machine

REPORT_INTERVAL_S = 30
CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class RayOptions:
    address: str | None = None
    num_cpus: int | None = None
    num_gpus: int | None = None
    object_store_memory: int | None = None
    dashboard: bool = False
    wait_s: float = 900
    verbosity: int = 0

    @property
    def cluster(self) -> str | None:
        """The cluster's address. Ray's job server gives it to a submitted command this way."""
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if address == "local" else address

    def local_machine(self) -> "Machine":
        from su_rllib.rllib.machine import Machine

        machine = Machine.local()
        if self.num_cpus:
            machine = replace(machine, cpus=self.num_cpus, node_cpus=self.num_cpus)
        return machine if self.num_gpus is None else replace(machine, gpus=self.num_gpus)


def prepare_environment(options: RayOptions) -> None:
    """Call this before Ray is imported, which is when it reads these."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # its warning, at every start
    if not options.cluster:
        prepare_local_environment()


@contextmanager
def ray_session(options: RayOptions) -> Iterator["Machine"]:
    """Start or join Ray, and yield what it has."""
    from su_rllib.rllib.machine import Machine

    level = (logging.ERROR, logging.INFO, logging.DEBUG)[min(options.verbosity, 2)]
    hook = postpone_garbage_collection if options.verbosity else start_quiet_worker
    runtime_env = {
        "env_vars": {"RAY_CHDIR_TO_TRIAL_DIR": "0"},  # so that relative paths in env_config hold
        "worker_process_setup_hook": f"{hook.__module__}.{hook.__name__}",
    }
    if options.cluster:
        with _joined(options.cluster, logging_level=level, runtime_env=runtime_env):
            yield Machine.cluster()
        return
    machine = options.local_machine()
    with local_ray(
        runtime_env,
        options.dashboard,
        num_cpus=int(machine.cpus),
        num_gpus=int(machine.gpus),
        object_store_memory=options.object_store_memory,
        logging_level=level,
    ):
        yield machine


@contextmanager
def _joined(address: str, **arguments: Any) -> Iterator[None]:
    import ray

    try:
        if (where := urlsplit(f"//{address}")).port:  # Ray would retry for many minutes
            socket.create_connection((where.hostname, where.port), CONNECT_TIMEOUT_S).close()
        ray.init(address=address, **arguments)
    except (OSError, RuntimeError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise Refusal(f"--ray-address: cannot join the cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def wait_for_nodes(
    bundles: list[dict[str, float]], timeout_s: float, say: Callable[[str], None]
) -> None:
    """Wait until the cluster can place one trial. Asking also makes an autoscaler add nodes."""
    import ray

    total: dict[str, float] = {}
    for name, amount in (item for bundle in bundles for item in bundle.items()):
        total[name] = total.get(name, 0) + amount
    group = ray.util.placement_group([bundle for bundle in bundles if any(bundle.values())])
    deadline, pause = time.monotonic() + timeout_s, 2.0
    try:
        while not group.wait(max(0.1, min(pause, deadline - time.monotonic()))):
            free = ray.available_resources()
            state = ", ".join(
                f"{amount:g} {name} ({free.get(name, 0):g} free)"
                for name, amount in total.items()
                if amount
            )
            state += f", with {bundles[0]} on the learner's node"
            if time.monotonic() >= deadline:
                raise Refusal(f"after {timeout_s:g} s the cluster still has no room for {state}")
            say(f"Waiting up to {deadline - time.monotonic():.0f} s for nodes with {state}")
            pause = REPORT_INTERVAL_S
    finally:
        ray.util.remove_placement_group(group)
