"""An iteration's result. Every key is in the first, since progress.csv fixes its columns then."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from su_rllib.agent.trainer import Trainer
from su_rllib.envs.atari import FRAMES_PER_STEP

if TYPE_CHECKING:
    from su_rllib.rllib.env_runner import Reply

TIMERS = ("wait", "broadcast", "replay", "posterior", "update")


def game_statistics(returns: Sequence[float], lengths: Sequence[int]) -> dict[str, float]:
    return {
        "episode_return_mean": _mean(returns),
        "episode_return_min": min(returns, default=math.nan),
        "episode_return_max": max(returns, default=math.nan),
        "episode_len_mean": _mean(lengths),
    }


def evaluation_result(
    returns: Sequence[float], lengths: Sequence[int], cut: int = 0
) -> dict[str, Any]:
    counts = {"num_episodes": len(returns), "num_episodes_cut": cut}
    return {"env_runners": game_statistics(returns, lengths) | counts}


class Tally:
    """What the runners have reported. RLlib's own windows are empty when no game has just ended."""

    def __init__(self, window: int):
        self.returns: deque[float] = deque(maxlen=window)
        self.lengths: deque[int] = deque(maxlen=window)
        self.games = 0
        self._sums: dict[str, float] = defaultdict(float)

    def add(self, replies: Iterable["Reply"], updates: int) -> None:
        for request, fragment, seconds in replies:
            assert fragment
            self.returns += fragment.game_returns
            self.lengths += fragment.game_lengths
            self.games += len(fragment.game_returns)
            self._sums["games"] += len(fragment.game_returns)
            self._sums["steps"] += fragment.steps
            self._sums["off_greedy"] += fragment.off_greedy_steps
            self._sums["lag"] += fragment.steps * (updates - request.updates)
            self._sums["seconds"] += seconds

    def get_state(self) -> dict[str, Any]:
        return {"returns": list(self.returns), "lengths": list(self.lengths), "games": self.games}

    def set_state(self, state: dict[str, Any]) -> None:
        self.returns = deque(state["returns"], self.returns.maxlen)
        self.lengths = deque(state["lengths"], self.lengths.maxlen)
        self.games = state["games"]

    def result(
        self, trainer: Trainer, seconds: float, atari: bool, healthy: int, restarts: int
    ) -> dict[str, Any]:
        """Report the iteration that took `seconds`, and start the next."""
        sums, self._sums = self._sums, defaultdict(float)
        steps, total = int(sums["steps"]), trainer.counters.steps
        games = game_statistics(self.returns, self.lengths)
        return {
            "env_runners": {
                **games,
                "num_episodes": int(sums["games"]),
                "num_episodes_lifetime": self.games,
                "num_env_steps_sampled": steps,
                "num_env_steps_sampled_lifetime": total,
                "off_greedy_share": sums["off_greedy"] / (steps or math.nan),
                "policy_lag_updates": sums["lag"] / (steps or math.nan),
            },
            "learners": {"default_policy": trainer.take_metrics()},
            "timers": {
                **{f"{name}_s": trainer.seconds.pop(name, 0.0) for name in TIMERS},
                "runner_sample_s": sums["seconds"],
            },
            "fault_tolerance": {
                "num_healthy_workers": healthy,
                "num_remote_worker_restarts": restarts,
            },
            "episode_reward_mean": games["episode_return_mean"],
            "num_env_steps_sampled_lifetime": total,
            "timesteps_total": total,
            "num_frames_lifetime": total * (FRAMES_PER_STEP if atari else 1),
            "num_updates_lifetime": trainer.counters.updates,
            "num_target_updates": trainer.counters.target_copies,
            "replay_size": len(trainer.replay),
            "replay_device": trainer.replay.device.type,
            "env_steps_per_s": steps / seconds,
        }


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values) if values else math.nan
