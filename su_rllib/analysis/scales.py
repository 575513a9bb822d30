"""The two scores of each task that count as 0 and 1, so that tasks can be aggregated."""

import csv
import io
import math
from typing import NamedTuple

import numpy as np

from su_rllib.analysis.choices import suggestion
from su_rllib.analysis.comparison import Comparison, Entry
from su_rllib.analysis.published import atari57_scales, published_scores
from su_rllib.analysis.tasks import TaskId, task_names
from su_rllib.paths import AnyPath

HUMAN = "random play and the human tester of Mnih et al. (2015)"
HUMAN_57 = "random play and the human tester of the 57-game table"
SEEN = "the lowest and the highest score that any of these runs had at any time"
COLUMNS = ("task", "low", "high")


class Scale(NamedTuple):
    low: float
    high: float
    source: str

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.low) / (self.high - self.low)

    @property
    def is_human(self) -> bool:
        return self.source in (HUMAN, HUMAN_57)


Scales = dict[TaskId, Scale]


def normalised(entry: Entry, scales: Scales) -> dict[TaskId, np.ndarray]:
    """In the order of `scales`, so that no bootstrap depends on the order of folders."""
    return {
        task: scale(entry.means(task)) for task, scale in scales.items() if task in entry.scores
    }


def make_scales(
    comparison: Comparison, games: list[str], file: AnyPath | None, notices: list[str]
) -> Scales:
    """Of the tasks that have a score, and of the paper's `games`, with which come its scales."""
    scored = {task for entry in comparison.entries for task in entry.scores}
    names = {task: name for task, name in comparison.tasks.items() if task in scored}
    names |= {TaskId(game): game for game in games}
    given, scales = read_scales(file) if file else {}, {}
    rows = {
        task: [name, *task_names([task._replace(wrappers="[]")]).values(), task.env]
        for task, name in (comparison.tasks | names).items()
    }
    known = {row for own in rows.values() for row in own}
    unused = [f"{row}{suggestion(row, known)}".rstrip("?") for row in given if row not in known]
    strays = f"has rows that match no task: {', '.join(unused)}" * bool(unused)
    for task, name in names.items():
        scale = next((given[row] for row in rows[task] if row in given), None)
        human = _papers(task.env) if task.env in games else human_scale(task.env)
        falls_back = human and not (unused and task in scored)  # or a slip would hide
        if file and not (scale or falls_back):
            raise ValueError(f"{file} has no row for {name}" + f", and {strays}" * bool(strays))
        scales[task] = scale or human or _seen(comparison, task)
    notices += [f"{file.name} {strays}."] if file and strays else []
    return scales


def read_scales(file: AnyPath) -> dict[str, Scale]:
    """By the name of a task or of an environment."""
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{file} is not UTF-8 text") from error
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    lines = io.StringIO(text.replace("\N{NO-BREAK SPACE}", " "), newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader if "".join(row).strip())
    header = [name.lower() for name in next(rows, [])]
    if not set(COLUMNS) <= set(header):
        raise ValueError(f"{file} should start with the line {','.join(COLUMNS)}")
    scales: dict[str, Scale] = {}
    for row in rows:
        where, cells = f"{file}, line {reader.line_num}", dict(zip(header, row, strict=False))
        if any(row[len(header) :]):
            raise ValueError(f"{where} has too many cells; put a name with commas in quotes")
        try:
            task, low, high = cells["task"], float(cells["low"]), float(cells["high"])
        except (KeyError, ValueError):
            raise ValueError(f"{where}: low and high should be numbers") from None
        if not task:
            raise ValueError(f"{where} names no task")
        if not (math.isfinite(high - low) and low < high):
            raise ValueError(f"{where}: low should be below high, and both finite")
        scale = Scale(low, high, f"low and high in {file.name}")
        if scales.setdefault(task.removeprefix("'"), scale) != scale:
            raise ValueError(f"{where}: {task} has an earlier row, with other numbers")
    return scales


def human_scale(env: str) -> Scale | None:
    return Scale(*atari57_scales()[env], HUMAN_57) if env in atari57_scales() else None


def _papers(game: str) -> Scale:
    marks = published_scores()[game]
    return Scale(marks["random"], marks["human"], HUMAN)


def _seen(comparison: Comparison, task: TaskId) -> Scale:
    """Not of the final scores alone, which would stretch any difference to fill 0 to 1."""
    ends = []
    for trial in comparison.trials_on(task):
        scores = np.append(trial.scores, [each.mean for each in trial.evaluations])
        ends += [function(scores[np.isfinite(scores)]) for function in (np.min, np.max)]
    low, high = float(min(ends)), float(max(ends))
    return Scale(low, high if high > low else low + 1, SEEN)
