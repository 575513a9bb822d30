"""The Ray that a command runs on: its own, or a cluster."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import psutil

from su_rllib.experiment.session.local_ray import local_ray, prepare_local_environment
from su_rllib.experiment.session.start_up import start_quiet_worker, start_worker
from su_rllib.experiment.spec.findings import Refusal
from su_rllib.rllib.ray_internals import keep_ray_from_handling_sigterm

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
    stop_timeout_s: float = 20

    @property
    def cluster(self) -> str | None:
        """The cluster's address. Ray's job server gives it to a submitted command this way."""
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if address == "local" else address

    def local_machine(self) -> "Machine":
        from su_rllib.rllib.machine import Machine

        machine = Machine.local(self.num_gpus)
        if self.num_cpus:
            machine = replace(machine, cpus=self.num_cpus, node_cpus=self.num_cpus)
        return machine


def prepare_environment(options: RayOptions) -> None:
    """Call this before Ray is imported, which is when it reads these."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # its warning, at every start
    if not options.cluster:
        prepare_local_environment()


@dataclass(frozen=True)
class Session:
    machine: "Machine"
    daemons: dict[str, psutil.Process]  # of a local Ray
    head: str  # its host and port

    def fault(self, stopping: bool = False) -> str | None:
        """Why this Ray can do no more. A cluster's head may come back, unless all is stopping."""
        for name, daemon in self.daemons.items():
            if not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE:
                return f"Ray's {name} has died"
        if stopping and not self.daemons:
            try:
                _connect(self.head)
            except OSError:
                return "the cluster's head has gone"
        return None


@contextmanager
def ray_session(options: RayOptions) -> Iterator[Session]:
    """Start or join Ray. The caller's signal handlers stay in place."""
    import ray

    from su_rllib.rllib.machine import Machine

    level = (logging.ERROR, logging.INFO, logging.DEBUG)[min(options.verbosity, 2)]
    hook = start_worker if options.verbosity else start_quiet_worker
    runtime_env = {
        "env_vars": {"RAY_CHDIR_TO_TRIAL_DIR": "0"},  # so that relative paths in env_config hold
        "worker_process_setup_hook": f"{hook.__module__}.{hook.__name__}",
    }
    on_sigterm = signal.getsignal(signal.SIGTERM)
    keep_ray_from_handling_sigterm()
    with ExitStack() as stack:
        if options.cluster:
            stack.enter_context(
                _joined(options.cluster, logging_level=level, runtime_env=runtime_env)
            )
            machine, daemons = Machine.cluster(), {}
        else:
            machine = options.local_machine()
            daemons = stack.enter_context(
                local_ray(
                    runtime_env,
                    options.dashboard,
                    num_cpus=int(machine.cpus),
                    num_gpus=int(machine.gpus),
                    object_store_memory=options.object_store_memory,
                    logging_level=level,
                )
            )
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's C++ side has set one too
        yield Session(machine, daemons, ray.get_runtime_context().gcs_address)


def _connect(address: str) -> None:
    if (where := urlsplit(f"//{address}")).port:
        socket.create_connection((where.hostname, where.port), CONNECT_TIMEOUT_S).close()


@contextmanager
def _joined(address: str, **arguments: Any) -> Iterator[None]:
    import ray

    try:
        _connect(address)  # Ray would retry for many minutes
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
