"""A saved agent's score, by the paper's test protocol unless told otherwise."""

import os
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from su_rllib.agent.acting import Explorer
from su_rllib.agent.actor import task_of
from su_rllib.agent.games import Games, play_games
from su_rllib.agent.inference.agent import Agent
from su_rllib.agent.seeds import Purpose, make_rng
from su_rllib.envs.source import EnvSource

MOST_ENVS = 20  # fixed, so that a seed gives the same games on any machine
KEPT_FROM_TRAINING = ("full_action_space", "use_fire_reset", "terminal_on_life_loss", "screen_size")


@dataclass(frozen=True)
class ScoringOptions:
    episodes: int = 100
    seed: int = 0
    epsilon: float | None = None  # None: 0, or with `explore` what training had reached
    explore: bool = False
    env: str | None = None
    env_config: dict[str, Any] = field(default_factory=dict)


class Scoring:
    def __init__(self, agent: Agent, options: ScoringOptions):
        if options.explore and agent.path.is_file():
            raise ValueError("an exported agent is greedy; --explore needs its checkpoint")
        self.agent, self.options = agent, options
        reached = agent.method.epsilon(agent.steps) if options.explore else 0.0
        self.epsilon = reached if options.epsilon is None else options.epsilon
        source = agent.blueprint.source
        source = replace(source, env=options.env or source.env)
        if source.game:  # the rest of the protocol is the paper's, whatever training used
            kept = {k: v for k, v in source.env_config.items() if k in KEPT_FROM_TRAINING}
            source = replace(source, env_config=kept)
        self.source: EnvSource = source.with_config(options.env_config)

    def explorer(self, rng: np.random.Generator) -> Explorer:
        return Explorer(self.agent.method, rng, not self.options.explore, self.epsilon)

    def play(self) -> Games:
        episodes, rng = self.options.episodes, make_rng(self.options.seed, Purpose.EVALUATION)
        with closing(self.source.build(min(episodes, MOST_ENVS), os.cpu_count() or 1)) as envs:
            if (task := task_of(envs)) != self.agent.method.task:
                raise ValueError(f"the agent was trained on {self.agent.method.task}, not {task}")
            return play_games(envs, self.explorer(rng), episodes, rng, self.agent.method.settings)

    def protocol(self) -> dict[str, Any]:
        options, source = self.options, self.source
        parts = ["exploring as in training" if options.explore else "greedy"]
        parts += [f"ε = {self.epsilon:g}"] * bool(self.epsilon)
        parts.append(f"{options.episodes} whole game{'s' * (options.episodes > 1)}, unclipped")
        facts = asdict(options) | {
            "epsilon": self.epsilon,
            "env": source.game or source.env,
            "env_config": source.env_config,
        }
        if source.game:
            parts.append(source.protocol.describe())
            facts["env_config"] = source.protocol.model_dump()
        return {"summary": "; ".join(parts), **facts}
