"""What `novelty` and priorities add to an update: `python -m benchmarks.costs`."""

import argparse
import json
from contextlib import closing

import numpy as np
import torch

from benchmarks.atari import ONE_CORE
from benchmarks.kept import example_trial
from benchmarks.parts import updating
from benchmarks.recorded import ENVS, ON_GPU, repeating
from benchmarks.throughput import hardware
from benchmarks.turns import Contestant, Timing, spread, take_turns
from su_rllib.agent.acting import Explorer
from su_rllib.agent.actor import Actor, task_of
from su_rllib.agent.blueprint import build_method
from su_rllib.agent.trainer import UPDATES_PER_RANKING, Trainer
from su_rllib.config.check_experiment import plan
from su_rllib.config.findings import Findings
from su_rllib.config.settings import method_settings
from su_rllib.core.task import Task
from su_rllib.replay.priorities import Priorities
from su_rllib.replay.ring import Replay

EXAMPLES = ("su_atari", "su_atari_small", "su_minatar")
STEPS, SMALL = 4096, "su_atari_small"


def configure(example, keys):
    trial = example_trial(example)
    keys = trial.config | ONE_CORE | {"num_gpus_per_learner": 0, "seed": 0} | keys
    written = {"run": "SU", "env": trial.env_name, "stop": trial.stop, "config": keys}
    return plan({"costs": written}, [], Findings(example))[0].trials[0]


def contestants(example, novelty):
    keys = {"novelty": novelty, "num_steps_sampled_before_learning_starts": STEPS}
    keys["replay_buffer_config"] = {"capacity": STEPS}  # once it is full, no survey is due
    config, rng = configure(example, keys), np.random.default_rng(0)
    config.source.run_imports()
    with closing(config.source.build(ENVS)) as games:
        method = build_method("SU", task_of(games), method_settings("SU", config.settings), 0)
        actor = Actor(games, Explorer(method, rng), rng, warm_up_steps=STEPS, clip_rewards=True)
        fragments = repeating([actor.play(4, 0) for _ in range(STEPS // ENVS // 4)])
    trainer = Trainer(method, config.settings, rng, "cuda" if ON_GPU else "cpu")

    def learn():
        trainer.learn([fragment := next(fragments)])
        return fragment.steps

    while trainer.counters.steps <= STEPS:
        learn()
    return {("update", novelty): updating(trainer, 1), ("round", novelty): Contestant(learn)}


def ranking(settings, steps=1_000_000):
    """Drawing batches from a full replay, and taking back their errors. It counts steps."""
    batch = settings.train_batch_size
    replay = Replay(Task((1,), "uint8", 2), steps, torch.device("cpu"))
    rng = np.random.default_rng(0)
    priorities = Priorities(replay, alpha=0.6, beta=1)
    replay.added = steps

    def work():
        priorities.catch_up(1.0)
        ids, _ = priorities.draw(rng, UPDATES_PER_RANKING, batch)
        priorities.take_back(ids.numpy(), rng.exponential(size=ids.shape))
        return UPDATES_PER_RANKING * batch / settings.training_intensity

    work()
    return Contestant(work)


def say(*names, ratios):
    added = spread(ratios)
    print(*names, "{:.1%} ({:.1%} to {:.1%})".format(added["median"], *added["quartiles"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15)
    timing = Timing(parser.parse_args().turns, 0.3)
    print(json.dumps(hardware()))
    for name in EXAMPLES:
        rates = take_turns(contestants(name, 0) | contestants(name, 1), timing)
        for part in ("update", "round"):
            say(name, part, ratios=rates[part, 0] / rates[part, 1] - 1)
    ranked = ranking(configure(SMALL, {}).settings)
    rates = take_turns({"update": contestants(SMALL, 0)["update", 0], "ranking": ranked}, timing)
    say(SMALL, "priorities", ratios=rates["update"] / rates["ranking"])
