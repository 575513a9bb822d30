"""The command's own arguments, kept from users' modules, many of which parse theirs on import."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

TYPED: list[str] = []


@contextmanager
def hidden_arguments() -> Iterator[None]:
    if not (arguments := sys.argv[1:]):  # `rllib example run` has hidden them already
        yield
        return
    TYPED[:], sys.argv[1:] = arguments, []
    try:
        yield
    finally:
        sys.argv[1:] = arguments
