"""The time and memory that `rllib report` takes at size: `python -m benchmarks.report`.

Its logs repeat a real result of SU, config and all, with the steps, the time and the score changed.
The largest cases need 17 GB in the temporary folder.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from PIL import Image

from benchmarks.throughput import hardware
from su_rllib.analysis.keys import RECORD, RESULTS, STEPS
from su_rllib.analysis.published import published_scores

DISTINCT_LOGS = 7
RLLIB = (sys.executable, "-m", "su_rllib")


class Case(NamedTuple):
    games: int
    settings: int
    seeds: int
    lines: int


CASES = {
    "long-log": Case(1, 1, 1, 60_000),
    "games-short": Case(40, 5, 5, 50),
    "games-half": Case(40, 5, 5, 2500),
    "games": Case(40, 5, 5, 5000),
    "settings": Case(1, 1000, 1, 5000),
}


def real_trial(folder):
    stop = json.dumps({"training_iteration": 1})
    command = [*RLLIB, "example", "run", "su_cartpole", "--stop", stop, "--storage-path", folder]
    subprocess.run(command, check=True, capture_output=True)
    (log,) = folder.rglob(RESULTS)
    return json.loads(log.with_name(RECORD).read_bytes()), json.loads(log.read_bytes())


def write_log(path, result, lines, seed):
    scores = np.random.default_rng(seed).normal(0.5, 10, lines).cumsum()
    with path.open("w") as log:
        for line, score in enumerate(scores, 1):
            result |= {STEPS: 10_000 * line, "time_total_s": (10 + seed / 10) * line}
            result["env_runners"]["episode_return_mean"] = score
            log.write(json.dumps(result) + "\n")


def write_trials(folder, case, record, result):
    logs = [folder / f"log{number}" for number in range(DISTINCT_LOGS)]
    for number, path in enumerate(logs):
        write_log(path, result, case.lines, number)
    games = list(published_scores())
    for number, (game, lr, seed) in enumerate(np.ndindex(case.games, case.settings, case.seeds)):
        own = {"id": str(number), "env": games[game], "protocol": "no sticky actions"}
        own |= {"config": record["config"] | {"lr": lr, "seed": seed}, "varied": {"config.lr": lr}}
        (trial := folder / f"trial{number}").mkdir()
        (trial / RECORD).write_text(json.dumps(record | own))
        shutil.copyfile(logs[number % DISTINCT_LOGS], trial / RESULTS)
    os.sync()


def measure(folder):
    out, start = folder / "report", time.perf_counter()
    command = psutil.Popen([*RLLIB, "report", folder, "--out", out], stdout=subprocess.DEVNULL)
    peak = 0
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in (command, *command.children())))
        time.sleep(0.1)
    assert command.returncode == 0
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "peak_gb": round(peak / 1e9, 2),
        "logs_gb": round(sum(log.stat().st_size for log in folder.rglob(RESULTS)) / 1e9, 1),
        "tallest_figure_pixels": max(Image.open(file).height for file in out.glob("*.png")),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    names = parser.parse_args().cases
    with tempfile.TemporaryDirectory() as scratch:
        example = real_trial(Path(scratch))
    print(json.dumps(hardware()))
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            write_trials(Path(scratch), CASES[name], *example)
            print(name, json.dumps(CASES[name]._asdict() | measure(Path(scratch))), flush=True)
