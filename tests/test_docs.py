import re

import numpy as np
import pytest

from docs.reference import BLOCK, refreshed
from su_rllib.agent.acting import Explorer
from su_rllib.agent.games import play_games
from su_rllib.cli.app import app
from su_rllib.experiment.spec.algorithms.ours import result_keys
from su_rllib.methods import METHODS
from tests.rllib.building import built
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


@pytest.mark.usefixtures("local_ray")
def test_the_example_of_a_new_method(monkeypatch):
    exec(read("adding-a-method.md").split("```python")[1].split("```")[0], names := {})
    monkeypatch.setitem(METHODS, "Boltzmann", names["Boltzmann"])
    loop, rng = Loop("Boltzmann", "tests.toy_envs.Recall").run(40), np.random.default_rng(0)
    assert (
        play_games(loop.envs, Explorer(loop.method, rng, greedy=True), 20, rng).returns == [1] * 20
    )
    with built("Boltzmann", temperature=100) as algorithm:
        result = algorithm.train()
    assert result["num_updates_lifetime"] > 0
    assert result["env_runners"]["off_greedy_share"] > 0.2
