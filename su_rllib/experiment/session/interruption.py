"""Ctrl-C and SIGTERM as a request to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class Interruption:
    """The first Ctrl-C or SIGTERM asks trials to save and stop. The second does not wait."""

    signal_number: int | None = None

    @contextmanager
    def catching(self) -> Iterator[None]:
        def handle(number: int, frame: Any) -> None:
            if self.signal_number:
                raise KeyboardInterrupt
            self.signal_number = number

        earlier = {each: signal.signal(each, handle) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for each, handler in earlier.items():
                signal.signal(each, handler)
