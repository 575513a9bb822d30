"""Every published run of the studies of exploration, and the trials that tuned them."""

from benchmarks.exploration.runs import Run

SEEDS, TUNING_SEED = (1, 2, 3, 4, 5), 100
SPARSE_TASKS = {"Mountain Car": "su_mountain_car", "Swing-up": "su_swingup"}
METHODS = {
    "SU + novelty": {},
    "SU": {"novelty": 0},
    "Double DQN": {"run": "DoubleDQN"},
    "Bootstrap+Prior": {"run": "BootstrapDQN", "initial_epsilon": 0, "final_epsilon": 0},
}
TRIED = {
    "SU + novelty": ("novelty", (2, 3, 5)),
    "SU": ("noise_variance", (1e-3, 0.1, 10)),
    "Double DQN": ("epsilon_timesteps", (10_000, 40_000, 160_000)),
    "Bootstrap+Prior": ("prior_scale", (1, 5, 25)),
}
"""Each method's key for how much it explores, and the values that were tried on each task."""

MINATAR_GAMES = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
MINATAR = {"SU": {}, "Double DQN": {"run": "DoubleDQN", "epsilon_timesteps": 100_000}}

STUDIES = {
    "tuning": [
        Run(example, task, method, TUNING_SEED, METHODS[method] | {key: value})
        for task, example in SPARSE_TASKS.items()
        for method, (key, values) in TRIED.items()
        for value in values
    ],
    "minatar": [
        Run("su_minatar", game, method, seed, keys | {"env": f"MinAtar/{game}-v0"})
        for seed in (1, 2)
        for game in MINATAR_GAMES
        for method, keys in MINATAR.items()
    ],
}
