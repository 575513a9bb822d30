"""`rllib evaluate`"""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from su_rllib.cli.output import output_file, path_or_uri, refuse, refusing, say

if TYPE_CHECKING:
    from su_rllib.agent.inference.scoring import Scoring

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
    algo: Annotated[str | None, Option("--algo", "--run", help="Check that the agent is of this algorithm.")] = None,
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

    from gymnasium.error import DependencyNotInstalled

    from su_rllib.agent.inference.loading import find_agents, load_agent
    from su_rllib.agent.inference.scoring import Scoring, ScoringOptions
    from su_rllib.agent.seeds import Purpose, make_rng
    from su_rllib.paths import filling, replace_file

    sys.path.append(str(Path.cwd()))  # for the classes that the checkpoint names
    options = ScoringOptions(episodes, seed, epsilon, explore, env, env_config)
    with refusing(OSError):
        found = find_agents(path_or_uri(path))
    if len(found) > 1 and (json_file or video):
        refuse(f"{path} holds {len(found)} trials; name one for --json or --video, or use --save")
    for each in found:
        with refusing(ValueError, OSError, DependencyNotInstalled):
            scoring = Scoring(agent := load_agent(each), options)
            if algo not in (None, agent.blueprint.run):
                refuse(f"--algo is {algo}, but {each} is of {agent.blueprint.run}")
            if sticky_actions and not scoring.source.game:
                refuse(f"--sticky-actions is for Atari, not {scoring.source.env}")
            if save and not each.name.startswith("checkpoint_"):
                refuse("--save is for a trial's checkpoints; use --json FILE")
            saved = each.parent / f"evaluation-{agent.steps}.json" if save else None
            text = json.dumps(_score(scoring), indent=1)
            if scores_file:
                scores_file.write_bytes(text.encode())
            if saved:
                replace_file(saved, text.encode())
            if film:
                from su_rllib.agent.inference.video import film_game

                explorer = scoring.explorer(make_rng(seed, Purpose.EVALUATION, 1))
                with filling(film.parent) as folder:
                    film_game(scoring.source, explorer, folder / film.name, video_steps)
                say(f"  video: {film}")


def _score(scoring: "Scoring") -> dict[str, Any]:
    from su_rllib.analysis.published import human_normalised
    from su_rllib.analysis.statistics import half_width

    agent, protocol = scoring.agent, scoring.protocol()
    say(f"{agent.path}: {agent.blueprint.run} on {protocol['env']} after {agent.steps:,} steps")
    say(f"  {protocol['summary']}")
    returns, lengths = scoring.play()
    mean, half = sum(returns) / len(returns), half_width(returns)
    interval = None if math.isnan(half) else [mean - half, mean + half]
    text = f"  mean {mean:,.2f}"
    text += f", 95% interval {interval[0]:,.2f} to {interval[1]:,.2f}" if interval else ""
    normalised = human_normalised(scoring.source.game, mean)
    say(text + ("" if normalised is None else f", human-normalised {normalised:.3f}"))
    scores = {"mean": mean, "interval": interval, "human_normalised": normalised}
    about = {"run": agent.blueprint.run, "steps": agent.steps, "protocol": protocol}
    return {"returns": returns, "lengths": lengths, **scores, **about}


def _env_config(text: str | None) -> dict[str, Any]:
    from su_rllib.experiment.spec.findings import Findings, Refusal
    from su_rllib.experiment.spec.yaml_text import parse_yaml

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
    return config["env_config"]
