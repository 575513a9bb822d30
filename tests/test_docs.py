import re

import numpy as np
import pytest

from docs.reference import BLOCK, refreshed
from su_rllib.agent.acting import Explorer
from su_rllib.agent.games import play_games
from su_rllib.cli.app import app
from su_rllib.core.class_paths import class_path
from su_rllib.experiment.spec.algorithms.ours import result_keys
from su_rllib.methods import METHODS
from tests.support import ROOT, Loop

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_example_of_a_new_method():
    code = read("adding-a-method.md").split("```python")[1].split("```")[0]
    exec(code, names := {"__name__": "example"})
    loop = Loop(class_path(names["Boltzmann"]), "tests.toy_envs.Recall", torso=names["Gated"]).run(
        40
    )
    greedy = Explorer(loop.method, rng := np.random.default_rng(0), greedy=True)
    assert play_games(loop.envs, greedy, 20, rng).returns == [1] * 20
    method, network = code.split("class Gated")
    assert (method.count("\n") < 40, network.count("\n") < 15) == (True, True)
