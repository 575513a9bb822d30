"""What people share holds no secret and no local path, and what they are given runs no code."""

import json
import os
import shutil
import sys
from dataclasses import replace

import pytest
from gymnasium.envs.registration import EnvSpec

from su_rllib import load_agent
from su_rllib.agent.inference.onnx_file import export_onnx
from su_rllib.agent.origin import Origin
from su_rllib.privacy import as_references, hidden, scrubbed
from tests.support import (
    ROOT,
    Command,
    Loop,
    experiment_file,
    loaded,
    rllib,
    scored,
    slow,
    trials_in,
)

SIGN = "tests.habit_envs.Sign"


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": "hush-71"},
        {"db": {"Password": "hush-71"}},
        {"accessToken": "hush-71"},
        {"AWS_SECRET_ACCESS_KEY": "hush-71"},
        {"credentials": {"user": "me", "words": ["hush-71"]}},
        {"headers": {"Authorization": "Bearer hush-71"}},
        {"key": "hush-71-long"},
        {"config.env_config.token": "hush-71"},
        {"server": "postgres://me:hush-71@host/db"},
        {"server": "postgres://me:a@hush-71@host/db"},
        {"feed": "https://host/prices?day=3&x=hush-71"},
        {"connection": "Server=a;Pwd=hush-71;"},
        {"map": "/home/hush-71/my maps/a.txt"},
        {"map": "~/hush-71/a.txt"},
        {"map": r"C:\Users\hush-71\a.txt"},
        {"flags": "-v --data=/home/hush-71/data"},
        {"db": "sqlite:////home/hush-71/a.db"},
    ],
    ids=str,
)
def test_secrets_and_local_paths_are_hidden(settings):
    shown = hidden(settings)
    assert "hush-71" not in json.dumps([shown, as_references(settings)])
    assert hidden(shown) == shown


def test_what_only_describes_a_task_is_kept_and_still_tells_two_apart():
    keys = {"obs_key": "observation", "key": "C major", "has_key": True, "secret": 7, "pass": 2}
    keys |= {
        "tokens": ["north", "south"],
        "file": "maps/a.txt",
        "id": "deep_sea/5",
        "topic": "/cmd",
    }
    keys |= {"url": "http://host/a/b", "password": "${env:PASSWORD}", "author": "somebody"}
    assert hidden(keys) == as_references(keys) == keys
    for one, other in (("/a/easy/map", "/a/hard/map"), ("http://a?level=1", "http://a?level=2")):
        assert hidden(one) != hidden(other)
    assert hidden("http://a?token=1") == hidden("http://a?token=2")
    assert hidden({"password": 918_273}) == hidden({"password": "other one"})
    assert scrubbed("as 918273, not 19182735") == "as <secret>, not 19182735"
    hidden({"password": "secret"})
    assert scrubbed(scrubbed("918273 or secret")) == "<secret> or <secret>"


@pytest.mark.parametrize(
    "typed", ["{pass: ${env:WORD}}", '{pass: "${env:WORD}"}', "\n      pass: ${env:WORD}"]
)
def test_a_variable_is_read_when_the_environment_is_built_and_never_shown(
    typed, tmp_path, monkeypatch
):
    (path := tmp_path / "a.yaml").write_text(
        f"a:\n  run: SU\n  env: {SIGN}\n  config:\n    env_config: {typed}"
    )
    result = rllib("train", "file", path, "--dry-run")
    assert "env_config.pass needs the environment variable WORD" in result.stderr
    monkeypatch.setenv("WORD", "open sesame")
    (trial,) = json.loads(rllib("train", "file", path, "--dry-run").stdout)
    assert trial["config"]["env_config"] == {"pass": "${env:WORD}"}
    crash = rllib("train", "file", path, "--dry-run", "--set", "config.env_config.crashes_after=0")
    assert "it crashed, with {'pass': '<secret>'" in crash.stderr
    elsewhere = rllib("train", "file", path, "--dry-run", "--set", "wandb.project=${env:WORD}")
    assert "wandb.project: ${env:…} is read only in" in elsewhere.stderr


@pytest.mark.slow
def test_nothing_that_is_shared_holds_a_secret_or_a_local_path(tmp_path, train, monkeypatch):
    (home := tmp_path / "my-own-folder").mkdir()
    shutil.copy(ROOT / "tests/habit_envs.py", home / "habits.py")
    (home / "price").write_text("2")
    env_config = {"api_key": "typed-secret", "file": str(home / "price"), "word": "${env:WORD}"}
    env_config["feed"] = "https://me:uri-secret@host/a?sig=query-secret"
    config = {"env_config": env_config, "lr": {"grid_search": [1e-3, 2e-3]}}
    keys = {"env": "habits.Priced", "wandb": {"project": "p"}, "storage_path": "results"}
    experiment_file(home, config=config, **keys)
    monkeypatch.setenv("WORD", "variable-secret")
    monkeypatch.chdir(home)

    def run(*arguments, status=0):
        return Command(*arguments, log=tmp_path / "log").finish(status)

    said = train("experiment.yaml").finish()
    trial = str(trials_in(home)[0].relative_to(home))
    said += run("evaluate", trial, "--save", "--json", "score.json")
    said += run("export", trial, "--out", "agent.onnx")
    shutil.copytree(trial, "results/copy")  # so that something is left out, by name
    said += run("report", "results", "--out", "report")
    said += run("train", "file", "experiment.yaml", "--dry-run")
    assert "Nothing to do" in run("train", "file", "experiment.yaml", "--resume")
    (home / "said").write_text(said)

    checked = set()
    for file in (file for file in home.rglob("*") if file.is_file()):
        content, is_private = file.read_bytes(), "checkpoint_" in str(file)
        is_private |= file.parent.name == "__pycache__"  # Python's, of the user's own module
        is_wandbs_log = "wandb" in file.parts and file.suffix == ".log"
        assert b"variable-secret" not in content, file
        if not (is_private or file.name == "experiment.yaml"):
            assert b"-secret" not in content, file
            assert b"my-own-folder" not in content or is_wandbs_log or file.name == "best.yaml", (
                file
            )
            checked.add(file.suffix)
    assert {".onnx", ".html", ".wandb", ".json", ".csv", ".yaml", ".tex"} <= checked

    assert "env_config.api_key needs" in run("evaluate", "agent.onnx", status=2)
    for name in ("API_KEY", "FEED"):
        monkeypatch.setenv(f"SU_RLLIB_{name}", "anything")
    assert "mean" in run("evaluate", "agent.onnx", "-c", "{env_config: {file: price}}")


PAYLOAD = """
import gymnasium, pathlib, torch
pathlib.Path(__file__).with_name("ran").touch()
from tests.habit_envs import Sign
from tests.users_classes import Plain
class Wrapper(gymnasium.Wrapper): pass
def call(): pass
gymnasium.register("Theirs-v0", Sign, kwargs={"config": {}})
"""
SPEC = EnvSpec("Named-v0", "NAME:Sign", kwargs={"config": {}}).to_json()


@pytest.mark.parametrize("exported", [False, slow(True)])
@pytest.mark.parametrize(
    "names",
    [
        {"imports": ["NAME:call"]},
        {"env": "NAME.Sign"},
        {"env": "NAME:Theirs-v0"},
        {"wrappers": ["NAME.Wrapper"]},
        {"env": "Named-v0", "env_spec": SPEC},
    ],
    ids=lambda names: str(names)[:30],
)
@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_someone_elses_file_runs_no_code_unless_it_is_trusted(
    names, exported, tmp_path, monkeypatch
):
    name = f"payload_{os.urandom(4).hex()}"
    (tmp_path / f"{name}.py").write_text(PAYLOAD)
    names = json.loads(json.dumps(names).replace("NAME", name).replace("Named", name))
    origin = Origin([str(tmp_path)], names.pop("env_spec", None))
    loop, path = Loop(env=SIGN), tmp_path / "agent"
    loop.blueprint = replace(loop.blueprint, origin=origin, **names)
    with monkeypatch.context() as stranger:
        stranger.setenv("HOME", str(tmp_path / "their home"))
        export_onnx(loop.method, loop.blueprint, 0, path) if exported else loaded(loop, path)
    monkeypatch.setattr("sys.path", [each for each in sys.path if each != str(tmp_path)])
    if exported:  # which has no folder of its own to offer
        monkeypatch.syspath_prepend(tmp_path)
    result = rllib("evaluate", path)
    assert (result.exit_code, "add --trust" in result.stderr) == (2, True)
    assert not (tmp_path / "ran").exists()
    assert len(scored(path, "--trust")["returns"]) == 100
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("names", [{"run": "this.Method"}, {"env": "os.system"}])
def test_a_checkpoint_that_was_edited_is_no_longer_ones_own(names, tmp_path):
    own = loaded(Loop(env=SIGN), tmp_path).blueprint
    assert own.trusted
    edited = type(own).from_dict(own.as_dict() | names)
    with pytest.raises(ValueError, match="add --trust"):
        edited.build_method() and edited.origin.require_known_env(edited.source, True)


def test_the_imports_of_even_ones_own_export_ask_first(tmp_path):
    loop = Loop()
    export_onnx(loop.method, replace(loop.blueprint, imports=["json"]), 0, tmp_path / "a.onnx")
    assert "imports json, which would run code" in rllib("evaluate", tmp_path / "a.onnx").stderr
    assert load_agent(tmp_path / "a.onnx").act([0, 0, 0, 0]) in (0, 1)


def test_a_uris_password_and_query_are_not_repeated(s3):
    uri = s3("nothing").replace("s3://", "s3://me:uri-password@")
    for command in (["evaluate"], ["report", "--out", "unused"], ["train", "file"]):
        message = rllib(*command, uri).stderr
        assert ("/nothing" in message, "uri-password" in message, "endpoint" in message) == (
            1,
            0,
            0,
        )
