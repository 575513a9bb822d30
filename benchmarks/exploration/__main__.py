"""Trains the runs of `su_explore`, its rivals and its ablations that docs/curves lacks.

Each takes one core, so start the command once for each core that you can spare: they share the
work. A run is redone if its settings have changed, or if you delete its line.
`python -m docs.reference` then rewrites the tables.
"""

import argparse
from pathlib import Path

import torch

from benchmarks.exploration.runs import KEPT
from benchmarks.exploration.studies import STUDIES
from benchmarks.kept import claiming, keep, read

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("studies", nargs="*", help=f"of {', '.join(STUDIES)}; all by default")
parser.add_argument("--out", type=Path, default=KEPT, help="another file, to redo everything")
asked = parser.parse_args()
if unknown := set(asked.studies) - STUDIES.keys():
    parser.error(f"there is no study called {unknown.pop()}")
torch.set_num_threads(1)
for study in asked.studies or STUDIES:
    for place, run in enumerate(STUDIES[study]):
        with claiming(f"{study}-{place}") as ours:
            if ours and not any(map(run.is_kept_as, read(asked.out))):
                keep(run, record := run.record(), asked.out)
                print(*run, record["score"], flush=True)
