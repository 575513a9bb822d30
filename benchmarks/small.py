"""`su_atari_small` on CPUs, beside other libraries' DQN at the same torso, batch and ratio."""

from contextlib import ExitStack
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from benchmarks.end_to_end import Training, preset_config, stock_dqn
from benchmarks.parts import updating
from benchmarks.turns import Contestant, spread, take_turns
from su_rllib.drivers.options import Options
from su_rllib.drivers.tune.session import ray_session

NAME = "su_atari_small"


def small_race(timing):
    """Ours with runners and without, the two ceilings of `auto`, and each rival's layouts."""
    machine = replace(Options().local_machine(), gpus=0)
    cpus = int(machine.cpus)
    with ExitStack() as stack:
        stack.enter_context(ray_session(Options(num_cpus=4 * cpus + 12)))  # room for them all
        chosen = preset_config(NAME, machine, num_env_runners="auto")
        settings = chosen.settings
        both = chosen, preset_config(NAME, machine, num_env_runners=int(not chosen.num_env_runners))
        ours, other = (Training(each, each.num_cpus_for_main_process) for each in both)
        envs = settings.num_envs_per_env_runner
        layouts = {(0, envs, 1), (0, envs, cpus), (cpus - 1, envs, 1), (cpus - 1, envs, cpus)}
        rivals = {"stock DQN": [stock_dqn(*layout, settings) for layout in sorted(layouts)]}
        for run in (ours, other, *rivals["stock DQN"]):
            stack.callback(run.algorithm.stop)
        if find_spec("stable_baselines3"):
            from benchmarks.stable_baselines import StableBaselinesTraining

            runs = [StableBaselinesTraining(settings, threads) for threads in sorted({1, cpus})]
            rivals["Stable-Baselines3 DQN"] = runs
        runs = [ours, other, *(run for own in rivals.values() for run in own)]
        contestants = {run: Contestant(run.train, run.threads) for run in runs}
        contestants["update"] = updating(other.algorithm.trainer, ours.threads)
        contestants["runner"] = _playing(chosen, other.algorithm, stack)
        rates = take_turns(contestants, timing)

    def row(run):
        return run.facts() | {"steps_per_s": spread(rates[run])}

    def against(runs):
        best = max(runs, key=lambda run: np.median(rates[run]))
        return {
            "layouts": [row(run) | {"best": run is best} for run in runs],
            "times": spread(rates[ours] / rates[best]),
        }

    if runners := settings.num_env_runners:
        ceiling = np.minimum(rates["update"], runners * rates["runner"])
    else:
        ceiling = 1 / (1 / rates["update"] + 1 / rates["runner"])
    return {
        "ours": row(ours),
        "other_layout": row(other) | {"times": spread(rates[ours] / rates[other])},
        "rivals": {name: against(runs) for name, runs in rivals.items()},
        "bare_update_steps_per_s": spread(rates["update"]),
        "bare_runner_steps_per_s": spread(rates["runner"]),
        "share_of_ceiling": spread(rates[ours] / ceiling),
    }


def _playing(config, trained, stack):
    """A remote runner's whole request, in this process."""
    from su_rllib.rllib.env_runner import MethodEnvRunner, Request
    from su_rllib.run.broadcast import Parcel

    runner = MethodEnvRunner(config=config, worker_index=1)
    stack.callback(runner.stop)
    weights = trained.get_module().get_state(inference_only=True)
    request = Request(0, 0, config.num_steps_sampled_before_learning_starts, 0)
    return Contestant(lambda: runner.collect(request, Parcel(weights)).fragment.steps)
