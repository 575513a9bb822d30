"""Atari-100k: train the runs that docs/curves lacks, keep their points and draw the profile.

Each run takes one core, so start the command once for each core that you can spare: they share the
work. A run is redone if its example has changed.
"""

import argparse
import shutil
from pathlib import Path

from benchmarks.atari import IMAGES, NAMES, Run, rllib, train_missing
from docs.atari_tables import CURVES
from su_rllib.analysis.published import atari100k_scores

SU, DQN = "su_atari_100k", "double_dqn_atari_100k"
RUNS = [
    Run(example, game, seed)
    for example, seed in ((SU, 1), (SU, 2), (DQN, 1))
    for game in atari100k_scores()
]


def draw(out):
    kept = [CURVES / run.name for run in RUNS]
    rllib("report", *kept, *NAMES, "--score", "final", "--out", report := out / "report")
    shutil.copy(report / "atari100k-profiles.png", IMAGES / "atari-100k.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for whole results and checkpoints")
    out = parser.parse_args().out
    if train_missing(RUNS, out):
        draw(out)
