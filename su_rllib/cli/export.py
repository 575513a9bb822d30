"""`rllib export`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from su_rllib.cli.output import output_file, path_or_uri, refuse, refusing, say


def export(
    path: Annotated[str, Argument(help="A checkpoint, or a trial or experiment folder.")],
    out: Annotated[str, Option(metavar="PATH", help="The ONNX file to write.")],
) -> None:
    """Write an agent's greedy policy as ONNX."""
    from su_rllib.agent.inference.loading import load_agent
    from su_rllib.agent.inference.onnx_file import export_onnx

    sys.path.append(str(Path.cwd()))  # for the classes that the checkpoint names
    with refusing(ValueError, OSError):
        agent = load_agent(path_or_uri(path))
    if agent.path.is_file():
        refuse(f"{path} is already an exported agent")
    export_onnx(agent.method, agent.blueprint, agent.steps, file := output_file(out))
    task = agent.method.task
    say(
        f"Wrote {file}: `observations` {task.dtype} {['batch', *task.observation_shape]} to `actions`"
    )
