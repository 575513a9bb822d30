"""Experiments from a YAML or a Python file, as plain mappings by name."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from su_rllib.experiment.spec.findings import Findings, nearest
from su_rllib.experiment.spec.yaml_text import MOST_BYTES, parse_yaml

PYTHON_NAMES = {
    "_model_config": "model_config",
    "_train_batch_size_per_learner": "train_batch_size_per_learner",
    "callbacks_class": "callbacks",
    "framework_str": "framework",
    "lambda_": "lambda",
}


def read_experiments(path: Path, findings: Findings) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        hint = nearest(path.name, examples())
        shipped = path.stem in examples()
        hint = f"; the shipped one runs with `rllib example run {path.stem}`" if shipped else hint
        findings.refuse(f"cannot be read: {error.strerror}{hint}")
        return {}
    # Environments named by class path may sit beside the file, or in the working folder.
    sys.path += [str(path.parent.absolute()), str(Path.cwd())]
    if path.suffix == ".py":
        return _from_python(path, findings)
    experiments = parse_yaml(content, findings)
    if not (experiments and isinstance(experiments, dict)):
        if not findings.problems:
            findings.refuse("should map each experiment's name to its `run`, `env` and `config`")
        return {}
    if isinstance(experiments.get("run"), str):
        findings.notice(f"the experiment has no name, so it is called {path.stem}")
        return {path.stem: experiments}
    return experiments


def examples() -> dict[str, Path]:
    """The shipped experiment files: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[2]
    folders = (package / "tuned_examples", package.parent / "tuned_examples")
    folder = next(folder for folder in folders if folder.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _from_python(path: Path, findings: Findings) -> dict[str, Any]:
    """The file is run, and must define `config` as an AlgorithmConfig. `stop` is optional."""
    try:
        names = runpy.run_path(str(path), run_name=f"_experiment_{path.stem}")
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f"line {frames[-1].lineno}: " if frames else ""
        findings.refuse(f"{line}{type(error).__name__}: {error}")
        return {}
    config = names.get("config")
    if not getattr(config, "algo_class", None):
        findings.at("config").refuse("should be an AlgorithmConfig, such as SUConfig()")
        return {}
    defaults = vars(type(config)())
    changed = {
        PYTHON_NAMES.get(key, key): value
        for key, value in vars(config).items()
        if key not in ("algo_class", "_is_frozen", "_is_atari", "_prior_exploration_config")
        and (key not in defaults or value != defaults[key])
    }
    run = getattr(config, "run", None) or config.algo_class.__name__  # type: ignore[union-attr]
    return {path.stem: {"run": run, "config": changed, "stop": names.get("stop", {})}}
