"""An experiment's folder, on any storage that Tune accepts, and the record of each run in it."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pyarrow import fs

from su_rllib.agent.checkpoint.folder import GENERATIONS, REPLAY, REPLAY_DROPPED, check_version
from su_rllib.analysis.keys import RECORD, RECORD_VERSION


@dataclass
class Record:
    """One run: a trial and every continuation of it, all in one folder."""

    folder: str
    id: str
    experiment: str
    run: str
    env: str
    config: dict[str, Any]
    stop: dict[str, float]
    varied: dict[str, Any]
    sample: int
    created: float
    protocol: str | None  # of Atari; None elsewhere
    status: str = "running"  # or finished, stopped early, interrupted, failed
    starts: list[int] = field(default_factory=list)  # the step at which each launch began
    result: dict[str, Any] = field(default_factory=dict)  # the newest, flat
    checkpoints: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's result
    format_version: int = RECORD_VERSION


def plain(value: Any) -> Any:
    """The value as it reads back from JSON. Classes and functions become their names."""

    def name(thing: Any) -> Any:
        if hasattr(thing, "item"):  # a NumPy number
            return thing.item()
        return getattr(thing, "__qualname__", type(thing).__qualname__)

    return json.loads(json.dumps(value, default=name))


class Store:
    def __init__(self, storage_path: str, name: str):
        self.name = name
        self.is_local = "://" not in storage_path
        if self.is_local:
            self.root = storage_path = str(Path(storage_path).expanduser().absolute())
            self.filesystem = fs.LocalFileSystem()
        else:
            self.filesystem, self.root = fs.FileSystem.from_uri(storage_path)
        self.storage_path = storage_path

    def path(self, *parts: str) -> str:
        return "/".join([self.root.rstrip("/"), self.name, *parts])

    def shown(self, *parts: str) -> str:
        return "/".join([self.storage_path.partition("?")[0].rstrip("/"), self.name, *parts])

    def check_writable(self, keep: bool) -> None:
        """Raises OSError if it is not. Without `keep`, a folder made for the trial goes again."""
        probe, existed = f".writable-{secrets.token_hex(4)}", self.exists()
        self.write(b"", probe)
        self.filesystem.delete_file(self.path(probe))
        if not (keep or existed):
            self.filesystem.delete_dir(self.path())

    def exists(self, *parts: str) -> bool:
        return self.filesystem.get_file_info(self.path(*parts)).type != fs.FileType.NotFound

    def folders(self, *parts: str) -> list[str]:
        selector = fs.FileSelector(self.path(*parts), allow_not_found=True)
        entries = self.filesystem.get_file_info(selector)
        return sorted(entry.base_name for entry in entries if entry.type == fs.FileType.Directory)

    def read(self, *parts: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(*parts), compression=None) as stream:
            return stream.read()

    def write(self, content: bytes, *parts: str) -> None:
        """Replace the file whole."""
        self.filesystem.create_dir(self.path(*parts[:-1]))
        partial = self.path(*parts[:-1], f".{parts[-1]}.partial")
        with self.filesystem.open_output_stream(partial, compression=None) as stream:
            stream.write(content)
        self.filesystem.move(partial, self.path(*parts))

    def records(self) -> list[Record]:
        """Oldest first."""
        records = []
        for folder in filter(lambda name: self.exists(name, RECORD), self.folders()):
            try:
                values = json.loads(self.read(folder, RECORD))
                check_version(values["format_version"], self.shown(folder), RECORD_VERSION)
                records.append(Record(**values | {"folder": folder}))
            except (json.JSONDecodeError, KeyError, TypeError) as error:
                raise ValueError(f"{self.shown(folder, RECORD)} is damaged") from error
        return sorted(records, key=lambda record: record.created)

    def save(self, record: Record) -> None:
        self.write(json.dumps(plain(asdict(record)), indent=1).encode(), record.folder, RECORD)

    def checkpoints(self, folder: str) -> list[str]:
        """Oldest first."""
        return [name for name in self.folders(folder) if name.removeprefix("checkpoint_").isdigit()]

    def drop_replay(self, folder: str, checkpoint: str) -> None:
        for generation in GENERATIONS:
            if self.exists(folder, checkpoint, generation, REPLAY):
                self.write(b"", folder, checkpoint, REPLAY_DROPPED)  # first, or it looks damaged
                self.filesystem.delete_file(self.path(folder, checkpoint, generation, REPLAY))
