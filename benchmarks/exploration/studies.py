"""Every published run of the studies of exploration, and the trials that tuned them."""

from benchmarks.exploration.runs import Run

MINATAR_GAMES = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
MINATAR = {"SU": {}, "Double DQN": {"run": "DoubleDQN", "epsilon_timesteps": 100_000}}

STUDIES = {
    "minatar": [
        Run("su_minatar", game, method, seed, keys | {"env": f"MinAtar/{game}-v0"})
        for seed in (1, 2)
        for game in MINATAR_GAMES
        for method, keys in MINATAR.items()
    ],
}
