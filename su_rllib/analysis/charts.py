"""What each figure of the report shows, as numbers. They are drawn, and written to curves.csv."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from su_rllib.analysis import statistics
from su_rllib.analysis.comparison import Entry
from su_rllib.analysis.published import early_curves
from su_rllib.analysis.results import Trial
from su_rllib.analysis.scales import Scales, normalised
from su_rllib.analysis.tasks import TaskId
from su_rllib.analysis.wording import counted

CURVE_POINTS = 200
MOST_METHODS = 10  # of ours in one figure
TIME_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}
EACH_SEED = "each seed"
OVER_SEEDS = "Means over seeds, with their 95% confidence intervals (Student's t)."
BOOTSTRAP = "95% confidence intervals, from a bootstrap over each task's seeds."
COLUMNS = (
    *("figure", "task", "method", "x_name", "x", "y_name", "y", "low", "high", "seeds"),
    "visits",
)

Curve = tuple[np.ndarray, np.ndarray]


class Series(NamedTuple):
    method: str
    kind: Literal["curve", "one seed", "published", "seeds", "estimate"]
    seeds: int | str
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray  # NaN where there is no interval
    high: np.ndarray


class Heat(NamedTuple):
    method: str
    x_edges: np.ndarray
    y_edges: np.ndarray
    visits: np.ndarray  # [x, y]


@dataclass
class Panel:
    x_name: str
    y_name: str
    series: list[Series] = field(default_factory=list)
    y_range: tuple[float, float] | None = None  # of the seeds; two seeds' interval can dwarf it
    heat: Heat | None = None


@dataclass
class Chart:
    title: str
    panels: list[Panel]
    legend: dict[str, str]  # each method's label
    note: str
    task: str = ""

    def rows(self, name: str) -> Iterator[dict[str, Any]]:
        for panel in self.panels:
            if heat := panel.heat:
                shared: dict[str, Any] = {"figure": name, "task": self.task, "method": heat.method}
                shared |= {"x_name": panel.x_name, "y_name": panel.y_name}
                xs, ys = ((edges[1:] + edges[:-1]) / 2 for edges in (heat.x_edges, heat.y_edges))
                for i, j in np.argwhere(heat.visits):
                    yield shared | {"x": xs[i], "y": ys[j], "visits": heat.visits[i, j]}
            for series in panel.series:
                shared = {"figure": name, "task": self.task, "method": series.method}
                shared |= {"x_name": panel.x_name, "y_name": panel.y_name}
                points = np.column_stack([series.x, series.y, series.low, series.high]).tolist()
                for x, y, low, high in points:
                    yield shared | {"x": x, "y": y, "low": low, "high": high, "seeds": series.seeds}


def score_chart(task: TaskId, name: str, entries: Sequence[Entry], source: str) -> Chart:
    """Training scores, or the evaluations that were made as the one that counts."""
    if source == "training":
        chart = _task_chart(task, name, entries, "training score", lambda t: (t.frames, t.scores))
        furthest = max(t.last_frame for entry in entries for t in entry.trials.get(task, []))
        for agent, points in early_curves(task.env, 2.5 * furthest).items():
            label = f"{agent} (Dopamine, published)"
            chart.panels[0].series.append(Series(label, "published", 5, *points.T))
            chart.legend[label] = f"{label}: range of 5 seeds, sticky actions, full-size network"
        return chart

    def evaluations(trial: Trial) -> Curve:
        counting = trial.score(source)
        assert counting
        alike = {e.frames: e.mean for e in trial.evaluations if e.protocol == counting.protocol}
        return np.array([*alike]), np.array([*alike.values()])

    chart = _task_chart(task, name, entries, "evaluation score", evaluations)
    scores = {entry.label: entry.means(task) for entry in entries if entry.label in chart.legend}
    chart.panels = _long_enough(chart.panels) + _of_each_seed(f"{source} evaluation", scores)
    return chart


def key_chart(task: TaskId, name: str, entries: Sequence[Entry], key: str) -> Chart:
    chart = _task_chart(task, name, entries, key, lambda trial: (trial.frames, trial.others[key]))
    values = {e.label: last_values(e.trials[task], key) for e in entries if e.label in chart.legend}
    for label, own in values.items():
        if missing := np.isnan(own).sum():
            chart.legend[label] += f", {missing} with no value"
    chart.panels = _long_enough(chart.panels[:1]) + _of_each_seed(f"last {key}", values)
    return chart


def last_values(trials: list[Trial], key: str) -> np.ndarray:
    known = (trial.others[key][np.isfinite(trial.others[key])] for trial in trials)
    return np.array([values[-1] if len(values) else np.nan for values in known])


def profile_chart(
    entries: Sequence[Entry], scales: Scales, of_means: bool = False, most_humans: float = 8
) -> Chart:
    """A human-normalised axis ends by `most_humans`, or one game would squeeze all the others."""
    scores = {entry: list(normalised(entry, scales).values()) for entry in entries}
    every = np.concatenate([task for own in scores.values() for task in own])
    human = all(scale.is_human for scale in scales.values())
    low, high = min(0, every.min()), max(1, min(every.max(), most_humans) if human else every.max())
    thresholds = np.linspace(low - (high - low) / 50, high + (high - low) / 50, CURVE_POINTS)
    shares = statistics.profile(thresholds, of_means)
    y_name = f"share of {'tasks' if of_means else 'runs'} above τ"
    panel = Panel(f"{'human-' * human}normalised score τ", y_name, [], (0, 1))
    legend = {}
    for entry, own in scores.items():
        band = statistics.interval(own, shares) or np.full((2, CURVE_POINTS), np.nan)
        series = Series(entry.label, "curve", entry.seeds, thresholds, shares(*own), *band)
        panel.series.append(series)
        legend[entry.label] = f"{entry.label}: {counted(len(own), 'task')}"
        legend[entry.label] += f", {entry.frames()} frames" * human
    banded = any(np.isfinite(series.low).any() for series in panel.series)
    note = f"Bands are {BOOTSTRAP}" if banded else "A band needs two seeds on every task."
    return Chart("Performance profiles", [panel], legend, note)


def the_best(entries: Sequence[Entry], score: Callable[[Entry], Any]) -> list[Entry]:
    """As many as a figure has room for, in their own order."""
    best = set(sorted(entries, key=score, reverse=True)[:MOST_METHODS])
    return [entry for entry in entries if entry in best]


def shown_on(task: TaskId, entries: Sequence[Entry]) -> list[Entry]:
    present = [entry for entry in entries if task in entry.trials]
    return the_best(present, lambda entry: entry.means(task).mean())


def _task_chart(
    task: TaskId, name: str, entries: Sequence[Entry], y_name: str, curve: Callable[[Trial], Curve]
) -> Chart:
    present, shown = [entry for entry in entries if task in entry.trials], shown_on(task, entries)
    trials = [trial for entry in shown for trial in entry.trials[task]]
    longest = max(np.nan_to_num(trial.seconds).max(initial=0) for trial in trials)
    unit = next((name for name, size in TIME_UNITS.items() if longest >= 3 * size), "seconds")

    def against_time(trial: Trial) -> Curve:
        frames, values = curve(trial)
        if not len(trial.frames):
            return trial.frames, trial.frames
        seconds = np.interp(frames, trial.frames, np.fmax.accumulate(trial.seconds))
        return seconds / TIME_UNITS[unit], values

    played = "frames" if trials[0].record["protocol"] else "steps"
    panels = [
        curves_panel(x_name, y_name, {e.label: [*map(of_trial, e.trials[task])] for e in shown})
        for x_name, of_trial in ((played, curve), (f"{unit} of training", against_time))
    ]
    legend = {e.label: f"{e.label}: {counted(len(e.trials[task]), 'seed')}" for e in shown}
    some = f" The best {len(shown)} of {len(present):,} methods." * (shown != present)
    return Chart(name, panels, legend, OVER_SEEDS + some, name)


def curves_panel(x_name: str, y_name: str, methods: dict[str, list[Curve]]) -> Panel:
    """Only where every seed has data: the mean would jump as one dropped out."""
    panel, ends = Panel(x_name, y_name), []
    for label, seeds in methods.items():
        curves = [(x[known := np.isfinite(x + y)], y[known]) for x, y in seeds]
        if not all(len(x) for x, _ in curves):
            continue
        first, last = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
        grid = np.unique(np.concatenate([x[(first <= x) & (x <= last)] for x, _ in curves]))
        if len(grid) > CURVE_POINTS:
            grid = np.linspace(first, last, CURVE_POINTS)
        if len(grid):
            values = np.array([np.interp(grid, x, y) for x, y in curves])
            band = statistics.mean_with_interval(values)
            panel.series.append(Series(label, "curve", len(seeds), grid, *band))
            ends += [values.min(), values.max()]
    panel.y_range = (min(ends), max(ends)) if ends else None
    return panel


def _long_enough(panels: list[Panel]) -> list[Panel]:
    return [panel for panel in panels if any(len(series.x) > 1 for series in panel.series)]


def _of_each_seed(y_name: str, methods: dict[str, np.ndarray]) -> list[Panel]:
    """A mean only if every seed has a value: those that never found a reward count too."""
    panel = Panel(EACH_SEED, y_name)
    for place, (label, values) in enumerate(methods.items(), 1):
        known = values[np.isfinite(values)]
        places, none = np.full(len(known), place), np.full(len(known), np.nan)
        panel.series.append(Series(label, "seeds", 1, places, known, none, none))
        if len(known) == len(values) > 1:
            band = statistics.mean_with_interval(values[:, None])
            panel.series.append(Series(label, "estimate", len(values), places[:1], *band))
    return [panel]
