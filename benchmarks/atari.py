"""The published Atari curves: train what is missing, keep its points and draw them.

    python -m benchmarks.atari OUT [NAME...]

Runs go one at a time, since their curves are against the clock: leave the machine idle. A run whose
points are in docs/curves is passed over, so delete its folder there to redo it.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.throughput import hardware
from su_rllib.analysis.keys import RECORD, RETURN_MEAN, STEPS
from su_rllib.analysis.results import parse_results

DOCS = Path(__file__).parents[1] / "docs"
CURVES = DOCS / "curves"
POINT_KEYS = (STEPS, "time_total_s", RETURN_MEAN, "env_runners/policy_lag_updates")
SEEDS = (1, 2, 3)


class Run(NamedTuple):
    figure: str  # runs of one game that share this are drawn together
    example: str
    game: str
    seed: int
    stop: dict
    config: dict = {}  # noqa: RUF012  (never changed)

    @property
    def name(self):
        changes = [f"{key}={value}" for key, value in self.config.items()]
        return "-".join([self.example, self.game, *changes, str(self.seed)])


def minutes(count):
    return {"time_total_s": 60 * count}


RUNS = [
    *(
        Run("atari", "su_atari_small", game, seed, minutes(10))
        for game in ("pong", "freeway")
        for seed in SEEDS
    ),
    *(
        Run("atari", "su_atari_small", game, 1, minutes(20))
        for game in ("breakout", "boxing", "seaquest")
    ),
]


def rllib(*arguments):
    subprocess.run([sys.executable, "-m", "su_rllib", *map(str, arguments)], check=True)


def train(run, out):
    """Returns the trial's folder."""
    storage, config = out / run.name, run.config | {"seed": run.seed}
    flags = ["--env", run.game, "--stop", json.dumps(run.stop), "--config", json.dumps(config)]
    rllib("example", "run", run.example, *flags, "--storage-path", storage, "--resume")
    (record,) = storage.rglob(RECORD)
    return record.parent


def keep_points(trial, kept, machine):
    """As little of a trial's folder as `rllib report` needs to draw it."""
    results = parse_results((trial / "result.json").read_bytes())
    points = [{key: round(result[key], 2) for key in POINT_KEYS} for result in results]
    record = json.loads((trial / RECORD).read_bytes())
    record |= {"result": points[-1], "checkpoints": {}, "hardware": machine}
    kept.mkdir(parents=True, exist_ok=True)
    (kept / "result.json").write_text("".join(json.dumps(point) + "\n" for point in points))
    (kept / RECORD).write_text(json.dumps(record, indent=1) + "\n")


def draw(figure, out):
    rllib("report", CURVES / figure, "--out", report := out / f"report-{figure}")
    for picture in report.glob("curves-*.png"):
        shutil.copy(picture, DOCS / "images" / picture.name.replace("curves", figure))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path, help="the folder for whole results and checkpoints")
    parser.add_argument("names", nargs="*", help="only the runs whose names contain one of these")
    arguments = parser.parse_args()
    chosen = [run for run in RUNS if any(part in run.name for part in arguments.names or [""])]
    if not chosen:
        parser.error(f"no run has such a name; there are {', '.join(run.name for run in RUNS)}")
    for run in chosen:
        if not ((kept := CURVES / run.figure / run.name) / RECORD).exists():
            keep_points(train(run, arguments.out), kept, hardware())
    for figure in {run.figure for run in chosen}:
        draw(figure, arguments.out)
