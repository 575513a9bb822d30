"""`rllib evaluate`"""

import json
import math
import signal
import sys
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from su_rllib.cli.output import on_this_machine, output_file, path_or_uri, refuse, refusing, say
from su_rllib.privacy import hidden

if TYPE_CHECKING:
    from su_rllib.agent.inference.scoring import ScoringOptions
    from su_rllib.paths import AnyPath

STICKY_PROBABILITY = 0.25


def evaluate(
    path: Annotated[str, Argument(help="A checkpoint, a trial or experiment folder, or an exported agent.")],
    episodes: Annotated[int, Option(min=1, help="Whole games to play.")] = 100,
    seed: Annotated[int, Option(min=0, help="Seeds the games.")] = 0,
    epsilon: Annotated[float | None, Option(min=0, max=1, help="The share of random actions: 0, or training's with --explore.")] = None,
    explore: Annotated[bool, Option("--explore", help="Act as in training: by samples, redrawn as often, and with its ε.")] = False,
    sticky_actions: Annotated[bool, Option("--sticky-actions", help="Repeat the last action in 25% of frames.")] = False,
    json_file: Annotated[str | None, Option("--json", metavar="PATH", help="Write the returns and the protocol here.")] = None,
    save: Annotated[bool, Option("--save", help="Keep the result in the trial's folder, for `rllib report`.")] = False,
    video: Annotated[str | None, Option(metavar="PATH", help="Film one more game, as .mp4 or .gif.")] = None,
    video_steps: Annotated[int, Option(min=1, help="The film's most steps; 15 make a second.")] = 2700,
    env: Annotated[str | None, Option("--env", "-e", help="Another environment with the same spaces.")] = None,
    config: Annotated[str | None, Option("--config", "-c", metavar="JSON", help='Changes to the environment, as {"env_config": {...}}.')] = None,
    file: Annotated[str | None, Option(metavar="PATH", help="The experiment file, where only it can build the environment.")] = None,
    max_episode_steps: Annotated[int, Option(min=1, help="Steps after which a game is cut, and counted as cut.")] = 108_000,
    algo: Annotated[str | None, Option("--algo", "--run", help="Check that the agent is of this algorithm.")] = None,
    trust: Annotated[bool, Option("--trust", help="Run the code that someone else's file names, and unpickle RLlib's own checkpoints.")] = False,
    steps: Annotated[str | None, Option(hidden=True)] = None,
    render: Annotated[bool, Option("--render", hidden=True)] = False,
) -> None:  # fmt: skip
    """Score an agent as the paper does: greedy, from no-op starts, on whole games of up to 30 minutes."""
    if steps:
        refuse("--steps would cut games short; use --episodes")
    if render:
        refuse("--render is gone; use --video FILE")
    scores_file, film = (output_file(text) if text else None for text in (json_file, video))
    if film and film.suffix.lower() not in (".mp4", ".gif"):
        refuse(f"--video must end in .mp4 or .gif, not {film.name}")
    env_config = _env_config(config)
    if sticky_actions:
        env_config["repeat_action_probability"] = STICKY_PROBABILITY

    import torch
    from gymnasium.error import DependencyNotInstalled

    from su_rllib.agent.inference.loading import find_agents
    from su_rllib.agent.inference.scoring import ScoringOptions
    from su_rllib.paths import filling, replace_file, unused_name

    if env:
        sys.path.append(str(Path.cwd()))
    options = ScoringOptions(episodes, seed, epsilon, explore, env, env_config, max_episode_steps)
    with refusing(OSError):
        found = find_agents(path_or_uri(path))
    if len(found) > 1 and (json_file or video):
        refuse(f"{path} holds {len(found)} trials; name one for --json or --video, or use --save")
    with ExitStack() as cleanup, refusing(ValueError, OSError, DependencyNotInstalled):
        for number in (signal.SIGTERM, signal.SIGHUP):  # so that the environments are closed
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                cleanup.callback(signal.signal, number, signal.SIG_DFL)
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # on a busy machine, more would wait for each other at every step
        options = replace(options, program=_program_in(file, cleanup) if file else None)
        for each in found:
            scoring = _scoring(each, options, trust)
            if algo not in (None, scoring.run):
                refuse(f"--algo is {algo}, but {each} is of {scoring.run}")
            if sticky_actions and not scoring.stage.source.game:
                refuse(f"--sticky-actions is for Atari, not {scoring.protocol()['env']}")
            if save and not each.name.startswith("checkpoint_"):
                refuse("--save is for a trial's checkpoints; use --json FILE")
            if film:  # first, so that one that cannot be made costs no games
                with filling(film.parent) as folder:
                    scoring.film(folder / film.name, video_steps)
            text = json.dumps(_score(scoring), indent=1).encode()
            if scores_file:
                scores_file.write_bytes(text)
            if save:
                kept = each.parent / f"evaluation-{scoring.steps}.json"
                taken = kept.exists() and kept.read_bytes() != text
                replace_file(unused_name(kept, text) if taken else kept, text)
            if film:
                say(f"  video: {film}")


def _program_in(file: str, cleanup: ExitStack) -> Any:
    """Run the experiment file."""
    from su_rllib.agent.inference.stage import Program
    from su_rllib.config.environments import env_name
    from su_rllib.config.files import read_experiments
    from su_rllib.config.findings import Findings, Refusal
    from su_rllib.nested import lookup
    from su_rllib.ray_internals import registered_env

    with refusing(Refusal), redirect_stdout(sys.stderr):
        written = read_experiments(on_this_machine(file, cleanup), findings := Findings(file))
        findings.raise_if_refused()
    given = [env for each in written.values() if callable(env := lookup(each, "config.env"))]
    named = {env_name(env).rpartition(".")[2]: env for env in given}
    keys = next(
        (
            k
            for each in written.values()
            if isinstance(k := lookup(each, "config.env_config"), dict)
        ),
        {},
    )
    return Program(
        lambda name: registered_env(name) or named.get(name.rpartition(".")[2]) or name, keys
    )


def _scoring(path: "AnyPath", options: "ScoringOptions", trust: bool) -> Any:
    from su_rllib.agent.checkpoint.folder import is_rllibs_own
    from su_rllib.agent.inference.loading import load_agent
    from su_rllib.agent.inference.scoring import Scoring
    from su_rllib.agent.trust import UntrustedError

    if not is_rllibs_own(path):
        return Scoring(load_agent(path, trust), options)
    if not trust:
        raise UntrustedError(f"{path} is one of RLlib's own checkpoints, and must be unpickled")
    from su_rllib.stock.scoring import StockScoring

    return StockScoring(path, options)


def _score(scoring: Any) -> dict[str, Any]:
    import numpy as np

    from su_rllib.analysis.published import human_normalised
    from su_rllib.analysis.statistics import mean_with_interval
    from su_rllib.analysis.wording import significant

    protocol, source = scoring.protocol(), scoring.stage.source
    say(f"{scoring.path}: {scoring.run} on {protocol['env']} after {scoring.steps:,} steps")
    say(f"  {protocol['summary']}")
    returns, lengths, cut, _ = scoring.play()
    mean, *ends = map(float, mean_with_interval(np.array(returns, float)))
    interval = None if math.isnan(ends[0]) else ends
    text = f"  mean {significant(mean)}"
    text += f", 95% interval {' to '.join(map(significant, interval))}" if interval else ""
    as_published = source.game and source.protocol.is_usual_variant and not source.wrappers
    normalised = human_normalised(source.game, mean) if as_published else None
    say(text + ("" if normalised is None else f", human-normalised {normalised:.3f}"))
    if cut:
        say(
            f"  {cut} of the games were cut at {protocol['max_steps']:,} steps (--max-episode-steps)"
        )
    scores = {"mean": mean, "interval": interval, "human_normalised": normalised, "cut": cut}
    about = {"run": scoring.run, "steps": scoring.steps, "protocol": protocol}
    return {"returns": returns, "lengths": lengths, **scores, **about}


def _env_config(text: str | None) -> dict[str, Any]:
    from su_rllib.config.findings import Findings, Refusal
    from su_rllib.config.yaml_text import parse_yaml

    findings = Findings("--config")
    config = parse_yaml(text or "{env_config: {}}", findings)
    if not (
        isinstance(config, dict)
        and list(config) == ["env_config"]
        and isinstance(config["env_config"], dict)
    ):
        findings.refuse('only the environment can change here: give {"env_config": {...}}')
    with refusing(Refusal):
        findings.raise_if_refused()
    hidden(config)  # so that no message can quote a secret
    return config["env_config"]
