"""Every key and every argument of a builder method is applied, refused or warned about."""

import inspect
import json
import logging
import re
import traceback
import warnings
from typing import Self

import numpy as np
import pytest
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from su_rllib import SUConfig
from su_rllib.agent.settings import TrainingSettings
from su_rllib.config.keys import ALWAYS_SO, changed_keys
from su_rllib.config.settings import RunSettings, keys_without_effect, settings_from
from su_rllib.methods import METHODS
from su_rllib.rllib.config import RLLIB_APPLIES
from su_rllib.rllib.hooks import CALLBACKS_CALLED
from tests.odd_envs import Bonus
from tests.rllib.building import built
from tests.support import Loop, quickly, rllib, shared, slow, whole_state

BUILDERS = {
    name: [each for each in inspect.signature(method).parameters if each != "self"]
    for name, method in vars(AlgorithmConfig).items()
    if inspect.isfunction(method)
    and inspect.signature(method).return_annotation is Self
    and name not in ("copy", "get_config_for_module", "update_from_dict")
}
RLLIB_WARNS = {"enable_connectors"}  # in its log, as deprecated
VALUES = [True, False, 3, 0.5, "other", {"other": 3}, ["other"], RLlibCallback]


def fresh():
    return SUConfig().environment("CartPole-v1")


def fate(builder, argument, value):
    """None if RLlib's own method takes this value for no change."""
    config, before = fresh(), fresh()
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):
            getattr(config, builder)(**{argument: value})
            if changed_keys(config) == changed_keys(before):
                return None
            config.validate()
    except UserWarning:
        return "warned"
    except ValueError:
        return "refused"
    except Exception as error:  # RLlib may trip over a value of the wrong type, which tells nothing
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        return "crashed" if frame.f_globals["__name__"].startswith("su_rllib") else None
    applied = RLLIB_APPLIES | {f"callbacks_{name}" for name in CALLBACKS_CALLED}
    applied |= {"callbacks", "env", *ALWAYS_SO}
    was = before.settings.model_dump() | changed_keys(before)
    if not (changed := {k for k, v in changed_keys(config).items() if v != was.get(k)}):
        return None
    return "applied" if config.settings != before.settings or changed <= applied else "ignored"


def test_the_walk_finds_rllibs_builders():
    assert {"training", "env_runners", "rl_module", "callbacks", "experimental"} <= BUILDERS.keys()


@pytest.mark.parametrize("builder", quickly(BUILDERS, ["training", "environment"]))
def test_every_argument_of_a_builder(builder):
    silent = []
    for argument in sorted({*BUILDERS[builder]} - RLLIB_WARNS):
        fates = set()
        for value in VALUES:
            fates.add(fate(builder, argument, value))
            if fates & {"applied", "warned"}:
                break
        if fates & {"ignored", "crashed"} or fates == {None}:
            silent.append(argument)
    assert silent == []


OTHER_VALUES = {
    "adam_epsilon": 1e-2,
    "bonus": "rnd",
    "bonus_fades_after": 1,
    "break_loops": True,
    "burn_in_len": 1,
    "cautious_share": 1,
    "conv_filters": [[4, 8, 8]],
    "covariance_decay": 0.5,
    "detach_features": True,
    "double_q": True,
    "ensemble_size": 2,
    "epsilon_timesteps": 20,
    "feature_activation": "softplus",
    "feature_dim": 4,
    "feature_norm": "none",
    "final_epsilon": 1,
    "freeze_observation_statistics": False,
    "gamma": 0.5,
    "grad_clip": 1e-4,
    "hiddens": [8],
    "horizon_timesteps": 10,
    "initial_epsilon": 0.1,
    "initial_gamma": 0.5,
    "initial_n_step": 3,
    "layer_norm": True,
    "loss": "mse",
    "lr": 0.01,
    "mask_probability": 0.3,
    "max_repeats": 1,
    "max_seq_len": 2,
    "memory": "gru",
    "memory_size": 3,
    "min_uncertainty": 100,
    "n_step": 3,
    "noise_variance": 50,
    "normalize_observations": True,
    "normalize_rewards": True,
    "novelty": 1,
    "num_steps_sampled_before_learning_starts": 50,
    "prior_scale": 5,
    "prior_variance": 50,
    "random_shift": 2,
    "refit_interval": 30,
    "refit_sample_size": 10,
    "replay_buffer_config": {"capacity": 100},
    "repeat_exponent": 0.5,
    "resample_each_episode": None,  # the other one
    "resample_interval": 2,
    "sampling": "mean",
    "separate_targets": True,
    "sigma0": 0.1,
    "successor_table": True,
    "target_network_update_freq": 7,
    "torso": "tests.users_classes.Flat",
    "train_batch_size": 16,
    "training_intensity": 4,
    "uncertainty_batch_size": 5,
    "uncertainty_lr": 0.1,
    "uncertainty_n_step": 4,
    "uncertainty_scale": 1e-3,
    "updates_per_episode": 1,
}
ENVS = {
    "break_loops": "CliffWalking-v1",  # where any one action ends in a loop
    "conv_filters": "tests.toy_envs.NoisyPixels",
    "random_shift": "tests.toy_envs.NoisyPixels",
    "successor_table": "tests.toy_envs.Recall",
}
TESTED_ELSEWHERE = {
    "bonus_config",  # it needs a bonus, in test_bonuses
    "clip_rewards",  # by runners, below
    "cpu_bfloat16",  # with a stand-in for the CPU's instructions, in test_trainer
    "flat_grid_size",  # it needs a grid, in test_frontier
    "update_mode",  # it changes only the speed; test_cuda has it
    "torso_config",  # it needs a torso, in test_users_classes
}


@pytest.mark.parametrize("run", METHODS)
@pytest.mark.slow
def test_every_key_of_a_method_or_the_trainer_changes_the_run_or_is_warned_about(run):
    fields = METHODS[run].settings_class.model_fields | TrainingSettings.model_fields
    variant = {"BootstrapDQN": "Bootstrap", "EzGreedyDQN": "EzGreedy"}.get(run, run)

    def outcome(env, **keys):
        keys = {"num_steps_sampled_before_learning_starts": 20, "training_intensity": 2} | keys
        state = whole_state(Loop(variant, env, **keys).run(3, length=15).trainer)
        return {name: value for name, value in state.items() if name != "rng"}

    plain, silent = {}, []
    for key in fields.keys() - TESTED_ELSEWHERE:
        value = not fields[key].default if OTHER_VALUES[key] is None else OTHER_VALUES[key]
        env = ENVS.get(key, "CartPole-v1")
        plain[env] = plain.get(env) or outcome(env)
        warned = key in keys_without_effect(run, settings_from(run, {key: value}))
        if warned == (outcome(env, **{key: value}) != plain[env]):
            silent.append(key)
    assert silent == []


def unbuilt(**keys):
    config = fresh().update_from_dict(keys)
    return config.algo_class.default_resource_request(config).bundles


def test_the_keys_for_resources_reach_tunes_request():
    keys = {"num_env_runners": 2, "num_cpus_per_env_runner": 0.5, "num_gpus_per_learner": 0.25}
    keys |= {"num_cpus_for_main_process": 3, "custom_resources_for_main_process": {"a": 1}}
    keys |= {"custom_resources_per_env_runner": {"b": 2}}
    learner, *runners = unbuilt(**keys)
    assert {name: n for name, n in learner.items() if n} == {"CPU": 3, "GPU": 0.25, "a": 1}
    assert [{name: n for name, n in each.items() if n} for each in runners] == [
        {"CPU": 0.5, "b": 2}
    ] * 2
    assert len(unbuilt(**keys, evaluation_interval=1, evaluation_num_env_runners=1)) == 4


RESOURCE_KEYS = """num_env_runners num_cpus_per_env_runner num_gpus_per_learner
    num_cpus_for_main_process custom_resources_for_main_process custom_resources_per_env_runner
    evaluation_num_env_runners"""
FAULT_KEYS = "sample_timeout_s restart_failed_env_runners env_runner_restore_timeout_s"


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize(
    ("keys", "message", "restarts"),
    [
        ({}, "on fire", 2),
        ({"restart_failed_env_runners": False}, "on fire", 0),
        slow(
            {"env_runner_restore_timeout_s": 1e-9, "num_env_runners": 1},
            "no runner has come back",
            1,
        ),
    ],
)
def test_the_keys_for_faults_decide_when_a_run_gives_up(keys, message, restarts):
    """test_faults.py has `sample_timeout_s`, which needs a remote runner."""
    with built(env="tests.toy_envs.Faulty", env_config={"fault": "raise"}, **keys) as algorithm:
        with pytest.raises(RuntimeError, match=message):
            algorithm.train()
        assert algorithm.rounds.restarts == restarts


@pytest.mark.usefixtures("local_ray")
def test_every_other_key_shows_in_a_run(tmp_path):
    keys = {
        "seed": 7,
        "clip_rewards": True,
        "env_config": {"shape": (3,)},
        "frame_stack": 2,
        "num_envs_per_env_runner": 3,
        "rollout_fragment_length": 11,
        "min_sample_timesteps_per_iteration": 70,
        "min_time_s_per_iteration": None,
        "metrics_num_episodes_for_smoothing": 2,
        "store_buffer_in_checkpoints": False,
        "evaluation_interval": 1,
        "evaluation_duration": 5,
        "evaluation_duration_unit": "episodes",
        "evaluation_config": {"env_config": {"ending": 2}},
        "log_level": "ERROR",
    }
    covered = {*keys, *RESOURCE_KEYS.split(), *FAULT_KEYS.split(), *TrainingSettings.model_fields}
    covered |= {"wrappers", "imports", "evaluation_max_episode_steps"}  # in the next test
    covered |= {"defaults", "planned_steps", "vector_gamma"}  # in test_defaults
    covered |= {"evaluation_at_end"}  # in test_drivers
    covered |= {"info_keys", "episode_log"}  # in test_measuring
    assert covered == RunSettings.model_fields.keys()
    with built(env="tests.toy_envs.Noise", **keys) as algorithm:
        result = algorithm.train()
        algorithm.save(tmp_path)
        stored = whole_state(algorithm.trainer)
        assert logging.getLogger("ray.rllib").level == logging.ERROR
    assert algorithm.rounds.seed == 7
    assert set(stored["rewards"][1]) == {-1, 1}
    assert np.shape(stored["observations"][1]) == (3 * 11 * 3, 2, 3)
    assert len(algorithm.run.tally.returns) == 2 < result["env_runners"]["num_episodes"]
    assert not list(tmp_path.rglob("replay.zst"))
    evaluation = result["evaluation"]["env_runners"]
    assert (evaluation["num_episodes"], evaluation["episode_len_mean"]) == (5, 1)
    with built(min_sample_timesteps_per_iteration=0, min_time_s_per_iteration=0.5) as algorithm:
        assert algorithm.train()["time_this_iter_s"] >= 0.5


@pytest.mark.usefixtures("local_ray")
def test_the_environments_keys_show_in_an_evaluation_whose_games_never_end(tmp_path, monkeypatch):
    (tmp_path / "endless.py").write_text(
        "import gymnasium\ngymnasium.register('Endless-v0', 'tests.odd_envs:Counter')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    keys = {"imports": ["endless"], "wrappers": [{Bonus: {"amount": 3}}]}
    keys |= {"evaluation_max_episode_steps": 7, "evaluation_duration": 3, "evaluation_interval": 1}
    with built(env="Endless-v0", num_envs_per_env_runner=2, **keys) as algorithm:
        games = algorithm.train()["evaluation"]["env_runners"]
    assert (games["num_episodes_cut"], games["episode_return_mean"]) == (3, 7 * (3 - 1))


@pytest.mark.parametrize(
    "model",
    [
        {"fcnet_hiddens": [256, 256], "fcnet_use_layernorm": True, "fcnet_activation": "relu"},
        DefaultModelConfig(fcnet_hiddens=[256, 256], fcnet_use_layernorm=True),
    ],
)
def test_model_config_sets_our_network_keys(model):
    config = fresh().rl_module(model_config=model)
    with warnings.catch_warnings(action="error", category=UserWarning):
        config.validate()
    assert (config.settings.hiddens, config.settings.layer_norm) == ((256, 256), True)
    assert fresh().update_from_dict(config.to_dict()).settings == config.settings
    assert fresh().update_from_dict({"model_config": model}).settings == config.settings
    with pytest.raises(ValueError, match=r"model_config.*free_log_std"):
        fresh().rl_module(model_config={"free_log_std": True}).validate()


@pytest.mark.usefixtures("local_ray")
@pytest.mark.filterwarnings("error::UserWarning:su_rllib", "error::UserWarning:ray")
def test_a_plain_run_gets_no_warning(tmp_path):
    with built(evaluation_interval=1, evaluation_duration=1) as algorithm:
        algorithm.train()
        algorithm.save(tmp_path)
    fresh().update_from_dict(algorithm.config.to_dict()).validate()


def test_there_is_one_batch_size():
    config = fresh().training(train_batch_size_per_learner=64)
    assert config.settings.train_batch_size == 64
    assert config.training(train_batch_size=16).train_batch_size_per_learner == 16
    with pytest.warns(UserWarning, match="`train_batch_size` gives way"):
        config.training(train_batch_size=4, train_batch_size_per_learner=8)
    assert config.settings.train_batch_size == 8


@pytest.mark.parametrize(
    ("keys", "remark"),
    [
        ({"num_learners": 1}, None),
        ({"hiddens": [], "layer_norm": True}, "layer_norm.? has no effect"),
        ({"replay_buffer_config": {"type": "EpisodeReplayBuffer"}}, None),
        ({"model": {"fcnet_hiddens": [16]}}, None),
        ({"hiddens": [16], "successor_table": True}, "hiddens.? has no effect"),
        ({"sampling": "prior", "noise_variance": 1}, "noise_variance.? has no effect"),
        ({"double_q": True, "target_network_update_freq": 0}, "double_q.? has no effect"),
    ],
)
def test_a_file_and_python_agree(keys, remark, tmp_path):
    config = SUConfig().environment("FrozenLake-v1").update_from_dict(keys)
    (path := tmp_path / "a.yaml").write_text(
        json.dumps({"run": "SU", "env": config.env, "config": keys})
    )
    result = rllib("train", "file", path, "--dry-run")
    assert settings_from("SU", json.loads(result.stdout)[0]["config"]) == config.settings
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        config.validate()
    for said in (result.stderr, " ".join(str(each.message) for each in caught)):
        assert re.search(remark, said) if remark else not re.search("no effect|not use", said)


def test_episode_callbacks_are_warned_about():
    class Counting(RLlibCallback):
        def on_episode_end(self, **_): ...

        def on_train_result(self, **_): ...

    with pytest.warns(UserWarning, match="on_episode_end is never called") as caught:
        fresh().callbacks([RLlibCallback, Counting]).validate()
    assert not any("on_train_result" in str(each.message) for each in caught)
    result = rllib("train", "file", shared("inputs", "episode_callback.py"), "--dry-run")
    assert "on_episode_end is never called" in result.stderr
