"""Tabular runs as Ray tasks."""

from collections.abc import Iterator

import ray
import torch

from su_rllib.tabular.solve import Job, Outcome, solve


@ray.remote(num_cpus=1)
def _solve(job: Job, max_episodes: int) -> Outcome:
    torch.set_num_threads(1)
    return solve(job, max_episodes)


def solve_all(jobs: list[Job], max_episodes: int) -> Iterator[tuple[Job, Outcome]]:
    """Each job's outcome, as it finishes."""
    pending = {_solve.remote(job, max_episodes): job for job in jobs}
    while pending:
        for done in ray.wait(list(pending), timeout=1)[0]:
            yield pending.pop(done), ray.get(done)
