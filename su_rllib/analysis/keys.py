"""The names in stored results that both their writer and their readers go by."""

STEPS = "num_env_steps_sampled_lifetime"
UPDATES = "num_updates_lifetime"
RETURN_MEAN = "env_runners/episode_return_mean"
EVALUATED = f"evaluation/{RETURN_MEAN}"

RESULTS = "result.json"
RECORD = "run.json"
PRIVATE = "private.json"  # what `evaluate` needs for RLlib's own checkpoints, with nothing hidden
RECORD_VERSION = 2
UNTRAINED = "untrained"  # the status of a run that reached its stop rule with no update
UNSCORED = ("failed", UNTRAINED)
FIRST_REWARD = "env_runners/first_reward_step"
