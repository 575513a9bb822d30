"""The report's figures."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from su_rllib.analysis import statistics
from su_rllib.analysis.comparison import Entry
from su_rllib.analysis.published import early_curves
from su_rllib.analysis.wording import counted

CURVE_POINTS = 200
TIME_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}

Curve = tuple[np.ndarray, np.ndarray]


def learning_curves(env: str, entries: list[Entry]) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    by_frames, by_time = figure.subplots(1, 2, sharey=True)
    drawn = [
        [t for t in entry.trials if t.record["env"] == env and np.isfinite(t.scores).any()]
        for entry in entries
    ]
    trials = [trial for own in drawn for trial in own]
    longest = max((trial.seconds[-1] for trial in trials), default=0)
    unit = next((name for name, size in TIME_UNITS.items() if longest >= 3 * size), "seconds")
    for number, (entry, own) in enumerate(zip(entries, drawn, strict=True)):
        if own:
            label = f"{entry.label}: {counted(len(own), 'seed')}"
            _band(by_frames, [(t.frames, t.scores) for t in own], number, _literal(label))
            _band(by_time, [(t.seconds / TIME_UNITS[unit], t.scores) for t in own], number, None)
    _published(by_frames, env, max((trial.frames[-1] for trial in trials), default=0))
    by_frames.set(xlabel="frames", ylabel="training score")
    by_time.set(xlabel=f"{unit} of training")
    by_frames.xaxis.set_major_formatter(EngFormatter(sep=""))
    for axes in (by_frames, by_time):
        axes.grid(alpha=0.25)
    figure.suptitle(_literal(env))
    return _with_legend(figure)


def performance_profiles(entries: list[Entry]) -> Figure:
    figure = Figure(figsize=(11, 4), layout="constrained")
    axes = figure.subplots()
    lowest = min(game.min() for entry in entries for game in entry.normalised())
    thresholds = np.linspace(min(0, lowest) - 0.05, 8, 400)
    shares = statistics.profile(thresholds)
    for number, entry in enumerate(entries):
        scores, style = entry.normalised(), _style(number)
        label = f"{entry.label}: {counted(len(scores), 'game')}, {entry.frames()} frames"
        axes.plot(thresholds, shares(*scores), label=_literal(label), **style)
        if band := statistics.interval(scores, shares):
            axes.fill_between(thresholds, *band, color=style["color"], alpha=0.2, linewidth=0)
    axes.set(xlabel="human-normalised score τ", ylabel="share of runs above τ")
    axes.grid(alpha=0.25)
    return _with_legend(figure)


def _published(axes: Axes, game: str, our_frames: float) -> None:
    """Only as far as leaves room for our own curves."""
    curves = early_curves(game, 2.5 * our_frames).items()
    for (agent, points), marker in zip(curves, "s^", strict=False):
        frames, mean, low, high = points.T
        label = f" {agent} (Dopamine, published): 5 seeds, sticky actions, full-size network"
        spans = [mean - low, high - mean]
        axes.errorbar(frames, mean, spans, fmt=f"{marker}:", c="0.45", ms=4, lw=0.8, label=label)


def _band(axes: Axes, seeds: list[Curve], number: int, label: str | None) -> None:
    """The seeds' mean and range, only where all have a score: it would jump as one dropped out."""
    curves = [(x[np.isfinite(y)], y[np.isfinite(y)]) for x, y in seeds]
    grid = np.linspace(max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves), CURVE_POINTS)
    values = np.array([np.interp(grid, x, y, np.nan, np.nan) for x, y in curves])
    style = _style(number)
    axes.plot(grid, values.mean(0), label=label, marker="o", markevery=[-1], markersize=3, **style)
    axes.fill_between(grid, values.min(0), values.max(0), color=style["color"], alpha=0.2, lw=0)


def _style(number: int) -> dict:
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":")[number // 10 % 3]}


def _with_legend(figure: Figure) -> Figure:
    if count := len(figure.axes[0].get_legend_handles_labels()[1]):
        figure.set_figheight(figure.get_figheight() + 0.2 * count)
        figure.legend(loc="outside lower left", fontsize="small", frameon=False)
    return figure


def _literal(text: str) -> str:
    """Matplotlib reads `$` as mathematics, and hides a label that starts with an underscore."""
    return " " + textwrap.shorten(text, 160, placeholder="…").replace("$", r"\$")
