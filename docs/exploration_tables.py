"""The tables of the studies of exploration, from the points that docs/curves keeps of them."""

import json
from pathlib import Path

KEPT = Path(__file__).with_name("curves") / "exploration"


def records(study, folder=KEPT):
    file = folder / f"{study}.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
