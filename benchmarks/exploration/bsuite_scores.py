"""bsuite's score of a deep sea, from our episodes. Its own analysis fails on today's pandas."""

import numpy as np

DEEP_SEA_EPISODES = 10_000
LOGGED_EPISODES = sorted(
    {round(10**power * ratio) for power in range(1, 4) for ratio in (1.2, 1.4, 1.7, 2.5)}
    | {10**power * ratio for power in range(4) for ratio in range(1, 11)}
)
"""bsuite records these alone, so a task can be solved only at one of them."""


def of_run(bsuite_id, episodes):
    name, index = bsuite_id.split("/")
    bad = [episode["info"]["bad_episodes"] for episode in episodes]
    return deep_sea(bad, size=10 + 2 * int(index), stochastic=name != "deep_sea")


def deep_sea(bad, size, stochastic):
    """Solved once few enough of all episodes so far left the best path; it scores if in time.

    There is no score while more episodes could change it.
    """
    earliest, threshold = (100, 0.8) if stochastic else (1, 0.9)
    counts = (count for count in LOGGED_EPISODES if earliest <= count <= len(bad))
    solved = next((count for count in counts if np.mean(bad[:count]) < threshold), None)
    if solved is None and sum(bad) < threshold * DEEP_SEA_EPISODES:
        return {}
    in_time = solved is not None and solved < 2**size + 100
    return {"episodes": len(bad), "solved_at": solved, "bsuite_score": float(in_time)}
