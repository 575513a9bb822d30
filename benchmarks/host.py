"""What the host adds to a GPU's work, measured with no GPU: `python -m benchmarks.host`.

The parts are timed in turns, each beside the plain way to do it.
"""

import argparse
import json
import math
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import ray
import torch

from benchmarks.recorded import fill, full_replay, make_trainer, record, repeating
from benchmarks.throughput import hardware
from benchmarks.turns import Contestant, Timing, spread, take_turns
from su_rllib.agent.blueprint import build_method
from su_rllib.agent.update import BLOCK_BYTES
from su_rllib.config.settings import GPU_ROUND_STEPS
from su_rllib.core.posterior import covariance_root, triangular_root
from su_rllib.drivers.options import Options
from su_rllib.drivers.start_up import prepare_environment
from su_rllib.drivers.tune.session import ray_session
from su_rllib.methods.bootstrap import BootstrapSettings
from su_rllib.replay.ring import Replay
from su_rllib.run.broadcast import Sender, as_arrays

CARD = torch.device("meta")
BATCH = 32


def milliseconds(ways, timing):
    """Of one call of each. A way may return how many calls it stood for."""

    def counting(way):
        return lambda: calls if isinstance(calls := way(), int) else 1

    rates = take_turns({name: Contestant(counting(way)) for name, way in ways.items()}, timing)
    return {name: round(spread(1000 / rate)["median"], 3) for name, rate in rates.items()}


@contextmanager
def uploads_to_nowhere():
    """`CARD` takes no data. One buffer stands for the pinned memory that torch would reuse."""
    empty, buffer = torch.empty, torch.zeros(2**27, dtype=torch.uint8)

    def allocate(shape, pin_memory=False, **keys):
        return buffer[: math.prod(shape)].view(shape) if pin_memory else empty(shape, **keys)

    with (
        patch("torch.empty", allocate),
        patch.object(torch.Tensor, "pin_memory", torch.Tensor.clone),
    ):
        yield


def gathering(replay, timing):
    rng, task = np.random.default_rng(0), replay.task
    block = BLOCK_BYTES // (BATCH * (task.stack + 1) * task.frame_bytes)

    def indexed():
        rows = replay.draw_ids(rng, BATCH) % replay.capacity
        frames = replay.frames[replay.columns["frame_ids"][rows] % replay.slots]
        return [frames[:, first : first + task.stack].contiguous().clone() for first in (0, 1)]

    def one_by_one():  # the clone stands for the copy into pinned memory
        return replay.gather(replay.draw_ids(rng, BATCH), 1).map(lambda x: x.contiguous().clone())

    def in_blocks():
        return len(replay.gather(replay.draw_ids(rng, block, BATCH), 1, device=CARD).ids)

    fresh = torch.arange(replay.added - GPU_ROUND_STEPS, replay.added)
    ways = {
        "a batch by indexing, then copied": indexed,
        "a batch by index_select, then copied": one_by_one,
        f"a batch in a block of {block}": in_blocks,
        "a round's fresh steps, as whole stacks": lambda: replay.gather(fresh, 1),
        "each frame once, and no s′": lambda: replay.gather(fresh, 1, 1, CARD, with_next=False),
    }
    with uploads_to_nowhere():
        return milliseconds(ways, timing)


def ring_sizes(full, timing):
    """Whether a ring that fits the caches would flatter the bare update."""
    small = Replay(full.task, 20_000, torch.device("cpu"))
    fill(small, repeating(record(64, 8)[1]), small.capacity)
    rng, ways = np.random.default_rng(0), {}
    for ring in (small, full):
        trainer, size = make_trainer(ring.task, ring), f"{ring.capacity:,} steps"
        ways[f"a gather, {size}"] = lambda r=ring: r.gather(r.draw_ids(rng, BATCH), 1)
        ways[f"an update, {size}"] = lambda t=trainer: t.train(1)
    return milliseconds(ways, timing)


def broadcasting(task, timing):
    method = build_method("BootstrapDQN", task, BootstrapSettings(prior_scale=3), 0)
    sender = Sender(ray.put)
    packs = {"with the prior": lambda: as_arrays(method.acting_state())}
    packs["without"] = lambda: sender.pack(method).weights
    sizes = {name: sum(a.nbytes for a in pack().values()) / 1e6 for name, pack in packs.items()}
    ways = {f"{name}, {sizes[name]:.0f} MB": lambda p=p: ray.put(p()) for name, p in packs.items()}
    return milliseconds(ways, timing)


def refitting(timing):
    features = torch.rand(18, 2000, 512, dtype=torch.float64)
    gram = features.mT @ features
    ways = {"eigh": covariance_root, "Cholesky": triangular_root}
    return milliseconds({n: lambda f=f: f(gram, 1e-3, 1) for n, f in ways.items()}, timing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    turns = parser.parse_args().turns
    prepare_environment(options := Options())
    torch.set_num_threads(1)
    brief, ring = Timing(turns, 0.3), full_replay(torch.device("cpu"))
    print(json.dumps(hardware()))
    print("gathering, ms:", gathering(ring, brief))
    print("a small ring and a full one, ms:", ring_sizes(ring, Timing(5 * turns, 0.3)))
    print("BDQN's 18 covariances, ms:", refitting(brief))
    with ray_session(options):
        print("Bootstrap+Prior's broadcast, ms:", broadcasting(ring.task, brief))
