"""Every published run of the studies of exploration, and the trials that tuned them."""

from itertools import product

from benchmarks.exploration.runs import Run

SEEDS, TUNING_SEED = (1, 2, 3, 4, 5), 100
CAR, SWINGUP = "Mountain Car", "Swing-up"
SPARSE_TASKS = {CAR: "su_mountain_car", SWINGUP: "su_swingup"}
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
CHOSEN = {
    CAR: {"SU + novelty": 2, "SU": 0.1, "Double DQN": 40_000, "Bootstrap+Prior": 1},
    SWINGUP: {"SU + novelty": 2, "SU": 1e-3, "Double DQN": 40_000, "Bootstrap+Prior": 1},
}
"""The value with the best last score, and among equals the best mean over its curve."""

MINATAR_GAMES = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
MINATAR = {"SU": {}, "Double DQN": {"run": "DoubleDQN", "epsilon_timesteps": 100_000}}
ATARI = {
    "stop": {"timesteps_total": 250_000},
    "min_time_s_per_iteration": 0,
    "min_sample_timesteps_per_iteration": 10_000,
}
FASTER = {"update_mode": "compiled"}
SWEEP = {"stop": {"env_runners/num_episodes_lifetime": 1000}, "training_intensity": 8} | FASTER
LARGER_BATCH = {"train_batch_size": 256, "training_intensity": 48}
REMEDIES = (
    {},
    {"resample_interval": 100},
    {"double_q": True},
    {"n_step": 5, "lr": 2e-3},
    LARGER_BATCH,
    {"feature_activation": "softplus"},
)
"""For the swing-up's slow seeds."""
VIEWS = {
    "in other units": "InOtherUnits",
    "beside 8 noisy sensors": "BesideNoise",
    "as a 12×12 picture": "AsPicture",
}
ABLATIONS = {name: {"sampling": name} for name in ("prior", "mean")}


def tuned(task, method):
    return METHODS[method] | {TRIED[method][0]: CHOSEN[task][method]}


def minatar(game, method, seed, keys):
    return Run("su_minatar", game, method, seed, keys | {"env": f"MinAtar/{game}-v0"})


def atari(game, method, keys, example="su_atari_small"):
    return Run(example, f"Atari {game}", method, 1, keys | ATARI | {"env": game.lower()})


def bsuite(example, bsuite_id, method, keys):
    return Run(example, bsuite_id, method, 1, keys | {"env_config": {"bsuite_id": bsuite_id}})


def car_seen(view, method, seed):
    wrappers = ["su_rllib.envs.PayAtGoal", f"benchmarks.exploration.views.{VIEWS[view]}"]
    keys = tuned(CAR, method) | {"wrappers": wrappers}
    return Run(SPARSE_TASKS[CAR], f"{CAR} {view}", method, seed, keys)


def on_atari(game):
    yield atari(game, "SU + novelty", {"novelty": 2})
    yield atari(game, "SU", {})
    yield atari(game, "Double DQN", {"run": "DoubleDQN"}, "double_dqn_atari_small")
    yield atari(game, "Bootstrap+Prior", tuned(CAR, "Bootstrap+Prior"))


def ablated():
    """Their counterparts with the real covariance are in the other studies."""
    for seed, (name, keys) in product(SEEDS, ABLATIONS.items()):
        yield Run(SPARSE_TASKS[CAR], CAR, name, seed, tuned(CAR, "SU") | keys)
    for seed, (name, keys) in product(SEEDS[:2], ABLATIONS.items()):
        yield minatar("Breakout", name, seed, keys)
    for name, keys in ABLATIONS.items():
        yield atari("Freeway", name, keys)


STUDIES = {
    "tuning": [
        Run(example, task, method, TUNING_SEED, METHODS[method] | {key: value})
        for task, example in SPARSE_TASKS.items()
        for method, (key, values) in TRIED.items()
        for value in values
    ],
    "sparse": [
        Run(example, task, method, seed, tuned(task, method) | (FASTER if task == SWINGUP else {}))
        for task, example in SPARSE_TASKS.items()
        for method in CHOSEN[task]
        for seed in SEEDS
    ],
    "remedies": [
        Run("su_swingup", SWINGUP, "SU + novelty", seed, FASTER | keys)
        for seed in (101, 102)
        for keys in REMEDIES
    ],
    "larger_batch": [
        Run("su_swingup", SWINGUP, "SU + novelty", seed, FASTER | LARGER_BATCH) for seed in SEEDS
    ],
    "views": [
        car_seen(view, method, seed)
        for seed in SEEDS[:3]
        for view in VIEWS
        for method in ("SU + novelty", "SU")
    ],
    "sweep": [
        bsuite("su_swingup", f"cartpole_swingup/{index}", "SU + novelty", SWEEP)
        for index in range(20)
    ],
    "deep_sea": [
        bsuite("su_bsuite_deep_sea", f"{kind}/{index}", "SU + novelty", {})
        for index in range(21)
        for kind in ("deep_sea", "deep_sea_stochastic")
    ],
    "minatar": [
        minatar(game, method, seed, keys)
        for seed in SEEDS[:2]
        for game in MINATAR_GAMES
        for method, keys in MINATAR.items()
    ],
    "door_key": [
        Run("su_door_key", "DoorKey-8x8", method, 1, tuned(CAR, method)) for method in METHODS
    ],
    "atari": [*on_atari("Freeway"), *on_atari("Venture")],
    "posterior": [*ablated()],
}
