"""The report's table of Atari-100k, from folders made by hand."""

import numpy as np
import pytest

from su_rllib.analysis import atari100k, statistics
from su_rllib.analysis.comparison import compare
from su_rllib.analysis.published import atari57_scales, atari100k_scores
from su_rllib.analysis.results import find_trials
from tests.analysis.stored import record_of, report_of, write_trial

GAMES = [*atari100k_scores()]


def write_run(folder, game, normalised, seed=0, steps=100_000, facts=(), **keys):
    low, high = atari57_scales()[game]
    score = None if normalised is None else low + normalised * (high - low)
    evaluation = {"evaluation": {"env_runners": {"episode_return_mean": score}}}
    record = record_of(game, seed=seed, **keys) | dict(facts)
    name = f"trial{len(list(folder.glob('*')))}"
    write_trial(folder / name, record, [(10, low), (steps, low, evaluation)])


def tables(folder):
    boards = atari100k.boards(compare(find_trials([folder])))
    return [{row["method"]: row for row in board.table().records} for board in boards]


def test_the_whole_benchmark_has_our_aggregates_and_the_published_ones(tmp_path):
    for place, game in enumerate(GAMES):
        for seed in (0, 1):
            write_run(tmp_path, game, (0.2 if place < 20 else 3) + 0.2 * seed, seed)
    (rows,) = tables(tmp_path)
    ours = rows.pop("SU")
    assert (ours["games"], ours["missing"], ours["seeds"]) == (26, 0, "2")
    expected = {"mean": (20 * 0.3 + 6 * 3.1) / 26, "median": 0.3, "gap": 20 * 0.7 / 26}
    expected["iqm"] = (7 * 0.2 + 19 * 0.4) / 26
    for key, value in expected.items():
        assert ours[key] == pytest.approx(value)
        assert ours[f"{key}_low"] < ours[f"{key}_high"]
    shown = {
        name: pytest.approx([row[k] for k in expected], abs=1e-3) for name, row in rows.items()
    }
    assert shown == {  # as Micheli et al. (2023) print them; the games' means are rounded
        "SimPLe (published)": [0.332, 0.134, 0.729, 0.130],
        "DrQ(ε) (published)": [0.465, 0.313, 0.631, 0.280],
        "SPR (published)": [0.616, 0.396, 0.577, 0.337],
        "IRIS (published)": [1.046, 0.289, 0.512, 0.501],
    }


def test_a_part_stands_apart_with_the_published_agents_on_its_games(tmp_path):
    for game in GAMES:
        write_run(tmp_path, game, 0.5)
    write_run(tmp_path, "pong", 0.25, run="DoubleDQN")
    whole, part = tables(tmp_path)
    assert ("DoubleDQN" in whole, "SU" in part) == (False, False)
    assert (part["DoubleDQN"]["missing"], part["DoubleDQN"]["mean"]) == (25, pytest.approx(0.25))
    assert part["IRIS (published)"]["mean"] == pytest.approx(1)
    assert np.isnan(part["IRIS (published)"]["iqm"])


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 99_000},
        {"steps": 102_000},
        {"normalised": None},
        {"game": "enduro"},
        {"status": "failed"},
        {"env_config": {"repeat_action_probability": 0.25}},
        {"env_config": {"mode": 1}},
        {"wrappers": ["mine.Easier"]},
        {"facts": {"begun_from": "the weights of 5,000,000 steps on pong", "changes": []}},
    ],
    ids=str,
)
def test_a_run_outside_the_protocol_does_not_count(tmp_path, change):
    write_run(tmp_path, "boxing", 0.5)
    write_run(tmp_path, **{"game": "pong", "normalised": 1} | change)
    ((ours, *_),) = (rows.values() for rows in tables(tmp_path))
    assert (ours["games"], ours["mean"]) == (1, pytest.approx(0.5))


def test_two_frame_sizes_are_two_rows_and_a_rerun_seed_counts_once(tmp_path):
    write_run(tmp_path, "pong", 0.5)
    for _ in range(2):
        write_run(tmp_path, "pong", 0.25, env_config={"screen_size": 42})
    (rows,) = tables(tmp_path)
    assert [(name, row["seeds"]) for name, row in rows.items()][:2] == [
        ("SU", "1"),
        ("SU (screen_size=42)", "1"),
    ]


def test_the_page_has_the_benchmark_in_place_of_the_scores_at_200m_frames(tmp_path):
    keys = {"evaluation_config": {"epsilon": 0.001}}
    write_run(results := tmp_path / "results", "pong", 0.5, **keys)
    rows = report_of(results, "--score", "final")
    page = (rows.folder / "index.html").read_text()
    assert "Part of Atari-100k: 1 game, with 25 missing" in page
    assert ("ε = 0.001" in page, "partial" in page, "UBE (published)" in page) == (
        True,
        False,
        False,
    )
    assert rows("summary", "mean") == rows("atari100k", "mean")[:1]
    assert (rows.folder / "atari100k-profiles.png").exists()


@pytest.mark.parametrize("seeds", [1, 2])
def test_the_profile_ends_at_twice_human_and_speaks_of_bands_only_if_it_has_them(tmp_path, seeds):
    for seed in range(seeds):
        write_run(tmp_path, "boxing", 0.5, seed)  # where IRIS has 5.8
    (board,) = atari100k.boards(compare(find_trials([tmp_path])))
    chart = board.chart()
    assert chart.panels[0].series[0].x[-1] == pytest.approx(2, abs=0.05)
    assert chart.note.startswith("Bands are") == (seeds == 2)


def test_the_optimality_gap_gives_nothing_for_scores_above_one():
    gap = statistics.optimality_gap(np.array([0.5, 7]), np.array([-1.0]))
    assert gap == pytest.approx((0.25 + 2) / 2)
