import json

import pytest

from benchmarks import atari, with_parts
from benchmarks.exploration import bsuite_scores
from benchmarks.exploration.runs import KEPT, Run, by_chance
from benchmarks.exploration.studies import CHOSEN, STUDIES, TRIED, TUNED_ON, TUNING_SEED, rival
from benchmarks.exploration.tasks import TASKS
from benchmarks.kept import example_trial, read
from benchmarks.ordinary import runs as ordinary
from docs.exploration_tables import runs_of


def test_each_kept_record_of_su_explore_is_one_run_of_a_study_with_todays_settings():
    runs, kept = [run for study in STUDIES.values() for run in study], read(KEPT)
    places = [Run(*(record[name] for name in Run._fields)) for record in kept]
    assert [run for run in places if (runs.count(run), places.count(run)) != (1, 1)] == []
    assert [run for run, each in zip(places, kept, strict=True) if not run.is_kept_as(each)] == []


@pytest.mark.parametrize("edit", ["example", "default"])
def test_a_kept_record_does_not_outlive_its_settings(edit, monkeypatch):
    record = read(KEPT)[0]
    run = Run(*(record[name] for name in Run._fields))
    assert run.is_kept_as(record)
    key, value = ("n_step", 4) if edit == "example" else ("defaults", "paper")
    monkeypatch.setitem(example_trial("su_explore").config, key, value)
    assert not run.is_kept_as(record)


def test_chance_is_the_score_of_uniform_actions():
    assert by_chance(Run("CartPole", 1, {}).trial()) == pytest.approx(22, abs=3)


def test_each_kept_record_of_the_suite_has_todays_defaults():
    kept = read(ordinary.KEPT)
    places = [ordinary.Run(*(each[name] for name in ordinary.Run._fields)) for each in kept]
    assert len(set(places) & set(ordinary.RUNS)) == len(kept) == len(ordinary.RUNS)
    assert [run for run, each in zip(places, kept, strict=True) if not run.is_kept_as(each)] == []


@pytest.mark.parametrize("run", atari.RUNS, ids=lambda run: run.name)
def test_each_kept_atari_curve_has_its_examples_settings(run):
    assert run.is_kept()


@pytest.mark.parametrize("name", CHOSEN)
def test_a_rivals_published_value_won_its_tuning(name):
    def merit(value):
        runs = (runs_of(task, rival(name, value), [TUNING_SEED]) for task in TUNED_ON)
        return sum(run["score"] / TASKS[run["task"]].mark for (run,) in runs)

    assert CHOSEN[name] == max(TRIED[name][1], key=merit)


@pytest.mark.parametrize(
    ("failures", "stochastic", "solved_at", "score"),
    [
        (89, False, 100, 1),
        (90, False, 120, 1),
        (1000, False, 1200, 0),
        (0, True, 100, 1),
        (80, True, 120, 1),
        (8999, False, 10_000, 0),
        (9000, False, None, 0),
        (8000, True, None, 0),
    ],
)
def test_a_deep_sea_is_solved_at_an_episode_that_bsuite_logs(
    failures, stochastic, solved_at, score
):
    bad = [1] * failures + [0] * (10_000 - failures)
    scored = bsuite_scores.deep_sea(bad, 10, stochastic)
    assert (scored["solved_at"], scored["bsuite_score"]) == (solved_at, score)


@pytest.mark.parametrize(("stochastic", "too_many"), [(False, 9000), (True, 8000)])
def test_a_deep_sea_has_no_score_while_it_could_still_be_solved(stochastic, too_many):
    assert bsuite_scores.deep_sea([1] * (too_many - 1), 50, stochastic) == {}
    assert bsuite_scores.deep_sea([1] * too_many, 50, stochastic)["bsuite_score"] == 0


def test_each_run_with_and_without_a_part_is_kept_with_todays_settings():
    kept = read(with_parts.KEPT)
    assert [run for run in with_parts.RUNS if sum(map(run.is_kept_as, kept)) != 1] == []


@pytest.mark.slow
def test_a_run_of_su_explore_is_scored_by_its_final_agent():
    run = Run("deep_sea 10", 100, {})
    record = json.loads(json.dumps(run.record()))
    assert (record["bsuite_score"], record["score"]) == (1, 0.99)
    assert run.is_kept_as(record)
