"""Tables: every digit in a CSV file that is safe in a spreadsheet, and rounded for reading."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from su_rllib.analysis.wording import significant


class Cell(NamedTuple):
    text: str
    note: str = ""  # in small print


@dataclass
class Table:
    name: str  # of its files
    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]
    text_columns: int = 1  # at the left; the rest are numbers
    columns: Sequence[str] = ()  # of the CSV file
    records: list[dict[str, Any]] = field(default_factory=list)


def number(value: float | None, interval: tuple | None = None) -> Cell:
    if value is None or math.isnan(value):
        return Cell("–")
    if interval is None or math.isnan(interval[0]):
        return Cell(significant(value))
    return Cell(significant(value), f"[{', '.join(map(significant, interval))}]")


def csv_text(rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> str:
    table = csv.writer(text := io.StringIO())
    table.writerow(columns)
    table.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else float(value)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or it would run as a formula
    return value
