"""Atari-100k: the runs that kept its protocol, beside published agents on the same games."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from su_rllib.analysis import statistics
from su_rllib.analysis.aggregate_tables import BRACKETS
from su_rllib.analysis.charts import Chart, profile_chart, the_best
from su_rllib.analysis.comparison import Comparison, Entry
from su_rllib.analysis.keys import UNSCORED
from su_rllib.analysis.published import ATARI100K_OF_RUNS, atari100k_scores
from su_rllib.analysis.records import history
from su_rllib.analysis.results import Score, Trial
from su_rllib.analysis.scales import Scales, human_scale, normalised
from su_rllib.analysis.tables import Cell, Table, number
from su_rllib.analysis.tasks import TaskId
from su_rllib.analysis.wording import assignments, counted

FRAMES, MOST_FRAMES = 400_000, 404_000  # a last round may go a little beyond
OTHER_GAME = {"repeat_action_probability", "mode", "difficulty", "max_num_frames_per_episode"}
AGGREGATES = {
    "mean": statistics.mean,
    "median": statistics.median,
    "iqm": statistics.interquartile_mean,
    "gap": statistics.optimality_gap,
}


@dataclass
class Board:
    """The methods that have played one set of its games, and then the published agents."""

    name: str
    scales: Scales
    entries: list[Entry]

    @property
    def missing(self) -> list[str]:
        return [game for game in atari100k_scores() if TaskId(game) not in self.scales]

    @property
    def title(self) -> str:
        if not self.missing:
            return "Atari-100k"
        played, missing = counted(len(self.scales), "game"), len(self.missing)
        return f"Part of Atari-100k: {played}, with {missing} missing"

    def table(self) -> Table:
        rows, records = [], []
        for entry in self.entries:
            figures = self._aggregates(entry)
            label = Cell(entry.label, "" if entry.published else "; ".join(entry.protocols))
            rows.append([label, Cell(entry.seeds), *(number(*each) for each in figures.values())])
            record: dict[str, Any] = {"method": entry.label, "seeds": entry.seeds}
            for key, (value, interval) in figures.items():
                low, high = interval or (None, None)
                record |= {key: value, f"{key}_low": low, f"{key}_high": high}
            records.append(record | {"games": len(self.scales), "missing": len(self.missing)})
        note = f"Final evaluations, human-normalised by the 57-game table. {BRACKETS}"
        if self.missing:
            note += f" Every row leaves out {', '.join(self.missing)}, so none is a score on the"
            note += " benchmark. The last two columns are published only for all its games."
        header = [
            "Method",
            "Seeds a game",
            "Mean",
            "Median",
            "Interquartile mean",
            "Optimality gap",
        ]
        return Table(self.name, self.title, note, header, rows, 1, [*records[0]], records)

    def chart(self) -> Chart:
        """Of each game's mean, since that is all that we have of the published agents."""
        ours = [entry for entry in self.entries if not entry.published]
        shown = the_best(ours, lambda entry: self._aggregates(entry)["mean"][0])
        shown = [*shown, *self.entries[len(ours) :]]
        chart = profile_chart(shown, self.scales, of_means=True, most_humans=2)
        return replace(chart, title=self.title)

    def _aggregates(self, entry: Entry) -> dict[str, tuple[float, tuple | None]]:
        scores = [*normalised(entry, self.scales).values()]
        figures = {
            key: (float(how(*scores)), statistics.interval(scores, how))
            for key, how in AGGREGATES.items()
        }
        if entry.published:
            of_runs = ATARI100K_OF_RUNS[entry.source].items()
            figures |= {key: (np.nan if self.missing else value, None) for key, value in of_runs}
        return figures


def boards(comparison: Comparison) -> list[Board]:
    """One for each set of games, largest first: a part never stands beside a whole."""
    entries: dict[tuple[str, str], Entry] = {}
    for trial, score in sorted(_scores(comparison).items(), key=lambda each: str(each[0].seed)):
        label, setup = comparison.labels[trial], assignments(_departures(trial.task))
        entry = entries.setdefault((label, setup), Entry(label, setup))
        entry.scores.setdefault(TaskId(trial.task.env), []).append(score)
    by_games: dict[tuple[TaskId, ...], list[Entry]] = defaultdict(list)
    for (label, setup), entry in sorted(entries.items()):
        if sum(label == other for other, _ in entries) > 1:
            entry.label += f" ({setup})" * bool(setup)
        by_games[tuple(sorted(entry.scores))].append(entry)
    return [
        Board(
            "atari100k" + f"-{place}" * (place > 1),
            {game: scale for game in games if (scale := human_scale(game.env))},
            [*by_games[games], *(_published(agent, games) for agent in ATARI100K_OF_RUNS)],
        )
        for place, games in enumerate(sorted(by_games, key=lambda each: (-len(each), each)), 1)
    ]


def has_longer_runs(comparison: Comparison) -> bool:
    return any(trial.last_frame > MOST_FRAMES for trial in comparison.labels)


def _scores(comparison: Comparison) -> dict[Trial, Score]:
    return {
        trial: score
        for trial in comparison.labels
        if trial not in comparison.repeats
        and trial.record["status"] not in UNSCORED
        and trial.task.env in atari100k_scores()
        and not _departures(trial.task).keys() & {*OTHER_GAME, "wrappers"}
        and not history(trial.record).keys() & {"begun_from", "trained_on"}
        and (score := trial.score("final"))
        and FRAMES <= score.frames <= trial.last_frame <= MOST_FRAMES
    }


def _departures(task: TaskId) -> dict[str, Any]:
    return {key: value for key, value in task.details().items() if value is not None}


def _published(agent: str, games: tuple[TaskId, ...]) -> Entry:
    scores = {game: [Score(atari100k_scores()[game.env][agent], FRAMES, None)] for game in games}
    return Entry(f"{agent} (published)", agent, scores=scores, published=True)
