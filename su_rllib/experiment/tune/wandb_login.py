"""Whether Weights & Biases can be used, found out before anything starts."""

import importlib.util
import os

from su_rllib.experiment.spec.findings import Findings


def check_wandb(findings: Findings) -> None:
    """The key stays where wandb itself finds it. This only looks, and calls no server."""
    if importlib.util.find_spec("wandb") is None:
        findings.refuse("wandb is not installed; run `pip install wandb`")
        return
    offline = os.environ.get("WANDB_MODE") in ("offline", "dryrun", "disabled")
    if offline or os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return
    from requests.utils import get_netrc_auth

    if not get_netrc_auth(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")):
        findings.refuse(
            "has no key: set WANDB_API_KEY, run `wandb login`, or set WANDB_MODE=offline"
        )
