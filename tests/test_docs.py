import json
import re
import shlex
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import typer.main
from gymnasium.spaces import Box, Discrete

import su_rllib
from docs.reference import BLOCK, refreshed
from su_rllib.agent.acting import Explorer
from su_rllib.agent.blueprint import build_method
from su_rllib.agent.games import play_games
from su_rllib.cli.app import app
from su_rllib.config.check_trial import result_keys
from su_rllib.config.files import examples
from su_rllib.core.class_paths import class_path
from su_rllib.core.task import Task
from su_rllib.methods import METHODS
from su_rllib.nested import leaves
from tests.support import ROOT, SMALL, Loop, rllib

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / "docs" / name).read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_are_in_step_with_the_code_and_their_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    assert text == refreshed(text), "run `python -m docs.reference`"
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_covers_every_command_method_and_result():
    blocks = {
        match[2] for name in ("commands.md", "config.md") for match in BLOCK.finditer(read(name))
    }
    commands = {f"rllib {command.callback.__name__}" for command in app.registered_commands}
    assert commands | METHODS.keys() <= blocks
    names = {key.rpartition("/")[2] for run in METHODS for key in result_keys(run)}
    assert [name for name in names if f"{name}`" not in read("metrics.md")] == []


def test_the_table_of_metrics_names_only_what_a_run_reports():
    result = su_rllib.train("CartPole-v1", stop={"timesteps_total": 1}, **SMALL).results[-1]
    keys = [*dict(leaves(result, "/")), *(key for run in METHODS for key in result_keys(run))]
    cells = re.findall(r"^\| (`.*?) \|", read("metrics.md"), re.MULTILINE)
    names = [
        name for name in re.findall("`(.*?)`", "".join(cells)) if not re.search(r"KEY|\.", name)
    ]
    assert len(names) > 30
    assert [n for n in names if not any(f"/{key}".endswith(f"/{n}") for key in keys)] == []


def commands_in(page):
    for block in re.findall("```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            yield from (shlex.split(part, comments=True) for part in line.split("&&"))


def faults_of(command):
    match command:
        case ["python", "-m", module, *_] if module.startswith(("benchmarks", "docs", "su_rllib")):
            return [module] * (find_spec(module) is None)
        case ["rllib", "example", "run", name, *flags]:
            return [name] * (name not in examples()) + faults_of(["rllib", "train", *flags])
        case ["rllib", name, *words] if name != "example":
            options = typer.main.get_command(app).commands[name].params
            known = {flag for each in options for flag in (*each.opts, *each.secondary_opts)}
            files = (word for word in words if word.startswith("tuned_examples/"))
            unknown = (word for word in words if word.startswith("--") and word not in known)
            return [*unknown, *(file for file in files if not (ROOT / file).exists())]
    return []


def test_the_commands_on_every_page_name_flags_examples_and_modules_that_exist():
    commands = [command for page in PAGES for command in commands_in(page)]
    assert sum(command[:1] == ["rllib"] for command in commands) > 20
    assert [fault for command in commands for fault in faults_of(command)] == []
    assert faults_of(["rllib", "example", "run", "gone", "--gone"]) == ["gone", "--gone"]


def test_the_examples_that_the_pages_name_exist():
    text = "".join(page.read_text("utf-8") for page in PAGES if page.name != "CHANGELOG.md")
    named = set(re.findall(r"`((?:su|ube|bdqn|double_dqn|bootstrap)_\w+)`", text)) - {"su_rllib"}
    assert len(named) > 10
    assert named - examples().keys() == set()


def test_the_example_of_a_new_method():
    code = read("adding-a-method.md").split("```python")[1].split("```")[0]
    exec(code, names := {"__name__": "example"})
    loop = Loop(class_path(names["Boltzmann"]), "tests.toy_envs.Recall", torso=names["Gated"]).run(
        40
    )
    greedy = Explorer(loop.method, rng := np.random.default_rng(0), greedy=True)
    assert play_games(loop.envs, greedy, 20, rng).returns == [1] * 20


def test_the_example_of_a_python_file(tmp_path):
    (file := tmp_path / "short.py").write_text(
        read("config.md").split("```python")[1].split("```")[0]
    )
    result = rllib("train", "file", file, "--dry-run", "--set", "num_samples=2")
    assert [trial["config"]["lr"] for trial in json.loads(result.stdout)] == [1e-3, 1e-4] * 2


def test_the_default_networks_are_as_the_table_says():
    pixels = (Box(0, 255, (side, side), np.uint8) for side in (36, 35, 16))
    rows = re.findall(r"^\| (?:Discrete|Box|any other).*", read("environments.md"), re.MULTILINE)
    for space, row in zip((Discrete(3), *pixels, Box(0, 1, (3,))), rows, strict=True):
        filters, usual, members = (re.findall("`(.*?)`", cell) for cell in row.split("|")[3:6])
        task = Task.from_spaces(space, Discrete(2), 1)
        for run, kind in METHODS.items():
            hiddens = members[0] if run == "BootstrapDQN" else usual[-(run == "SU")]
            stated = {
                "hiddens": json.loads(hiddens),
                "conv_filters": json.loads(*filters or ["null"]),
            }
            built = (
                build_method(run, task, kind.settings_class(**keys), 0) for keys in ({}, stated)
            )
            torch.testing.assert_close(*(method.state_dict() for method in built))
