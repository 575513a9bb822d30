"""Rewrites the generated parts of the docs from the code: `python -m docs.reference`."""

import json
import re
from pathlib import Path

import numpy as np
import typer.main
from pydantic import BaseModel

from su_rllib.analysis.results import find_trials
from su_rllib.analysis.wording import millions
from su_rllib.cli.app import app
from su_rllib.core.settings import FIXED
from su_rllib.envs.atari import AtariProtocol
from su_rllib.experiment import check_ours, old_keys
from su_rllib.experiment.findings import nested_model
from su_rllib.experiment.schema import ExperimentSettings
from su_rllib.methods import METHODS
from su_rllib.methods.base import MethodSettings
from su_rllib.rllib.settings import RunSettings

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
ATARI_AIMS = {"pong": 15, "freeway": 24}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def setting_rows(model: type[BaseModel], prefix="", known=None):
    for name, field in model.model_fields.items():
        if inner := nested_model(field):
            yield from setting_rows(inner, f"{prefix}{name}.")
        elif (
            not known
            or getattr(known.model_fields.get(name), "description", None) != field.description
        ):
            value = None if field.is_required() else field.get_default(call_default_factory=True)
            default = "required" if field.is_required() else f"`{json.dumps(value)}`"
            yield f"`{prefix}{name}`" + " †" * (FIXED in field.metadata), default, field.description


def settings(model, known=None):
    return table(("Key", "Default", "Meaning"), setting_rows(model, known=known))


def flags(name):
    rows = []
    for flag in typer.main.get_command(app).commands[name].params:
        if flag.opts[0].startswith("-") and not flag.hidden:
            names = ", ".join(f"`{option}`" for option in (*flag.opts, *flag.secondary_opts))
            shown = flag.default is not None and flag.default is not False and not flag.count
            rows.append(
                (names, "required" if flag.required else f"`{flag.default}`" * shown, flag.help)
            )
    return table(("Flag", "Default", "Meaning"), rows)


def old_names():
    rows = [
        (where, f"`{old}`", f"`{new}`")
        for where, names in old_keys.RENAMED.items()
        for old, new in names.items()
    ]
    return table(("In the", "Old key", "Read as"), rows)


def always_so():
    rows = [
        (f"`{key}`", ", ".join(f"`{json.dumps(value)}`" for value in values), reason)
        for key, (values, reason) in check_ours.ALWAYS_SO.items()
    ]
    return table(("Key", "Accepted", "Because"), rows)


def atari_runs():
    """From the points in docs/curves."""
    rows = []
    for trial in find_trials([DOCS / "curves"]):
        game, minutes = trial.record["env"], trial.seconds / 60
        reached = ""
        if aim := ATARI_AIMS.get(game):
            there = np.flatnonzero(trial.scores >= aim)[:1]
            places = [f"{minutes[n]:.1f} min, {millions(trial.frames[n])} frames" for n in there]
            reached = f"{aim}: {places[0] if places else 'never'}"
        length = f"{minutes[-1]:.0f} min, {millions(trial.frames[-1])} frames"
        method = f"`{trial.record['experiment']}`"
        rows.append((game, method, str(trial.seed), reached, length, f"{trial.scores[-1]:,.1f}"))
    return table(("Game", "Example", "Seed", "Aim, first reached", "Run", "Final score"), rows)


def block(name):
    if name.startswith("rllib "):
        return flags(name.removeprefix("rllib "))
    if name in METHODS:
        return settings(METHODS[name].settings_class, known=MethodSettings)
    if name == "shared":
        return settings(RunSettings) + settings(MethodSettings).split("\n", 2)[2]
    models = {"experiment": ExperimentSettings, "Atari": AtariProtocol}
    others = {"old": old_names, "fixed": always_so, "Atari runs": atari_runs}
    return settings(models[name]) if name in models else others[name]()


def refreshed(text):
    return BLOCK.sub(lambda match: match[1] + block(match[2]) + match[3], text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(refreshed(page.read_text("utf-8")), "utf-8")
