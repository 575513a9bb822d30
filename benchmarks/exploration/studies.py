"""Every published run, by study."""

from benchmarks.exploration.runs import Run
from benchmarks.exploration.tasks import (
    CAR,
    DOOR_KEY,
    MINATAR,
    SEAS,
    SPARSE,
    SUITE,
    SWINGUP,
    TASKS,
)

FEW_SEEDS, TUNING_SEED = (1, 2, 3), 100
NO_BONUS = {"bonus": None, "bonus_fades_after": 0}
NO_DRAWS = {"cautious_share": 0.0, "separate_targets": False, "resample_interval": None}
RIVALS = {
    "Double DQN, same bonus": {"run": "DoubleDQN"},
    "εz-greedy": {"run": "EzGreedyDQN"} | NO_BONUS | NO_DRAWS,
    "Bootstrap+Prior": {"run": "BootstrapDQN", "initial_epsilon": 0, "final_epsilon": 0}
    | NO_BONUS
    | NO_DRAWS,
}
"""Each keeps the file's network, returns and priorities."""
TRIED = {
    "Double DQN, same bonus": ("final_epsilon", (0.001, 0.01, 0.1)),
    "εz-greedy": ("final_epsilon", (0.01, 0.03, 0.1)),
    "Bootstrap+Prior": ("prior_scale", (0.3, 1, 3, 10)),
}
"""Each rival's key for how much it explores."""
TUNED_ON = (DOOR_KEY, CAR, SWINGUP)
CHOSEN = {"Double DQN, same bonus": 0.01, "εz-greedy": 0.1, "Bootstrap+Prior": 0.3}
"""The value with the largest sum of scores, each as a share of its task's mark."""

SEA = "deep_sea 30"
ABLATED_ON = (DOOR_KEY, SWINGUP, SEA)
ABLATIONS = {
    "the posterior": ({"sampling": "mean"}, ABLATED_ON),
    "the bonus": (NO_BONUS, ABLATED_ON),
    "`frontier`, for `counts`": ({"bonus": "counts"}, ABLATED_ON),
    "`cautious_share`": ({"cautious_share": 0.0}, ABLATED_ON),
    "`separate_targets`": ({"separate_targets": False}, ABLATED_ON),
    "returns of five steps, for three": ({"n_step": 3}, ABLATED_ON),
    "priorities": ({"replay_buffer_config": {"prioritized_replay_alpha": 0.0}}, ABLATED_ON),
    "`resample_interval`": ({"resample_interval": None}, (DOOR_KEY, SWINGUP)),
    "`vector_gamma`": ({"vector_gamma": None}, (SWINGUP,)),
    "`flat_grid_size`": ({"flat_grid_size": 0}, (SEA,)),
    "`bonus_fades_after`": ({"bonus_fades_after": 0}, (DOOR_KEY,)),
}
"""What is taken away, and the tasks on which that can change a run."""
FOR_THE_SWINGUP = ("`vector_gamma`", "`separate_targets`")
"""Parts that were kept for that task, whose scores vary so much that they get all five seeds."""
FURTHER_ON = ("MultiRoom-N4-S5", "deep_sea_stochastic 30", "Mountain Car", "Taxi", "LunarLander")
FURTHER = ("`cautious_share`", "`separate_targets`", "`resample_interval`", "`bonus_fades_after`")
"""Parts that are meant for long searches, costs and dense rewards, which those three tasks lack."""


def rival(name, value):
    return RIVALS[name] | {TRIED[name][0]: value}


def unchanged(tasks):
    runs = (Run(task, seed, {}) for seed in range(1, 6) for task in tasks)
    return [run for run in runs if run.seed <= TASKS[run.task].seeds]


STUDIES = {
    "sparse": unchanged(SPARSE),
    "minatar": unchanged(MINATAR),
    "seas": unchanged(SEAS),
    "suite": unchanged(SUITE),
    "tuning": [
        Run(task, TUNING_SEED, rival(name, value))
        for name, (_, values) in TRIED.items()
        for value in values
        for task in TUNED_ON
    ],
    "rivals": [
        Run(task, seed, rival(name, value))
        for seed in FEW_SEEDS
        for name, value in CHOSEN.items()
        for task in SPARSE
    ],
    "ablations": [Run(SEA, seed, {}) for seed in FEW_SEEDS[1:]]
    + [Run(SWINGUP, seed, ABLATIONS[part][0]) for part in FOR_THE_SWINGUP for seed in (4, 5)]
    + [
        Run(task, seed, changes)
        for seed in FEW_SEEDS
        for changes, tasks in ABLATIONS.values()
        for task in tasks
    ]
    + [Run(task, 1, ABLATIONS[part][0]) for part in FURTHER for task in FURTHER_ON],
}
