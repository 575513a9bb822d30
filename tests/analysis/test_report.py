import csv
import json
import os

import numpy as np
import pytest

from su_rllib.analysis import statistics
from su_rllib.analysis.comparison import our_entries
from su_rllib.analysis.plots import learning_curves
from su_rllib.analysis.published import published_scores
from su_rllib.analysis.ranking import rank_settings
from su_rllib.analysis.results import find_trials
from tests.support import program, rllib, shared

HOSTILE = '=SUM(1)<img src=x onerror="document.title=1">$x^$'
SCORE = "env_runners/episode_return_mean"


def record_of(env, score, lr=1, seed=0, status="finished", experiment="search"):
    return {
        "format_version": 1,
        "experiment": experiment,
        "run": "SU",
        "env": env,
        "protocol": "no sticky actions",
        "config": {"lr": lr, "seed": seed},
        "varied": {"env": env, "config.lr": lr, "config.seed": seed},
        "status": status,
        "starts": [0],
        "result": {SCORE: score},
        "checkpoints": {},
    }


def write_trial(folder, record, curve, tail=""):
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(record))
    lines = [
        {"num_env_steps_sampled_lifetime": steps, "time_total_s": steps / 9, SCORE: score}
        for steps, score in curve
    ]
    (folder / "result.json").write_text("".join(json.dumps(line) + "\n" for line in lines) + tail)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for lr in (1, 2):
        for seed in (0, 1):
            for game, human in (("freeway", 29.6), ("enduro", 309.6)):
                score = human * (lr + seed) / 2
                record = record_of(game, score, lr, seed, experiment=HOSTILE)
                curve = [(1e6, np.nan), (5e6, score / 2), (6e6, score)]
                write_trial(folder / f"in/{game}-{lr}-{seed}", record, curve)
    write_trial(folder / "in/failed", record_of("freeway", 0, seed=2, status="failed"), [(1e6, 99)])
    write_trial(folder / "in/empty", record_of("pong", 0, status="running"), [])
    result = rllib("report", folder / "in", folder / "in/failed", "--paper", "--out", folder)
    assert result.exit_code == 0, result.stderr
    return folder


def test_the_papers_table_1_is_recomputed_from_its_games(tmp_path):
    assert rllib("report", "--paper", "--out", tmp_path).exit_code == 0
    su, *others = table(tmp_path / "summary.csv")
    assert list(su) == ["method", "games", "p25", "median", "p75", "mean", "iqm", "superhuman"]
    assert [round(float(su[key]), 2) for key in ("p25", "median", "p75")] == [1.06, 2.09, 5.94]
    assert (su["method"], su["superhuman"], su["games"]) == ("SU (published)", "38", "49")
    assert [row["superhuman"] for row in others] == ["33", "25", "24"]


def test_the_shipped_scores_are_the_published_ones():
    names = {"su": "SU", "dqn": "DQN", "ube": "UBE", "bootstrap_dqn": "Bootstrapped DQN"}
    for file in ("paper_table2.csv", "human_random_mnih2015.csv"):
        for row in table(shared("data", file)):
            ours = published_scores()[row.pop("game")]
            assert all(ours[names.get(key, key)] == float(value) for key, value in row.items())


def test_a_resumed_run_is_one_curve_of_each_steps_last_record(tmp_path):
    curve = [(10, 1), (20, 2), (30, 3), (20, 4), (25, 5)]
    write_trial(tmp_path / "a", record_of("pong", 5) | {"starts": [0, 10]}, curve, tail='{"num_e')
    (trial,) = find_trials([tmp_path])
    assert (trial.frames.tolist(), trial.scores.tolist()) == ([40, 80, 100], [1, 4, 5])
    assert trial.status == "finished, resumed 1×"


def test_scores_come_from_training_or_the_final_or_the_best_evaluation(tmp_path):
    record = record_of("pong", 5) | {"checkpoints": {"c": {"num_env_steps_sampled_lifetime": 20}}}
    write_trial(tmp_path / "a", record, [(20, 5)])

    def scores(steps, mean):
        saved = {"steps": steps, "mean": mean, "protocol": {"summary": "greedy"}}
        (tmp_path / f"a/evaluation-{steps}.json").write_text(json.dumps(saved))
        found = [
            find_trials([tmp_path])[0].score(source) for source in ("training", "final", "best")
        ]
        return [score and score["mean"] for score in found]

    assert scores(9, 18) == [5, None, 18]
    assert scores(20, 7) == [5, 7, 18]


def test_statistics_worked_by_hand():
    games = [np.array([0.0, 2.0]), np.array([3.0, 3.0]), np.array([1.0, 1, 4, 34])]
    expected = {"games": 3, "p25": 2, "median": 3, "p75": 6.5, "mean": 14 / 3, "superhuman": 2}
    assert statistics.summary(games) == pytest.approx(expected | {"iqm": (1 + 2 + 3 + 3) / 4})
    assert statistics.profile(np.array([1.0]))(*games) == pytest.approx([(0.5 + 1 + 0.5) / 3])
    # Stratified: seeds that agree within each game leave no doubt, however the games differ.
    assert statistics.interval([np.full(3, 1.0), np.full(2, 9.0)], statistics.median) == (5, 5)
    assert statistics.interval(games[:2], statistics.median) == (1.5, 2.5)
    assert statistics.interval([np.ones(1), np.ones(4)], statistics.median) is None


def test_settings_are_ranked_by_normalised_score_and_not_by_raw():
    scores = {1: (4000, 0, 0), 2: (500, 300, 29), 3: (9000, 900, 33)}
    records = [
        record_of(game, score, lr, status="stopped early" if lr == 3 else "finished")
        for lr, own in scores.items()
        for game, score in zip(("asterix", "enduro", "freeway"), own, strict=True)
    ]
    ranking = rank_settings(records)
    assert [entry.label for entry in ranking] == ["lr=2", "lr=1", "lr=3"]
    assert ranking[0].score == pytest.approx(300 / 309.6)


def test_the_tables_mark_partial_runs_leave_out_failures_and_keep_names_as_text(report):
    ours = [row for row in table(report / "summary.csv") if "published" not in row["method"]]
    assert [(row["median"], row["games"]) for row in ours] == [("0.75", "2"), ("1.25", "2")]
    assert all("partial: 24M frames" in row["method"] for row in ours)
    scores = [row for row in table(report / "scores.csv") if row["trial"]]
    assert [row["experiment"] for row in scores] == [f"'{HOSTILE}"] * 8


def test_the_page_in_a_browser(report, tmp_path):
    from selenium import webdriver  # here, so that `pytest -m gpu` runs without it
    from selenium.webdriver.common.by import By

    (alone := tmp_path / "index.html").write_bytes((report / "index.html").read_bytes())
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in (
        "headless",
        "disable-gpu",
        "disable-background-networking",
        "disable-component-update",
    ):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        browser.get(alone.as_uri())
        widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
        assert widths == [1100] * 4
        assert (browser.title, browser.get_log("browser")) == ("su_rllib report", [])
        text = {
            name: browser.find_element(By.ID, name).text for name in ("trials", "draft", "summary")
        }
        assert all(word in text["trials"] for word in (HOSTILE, "failed", "unfinished"))
        assert "11.1 n = 2" in text["draft"]
        assert "[0.50, 1.00]" in text["summary"]
        assert "not a like-for-like" in browser.find_element(By.CLASS_NAME, "warning").text
        assert (
            browser.find_element(By.CLASS_NAME, "ranking").text.splitlines()[1].startswith("lr=2 1")
        )


def test_a_folder_without_results_is_refused(tmp_path):
    result = rllib("report", tmp_path, "--out", tmp_path / "out")
    assert (result.exit_code, "holds no trial" in result.stderr) == (2, True)


def test_curves_are_in_minutes_beside_the_published_points_that_are_near(tmp_path):
    write_trial(tmp_path / "a", record_of("pong", 9), [(2700, -21), (5400, -20)])
    write_trial(tmp_path / "b", record_of("freeway", 9), [(5400, 0), (500_000, 9)])
    entries = our_entries(find_trials([tmp_path]), "training")
    by_frames, by_time = learning_curves("pong", entries).axes
    assert (by_time.get_xlabel(), by_time.lines[0].get_xdata()[-1]) == ("minutes of training", 10)
    assert not by_frames.containers
    dqn, rainbow = learning_curves("freeway", entries).axes[0].containers
    assert "Dopamine" in dqn.get_label()
    assert rainbow[0].get_xydata().tolist() == [[1e6, 0.3], [2e6, 8.2], [4e6, 27.5], [5e6, 30.3]]


def test_a_curve_ends_with_its_shortest_seed(tmp_path):
    write_trial(tmp_path / "a", record_of("pong", 9, seed=1), [(100, 0), (200, 10)])
    write_trial(tmp_path / "b", record_of("pong", 9, seed=2), [(50, 0), (150, 10), (450, 40)])
    for axes in learning_curves("pong", our_entries(find_trials([tmp_path]), "training")).axes:
        scores = axes.lines[0].get_ydata()
        assert (scores[0], scores[-1]) == pytest.approx((2.5, 12.5))
