"""`rllib report`"""

from typing import Annotated, Literal

from typer import Argument, Option

from su_rllib.cli.output import path_or_uri, refuse, refusing, say


def report(
    out: Annotated[str, Option(metavar="PATH", help="The folder for index.html and its files.")],
    results: Annotated[list[str] | None, Argument(help="Results, experiment or trial folders.")] = None,
    paper: Annotated[bool, Option("--paper", help="Include the published scores of all 49 games.")] = False,
    score: Annotated[Literal["training", "final", "best"], Option(help="Take scores from training, or from each run's final or best evaluation.")] = "training",
) -> None:  # fmt: skip
    """Turn results into one HTML page, with CSV and PNG files beside it."""
    if not (results or paper):
        refuse("give results folders, --paper, or both")

    from su_rllib.analysis.report import write_report
    from su_rllib.analysis.results import find_trials
    from su_rllib.paths import filling

    folder = path_or_uri(out)
    with refusing(ValueError, OSError):
        trials = find_trials(map(path_or_uri, results or []))
    with refusing(OSError), filling(folder) as local:
        write_report(trials, local, paper, score)
    say(f"Wrote {folder / 'index.html'}")
