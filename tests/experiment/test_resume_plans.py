"""What --resume decides, before anything starts."""

import shutil
from types import SimpleNamespace

import pytest

from su_rllib.experiment.launch import prepare
from su_rllib.experiment.session.ray_session import RayOptions
from su_rllib.experiment.spec.check_experiment import plan
from su_rllib.experiment.spec.files import read_experiments
from su_rllib.experiment.spec.findings import Findings, Refusal
from su_rllib.experiment.tune.early_stopping import make_scheduler
from tests.support import ROOT, experiment_file

FIXTURE = ROOT / "tests/fixtures/format_1"
RAISED = {"stop.timesteps_total": 9000}


def prepared(path, resume=True, **overrides):
    findings = Findings("file")
    experiments = plan(read_experiments(path, findings), list(overrides.items()), findings)
    return prepare(experiments, findings, RayOptions(), resume)[0], "\n".join(findings.notices)


@pytest.fixture
def saved(tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "tiny")

    def decide(resume=True, **overrides):
        found, notices = prepared(
            FIXTURE / "tiny.yaml", resume, storage_path=str(tmp_path), **overrides
        )
        return found.runs[0], notices

    decide.trial = next(tmp_path.glob("tiny/SU_*"))
    return decide


def test_a_finished_run_is_left_alone_extended_or_joined_by_another(saved):
    assert saved()[0].done
    run, notices = saved(**RAISED, **{"config.lr": 0.5})
    assert (run.done, run.checkpoints, run.record.folder) == (
        False,
        ["checkpoint_000000"],
        saved.trial.name,
    )
    assert "config.lr: was 0.001, and goes on as 0.5" in notices
    assert saved(resume=False)[0].record.folder != saved.trial.name


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("config.feature_dim", 9),
        ("config.seed", 1),
        ("env", "Acrobot-v1"),
        ("config.env_config.max_episode_steps", 5),
    ],
)
def test_a_change_that_cannot_apply_is_refused_by_name(saved, key, value):
    with pytest.raises(Refusal, match=f"{key}: was .* cannot become {value}"):
        saved(**RAISED, **{key: value})


def test_a_checkpoint_from_before_a_key_existed_has_its_default(saved):
    restore = {"restore": str(saved.trial / "checkpoint_000000")}
    assert not saved(resume=False, **restore)[0].done
    with pytest.raises(Refusal, match=r"layer_norm was False in .* cannot become True"):
        saved(resume=False, **restore, **{"config.layer_norm": True})


def test_restoring_on_other_observations_is_refused_before_ray_starts(saved):
    with pytest.raises(Refusal, match=r"env was .*\(4,\).* cannot become .*\(6,\)"):
        saved(resume=False, restore=str(saved.trial / "checkpoint_000000"), env="Acrobot-v1")


def test_a_damaged_checkpoint_is_named_and_passed_over(saved):
    whole, newer = saved.trial / "checkpoint_000000", saved.trial / "checkpoint_000001"
    shutil.copytree(whole, newer)
    next(newer.rglob("replay.zst")).write_bytes(b"")
    run, notices = saved(**RAISED)
    assert run.checkpoints == [whole.name]
    assert "checkpoint_000001 is damaged" in notices
    shutil.rmtree(whole)
    with pytest.raises(Refusal, match="is damaged"):
        saved(**RAISED)


def test_asha_compares_only_trials_of_one_game_and_remembers_them_on_resume(tmp_path):
    keys = {"env": {"grid_search": ["asterix", "freeway"]}, "scheduler": {"grace_period": 100}}
    found, _ = prepared(experiment_file(tmp_path, config={"lr": {"grid_search": [1, 2]}}, **keys))
    asterix, other_asterix, freeway, _ = (run.record for run in found.runs)

    def result(score):
        return {"num_env_steps_sampled_lifetime": 100, "env_runners/episode_return_mean": score}

    earlier = str(result(5000)).replace("'", '"').encode()
    found.store.write(earlier, asterix.folder, "result.json")
    scheduler = make_scheduler(found.experiment.settings.scheduler, found.runs, found.store)

    def decision(record, score):
        return scheduler.on_trial_result(None, SimpleNamespace(trial_id=record.id), result(score))

    assert decision(freeway, 20) == "CONTINUE"
    assert decision(other_asterix, float("nan")) == "CONTINUE"
    assert decision(other_asterix, 300) == "STOP"
