import random
from pathlib import Path

import pytest

from su_rllib import logs
from su_rllib.experiment.runs.store import Store
from su_rllib.experiment.tune.files import Syncer, Table
from su_rllib.logs import open_log, read_log
from su_rllib.paths import UriPath, locate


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


def test_a_checkpoint_stores_the_events_that_were_waiting_to_grow(tmp_path, s3):
    store, first = Store(s3("runs"), "experiment"), b"x" * logs.PIECE_BYTES
    syncer, names = Syncer(store, pytest.fail), ["saved/events.out", "other/events.out"]

    def stored():
        return [store.path(name).read_bytes() for name in names]

    for content in (first, first + b"more"):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content)
        syncer.sync_up(str(tmp_path), "")
    assert stored() == [first, first]
    syncer.on_checkpoint(0, [], "saved")
    assert stored() == [first + b"more", first]
