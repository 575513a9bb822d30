import numpy as np
import pytest
from scipy import stats

from su_rllib.analysis import statistics
from su_rllib.analysis.published import ATARI5_WEIGHTS, atari57_scales, published_scores
from su_rllib.analysis.wording import significant
from tests.analysis.stored import table
from tests.support import shared


def test_statistics_worked_by_hand():
    games = [np.array([0.0, 2.0]), np.array([3.0, 3.0]), np.array([1.0, 1, 4, 34])]
    expected = {"p25": 2, "median": 3, "p75": 6.5, "mean": 14 / 3, "iqm": (1 + 2 + 3 + 3) / 4}
    assert statistics.summary(games) == pytest.approx(expected)
    assert statistics.profile(np.array([1.0]))(*games) == pytest.approx([(0.5 + 1 + 0.5) / 3])
    # Stratified: seeds that agree within each game leave no doubt, however the games differ.
    assert statistics.interval([np.full(3, 1.0), np.full(2, 9.0)], statistics.median) == (5, 5)
    assert statistics.interval(games[:2], statistics.median) == (1.5, 2.5)
    assert statistics.interval([np.ones(1), np.ones(4)], statistics.median) is None
    assert statistics.improvement(games[1], games[2]) == 0.5
    assert statistics.improvement(games[0], games[1], games[2], games[1]) == (2 / 8 + 0.5) / 2


def test_a_bands_ends_are_students():
    seeds = np.random.default_rng(0).normal(size=(4, 3))
    expected = stats.ttest_1samp(seeds, 0).confidence_interval(0.95)
    np.testing.assert_allclose(statistics.mean_with_interval(seeds)[1:], expected)
    assert np.isnan(statistics.mean_with_interval(seeds[:1])[1:]).all()


@pytest.mark.slow
def test_estimates_and_intervals_agree_with_rliable(monkeypatch):
    # The `arch` that rliable pins calls this in a way that pandas 3 refuses.
    monkeypatch.setattr("pandas.util._decorators.deprecate_kwarg", lambda *_: lambda same: same)
    from rliable import library, metrics

    np.random.seed(0)  # noqa: NPY002  (rliable draws from NumPy's global generator)
    rng = np.random.default_rng(0)
    ours, theirs = rng.gamma(2, 0.5, (8, 5)).round(1), rng.gamma(2, 0.4, (6, 5)).round(1)
    thresholds = np.array([0.55, 1.0, 1.55])
    pairs = [
        (statistics.median, metrics.aggregate_median, ours),
        (statistics.mean, metrics.aggregate_mean, ours),
        (statistics.interquartile_mean, metrics.aggregate_iqm, ours),
        (
            statistics.profile(thresholds),
            lambda x: library.score_distributions(x, thresholds),
            ours,
        ),
        (statistics.improvement, metrics.probability_of_improvement, (ours, theirs)),
    ]
    for statistic, reference, scores in pairs:
        point, interval = library.get_interval_estimates({"": scores}, reference, reps=2000)
        tasks = [*ours.T, *theirs.T] if isinstance(scores, tuple) else [*ours.T]
        np.testing.assert_allclose(statistic(*tasks), point[""])
        low, high = interval[""].squeeze()
        error = np.abs(np.array(statistics.interval(tasks, statistic)) - [low, high])
        assert (error <= 0.11 * (high - low)).all()  # both are drawn at random


def test_atari5_is_the_weighted_mean_of_logarithms():
    games = [np.array([0.89, 1.09]), np.array([-3.0]), *[np.array([0.09])] * 3]
    expected = 10 ** (0.3820 * 2 + 0.3108 + 0.1241 + 0.0805) - 1
    assert statistics.atari5(*games) == pytest.approx(expected / 100)


def test_the_shipped_figures_are_the_published_ones():
    names = {"su": "SU", "dqn": "DQN", "ube": "UBE", "bootstrap_dqn": "Bootstrapped DQN"}
    for file in ("paper_table2.csv", "human_random_mnih2015.csv"):
        for row in table(shared("data", file)):
            ours = published_scores()[row.pop("game")]
            assert all(ours[names.get(key, key)] == float(value) for key, value in row.items())
    rows = table(shared("data", "human_random_atari57.csv"))
    assert atari57_scales() == {r["game"]: (float(r["random"]), float(r["human"])) for r in rows}
    rows = [row for row in table(shared("data", "atari5_weights.csv")) if row["subset"] == "atari5"]
    assert {row["game"]: float(row["weight"]) for row in rows} == ATARI5_WEIGHTS


def test_numbers_keep_four_significant_digits():
    numbers = (0.99, 0.96, -0.00041234, 20.94, 999.96, 111_770.4, -0.0)
    expected = ["0.9900", "0.9600", "-0.0004123", "20.94", "1,000", "111,770", "0.000"]
    assert [*map(significant, numbers)] == expected
