import json
import subprocess
import sys

import imageio.v3 as imageio
import numpy as np
import pytest
import torch

from su_rllib.agent.checkpoint.trainer_state import save_trainer
from su_rllib.methods.successor import Successor
from tests.support import ROOT, Loop, rllib

TINY = ROOT / "tests/fixtures/format_1"


def evaluate(path, tmp_path, *flags):
    result = rllib("evaluate", path, "--json", tmp_path / "score.json", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads((tmp_path / "score.json").read_text())


def test_defaults_seeds_and_ways_of_acting(tmp_path):
    score = evaluate(TINY, tmp_path)
    assert len(score["returns"]) == 100
    assert score["mean"] == pytest.approx(np.mean(score["returns"]))
    half = 1.9842 * np.std(score["returns"], ddof=1) / 10
    assert score["interval"] == pytest.approx(
        [score["mean"] - half, score["mean"] + half], rel=1e-4
    )
    assert evaluate(TINY / "agent.onnx", tmp_path) == score
    for flags in (["--seed", 1], ["--epsilon", 0.5]):
        assert evaluate(TINY, tmp_path, *flags)["returns"] != score["returns"]


def test_explore_acts_by_posterior_samples(tmp_path):
    loop = Loop(env="tests.toy_envs.Recall").run(40)
    loop.method.posterior.root.copy_(100 * torch.eye(16))
    save_trainer(loop.trainer, loop.blueprint, tmp_path, {}, replay=False)
    assert evaluate(tmp_path, tmp_path)["mean"] == 1
    assert evaluate(tmp_path, tmp_path, "--explore")["mean"] < 0.7


def test_explore_has_the_epsilon_that_training_had_reached(tmp_path):
    loop = Loop("DoubleDQN", "tests.toy_envs.Recall", lr=3e-3, final_epsilon=0.8).run(40)
    save_trainer(loop.trainer, loop.blueprint, tmp_path, {}, replay=False)
    explored = evaluate(tmp_path, tmp_path, "--explore", "--episodes", 1000)
    assert explored["protocol"]["epsilon"] == pytest.approx(0.8)
    assert explored["mean"] == pytest.approx(0.6**2, abs=0.05)
    assert evaluate(tmp_path, tmp_path, "--explore", "--epsilon", 0)["mean"] == 1


@pytest.mark.parametrize(
    ("interval", "each_episode", "redraws"), [(None, True, 1), (3, True, 4), (3, False, 3)]
)
def test_explore_redraws_as_training_did(interval, each_episode, redraws, tmp_path, monkeypatch):
    keys = {"resample_interval": interval, "resample_each_episode": each_episode}
    loop, draws = Loop(env="tests.toy_envs.Faulty", **keys), []  # its games have 10 steps
    save_trainer(loop.trainer, loop.blueprint, tmp_path, {}, replay=False)
    draw = Successor.draw
    monkeypatch.setattr(Successor, "draw", lambda *given: draws.append(1) or draw(*given))
    evaluate(tmp_path, tmp_path, "--explore", "--episodes", 1)
    assert len(draws) == 1 + redraws


@pytest.mark.slow
def test_atari_follows_the_paper_and_can_be_filmed(tmp_path):
    loop = Loop(env="freeway", hiddens=[4])
    loop.blueprint.env_config.update(repeat_action_probability=0.5, noop_max=0)
    save_trainer(loop.trainer, loop.blueprint, tmp_path, {}, replay=False)
    score = evaluate(
        tmp_path, tmp_path, "--episodes", 1, "--video", tmp_path / "v.gif", "--video-steps", 12
    )
    protocol = score["protocol"]["env_config"]
    assert (protocol["repeat_action_probability"], protocol["noop_max"]) == (0, 30)
    assert protocol["max_num_frames_per_episode"] == 108_000
    assert score["lengths"][0] > 2000
    assert score["human_normalised"] == pytest.approx(score["mean"] / 29.6)
    film = imageio.imread(tmp_path / "v.gif")
    assert film.shape == (12, 432, 688, 3)
    assert (film[0] != film[-1]).any()
    brief = ("--episodes", 1, "--config", '{"env_config": {"max_num_frames_per_episode": 40}}')
    sticky = evaluate(tmp_path, tmp_path, "--sticky-actions", *brief)
    assert "sticky actions 0.25" in sticky["protocol"]["summary"]
    assert sticky["lengths"] == [10]


def test_a_gymnasium_environment_can_be_filmed(tmp_path):
    evaluate(TINY, tmp_path, "--episodes", 1, "--video", tmp_path / "v.gif")
    assert len(imageio.imread(tmp_path / "v.gif")) > 5


def test_an_endless_game_is_cut_and_one_without_a_picture_is_filmed(tmp_path):
    loop = Loop(env="tests.odd_envs.Counter")
    save_trainer(loop.trainer, loop.blueprint, tmp_path, {}, replay=False)
    film = ("--video", tmp_path / "v.gif", "--video-steps", 3)
    score = evaluate(tmp_path, tmp_path, "--episodes", 2, "--max-episode-steps", 5, *film)
    assert (score["cut"], score["returns"]) == (2, [-5, -5])
    assert "cut at 5 steps" in score["protocol"]["summary"]
    assert len(imageio.imread(tmp_path / "v.gif")) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no checkpoint at nowhere"),
        ([TINY / "tiny.yaml"], "not from `rllib export`"),
        ([TINY / "agent.onnx", "--explore"], "needs its checkpoint"),
        ([TINY, "--env", "Acrobot-v1"], "was trained on"),
        ([TINY, "--sticky-actions"], "is for Atari"),
        ([TINY, "--render"], "use --video"),
        ([TINY, "--json", "/dev/null/score.json"], "cannot write"),
    ],
)
def test_refusals(arguments, message):
    result = rllib("evaluate", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.slow
def test_evaluate_export_and_report_work_without_ray(tmp_path):
    script = f"""
import sys
sys.modules["ray"] = None  # importing it now fails
from su_rllib.cli.app import app
for command in (["evaluate"], ["export", "--out", "a.onnx"], ["report", "--out", "."]):
    assert not app([*command, {str(TINY)!r}], standalone_mode=False)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert {"a.onnx", "index.html"} <= {path.name for path in tmp_path.iterdir()}
