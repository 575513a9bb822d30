"""Pong steps a second on this machine: ours, stock RLlib's DQN, and the ceilings.

python -m benchmarks.throughput --json throughput.json
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.table import table, with_ceiling
from benchmarks.turns import Timing
from su_rllib.experiment.ray_session import RayOptions, prepare_environment


def alone(function, *arguments):
    """In a process of its own, so that no measurement inherits another's memory or threads."""
    print(f"measuring {function.__name__}", flush=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def hardware():
    machine = RayOptions().local_machine()
    return {
        "cpu": torch.cpu.get_capabilities()["cpu_name"],
        "cpus": int(machine.cpus),
        "gpu": torch.cuda.get_device_name() if machine.gpus else None,
        **{package: version(package) for package in ("ray", "torch", "ale-py")},
    }


def measure(timing):
    from benchmarks import end_to_end, parts

    machine = alone(hardware)
    threads = 1 if machine["gpu"] else machine["cpus"]
    race, runner = alone(end_to_end.race, timing), alone(parts.runner, timing)
    return {
        "hardware": machine,
        "timing": timing._asdict(),
        "stock": race["stock"],
        "ours": {name: with_ceiling(row, runner) for name, row in race["ours"].items()},
        "runner": runner,
        "growth": alone(parts.growth, threads, timing),
        "many_runners": alone(parts.many_runners, threads),
        "start_up_s": alone(end_to_end.start_up, min(5, timing.turns)),
    }


def positive(kind):
    def number(text):
        if (value := kind(text)) > 0:
            return value
        raise argparse.ArgumentTypeError("must be above 0")

    return number


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("throughput.json"))
    parser.add_argument("--turns", type=positive(int), default=9, help="turns for each algorithm")
    parser.add_argument("--seconds", type=positive(float), default=3, help="length of a turn")
    arguments = parser.parse_args()
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    prepare_environment(RayOptions())
    results = measure(Timing(arguments.turns, arguments.seconds))
    print(results["hardware"], table(results), sep="\n")
    arguments.json.write_text(json.dumps(results, indent=1) + "\n")
