"""The defaults that suit a task, in place of the declared ones, which are the paper's for Atari."""

from collections.abc import Mapping
from typing import Any

from su_rllib.core.task import Task
from su_rllib.core.torso_settings import TorsoSettings
from su_rllib.methods.base import Method
from su_rllib.methods.bayesian_dqn import BayesianSettings
from su_rllib.methods.bootstrap import BootstrapSettings
from su_rllib.methods.settings import DitherSettings, ErrorSettings, MethodSettings
from su_rllib.methods.successor import SuccessorSettings
from su_rllib.methods.ube import UBESettings

Keys = dict[str, Any]

STEPS_IF_UNKNOWN = 200_000
MOST_REPLAY_BYTES = 2 * 10**9  # of frames
NETWORK_KEYS = ("hiddens", "layer_norm", "normalize_observations")


def suited_defaults(
    method: type[Method], task: Task, steps: float | None, given: Mapping[str, Any]
) -> Keys:
    """For a run of that many steps. They go well with the `given` keys, and never replace one."""
    steps = max(1, round(steps or STEPS_IF_UNKNOWN))
    image = TorsoSettings(flat_grid_size=given.get("flat_grid_size", 0)).convolves(task)
    kind, keys = method.settings_class, _for_every_method(task, steps, image)
    for family, own in _by_family(task, steps, image).items():
        keys |= own if issubclass(kind, family) else {}
    if given.get("memory") and "memory" not in kind.declared_by_user():
        keys["n_step"] = 2  # three steps slow the learning of what to recall, and one is too few
    if given.get("vector_gamma") is not None and _is_real_vector(task):
        keys["gamma"] = given["vector_gamma"]
    if method.change_unit is Method.change_unit:  # a user's: its keys may be in the task's units
        del keys["normalize_rewards"]
    # A default in a user's own class of settings is the user's choice too.
    for name in (*_left_alone(task, given), *kind.declared_by_user()):
        keys.pop(name, None)
    return keys


def _for_every_method(task: Task, steps: int, image: bool) -> Keys:
    large_image = image and not task.small_image
    rate = 5e-4 if large_image else 1e-3 if image else 1.5e-3
    steps_an_update = min(max(4, steps**0.5 / 40), 16) * (2 if image else 1)
    batch = 64 if large_image else 128
    capacity = min(max(100_000, steps), 1_000_000, MOST_REPLAY_BYTES // task.frame_bytes)
    network = {
        "hiddens": [256] if large_image else [128] if image else [128, 128],
        "layer_norm": True,
        "normalize_observations": True,
        "freeze_observation_statistics": False,
    }
    return {
        **({"hiddens": []} if task.num_states else network),
        "normalize_rewards": True,
        "break_loops": True,
        "lr": [[0, rate], [steps, round(rate / 20, 10)]],
        "grad_clip": None,  # it would shrink the batches that hold a rare large reward
        "n_step": 3,
        "train_batch_size": batch,
        "training_intensity": round(batch / steps_an_update),
        "target_network_update_freq": 512 if image else 256,
        "num_steps_sampled_before_learning_starts": min(steps // 10, 2000),
        "replay_buffer_config": {"capacity": capacity},
    }


def _by_family(task: Task, steps: int, image: bool) -> dict[type[MethodSettings], Keys]:
    is_vector = not (task.num_states or image)
    features: Keys = {"feature_dim": 16, "feature_activation": "softplus", "noise_variance": 0.1}
    if image and task.small_image:
        features = {"feature_norm": "action", "noise_variance": 1.0}
    return {
        SuccessorSettings: {"loss": "mse", "double_q": True, "covariance_decay": 0.9999} | features,
        ErrorSettings: {"loss": "mse"},
        DitherSettings: {"epsilon_timesteps": min(max(1, steps // 10), 100_000)},
        BootstrapSettings: {"hiddens": [64, 64]} if is_vector else {},  # of each member
        BayesianSettings: {
            "prior_variance": 1.0,
            "resample_each_episode": True,
            "refit_interval": min(max(1, steps // 20), 1000),
            "refit_sample_size": 20_000,
        },
        UBESettings: {"uncertainty_scale": 0.1},
    }


def _is_real_vector(task: Task) -> bool:
    return len(task.frame_shape) == 1 and task.dtype == "float32"


def _left_alone(task: Task, given: Mapping[str, Any]) -> tuple[str, ...]:
    """Keys whose declared defaults go better with the network that the user has described."""
    if given.get("torso") or given.get("successor_table"):
        return NETWORK_KEYS
    return ("hiddens",) if task.num_states and given.get("layer_norm") else ()
