"""The suite talks to this machine alone, whether or not a wrapper has seen to that."""

import atexit
import ctypes
import fcntl
import gc
import logging
import os
import secrets
import shutil
import socket
import struct
import sys
import tempfile
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

ROOT = Path(__file__).parents[1]
CLONE_NEWNET, SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x40000000, 0x8914, 0x8916, 0x1


def isolate():
    # Ray's head asks the cloud metadata addresses who hosts it unless its home has this file.
    home = Path(tempfile.mkdtemp(prefix="su_rllib-home-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for name in ("RAY_ADDRESS", "WANDB_API_KEY", "XDG_CONFIG_HOME"):
        os.environ.pop(name, None)
    os.environ.update(
        HOME=str(home),
        PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_worker_niceness="0",  # or other tests would starve Ray's workers
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        AWS_EC2_METADATA_DISABLED="true",
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
        SDL_VIDEODRIVER="dummy",
        SDL_AUDIODRIVER="dummy",
    )
    if sys.platform == "linux" and ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0:  # if we may
        with socket.socket() as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
            # With 127.0.0.1 alone, glibc tells Slurm that there is no IPv4.
            alias = (b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
            fcntl.ioctl(control, SIOCSIFADDR, struct.pack("16sH2x4s16x", *alias))


isolate()
gc.set_threshold(100_000)  # loading and tracing make many objects, and little garbage


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Tiny networks run faster so, beside Ray's processes."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests(monkeypatch):
    monkeypatch.setattr("su_rllib.privacy._known", set())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Ray takes seconds to start for each module, so the quick run does that for one."""
    for item in items:
        if "local_ray" in item.fixturenames and item.path.name != "test_algorithm.py":
            item.add_marker(pytest.mark.slow)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_drivers"):
        metafunc.parametrize("driver", ["local", "ray"])


@pytest.fixture
def driver():
    return None


@pytest.fixture
def train(tmp_path, driver):
    """Starts `rllib train file`, and kills what is left of it afterwards."""
    from tests.support import Command

    commands = []

    def train(*arguments, **options):
        log = tmp_path / f"log-{len(commands)}"
        arguments = (*(["--driver", driver] if driver else []), *arguments)
        commands.append(Command("train", "file", *arguments, log=log, **options))
        return commands[-1]

    yield train
    for command in commands:
        command.kill()


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    yield "{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def s3(s3_server):
    """Makes the URI of a path in a fresh bucket, on a local server."""
    bucket = f"bucket-{secrets.token_hex(4)}"
    urlopen(Request(f"http://{s3_server}/{bucket}", method="PUT")).close()
    return lambda path: f"s3://{bucket}/{path}?scheme=http&endpoint_override={s3_server}"


@pytest.fixture(scope="module")
def local_ray():
    import ray

    from su_rllib.ray_internals import only_needed_processes

    with only_needed_processes(dashboard=False):
        ray.init("local", num_cpus=8, include_dashboard=False, object_store_memory=200_000_000)
    yield
    ray.shutdown()
