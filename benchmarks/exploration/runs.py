"""One run: `su_explore` on a task, perhaps with some keys changed, on one core of this process."""

import json
import math
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.exploration import bsuite_scores
from benchmarks.exploration.tasks import SUITE, TASKS
from benchmarks.kept import example_trial, is_kept_as, settings_of
from benchmarks.throughput import hardware
from su_rllib.analysis.keys import RETURN_MEAN, STEPS
from su_rllib.config.check_experiment import plan
from su_rllib.config.findings import Findings
from su_rllib.config.stop_rules import reached
from su_rllib.nested import merged
from su_rllib.results.store import numbers_of
from su_rllib.run import run as loop
from su_rllib.run.episode_log import EPISODES

KEPT = Path(__file__).parents[2] / "docs/curves/exploration.jsonl"
POINTS = 10


class Run(NamedTuple):
    task: str
    seed: int
    changes: dict  # to the file's config; also `run`

    def trial(self):
        task, example = TASKS[self.task], example_trial("su_explore")
        keys = example.config | {"wrappers": [], "seed": self.seed} | task.keys
        keys = merged(keys | {"evaluation_duration": task.games}, self.changes)
        stop = {STEPS: task.steps}
        written = {"run": keys.pop("run", "SU"), "env": task.env, "stop": stop, "config": keys}
        return plan({"explore": written}, [], Findings(self.task))[0].trials[0]

    def settings(self):
        trial = self.trial()
        return settings_of(trial.run, trial.env_name, trial.stop, trial.settings)

    is_kept_as = is_kept_as

    def record(self):
        """`score` evaluates the final agent. A deep sea stops once bsuite's score is settled."""
        trial, start = self.trial().settled(), time.process_time()
        results, score, scored = play_out(trial)
        shown = results[:: -math.ceil(len(results) / POINTS)][::-1]
        figures = {
            "score": rounded(score),
            "training": [[each[STEPS], rounded(each[RETURN_MEAN])] for each in shown],
            "first_reward_step": rounded(results[-1]["env_runners/first_reward_step"], 9),
            "cpu_seconds": round(time.process_time() - start),
            "cpu": hardware()["cpu"],
        }
        if self.task in SUITE:
            figures["chance"] = rounded(by_chance(trial))
        return self._asdict() | figures | scored | {"settings": self.settings()}


def play_out(trial):
    """Its results, its final evaluation, and any score of a deep sea."""
    results, episodes, scored = [], [], {}
    with TemporaryDirectory() as folder, closing(loop.Run(trial, folder=Path(folder))) as training:
        while not (results and reached(trial.stop, results[-1])) and not scored:
            results.append(numbers_of(training.step()))
            if (log := Path(folder, EPISODES)).exists():
                episodes += map(json.loads, log.read_text().splitlines()[len(episodes) :])
                scored = bsuite_scores.of_run(trial.source.env_config["bsuite_id"], episodes)
        return results, training.evaluate()["env_runners"]["episode_return_mean"], scored


def by_chance(trial):
    """The mean return of uniform actions, over as many games as the agent is given."""
    total, games = 0.0, trial.settings.evaluation_duration
    with trial.source.creator()({}) as env:
        env.action_space.seed(0)
        for game in range(games):
            env.reset(seed=game)
            endings = ()
            while not any(endings):
                _, reward, *endings, _ = env.step(env.action_space.sample())
                total += float(reward)
    return total / games


def rounded(number, digits=4):
    return None if math.isnan(number) else float(f"{number:.{digits}g}")
