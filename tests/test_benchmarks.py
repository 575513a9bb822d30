import json
import sys

import numpy as np
import pytest

import su_rllib
from benchmarks import atari, atari_100k, turns
from benchmarks.atari import keep_points
from benchmarks.kept import example_trial
from benchmarks.table import with_ceiling
from benchmarks.turns import Contestant, Timing, spread, take_turns
from docs.atari_tables import narrowed
from su_rllib.analysis.results import find_trials
from tests.support import ROOT, SMALL, Command


def test_turns_keep_a_ratio_true_on_a_machine_that_slows_down(monkeypatch):
    now, calls = [0.0], []

    def worth(steps):
        def work():
            now[0] += 1 if len(calls) < 10 else 2
            calls.append(steps)
            return steps

        return Contestant(work)

    monkeypatch.setattr(turns.time, "perf_counter", lambda: now[0])
    rates = take_turns({"a": worth(6), "b": worth(2)}, Timing(turns=3, seconds=4))
    assert rates["a"].tolist() == [6, 3, 3]
    assert spread(rates["a"] / rates["b"]) == {"median": 3, "quartiles": [3, 3], "turns": [3] * 3}


@pytest.mark.parametrize(
    ("runners", "ceiling", "share"), [(2, "emulators and inference", 0.75), (4, "update", 0.5)]
)
def test_a_preset_is_held_against_its_tightest_ceiling(runners, ceiling, share):
    runner = {"emulator": spread([600]), "inference": spread([300])}  # 200 together
    ours = {"steps_per_s": 300, "bare_update_steps_per_s": 600, "share_of_update": 0.5}
    row = with_ceiling({key: spread([v]) for key, v in ours.items()} | {"runners": runners}, runner)
    assert (row["ceiling"], row["share_of_ceiling"]) == (ceiling, pytest.approx(share))


def test_kept_points_draw_the_same_curve_as_the_whole_trial(tmp_path):
    (whole,) = find_trials([ROOT / "tests/fixtures/format_2"])
    keep_points(whole.folder, tmp_path, {})
    (kept,) = find_trials([tmp_path])
    assert kept.record["config"] == whole.record["config"]
    for axis in ("frames", "seconds", "scores"):
        assert getattr(kept, axis) == pytest.approx(getattr(whole, axis), abs=0.005)


def test_kept_points_have_the_final_evaluation(tmp_path):
    keys = SMALL | {"evaluation_at_end": True, "storage_path": tmp_path / "whole"}
    result = su_rllib.train("CartPole-v1", stop={"timesteps_total": 1}, **keys).results[-1]
    (whole,) = find_trials([tmp_path / "whole"])
    keep_points(whole.folder, tmp_path / "kept", {})
    (kept,) = find_trials([tmp_path / "kept"])
    evaluated = result["evaluation"]["env_runners"]["episode_return_mean"]
    assert kept.score("final").mean == pytest.approx(evaluated, abs=0.005)
    assert kept.record["result"]["evaluation/env_runners/num_episodes_cut"] == 0


@pytest.mark.parametrize(
    ("study", "more_of_sus"), [(atari_100k, ()), (atari, ("feature_activation", "double_q"))]
)
def test_double_dqn_has_sus_recipe_on_atari(study, more_of_sus):
    su, dqn = (example_trial(name).keys for name in (study.SU, study.DQN))
    different = {key for key in su | dqn if su.get(key) != dqn.get(key)}
    assert different == {"feature_dim", "noise_variance", "epsilon_timesteps", *more_of_sus}


def test_a_mean_over_fewer_games_is_recovered_from_the_logged_one():
    scores, games = np.random.default_rng(0).random(30), np.arange(1, 31).repeat(2)
    logged, wanted = ([scores[:count][-last:].mean() for count in games] for last in (10, 3))
    assert narrowed(games, logged, 10, 3) == pytest.approx(wanted)


@pytest.mark.slow
def test_the_small_race_trains_every_contestant_at_one_batch_and_ratio(tmp_path):
    flags = ("--only-small", "--turns", 1, "--seconds", 1, "--json", kept := tmp_path / "race.json")
    benchmark = (sys.executable, "-m", "benchmarks.throughput")
    Command(*flags, program=benchmark, log=tmp_path / "log").finish()
    race = json.loads(kept.read_bytes())["small"]
    rivals = [row for rival in race["rivals"].values() for row in rival["layouts"]]
    assert rivals
    assert bool(race["ours"]["runners"]) != bool(race["other_layout"]["runners"])
    for row in (race["other_layout"], *rivals):
        assert row["batch"] == race["ours"]["batch"]
        assert row["samples_per_step"] == pytest.approx(race["ours"]["samples_per_step"], rel=0.1)
