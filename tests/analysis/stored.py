"""Results folders made by hand, and the report's files read back."""

import csv
import json

from tests.support import rllib

HOSTILE = '=SUM(1)<img src=x onerror="document.title=1">$x^$ \\input{a} 5% & _#~ [é] ε 中'
SCORE = "env_runners/episode_return_mean"


def record_of(env, score=0, lr=1, seed=0, status="finished", experiment="search", run="SU", **keys):
    return {
        "format_version": 1,
        "experiment": experiment,
        "run": run,
        "env": env,
        "protocol": "no sticky actions" if env.islower() else None,
        "config": {"lr": lr, "seed": seed, **keys},
        "varied": {"env": env, "config.lr": lr, "config.seed": seed},
        "status": status,
        "starts": [0],
        "result": {SCORE: score},
        "checkpoints": {},
    }


def write_trial(folder, record, curve, tail="", seconds_a_step=1 / 9):
    """A point of `curve` is the steps, the score, and any mappings of further keys."""
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(record))
    lines = [
        {"num_env_steps_sampled_lifetime": steps, "time_total_s": steps * seconds_a_step}
        | {"env_runners": {"episode_return_mean": score}}
        | dict(*more)
        for steps, score, *more in curve
    ]
    (folder / "result.json").write_text("".join(json.dumps(line) + "\n" for line in lines) + tail)


def write_scores(folder, env, scores, **keys):
    """A trial for each seed, which rises from 0 to its score."""
    name = f"trial{len(list(folder.glob('*')))}"
    for seed, score in enumerate(scores):
        record = record_of(env, score, seed=seed, **keys)
        write_trial(folder / f"{name}-{seed}", record, [(10, 0), (20, score)])


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def report_of(folder, *flags):
    """Reports on `folder`, and gives a function from a table's name and columns to its rows."""
    out = folder.with_name(f"{folder.name}-report")
    result = rllib("report", folder, "--out", out, *flags)
    assert result.exit_code == 0, result.stderr

    def rows(name, *columns):
        return [tuple(row[column] for column in columns) for row in table(out / f"{name}.csv")]

    rows.folder, rows.said = out, result.stdout
    return rows


def refusal(folder, *flags):
    result = rllib("report", folder, "--out", out := folder.with_name("refused"), *flags)
    assert (result.exit_code, out.exists()) == (2, False)
    return result.stderr
