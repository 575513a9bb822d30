"""The published Atari curves: train what is missing, keep its points and draw them.

    python -m benchmarks.atari OUT [NAME...]

Runs go one at a time, since their curves are against the clock: leave the machine idle. A run whose
points are in docs/curves is passed over, unless its settings have changed. A run that has not
reached its game's aim when its time is up gets as long again. The runs with long rounds and
the full-size network's are compared by frames alone, and stop at a count of steps.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.kept import example_trial
from benchmarks.throughput import hardware
from docs.atari_tables import AIMS, CURVES, CUT, GAMES
from su_rllib.analysis.keys import EVALUATED, RECORD, RETURN_MEAN, STEPS
from su_rllib.analysis.results import find_trials, parse_results

IMAGES = CURVES.with_name("images")
POINT_KEYS = (STEPS, "time_total_s", RETURN_MEAN, GAMES, "env_runners/policy_lag_updates")
FINAL_KEYS = (EVALUATED, CUT)
NAMES = ("--method", "SU: run=SU", "--method", "Double DQN: run=DoubleDQN")
SU, DQN = "su_atari_small", "double_dqn_atari_small"
SEEDS = (1, 2, 3)
ENVS_PER_RUNNER = 16
ONE_CORE = {"num_env_runners": 0, "num_cpus_for_main_process": 1}


class Run(NamedTuple):
    example: str
    game: str
    seed: int
    minutes: int | None = None
    round_steps: int | None = None
    steps: int = 500_000  # if it has no minutes
    keys: dict | None = None
    evaluated_games: int = 0

    @property
    def name(self):
        rounds = f"-rounds_{self.round_steps}" if self.round_steps else ""
        return f"{self.example}{rounds}-{self.game}-{self.seed}"

    @property
    def own_keys(self):
        keys = {"seed": self.seed} | (self.keys or {})
        if self.round_steps:
            length = self.round_steps // ENVS_PER_RUNNER
            keys |= {"num_env_runners": 1, "rollout_fragment_length": length}
        return keys

    def flags(self):
        stop = {"time_total_s": 60 * self.minutes} if self.minutes else {STEPS: self.steps}
        return [
            "--env",
            self.game,
            "--stop",
            json.dumps(stop),
            "--config",
            json.dumps(self.own_keys),
        ]

    def is_kept(self):
        """Not if its example has changed since."""
        if not (file := CURVES / self.name / RECORD).exists():
            return False
        trial, kept = example_trial(self.example), json.loads(file.read_bytes())["config"]
        then, now = map(trial.spelled_out, (kept, trial.keys | self.own_keys))
        return then == now


COMPARED = [
    *(Run(example, "pong", seed, 10) for example in (SU, DQN) for seed in SEEDS),
    *(Run(example, "freeway", seed, 5) for example in (SU, DQN) for seed in SEEDS),
    *(Run(SU, game, 1, 20) for game in ("breakout", "boxing", "seaquest")),
]
LAGGING = [Run(SU, "pong", seed, round_steps=4096) for seed in SEEDS]
FULL_SIZE = Run(
    "su_atari_fast",
    "enduro",
    1,
    steps=600_000,
    keys=ONE_CORE | {"cpu_bfloat16": True},
    evaluated_games=16,
)
RUNS = [*COMPARED, *LAGGING, FULL_SIZE]


def rllib(*arguments):
    subprocess.run([sys.executable, "-m", "su_rllib", *map(str, arguments)], check=True)


def train(run, out):
    storage = out / run.name
    rllib("example", "run", run.example, *run.flags(), "--storage-path", storage, "--resume")
    (trial,) = find_trials([storage])
    return trial


def train_to_aim(run, out):
    trial = train(run, out)
    if run.minutes and run.game in AIMS and not (trial.scores >= AIMS[run.game]).any():
        trial = train(run._replace(minutes=2 * run.minutes), out)
    if run.evaluated_games:
        rllib("evaluate", trial.folder, "--episodes", run.evaluated_games, "--seed", 0, "--save")
    return trial


def keep_points(trial, kept, machine):
    """As little of a trial's folder as `rllib report` needs to draw it."""
    results = parse_results((trial / "result.json").read_bytes())
    points = [{key: round(result[key], 2) for key in POINT_KEYS} for result in results]
    points[-1] |= {key: round(results[-1][key], 2) for key in FINAL_KEYS if key in results[-1]}
    record = json.loads((trial / RECORD).read_bytes())
    record |= {"result": points[-1], "checkpoints": {}, "hardware": machine}
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir(parents=True)
    (kept / "result.json").write_text("".join(json.dumps(point) + "\n" for point in points))
    (kept / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    for evaluation in trial.glob("evaluation-*.json"):
        (kept / evaluation.name).write_bytes(evaluation.read_bytes())


def draw(out):
    kept = [CURVES / run.name for run in (*COMPARED, FULL_SIZE) if (CURVES / run.name).exists()]
    rllib("report", *kept, *NAMES, "--out", report := out / "report")
    for picture in report.glob("curves-*.png"):
        shutil.copy(picture, IMAGES / picture.name.replace("curves", "atari"))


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
        if not run.is_kept():
            keep_points(train_to_aim(run, arguments.out).folder, CURVES / run.name, hardware())
    draw(arguments.out)
