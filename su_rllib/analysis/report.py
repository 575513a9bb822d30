"""One self-contained page. Beside it are its tables as CSV and LaTeX, and its figures."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from su_rllib.analysis import (
    aggregate_tables,
    atari100k,
    charts,
    exploration,
    plots,
    run_tables,
    statistics,
)
from su_rllib.analysis.charts import Chart
from su_rllib.analysis.choices import suggestion
from su_rllib.analysis.comparison import SOURCES, Comparison, published_entries
from su_rllib.analysis.keys import FIRST_REWARD
from su_rllib.analysis.latex import latex_text
from su_rllib.analysis.published import published_scores
from su_rllib.analysis.results import Trial
from su_rllib.analysis.scales import make_scales, normalised
from su_rllib.analysis.tables import Table, csv_text
from su_rllib.analysis.tasks import TaskId
from su_rllib.analysis.visits import Visits
from su_rllib.analysis.wording import counted
from su_rllib.paths import AnyPath

MOST_TASKS = 60  # that get figures; Atari has 57
ALWAYS_WRITTEN = ("summary", "scores", "left_out")


@dataclass
class Report:
    comparison: Comparison
    methods: list[str]  # the published ones too
    overview: list[Table]  # the page has these above the figures, and the details below
    charts: dict[str, Chart]  # by the name of their files
    details: list[Table]
    notices: list[str]


def make_report(
    trials: list[Trial],
    comparison: Comparison,
    paper: bool = False,
    keys: Sequence[str] = (),
    scales_file: AnyPath | None = None,
    visits: Visits | None = None,
) -> Report:
    """It has published scores for our games. `paper` adds all 49, in the CSV files too."""
    _refuse_unknown(keys, trials)
    boards = atari100k.boards(comparison)
    played = {task.env for task in comparison.tasks}
    if boards and not atari100k.has_longer_runs(comparison):
        played = set()  # scores at 200M frames would tell its reader nothing
    games = [game for game in published_scores() if paper or game in played]
    ours, published = comparison.entries, published_entries(games)
    for entry in ours:
        entry.partial = bool(games) and entry.is_short_of_the_paper
    notices: list[str] = []
    entries, scales = [*ours, *published], make_scales(comparison, games, scales_file, notices)
    best = charts.the_best(
        ours, lambda e: (len(e.scores), statistics.mean(*normalised(e, scales).values()))
    )
    overview = [
        run_tables.compared(entries),
        left_out := run_tables.left_out(comparison, trials),
        *(board.table() for board in boards),
        aggregate_tables.summary(entries, scales, paper),
        aggregate_tables.improvements(best, len(ours)),
        aggregate_tables.atari5(ours),
    ]
    details = [
        run_tables.scores(comparison, published, scales, paper),
        exploration.areas(comparison),
        *([run_tables.last_of_keys(comparison, keys)] if keys else []),
        run_tables.draft(comparison),
        *run_tables.rankings(comparison),
        aggregate_tables.scales_table(scales, comparison.tasks),
        run_tables.every_trial(comparison),
    ]

    drawn = {"profiles": charts.profile_chart([*best, *published], scales)} if entries else {}
    if len(best) < len(ours):
        drawn["profiles"].note += f" The best {len(best)} of {len(ours):,} methods."
    drawn |= {f"{board.name}-profiles": board.chart() for board in boards}
    stems = {task: stem for task, stem in _stems(comparison).items() if comparison.trials_on(task)}
    for task, stem in list(stems.items())[:MOST_TASKS]:
        name = comparison.tasks[task]
        drawn[f"curves-{stem}"] = charts.score_chart(task, name, ours, comparison.source)
        drawn[f"seeds-{stem}"] = exploration.seeds_chart(task, name, ours)
        for kind, chart in visits.charts(task, name, ours).items() if visits else ():
            drawn[f"{kind}-{stem}"] = chart
        for number, key in enumerate(keys, 1):
            if key != FIRST_REWARD:  # the seeds' figure has it, with those that had none
                of_key = f"key{number}-{_slug(key.rpartition('/')[2])}"
                drawn[f"{of_key}-{stem}"] = charts.key_chart(task, name, ours, key)

    notices += visits.notices if visits else []
    if comparison.cut:
        count = counted(len(comparison.cut), "trial")
        notices.append(f"Scored early, where the other seeds of the method end: {count}.")
    if left_out.rows:
        notices.append(f"Left out: {len(left_out.rows):,}. left_out.csv has each one's reason.")
    if len(stems) > MOST_TASKS:
        notices.append(f"Only {MOST_TASKS} of {len(stems):,} tasks are drawn; choose with --only.")
    labels = [e.label for e in (*entries, *(e for board in boards for e in board.entries))]
    return Report(comparison, [*dict.fromkeys(labels)], overview, drawn, details, notices)


def earlier_files(folder: AnyPath) -> list[AnyPath]:
    """The tables and figures that the page in this folder names, if it is a report."""
    page = (folder / "index.html").read_bytes() if (folder / "index.html").is_file() else b""
    named = re.findall(
        r"Files: (\w[\w.-]*)\.(csv|png) and \.(tex|pdf)", page.decode(errors="replace")
    )
    files = (folder / f"{stem}.{end}" for stem, *ends in named for end in ends)
    return [file for file in files if file.is_file()]


def write_report(report: Report, folder: Path) -> None:
    for table in (*report.overview, *report.details):
        file = folder / f"{table.name}.csv"
        if table.rows or table.name in ALWAYS_WRITTEN:
            _write(file, csv_text(table.records, table.columns))
            _write(file.with_suffix(".tex"), latex_text(table))
    points = (row for name, chart in report.charts.items() for row in chart.rows(name))
    _write(folder / "curves.csv", csv_text(points, charts.COLUMNS))
    plots.save_all({folder / name: chart for name, chart in report.charts.items()}, report.methods)
    files = {name: folder / f"{name}.png" for name in report.charts}
    images = {name: base64.b64encode(file.read_bytes()).decode() for name, file in files.items()}

    loader = PackageLoader(__package__, "data")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    source, page = SOURCES[report.comparison.source], templates.get_template("report.html")
    _write(folder / "index.html", page.render(report=report, images=images, source=source))


def _refuse_unknown(keys: Sequence[str], trials: list[Trial]) -> None:
    known = {key for trial in trials for key in trial.result_keys}
    for key in keys:
        if key not in known and not any(np.isfinite(t.others[key]).any() for t in trials):
            raise ValueError(f"no trial has a number called {key}{suggestion(key, known)}")


def _stems(comparison: Comparison) -> dict[TaskId, str]:
    """The part of a figure's file name that stands for its task."""
    numbers = {env: n for n, env in enumerate(sorted({task.env for task in comparison.tasks}), 1)}
    stems, variants = {}, dict.fromkeys(numbers, 0)
    for task in comparison.tasks:
        env = task.env
        variants[env] += 1
        stem = env if env in published_scores() else _slug(f"{numbers[env]}-{env:.60}")
        stems[task] = stem + f".{variants[env]}" * (variants[env] > 1)
    return stems


def _slug(text: str) -> str:
    return re.sub(r"\W", "-", text[:70])


def _write(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", errors="backslashreplace", newline="")
