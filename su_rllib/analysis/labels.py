"""Which method each trial belongs to, and what a report calls it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from su_rllib.analysis.choices import Choice
from su_rllib.analysis.records import HISTORY_KEYS, NOT_THE_METHOD, history
from su_rllib.analysis.results import Trial
from su_rllib.analysis.tasks import TaskId, canonical
from su_rllib.analysis.wording import assignments, in_natural_order, numbered_if_repeated


class Setting(NamedTuple):
    run: str
    keys: frozenset[tuple[str, str]]  # with canonical values


def method_labels(
    trials: list[Trial], wanted: Collection[Trial], named: Sequence[Choice]
) -> dict[Trial, str]:
    """For each wanted trial: the user's name for it, or else one made from its setting."""
    names = {trial: name for trial, name in _names(trials, named).items() if trial in wanted}
    settings = _settings([trial for trial in trials if trial in wanted])
    _refuse_mixtures(names, settings)
    return _labels({t: s for t, s in settings.items() if t not in names}, names) | names


def _settings(trials: list[Trial]) -> dict[Trial, Setting]:
    """By the keys that any trial sets, so that to write out a default changes nothing.

    A method is one method across tasks, though each task has defaults of its own.
    """
    newest_last = sorted(trials, key=lambda trial: trial.record["created"])
    usual = {(t.record["run"], t.task): d for t in newest_last if (d := t.record["defaults"])}
    set_keys: dict[str, set[str]] = defaultdict(set)
    values = {}
    for trial in trials:
        run, config = trial.record["run"], trial.full_config
        defaults = usual.get((run, trial.task), {})
        as_usual = {key for key in defaults if _agrees(config.get(key), defaults[key])}
        values[trial] = config | dict.fromkeys(as_usual, "the task's default")
        own = (*trial.record["config"], *history(trial.record), *defaults.keys() - as_usual)
        set_keys[run].update(key for key in own if not key.startswith(NOT_THE_METHOD))
    return {
        trial: Setting(
            run := trial.record["run"],
            frozenset((key, canonical(values[trial].get(key))) for key in set_keys[run]),
        )
        for trial in trials
    }


def _agrees(value: Any, default: Any) -> bool:
    if isinstance(value, dict):  # a default may be for some of a block's keys
        return all(value.get(key, each) == each for key, each in default.items())
    return canonical(value) == canonical(default)


def _names(trials: list[Trial], named: Sequence[Choice]) -> dict[Trial, str]:
    """Of several names that fit a trial, it gets the one with the most conditions."""
    fitting: dict[Trial, list[Choice]] = defaultdict(list)
    for choice in sorted(named, key=lambda choice: -len(choice.conditions)):
        for trial in choice.among(trials):
            fitting[trial].append(choice)
    for trial, (first, *others) in fitting.items():
        for other in others:
            if other.name != first.name and len(other.conditions) == len(first.conditions):
                both = f"both {first.flag} and {other.flag}"
                raise ValueError(f"{trial.folder} meets {both}; add a condition to one")
    return {trial: choices[0].name for trial, choices in fitting.items()}


def _refuse_mixtures(names: dict[Trial, str], settings: dict[Trial, Setting]) -> None:
    """A method may be set differently for each task, but not for each seed."""
    first_settings: dict[tuple[str, TaskId], Setting] = {}
    for trial, name in names.items():
        first, own = first_settings.setdefault((name, trial.task), settings[trial]), settings[trial]
        if first != own:
            keys = ["run"] if first.run != own.run else sorted(dict(first.keys ^ own.keys))
            raise ValueError(
                f"--method {name!r} covers trials on {trial.task.env} that differ in "
                f"{', '.join(keys)}; add a condition, or choose among them with --only"
            )


def _labels(settings: dict[Trial, Setting], names: dict[Trial, str]) -> dict[Trial, str]:
    """The algorithm's name, with as much more as tells its settings apart."""
    examples = {setting: trial for trial, setting in reversed(settings.items())}
    experiments: dict[str, dict[str, list[Setting]]] = defaultdict(lambda: defaultdict(list))
    for setting, trial in examples.items():
        experiments[setting.run][trial.record["experiment"]].append(setting)
    labels = {}
    for run, of_run in experiments.items():
        for experiment, own in of_run.items():
            common = frozenset.intersection(*(setting.keys for setting in own))
            for setting in own:
                keys, config = sorted(dict(setting.keys - common)), examples[setting].full_config
                shown = {key: config.get(key) for key in keys if key not in HISTORY_KEYS}
                differing = assignments(shown | history(examples[setting].record))
                detail = ", ".join(filter(None, [experiment * (len(of_run) > 1), differing]))
                labels[setting] = f"{run} ({detail})" if detail else run
    ordered, taken = sorted(labels, key=lambda s: in_natural_order(labels[s])), {*names.values()}
    distinct = numbered_if_repeated([*taken, *map(labels.__getitem__, ordered)])[len(taken) :]
    places = {setting: place for place, setting in enumerate(ordered)}
    return {t: distinct[places[s]] for t, s in sorted(settings.items(), key=lambda i: places[i[1]])}
