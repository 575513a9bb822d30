"""A user's method and network from end to end."""

import csv
import json
import pickletools
import re
import subprocess
import sys

import pytest

from su_rllib import load_agent
from su_rllib.analysis.results import find_trials
from tests.support import ROOT, SMALL, Command, results_of, trials_in

pytestmark = pytest.mark.slow
PAGE = (ROOT / "docs/adding-a-method.md").read_text("utf-8")


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_docs_example_from_the_wheel(tmp_path, installed):
    (tmp_path / "mine.py").write_text(blocks("python")[0])
    (tmp_path / "mine.yaml").write_text(blocks("yaml")[0])
    for line in blocks("sh")[0].splitlines():
        installed(line.removeprefix("rllib "), tmp_path).finish()
    (trial,) = find_trials([tmp_path / "results"])
    assert trial.status == "finished, resumed 1×"
    assert trial.frames[-1] == load_agent(tmp_path / "mine.onnx").steps >= 4000
    shares = [result["env_runners"]["off_greedy_share"] for result in results_of(trial.folder)]
    assert max(shares) > 0.1  # the default `explore` is greedy
    with (tmp_path / "report/scores.csv").open() as table:
        assert "mine.Boltzmann" in next(csv.DictReader(table)).values()

    for pickled in trial.folder.glob("checkpoint_*/*.pkl"):
        texts = [arg for _, arg, _ in pickletools.genops(pickled.read_bytes())]
        assert not any(text == "mine" or "cloudpickle" in str(text) for text in texts)
    (tmp_path / "mine.py").rename(tmp_path / "moved.py")
    refusal = installed("evaluate mine", tmp_path / "results").finish(2)
    assert re.search("cannot import mine.Boltzmann.*PYTHONPATH", refusal)


def test_a_search_from_a_python_file_that_defines_its_classes(tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    (folder / "study.py").write_text(f"""{blocks("python")[0]}
from ray import tune
from su_rllib import config_for

config = config_for(Boltzmann).environment("CartPole-v1").update_from_dict({SMALL})
config.training(torso=Gated, temperature=tune.grid_search([0.001, 100]))
stop = {{"timesteps_total": 1000}}
""")
    flags = ("--storage-path", "results")
    Command(
        "train", "file", folder / "study.py", *flags, log=tmp_path / "log", cwd=tmp_path
    ).finish()
    cold, hot = (results_of(each)[-1]["env_runners"] for each in trials_in(tmp_path))
    assert cold["off_greedy_share"] < 0.2 < hot["off_greedy_share"]
    best = tmp_path / "results/study/best.yaml"
    output = Command("train", "file", best, "--dry-run", log=tmp_path / "log", cwd=folder).finish()
    (winner,) = json.loads(output[output.index("[\n") :])
    assert (winner["run"], winner["config"]["torso"]) == ("study.Boltzmann", "study.Gated")


def test_classes_of_a_script_play_remotely_and_are_restored_there(tmp_path):
    (script := tmp_path / "script.py").write_text(f"""{blocks("python")[0]}
import ray
from su_rllib import config_for, load_agent

ray.init(address="local", num_cpus=2, include_dashboard=False)
config = config_for(Boltzmann).environment("CartPole-v1").update_from_dict({SMALL})
algorithm = config.training(torso=Gated, temperature=9).env_runners(num_env_runners=1).build_algo()
algorithm.train()
assert algorithm.train()["env_runners"]["off_greedy_share"] > 0.2
algorithm.save("saved")
algorithm.stop()
assert isinstance(load_agent("saved").method.torso.network, Gated)
assert config.algo_class.from_checkpoint("saved").train()["training_iteration"] == 3
""")
    ran = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "__main__.Gated cannot be imported" in ran.stderr
    with pytest.raises(ValueError, match="define Boltzmann there again"):
        load_agent(tmp_path / "saved")


def test_a_python_files_algo_class_and_environment_are_what_trains(tmp_path, train):
    (path := tmp_path / "counted.py").write_text("""
import gymnasium as gym
from ray.tune import register_env
from su_rllib import SU, SUConfig

class Counted(SU):
    def step(self):
        return super().step() | {"mine": self.iteration + 1}

register_env("brief", lambda keys: gym.make("CartPole-v1", max_episode_steps=keys["limit"]))
config = SUConfig(algo_class=Counted).environment("brief", env_config={"limit": 3})
stop = {"mine": 2}
""")
    assert "score 3.00" in train(path, "--storage-path", (tmp_path / "out").as_uri()).finish()
    assert [result["mine"] for result in results_of(*trials_in(tmp_path))] == [1, 2]
    assert load_agent(tmp_path / "out/counted").steps >= 2000


def test_the_docs_own_bonus_from_an_empty_folder_to_a_figure(tmp_path, installed):
    page = (ROOT / "docs/parts.md").read_text("utf-8").partition("### Your own bonus")[2]
    code, experiment, commands, _ = re.findall("```[a-z]+\n(.*?)```", page, re.DOTALL)
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "mine.yaml").write_text(experiment)
    for line in commands.splitlines():
        installed(line.removeprefix("rllib "), tmp_path).finish()
    figures = (results_of(t.folder)[-1]["learners"] for t in find_trials([tmp_path / "results"]))
    assert {each["default_policy"]["novelty_weight"] > 0 for each in figures} == {False, True}
    assert len([*tmp_path.glob("report/visits-*.png")]) == 1
    assert code.count("\n") <= 30
