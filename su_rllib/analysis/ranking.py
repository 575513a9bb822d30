"""Ranking the settings of a search across games, from its runs' records."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import mean, median
from typing import Any

from su_rllib.analysis.keys import RETURN_MEAN
from su_rllib.analysis.published import human_normalised, published_scores

Record = dict[str, Any]


@dataclass(frozen=True)
class Ranked:
    setting: str
    score: float
    measure: str
    games: int  # that have a score
    finished: int
    trials: int

    @property
    def label(self) -> str:
        return setting_label(json.loads(self.setting))

    def row(self, place: int) -> dict[str, Any]:
        counts = {"games": self.games, "finished": self.finished, "trials": self.trials}
        return {"rank": place, "setting": self.label, "score": self.score, **counts}


def setting_of(record: Record) -> str:
    """What a search varied, apart from the game and the seed."""
    varied = record["varied"].items()
    return json.dumps({k: v for k, v in varied if k not in ("env", "config.seed")}, sort_keys=True)


def setting_label(varied: dict[str, Any]) -> str:
    return ", ".join(f"{path.removeprefix('config.')}={value}" for path, value in varied.items())


def rank_settings(records: list[Record]) -> list[Ranked]:
    """Best first. A setting whose trials failed or were stopped early is below those that finished.

    Raw scores of different games are never compared or averaged.
    """
    trials: dict[str, list[Record]] = defaultdict(list)
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        trials[setting := setting_of(record)].append(record)
        score = record["result"].get(RETURN_MEAN, math.nan)
        if record["status"] != "failed" and not math.isnan(score):
            scores[record["env"]][setting].append(score)

    measure, comparable = _comparable(
        {env: {s: mean(seeds) for s, seeds in of_env.items()} for env, of_env in scores.items()}
    )
    ranking = []
    for setting, own in trials.items():
        values = [of_env[setting] for of_env in comparable if setting in of_env]
        finished = sum(record["status"] == "finished" for record in own)
        score = median(values) if values else math.nan
        ranking.append(Ranked(setting, score, measure, len(values), finished, len(own)))
    return sorted(
        ranking, key=lambda r: (-r.games, -r.finished / r.trials, -r.score if r.games else 0)
    )


def _comparable(means: dict[str, dict[str, float]]) -> tuple[str, list[dict[str, float]]]:
    if means.keys() <= published_scores().keys():
        return "median human-normalised training score", [
            {setting: human_normalised(game, score) or 0.0 for setting, score in of_game.items()}
            for game, of_game in means.items()
        ]
    if len(means) == 1:
        return "training score", list(means.values())
    scaled = []
    for of_env in means.values():
        low, high = min(of_env.values()), max(of_env.values())
        scaled.append({s: (score - low) / (high - low or 1) for s, score in of_env.items()})
    return "median training score, scaled from 0 to 1 within each environment,", scaled
