"""Draws the studies' figures from their kept points: `python -m benchmarks.exploration.figures`."""

import matplotlib
import numpy as np

from docs.exploration_tables import KEPT, METHODS, by_task
from su_rllib.analysis.charts import OVER_SEEDS, Chart, curves_panel
from su_rllib.analysis.plots import DPI, LOOK, draw

IMAGES = KEPT.parents[1] / "images"
FIGURES = {
    "swingup": ("Swing-up", "bsuite's sparse cart-pole swing-up", "training return"),
    "mountain-car": ("Mountain Car", "Mountain Car, paying only at the flag", "share of games won"),
}


def chart(runs, title, y_name):
    curves = {
        method: [np.array([run["steps"], run["scores"]], float) for run in runs[method]]
        for method in METHODS
        if method in runs
    }
    legend = {method: f"{method}: {len(seeds)} seeds" for method, seeds in curves.items()}
    return Chart(title, [curves_panel("steps", y_name, curves)], legend, OVER_SEEDS)


if __name__ == "__main__":
    tasks = by_task("sparse")
    with matplotlib.rc_context(LOOK):
        for name, (task, *labels) in FIGURES.items():
            draw(chart(tasks[task], *labels), METHODS).savefig(IMAGES / f"{name}.png", dpi=DPI)
