"""A sparse reward for any task that ends at its goal."""

from typing import Any

import gymnasium as gym


class PayAtGoal(gym.Wrapper):
    """Pays 1 when the task terminates, and nothing else. `info["success"]` says whether it has."""

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, reached, truncated, info = self.env.step(action)
        return observation, float(reached), reached, truncated, info | {"success": reached}
