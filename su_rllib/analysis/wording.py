"""Numbers and names as people read them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def millions(count: float) -> str:
    return f"{count / 1e6:.3g}M" if count >= 1e5 else f"{count:,.0f}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def significant(value: float) -> str:
    """Four significant digits, or all that stand before the point."""
    return f"{value:,.0f}" if 999.95 <= abs(value) < 1e15 else f"{value + 0.0:#.4g}"


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def span(ordered: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys([*ordered[:1], *ordered[-1:]])) or "none"


def in_natural_order(text: str) -> list[Any]:
    """A key for sorting that puts size 3 before size 12."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def numbered_if_repeated(names: Iterable[str]) -> list[str]:
    repeats: Counter[str] = Counter()
    distinct = []
    for name in names:
        repeats[name] += 1
        distinct.append(f"{name} #{repeats[name]}" if repeats[name] > 1 else name)
    return distinct
