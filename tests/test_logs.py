import math
import random
from pathlib import Path

import pytest
from tensorboardX.proto.event_pb2 import Event

from su_rllib import logs
from su_rllib.logs import open_log, read_log
from su_rllib.paths import UriPath, locate
from su_rllib.results import events
from su_rllib.results.logs import Table


@pytest.fixture(params=["disk", "s3"])
def path(request, tmp_path):
    if request.param == "disk":
        return tmp_path / "trial/result.json"
    return locate(request.getfixturevalue("s3")("trial/result.json"))


def test_a_log_that_is_never_closed_has_every_line(path, monkeypatch):
    monkeypatch.setattr(logs, "PIECE_BYTES", 40)
    rng, written, log = random.Random(0), b"", open_log(path)
    for number in range(40):
        if rng.random() < 0.1:
            log = open_log(path)  # as after a kill
        log.append(line := f"{number}{'x' * rng.randrange(30)}\n".encode())
        written += line
        assert read_log(path) == written
        assert written.startswith(stored := path.read_bytes())
        assert stored.endswith(b"\n")
    log.close()
    assert path.read_bytes() == written
    assert [each.name for each in path.parent.glob("*")] == ["result.json"]


def test_a_file_is_appended_to_and_its_cut_line_dropped(tmp_path):
    (path := tmp_path / "result.json").write_bytes(b"one\ntw")
    file = path.stat().st_ino
    open_log(path).append(b"three\n")
    assert (path.read_bytes(), path.stat().st_ino) == (b"one\nthree\n", file)


def test_a_copy_of_a_killed_runs_objects_has_all_their_lines(tmp_path):
    (path := tmp_path / "result.json").write_bytes(b"one\ntwo\n")
    (tmp_path / "result.json.000000000004").write_bytes(b"two\nthree\n")
    (tmp_path / "result.json.000000000014").write_bytes(b"four\n")
    open_log(path).append(b"five\n")
    assert path.read_bytes() == read_log(path) == b"one\ntwo\nthree\nfour\nfive\n"


@pytest.mark.slow
def test_the_bytes_uploaded_grow_in_step_with_the_log(s3, monkeypatch):
    monkeypatch.setattr(logs, "PIECE_BYTES", 300)
    sizes, write = [], UriPath.write_bytes

    def counted(path, content):
        sizes.append(len(content))
        write(path, content)

    monkeypatch.setattr(UriPath, "write_bytes", counted)
    log = open_log(locate(s3("result.json")))
    for _ in range(150):
        log.append(b"x" * 99 + b"\n")
    assert sum(sizes) < (5 + 3) * 15_000  # every line whole would be 75 times


def test_lines_that_storage_refused_go_in_with_the_next(path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("no room")

    (log := open_log(path)).append(b"one\n")
    with monkeypatch.context() as outage:
        outage.setattr(Path, "open", refuse)
        outage.setattr(UriPath, "write_bytes", refuse)
        with pytest.raises(OSError, match="no room"):
            log.append(b"two\n")
    log.append(b"three\n")
    assert read_log(path) == b"one\ntwo\nthree\n"


def test_a_table_stays_aligned_when_its_columns_change(path):
    Table(open_log(path)).add({"step": 1, "loss": 0.5})
    table = Table(open_log(path))
    table.add({"evaluation/score": 7, "step": 2, "loss": 0.25})
    table.add({"step": 3})
    assert read_log(path).split() == [b"step,loss,evaluation/score", b"1,0.5,", b"2,0.25,7", b"3,,"]


def test_events_are_stored_as_they_grow_and_hold_every_point(path, monkeypatch):
    monkeypatch.setattr(events, "PIECE_BYTES", 100)
    log, sizes = events.Events(path.parent), set()
    log.path.parent.mkdir() if isinstance(path, Path) else None
    for step in range(1, 61):
        log.add({"num_env_steps_sampled_lifetime": step, "score": 2 * step, "none": math.nan})
        sizes.add(len(log.path.read_bytes()))
    assert len(sizes) == 60 if isinstance(path, Path) else len(sizes) < 30
    log.sync()
    content, points = log.path.read_bytes(), []
    while content:
        size = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        points += [(event.step, v.simple_value) for v in event.summary.value if "score" in v.tag]
    assert points == [(step, 2 * step) for step in range(1, 61)]
