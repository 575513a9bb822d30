"""The time and extra memory that it takes to save and load a million Atari steps.

    python -m benchmarks.checkpoint [GAME]

Replay is filled by repeating 16,384 recorded steps: 115 MB, far beyond the compressor's window.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.recorded import fill, make_trainer, record, repeating
from su_rllib.agent.blueprint import Blueprint
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer

if __name__ == "__main__":
    game = sys.argv[1] if sys.argv[1:] else "seaquest"
    task, recorded = record(16, 64, game)
    trainer = make_trainer(task, 1_000_000)
    trainer.learn(recorded[:1])
    fill(trainer.replay, repeating(recorded), 1_050_000)
    blueprint = Blueprint("SU", game, {}, task, {})
    with tempfile.TemporaryDirectory() as name:
        before, start = psutil.Process().memory_info().rss, time.perf_counter()
        save_trainer(trainer, blueprint, Path(name), {}, replay=True)
        saved = time.perf_counter()
        load_trainer(trainer, blueprint, Path(name))
        loaded = time.perf_counter()
        size = sum(path.stat().st_size for path in Path(name).rglob("*"))
    extra = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before  # KiB on Linux
    print(
        f"{game}, {len(trainer.replay):,} steps: saved in {saved - start:.1f} s, loaded in "
        f"{loaded - saved:.1f} s, {size / 1e6:,.0f} MB on disk, "
        f"{extra / 1e6:,.0f} MB of extra memory"
    )
