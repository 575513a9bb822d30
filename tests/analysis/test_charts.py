import numpy as np
import pytest

from su_rllib.analysis import charts, plots
from su_rllib.analysis.comparison import compare
from su_rllib.analysis.results import find_trials
from su_rllib.analysis.tasks import TaskId
from tests.analysis.stored import record_of, write_scores, write_trial


def chart_of(folder, env, source="training"):
    return charts.score_chart(
        TaskId(env), env, compare(find_trials([folder]), source).entries, source
    )


def test_curves_are_in_minutes_beside_the_published_points_that_are_near(tmp_path):
    write_trial(tmp_path / "a", record_of("pong"), [(2700, -21), (5400, -20)])
    write_trial(tmp_path / "b", record_of("freeway"), [(5400, 0), (500_000, 9)])
    by_frames, by_time = chart_of(tmp_path, "pong").panels
    assert (by_time.x_name, by_time.series[0].x[-1]) == ("minutes of training", 10)
    assert len(by_frames.series) == 1
    _, dqn, rainbow = chart_of(tmp_path, "freeway").panels[0].series
    assert "Dopamine" in dqn.method
    assert [*zip(rainbow.x, rainbow.y, strict=True)] == [
        (1e6, 0.3),
        (2e6, 8.2),
        (4e6, 27.5),
        (5e6, 30.3),
    ]


def test_a_curve_ends_with_its_shortest_seed(tmp_path):
    write_trial(tmp_path / "a", record_of("pong", seed=1), [(100, 0), (200, 10)])
    write_trial(tmp_path / "b", record_of("pong", seed=2), [(50, 0), (150, 10), (450, 40)])
    for panel in chart_of(tmp_path, "pong").panels:
        (series,) = panel.series
        assert series.y[[0, -1]] == pytest.approx([2.5, 12.5])
        assert series.high[-1] == pytest.approx(12.5 + 12.7062 * 2.5, abs=1e-3)


def test_the_curve_against_time_does_not_fall_when_the_fastest_seed_ends(tmp_path):
    for seed, pace in enumerate((0.01, 0.1, 0.12)):
        curve = [(steps, steps) for steps in range(1, 500)]
        write_trial(tmp_path / str(seed), record_of("Maze", seed=seed), curve, seconds_a_step=pace)
    by_steps, by_time = chart_of(tmp_path, "Maze").panels
    assert (by_steps.x_name, by_time.series[0].x[-1]) == ("steps", pytest.approx(4.99))
    assert (np.diff(by_time.series[0].y) > 0).all()


def test_evaluations_are_drawn_when_they_are_asked_for(tmp_path):
    def evaluated(mean):
        return {"evaluation": {"env_runners": {"episode_return_mean": mean}}}

    for seed in (0, 1):
        curve = [(10, -1, evaluated(9 + seed)), (15, -1), (20, -1, evaluated(5 + seed))]
        write_trial(tmp_path / str(seed), record_of("Maze", seed=seed), curve)
    for source, scores in ("final", [5, 6]), ("best", [9, 10]):
        by_steps, _, each_seed = chart_of(tmp_path, "Maze", source).panels
        assert (by_steps.y_name, by_steps.series[0].y.tolist()) == ("evaluation score", [9.5, 5.5])
        assert each_seed.series[0].y.tolist() == scores

    for seed in (0, 1):  # made in another way, so no part of that curve
        saved = f'{{"steps": 20, "mean": {seed}, "protocol": {{"summary": "100 games"}}}}'
        (tmp_path / f"{seed}/evaluation-20.json").write_text(saved)
    (each_seed,) = chart_of(tmp_path, "Maze", "final").panels
    assert [series.y.tolist() for series in each_seed.series] == [[0, 1], [0.5]]


def test_a_figure_of_many_settings_has_the_best_and_stays_the_size_of_a_page(tmp_path):
    for lr in range(40):
        write_scores(tmp_path, "Maze", [lr], lr=lr, note=f"{lr} " + "long " * 100)
    chart = chart_of(tmp_path, "Maze")
    assert [series.y[-1] for series in chart.panels[0].series] == [*range(30, 40)]
    assert "The best 10 of 40" in chart.note
    figure = plots.draw(chart, [f"other {n}" for n in range(40)])
    assert figure.get_figheight() < 9
    lines = [line.get_xydata().tolist() for line in figure.axes[0].lines]
    assert lines == [[[10, 0], [20, score]] for score in range(30, 40)]
