"""Published runs, one JSON line each, with the settings that made them."""

import fcntl
import json
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from su_rllib.config.check_experiment import plan
from su_rllib.config.files import examples, read_experiments
from su_rllib.config.findings import Findings
from su_rllib.config.settings import defaults_of
from su_rllib.nested import merged
from su_rllib.plain import plain


@cache
def example_trial(name):
    findings = Findings(name)
    (experiment,) = plan(read_experiments(examples()[name], findings), [], findings)
    return experiment.trials[0]  # any others play other games


def settings_of(run, env, stop, settings):
    """All that decides what a run learns, whether a file or a default chose it."""
    keys = settings.model_dump() | {"vector_gamma": None}  # `gamma` has what it chose
    return plain({"run": run, "env": env, "stop": stop} | keys)


def same_settings(kept, now):
    """A key that is newer than the record was at its declared default, as in a checkpoint."""
    return merged(plain(defaults_of(now["run"])), kept) == now


def has_the_place_of(run, record):
    """`run` is a named tuple, whose fields are in its record."""
    return all(record[name] == value for name, value in run._asdict().items())


def is_kept_as(run, record):
    """A run whose example, keys or defaults have changed since is not the one that was kept."""
    return has_the_place_of(run, record) and same_settings(record["settings"], run.settings())


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def keep(run, record, file):
    """It takes the place of any earlier record of the run."""
    with file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        records = [*(each for each in read(file) if not has_the_place_of(run, each)), record]
        file.write_text("".join(json.dumps(each) + "\n" for each in records))


@contextmanager
def claiming(name):
    """Yields whether this process has the run, so that several can share the work."""
    (claims := Path(tempfile.gettempdir(), "su_rllib_benchmarks")).mkdir(exist_ok=True)
    with (claims / name).open("w") as claim:
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True
