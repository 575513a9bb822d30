"""The paper's tabular figures: episodes to solve against size, and return curves at size 10."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from su_rllib.analysis.wording import counted

Row = dict[str, Any]
CURVE_SIZE = 10
TEST_INTERVAL_EPISODES = 10
PAPER_DEEP_SEA_FITS = {"SU": (0.112, 2.5), "Bootstrap+Prior": (0.316, 3.0)}


def median_episodes(rows: list[Row]) -> float:
    """An unsolved run counts as infinite."""
    return float(np.median([row["solved_episode"] or math.inf for row in rows]))


def fitted_exponent(by_size: dict[int, list[Row]]) -> float | None:
    """The slope of log median episodes against log size, over the sizes that were solved."""
    medians = {size: median_episodes(rows) for size, rows in by_size.items()}
    solved = {size: median for size, median in medians.items() if math.isfinite(median)}
    if len(solved) < 2:
        return None
    return float(np.polyfit(np.log(list(solved)), np.log(list(solved.values())), 1)[0])


def summary_lines(rows: list[Row]) -> list[str]:
    lines = [f"{'method':22}{'size':>5}{'solved':>8}{'median episodes':>17}{'median CPU s':>14}"]
    for method, by_size in _grouped(rows).items():
        for size, runs in by_size.items():
            median, seconds = median_episodes(runs), np.median([run["cpu_seconds"] for run in runs])
            shown = f"{median:,.0f}" if median < math.inf else f"> {_budget(runs):,}"
            solved = f"{sum(bool(run['solved_episode']) for run in runs)}/{len(runs)}"
            lines.append(f"{method:22}{size:>5}{solved:>8}{shown:>17}{seconds:>14.1f}")
    return lines


def draw_scaling(task: str, rows: list[Row], folder: Path) -> list[Path]:
    if not rows:
        return []
    figures = {folder / f"{task}.png": _scaling_figure(task, rows)}
    if small := [row for row in rows if row["size"] == CURVE_SIZE and row["test_returns"]]:
        figures[folder / f"{task}-returns.png"] = _returns_figure(task, small)
    for path, figure in figures.items():
        figure.savefig(path, dpi=110)
    return list(figures)


def _scaling_figure(task: str, rows: list[Row]) -> Figure:
    figure, axes = _axes(f"{task}: median over seeds (dots); ▲ unsolved when stopped")
    for number, (method, by_size) in enumerate(_grouped(rows).items()):
        colour, exponent = _colour(number), fitted_exponent(by_size)
        medians = [median_episodes(runs) for runs in by_size.values()]
        label = method if exponent is None else f"{method}, exponent {exponent:.2f}"
        axes.plot(list(by_size), medians, "o-", color=colour, label=label)
        for size, runs in by_size.items():
            for run in runs:
                solved = run["solved_episode"]
                x = size if solved else size * (0.94 + 0.012 * number)  # so that none is hidden
                axes.plot(
                    x, solved or run["episodes"], "." if solved else "^", color=colour, alpha=0.5
                )
    ticks = sorted({row["size"] for row in rows})
    sizes = np.geomspace(0.9 * ticks[0], 1.1 * ticks[-1], 200)
    if task != "chain":  # where one path in 2^size pays, this is the median wait for it
        uniform = math.log(0.5) / np.log1p(-(0.5 ** sizes.clip(1, 60)))
        axes.plot(sizes, uniform, "k--", linewidth=1, label="uniform policy, first reward")
    if task == "deep-sea":
        for style, (name, (scale, power)) in zip(
            (":", "-."), PAPER_DEEP_SEA_FITS.items(), strict=True
        ):
            label = f"paper's {name}: {scale}·N^{power:g}"
            axes.plot(sizes, scale * sizes**power, style, color="grey", label=label)
    axes.set(xscale="log", yscale="log", xlabel="size", ylabel="episodes to solve")
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set_ylim(7, 3 * max(row["episodes"] for row in rows) + 10)
    figure.legend(loc="outside right center", fontsize="small")
    return figure


def _returns_figure(task: str, rows: list[Row]) -> Figure:
    figure, axes = _axes(
        f"{task} {CURVE_SIZE}: mean and 95% interval; a solved run keeps its return"
    )
    longest = max(len(row["test_returns"]) for row in rows)
    for number, (method, by_size) in enumerate(_grouped(rows).items()):
        runs = by_size[CURVE_SIZE]
        unsolved = [len(run["test_returns"]) for run in runs if not run["solved_episode"]]
        length = min(unsolved, default=longest)
        curves = np.array(
            [np.pad(run["test_returns"], (0, longest), "edge")[:length] for run in runs]
        )
        episodes, mean = TEST_INTERVAL_EPISODES * np.arange(1, length + 1), curves.mean(0)
        label = f"{method} ({counted(len(runs), 'seed')})"
        axes.plot(episodes, mean, color=_colour(number), label=label)
        if len(runs) > 1:
            half = stats.t.ppf(0.975, len(runs) - 1) * stats.sem(curves)
            axes.fill_between(
                episodes, mean - half, mean + half, color=_colour(number), alpha=0.12, lw=0
            )
    axes.set(xscale="log", xlabel="episodes", ylabel="greedy test return", ylim=(-0.1, 1.1))
    figure.legend(loc="outside right center", fontsize="small")
    return figure


def _axes(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, fontsize="medium")
    axes.grid(alpha=0.25)
    return figure, axes


def _colour(number: int) -> str:
    return f"C{number}" if number < 10 else ("black", "navy", "gold", "lime")[number % 4]


def _grouped(rows: list[Row]) -> dict[str, dict[int, list[Row]]]:
    groups: dict[str, dict[int, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(
        rows, key=lambda row: (row["method"][:2] != "su", row["method"], row["size"])
    ):
        groups[row["method"]][row["size"]].append(row)
    return groups


def _budget(runs: list[Row]) -> int:
    return min(run["episodes"] for run in runs if not run["solved_episode"])
