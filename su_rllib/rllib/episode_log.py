"""`episodes.jsonl`: a line for each game that training has finished."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from su_rllib.logs import Log, open_log
from su_rllib.paths import AnyPath

logger = logging.getLogger(__name__)

EPISODES = "episodes.jsonl"


class EpisodeLog:
    """The learner writes it, so no checkpoint can be ahead of it."""

    def __init__(self, path: AnyPath):
        self.path = path
        self._log: Log | None = None

    def write(self, episodes: list[dict[str, Any]], games_before: int) -> None:
        """Any later games in the file followed the checkpoint that was restored, and go."""
        if not self._log:
            self._log = open_log(self.path)
            lines = self._log.read().splitlines(keepends=True)
            kept = len(lines)
            while kept and json.loads(lines[kept - 1])["episode"] > games_before:
                kept -= 1
            if kept < len(lines):
                self._log.rewrite(b"".join(lines[:kept]))
        if episodes:
            with self._going_on():
                self._log.append("".join(json.dumps(each) + "\n" for each in episodes).encode())

    def sync(self) -> None:
        if self._log:
            with self._going_on():
                self._log.sync()

    def close(self) -> None:
        """The next write looks again at what the file holds."""
        if self._log:
            with self._going_on():
                self._log.close()
        self._log = None

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            logger.warning(f"{self.path} could not be written, and will be tried again: {error}")
