from contextlib import ExitStack

from su_rllib.experiment.launch import prepare
from su_rllib.experiment.session.ray_session import RayOptions
from su_rllib.experiment.spec.check_experiment import plan
from su_rllib.experiment.spec.files import read_experiments
from su_rllib.experiment.spec.findings import Findings


def prepared(path, resume=True, options=None, **overrides):
    """All that the command decides before Ray starts, and its notices."""
    findings = Findings("file")
    experiments = plan(read_experiments(path, findings), list(overrides.items()), findings)
    with ExitStack() as locks:
        (found,) = prepare(experiments, findings, options or RayOptions(), resume, locks)
    return found, "\n".join(findings.notices)
