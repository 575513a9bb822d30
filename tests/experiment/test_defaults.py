"""Which defaults a run gets, and that it keeps them."""

import json
import shutil

import pytest

from su_rllib import SU, DitherSettings, SUConfig, load_agent
from su_rllib.agent.defaults import suited_defaults
from su_rllib.config.settings import defaults_for, keys_without_effect, settings_from
from su_rllib.core.task import Task
from su_rllib.methods import METHODS, DoubleDQNMethod, Method
from su_rllib.results.progress import choices
from su_rllib.results.summary import summarise
from tests.experiment.preparing import prepared
from tests.support import ROOT, results_of, rllib, trials_in

WARM_UP = "num_steps_sampled_before_learning_starts"
VECTOR, STATES = Task((4,), "float32", 2), Task((), "int64", 2, num_states=9)
PICTURE = Task((512, 512, 3), "uint8", 2)
UNIFORM = {
    "prioritized_replay_alpha": 0,
    "prioritized_replay_beta": 1,
    "prioritized_replay_eps": 1e-6,
}
PAPER = {
    "lr": 5e-5,
    "gamma": 0.99,
    "n_step": 1,
    "grad_clip": 10,
    "adam_epsilon": 1e-8,
    "train_batch_size": 32,
    "training_intensity": 8,
    "target_network_update_freq": 10_000,
    WARM_UP: 50_000,
    "replay_buffer_config": {"capacity": 1_000_000, "device": "auto"} | UNIFORM,
    "hiddens": None,
    "layer_norm": False,
    "normalize_observations": False,
    "normalize_rewards": False,
    "break_loops": False,
    "freeze_observation_statistics": True,
    "feature_dim": 64,
    "prior_variance": 1,
    "noise_variance": 1e-3,
    "covariance_decay": 0.99999,
    "loss": "huber",
    "feature_activation": "relu",
    "double_q": False,
    "novelty": 0,
}


def file_with(folder, env="CartPole-v1", steps=50_000, **config):
    experiment = {"run": "SU", "env": env, "stop": {"timesteps_total": steps}, "config": config}
    experiment["storage_path"] = str(folder)
    (path := folder / "a.yaml").write_text(json.dumps({"a": experiment}))
    return path


def trial_of(*arguments, **keys):
    return prepared(file_with(*arguments, **keys))[0].trials[0].plan


@pytest.mark.parametrize("keys", [{"env": "pong"}, {"env": "Taxi-v3", "defaults": "paper"}])
def test_atari_keeps_the_papers_settings_and_any_task_may(tmp_path, keys):
    assert trial_of(tmp_path, **keys).settings.model_dump(include={*PAPER}) == PAPER


@pytest.mark.parametrize("run", METHODS)
@pytest.mark.parametrize("task", [VECTOR, STATES, PICTURE], ids=["vector", "states", "picture"])
@pytest.mark.parametrize("steps", [None, 1, 500, 1e9])
def test_the_defaults_are_sound_for_any_task_and_budget(run, task, steps):
    settings = settings_from(run, defaults_for(run, task, {}, steps))
    assert (settings.problems_with(task), keys_without_effect(run, settings)) == ({}, {})
    assert getattr(settings, WARM_UP) <= (steps or 200_000) / 10
    assert settings.replay_buffer_config.capacity * task.frame_bytes <= 2e9
    assert not getattr(settings, "novelty", 0)


def test_a_key_that_is_set_wins_even_at_the_papers_value(tmp_path):
    given = {"lr": 5e-5, "layer_norm": False, "replay_buffer_config": {"device": "cpu"}}
    trial = trial_of(tmp_path, **given)
    settings, banner = trial.settings, choices(trial)["chosen"]
    assert (settings.lr, settings.layer_norm, settings.n_step) == (5e-5, False, 3)
    assert dict(settings.replay_buffer_config) == {"capacity": 100_000, "device": "cpu"} | UNIFORM
    assert ["n_step=3" in banner, "capacity=100000" in banner, "lr=" in banner] == [1, 1, 0]

    config = SUConfig().environment("CartPole-v1").training(planned_steps=50_000, **given)
    for each in (config, config.copy(), SUConfig().update_from_dict(config.to_dict())):
        each.validate()
        assert each.plan.settings == settings.model_copy(update={"planned_steps": 50_000})


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_key_that_only_a_default_gives_an_effect_gets_no_notice(tmp_path):
    key = {"freeze_observation_statistics": False}
    assert prepared(file_with(tmp_path, **key))[1] == ""
    assert "has no effect" in prepared(file_with(tmp_path, defaults="paper", **key))[1]
    SUConfig().environment("CartPole-v1").training(**key).validate()


@pytest.mark.parametrize(
    ("env", "given", "gamma"),
    [
        ("CartPole-v1", {}, 0.9),
        ("CartPole-v1", {"gamma": 0.5}, 0.5),
        ("CartPole-v1", {"defaults": "paper"}, 0.99),
        ("Taxi-v3", {}, 0.99),
        ("tests.toy_envs.Noise", {}, 0.99),  # a vector of bytes
    ],
)
def test_vector_gamma_is_the_default_for_vectors_of_real_numbers(tmp_path, env, given, gamma):
    found, notices = prepared(file_with(tmp_path, env, vector_gamma=0.9, **given))
    assert found.trials[0].plan.settings.gamma == gamma
    assert ("has no effect" in notices) == ("defaults" in given)


def test_a_python_file_sets_a_key_at_the_papers_value(tmp_path):
    (file := tmp_path / "a.py").write_text(
        "from su_rllib import SUConfig\n"
        "config = SUConfig().environment('CartPole-v1').training(n_step=1)"
    )
    (trial,) = json.loads(rllib("train", "file", file, "--dry-run").stdout)
    assert (trial["config"], "n_step" in trial["chosen"]) == ({"n_step": 1}, False)


@pytest.mark.parametrize(
    ("task", "given", "absent"),
    [
        (VECTOR, {"torso": "tests.users_classes.Flat"}, {"hiddens", "normalize_observations"}),
        (STATES, {"layer_norm": True}, {"hiddens"}),
        (STATES, {"successor_table": True}, {"hiddens", "feature_activation"}),
        (VECTOR, {"target_network_update_freq": 0}, {"double_q"}),
        (VECTOR, {"updates_per_episode": 1}, {"training_intensity"}),
    ],
)
def test_defaults_give_way_to_the_keys_beside_them(task, given, absent):
    assert absent <= defaults_for("SU", task, {}, None).keys()
    assert not absent & defaults_for("SU", task, given, None).keys()


def test_a_users_method_keeps_its_own_defaults_and_its_rewards_units():
    class Keys(DitherSettings):
        epsilon_timesteps: int = 7

    class Mine(DoubleDQNMethod):
        settings_class, change_unit = Keys, Method.change_unit

    ours, theirs = (suited_defaults(each, VECTOR, None, {}) for each in (DoubleDQNMethod, Mine))
    assert ours.keys() - theirs.keys() == {"epsilon_timesteps", "loss", "normalize_rewards"}


def test_a_run_keeps_the_defaults_that_it_began_with(tmp_path):
    found, _ = prepared(file_with(tmp_path))
    (first,) = found.trials
    first.record.defaults = first.record.defaults | {"hiddens": [7]}  # as another version chose
    found.store.save(first.record)
    found, notices = prepared(file_with(tmp_path, steps=10**6))
    assert (found.trials[0].record.folder, notices) == (first.record.folder, "")
    assert found.trials[0].plan.settings.hiddens == (7,)
    assert found.trials[0].plan.settings.lr == first.plan.settings.lr
    assert "keeps the defaults" in prepared(file_with(tmp_path, planned_steps=9))[1]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("how", ["resume", "restore"])
def test_a_run_from_before_these_defaults_goes_on_with_the_papers(tmp_path, version, how):
    folder = shutil.copytree(ROOT / f"tests/fixtures/format_{version}", tmp_path / "tiny")
    keys = {"storage_path": str(tmp_path), "stop.timesteps_total": 9000}
    keys |= {} if how == "resume" else {"restore": str(load_agent(folder).path)}
    found, notices = prepared(folder / "tiny.yaml", how == "resume", **keys)
    trial = found.trials[0].plan
    unset = PAPER.keys() - trial.config.keys()
    assert trial.settings.model_dump(include=unset) == {key: PAPER[key] for key in unset}
    assert notices == ""


@pytest.mark.usefixtures("local_ray")
def test_from_python_a_checkpoint_brings_its_defaults(tmp_path):
    config = SUConfig().environment("CartPole-v1").training(min_sample_timesteps_per_iteration=1)
    first = config.copy().training(planned_steps=1000).build_algo()
    first.train()
    first.save(tmp_path)
    first.stop()
    for algorithm in (config.build_algo(), SU.from_checkpoint(str(tmp_path))):
        algorithm.restore(str(tmp_path))
        assert algorithm.config.lr == algorithm.settings.lr == first.settings.lr
        assert algorithm.train()["num_updates_lifetime"] > first.trainer.counters.updates > 0
        algorithm.stop()


def test_a_run_that_ends_in_its_warm_up_is_not_called_finished_or_ranked(tmp_path):
    found, notices = prepared(
        file_with(tmp_path, steps=500, **{WARM_UP: {"grid_search": [9, 900]}})
    )
    assert "stop: comes within the warm-up, so nothing will be trained" in notices
    for run, updates, score in zip(found.trials, (60, 0), (10, 22), strict=True):
        run.record.result = {
            "num_env_steps_sampled_lifetime": 500,
            "num_updates_lifetime": updates,
            "env_runners/episode_return_mean": score,
        }
        run.record.finish()
    summarise(found.experiment, found.trials, found.store, (said := []).append)
    assert [run.record.status for run in found.trials] == ["finished", "untrained"]
    assert "it ended in its warm-up of 900 random steps, with no update" in said[2]
    assert f"{WARM_UP}: 9\n" in (tmp_path / "a/best.yaml").read_text()


@pytest.mark.slow
def test_the_command_learns_with_no_key_and_says_what_it_chose(tmp_path, train):
    output = train(file_with(tmp_path, "tests.unit_envs.Gamble", 4000, seed=1)).finish()
    (trial,) = trials_in(tmp_path)
    assert "chosen:" in output
    assert json.loads((trial / "run.json").read_text())["defaults"][WARM_UP] == 400
    assert results_of(trial)[-1]["config"][WARM_UP] == 400
    assert load_agent(trial).q_values([1, 0, 0])[1] == pytest.approx(20, abs=4)


@pytest.mark.slow
def test_an_untrained_run_says_so_and_can_be_extended(tmp_path, train, caplog):
    output = train(file_with(tmp_path, steps=200, **{WARM_UP: 600})).finish()
    assert "untrained at step" in output
    load_agent(tmp_path / "a")
    assert "is untrained" in caplog.text
    output = train(file_with(tmp_path, steps=1000, **{WARM_UP: 600}), "--resume").finish()
    assert "finished at step" in output
