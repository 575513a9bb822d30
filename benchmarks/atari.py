"""The published Atari curves: train what is missing, keep its points and draw them.

    python -m benchmarks.atari OUT [NAME...]

Each run's learner takes one core, so start the command once for each core that you can spare: they
share the work. A run is redone if its settings have changed.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.kept import claiming, example_trial
from benchmarks.throughput import hardware
from docs.atari_tables import CURVES, CUT, GAMES
from su_rllib.analysis.keys import EVALUATED, RECORD, RETURN_MEAN, STEPS
from su_rllib.analysis.results import find_trials, parse_results

IMAGES = CURVES.with_name("images")
POINT_KEYS = (STEPS, "time_total_s", RETURN_MEAN, GAMES, "env_runners/policy_lag_updates")
FINAL_KEYS = (EVALUATED, CUT)
NAMES = ("--method", "SU: run=SU", "--method", "Double DQN: run=DoubleDQN")
SU, DQN = "su_atari_small", "double_dqn_atari_small"
SEEDS, PONG_SEEDS = (1, 2, 3), (1, 2, 3, 4, 5)
ENVS_PER_RUNNER = 16
ONE_CORE = {"num_env_runners": 0, "num_cpus_for_main_process": 1}


class Run(NamedTuple):
    example: str
    game: str
    seed: int
    round_steps: int | None = None
    steps: int | None = None  # None: its example's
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
        stop = ["--stop", json.dumps({STEPS: self.steps})] if self.steps else []
        return ["--env", self.game, "--config", json.dumps(self.own_keys), *stop]

    def is_kept(self):
        """Not if its example has changed since."""
        if not (file := CURVES / self.name / RECORD).exists():
            return False
        trial, kept = example_trial(self.example), json.loads(file.read_bytes())["config"]
        then, now = map(trial.spelled_out, (kept, trial.keys | self.own_keys))
        return then == now


COMPARED = [
    Run(example, game, seed, steps=steps, keys=ONE_CORE)
    for game, seeds, steps in (("pong", PONG_SEEDS, None), ("freeway", SEEDS, 150_000))
    for example in (SU, DQN)
    for seed in seeds
]
LAGGING = [Run(SU, "pong", seed, round_steps=4096, keys=ONE_CORE) for seed in SEEDS]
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


def train_missing(runs, out):
    """Returns whether all are kept: another process may still be at one."""
    for run in runs:
        with claiming(run.name) as ours:
            if ours and not run.is_kept():
                keep_points(train(run, out).folder, CURVES / run.name, hardware())
    return all(run.is_kept() for run in runs)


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
    if train_missing(chosen, arguments.out):
        draw(arguments.out)
