"""The folder of `rllib tabular`: every finished run, kept as it comes in."""

import csv
import io
import json
from dataclasses import asdict

from su_rllib.agent.checkpoint.folder import check_version
from su_rllib.paths import AnyPath, replace_file
from su_rllib.tabular.solve import Job, Outcome

FORMAT_VERSION = 1
RUNS = "runs.json"
COLUMNS = (*Job._fields, "solved_episode", "episodes", "cpu_seconds")


class Outcomes:
    def __init__(self, folder: AnyPath):
        self.folder = folder
        self.runs: dict[Job, Outcome] = {}
        if (folder / RUNS).exists():
            saved = json.loads((folder / RUNS).read_bytes())
            check_version(saved["format_version"], folder / RUNS, FORMAT_VERSION)
            self.runs = {Job(*job): Outcome(**outcome) for job, outcome in saved["runs"]}
        elif (folder / "results.csv").exists():
            raise ValueError(f"{folder} has a results.csv without its {RUNS}; it would be lost")
        self._save()

    def has(self, job: Job, max_episodes: int) -> bool:
        """An unsolved run counts only if it had at least this many episodes."""
        known = self.runs.get(job)
        return bool(known and (known.solved_episode or known.episodes >= max_episodes))

    def add(self, job: Job, outcome: Outcome) -> None:
        self.runs[job] = outcome
        self._save()

    def rows(self) -> list[dict]:
        return [job._asdict() | asdict(outcome) for job, outcome in sorted(self.runs.items())]

    def _save(self) -> None:
        runs = [[job, asdict(outcome)] for job, outcome in sorted(self.runs.items())]
        content = json.dumps({"format_version": FORMAT_VERSION, "runs": runs})
        replace_file(self.folder / RUNS, content.encode())
        table = csv.DictWriter(text := io.StringIO(), COLUMNS, extrasaction="ignore")
        table.writeheader()
        table.writerows(row | {"cpu_seconds": round(row["cpu_seconds"], 2)} for row in self.rows())
        replace_file(self.folder / "results.csv", text.getvalue().encode())
