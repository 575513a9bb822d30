"""How an experiment ended: each trial's score and, after a search, the ranking and its winner."""

import io
import math
import shlex
from collections.abc import Callable
from typing import Any

from ruamel.yaml import YAML

from su_rllib.analysis.keys import EVALUATED, RETURN_MEAN, STEPS, UNTRAINED, UPDATES
from su_rllib.analysis.ranking import RANKING_COLUMNS, rank_settings, setting_of
from su_rllib.analysis.tables import csv_text
from su_rllib.analysis.tasks import TASK_KEYS
from su_rllib.analysis.wording import significant
from su_rllib.config.plans import Experiment
from su_rllib.paths import unused_name
from su_rllib.plain import plain
from su_rllib.privacy import as_references
from su_rllib.results.arrangement import Trial
from su_rllib.results.store import Store


def score_text(flat_result: dict[str, Any]) -> str:
    score = flat_result.get(RETURN_MEAN, math.nan)
    return "not known yet" if math.isnan(score) else significant(score)


def summarise(
    experiment: Experiment, trials: list[Trial], store: Store, say: Callable[[str], None]
) -> None:
    for trial in trials:
        record = trial.record
        if not record.starts and record.status == "running":
            continue
        steps, score = record.result.get(STEPS, 0), score_text(record.result)
        if not math.isnan(evaluated := record.result.get(EVALUATED, math.nan)):
            score += f", evaluation {significant(evaluated)}"
        say(f"{record.folder}: {record.status} at step {steps:,.0f}, score {score}")
        if record.result.get(UPDATES) == 0:
            say(f"  {_why_untrained(trial)}, so that score is not of a trained agent")
        if saved := store and store.checkpoints(record.folder):
            say(f"  checkpoint: {store.shown(record.folder, saved[-1])}")
    if all(trial.done or trial.record.status not in ("running", "interrupted") for trial in trials):
        _rank(experiment, trials, store, say)


def _why_untrained(trial: Trial) -> str:
    warm_up = trial.plan.warm_up_steps
    if trial.record.result[STEPS] <= warm_up:
        return f"it ended in its warm-up of {warm_up:,} random steps, with no update"
    return "it made no update after its warm-up"


def how_to_watch(trial: Trial, store: Store) -> str | None:
    """The command that films the run's agent, if it is sure to be able to."""
    saved = store.checkpoints(trial.record.folder)
    if not (
        saved
        and trial.plan.method_settings
        and trial.plan.source.game
        and trial.record.status != UNTRAINED
    ):
        return None
    checkpoint = store.shown(trial.record.folder, saved[-1])
    flags = ["--episodes", "1", "--video", f"{trial.plan.source.game}.mp4"]
    return shlex.join(["rllib", "evaluate", checkpoint, *flags])


def _rank(
    experiment: Experiment, trials: list[Trial], store: Store, say: Callable[[str], None]
) -> None:
    ranking = rank_settings([vars(trial.record) for trial in trials])
    if len(ranking) < 2:
        return
    say(f"Ranking, by {ranking[0].measure} at the end of training:")
    for place, entry in enumerate(ranking, 1):
        finished = f"{entry.finished}/{entry.trials} finished"
        say(f"  {place:>2}. {significant(entry.score):>9}  {finished}  {entry.label}")
    rows = [entry.row(place) for place, entry in enumerate(ranking, 1)]
    _write_newest(store, csv_text(rows, RANKING_COLUMNS), "ranking.csv", say)
    if math.isnan(ranking[0].score):
        say("No game has ended in any trial, so there is no winner.")
        return
    winners = [
        trial.plan for trial in trials if setting_of(vars(trial.record)) == ranking[0].setting
    ]
    config = dict(winners[0].config)
    for key in TASK_KEYS:
        empty: Any = [] if key == "wrappers" else {}
        if any(key in plan.config for plan in winners):
            config[key] = _grid(plain([plan.config.get(key, empty) for plan in winners]))
    best = {
        "run": winners[0].run,
        "env": _grid([plan.env_name for plan in winners]),
        "stop": winners[0].stop,
        "checkpoint_config": experiment.settings.checkpoint_config.model_dump(exclude_none=True),
        "config": as_references(plain(config), paths=False),
    }
    text, yaml = io.StringIO(), YAML()
    yaml.dump(plain({f"{experiment.name}-best": best}), text)
    _write_newest(store, text.getvalue(), "best.yaml", say)
    say(f"The winner, ready for `rllib train file`: {store.shown('best.yaml')}")


def _write_newest(store: Store, text: str, name: str, say: Callable[[str], None]) -> None:
    """An earlier search's file is kept under a number."""
    if store.path(name).exists() and (earlier := store.path(name).read_bytes()) != text.encode():
        kept = unused_name(store.path(name), earlier)
        store.write(earlier, kept.name)
        say(f"The earlier {name} is now {kept.name}.")
    store.write(text.encode(), name)


def _grid(values: list[Any]) -> Any:
    distinct = [value for place, value in enumerate(values) if value not in values[:place]]
    return {"grid_search": distinct} if distinct[1:] else distinct[0]
