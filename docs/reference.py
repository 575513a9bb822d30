"""Rewrites the generated parts of the docs from the code: `python -m docs.reference`."""

import json
import re
from pathlib import Path

import typer.main
from pydantic import BaseModel

from docs import atari_100k_tables, atari_tables, exploration_tables, python_reference, suite_tables
from su_rllib.cli.app import app
from su_rllib.config import old_keys
from su_rllib.config.findings import nested_model
from su_rllib.config.keys import ALWAYS_SO
from su_rllib.config.schema import ExperimentSettings
from su_rllib.config.settings import RunSettings
from su_rllib.core.settings import FIXED
from su_rllib.envs.atari import AtariProtocol
from su_rllib.methods import METHODS
from su_rllib.methods.settings import MethodSettings

DOCS = Path(__file__).parent
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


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
        for key, (values, reason) in ALWAYS_SO.items()
    ]
    return table(("Key", "Accepted", "Because"), rows)


def block(name):
    if name.startswith("rllib "):
        return flags(name.removeprefix("rllib "))
    if name in METHODS:
        return settings(METHODS[name].settings_class, known=MethodSettings)
    if name.startswith("runs of "):
        return table(*atari_tables.runs_of(*name.removeprefix("runs of ").split(", ")))
    if name.startswith("Atari-100k's "):
        return table(*atari_100k_tables.TABLES[name.removeprefix("Atari-100k's ")]())
    if name == "full-size run":
        return table(*atari_tables.full_size_run())
    if name == "lagging runs":
        return table(*atari_tables.lagging_runs())
    if name.startswith("study of "):
        return table(*exploration_tables.TABLES[name.removeprefix("study of ")]())
    if name in ("chosen", "suite", "parts"):
        return table(*getattr(suite_tables, name)())
    if name == "Python":
        return python_reference.entries()
    if name == "shared":
        return settings(RunSettings) + settings(MethodSettings).split("\n", 2)[2]
    models = {"experiment": ExperimentSettings, "Atari": AtariProtocol}
    return (
        settings(models[name]) if name in models else {"old": old_names, "fixed": always_so}[name]()
    )


def refreshed(text):
    return BLOCK.sub(lambda match: match[1] + block(match[2]) + match[3], text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(refreshed(page.read_text("utf-8")), "utf-8")
