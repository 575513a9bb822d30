"""Result keys that an experiment names, and when its trials stop."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from su_rllib.analysis.keys import EVALUATED, STEPS
from su_rllib.config.check_trial import Checker
from su_rllib.config.findings import Findings, nearest
from su_rllib.config.old_keys import RENAMED, limit_of, result_key
from su_rllib.config.plans import HOOKS, TrialPlan
from su_rllib.nested import leaves

_GAMES = {key for key in RENAMED["result"].values() if key != STEPS}
EVERY_ALGORITHM_REPORTS = {
    STEPS,
    f"env_runners/{STEPS}",
    "iterations_since_restore",
    "time_since_restore",
    "time_total_s",
    "training_iteration",
    *_GAMES,
    *(f"evaluation/{key}" for key in _GAMES if "lifetime" not in key),
}


def check_metric(key: str, trial: TrialPlan, checker: Checker, findings: Findings) -> str:
    """The key under a name that this algorithm reports."""
    config = trial.config
    if key in checker.old_results:
        return key
    if (current := result_key(key)) != key:
        findings.notice(f"read as {current}")
    evaluates = config.get("evaluation_interval") or config.get("evaluation_at_end")
    if current.startswith("evaluation/") and not evaluates:
        findings.refuse("is never reported, since config.evaluation_interval is not set")
    open_ended = any(name.startswith(HOOKS) for name in config)  # they may add any key
    if current in EVERY_ALGORITHM_REPORTS or open_ended:
        return current
    known = checker.result_keys(trial)
    groups = tuple(name for name in known if name.endswith("/"))
    if current not in known and not current.startswith(groups):
        valid = {*EVERY_ALGORITHM_REPORTS, *known, *RENAMED["result"]}.difference(groups)
        findings.refuse(f"{trial.run} reports no such result{nearest(key, valid)}")
    return current


def check_stop(
    stop: dict[str, Any], trial: TrialPlan, checker: Checker, findings: Findings
) -> dict[str, float]:
    rules: dict[str, float] = {}
    for key, value in leaves(stop, "/"):
        current = check_metric(key, trial, checker, findings.at(key))
        try:
            limit = TypeAdapter(FiniteFloat).validate_python(
                None if value is bool(value) else value
            )
        except ValidationError:
            findings.at(key).refuse(f"should be a number (got {value!r})")
            continue
        limit = min(limit, rules.get(current, limit))
        rules[current] = int(limit) if float(limit).is_integer() else limit
    if trial.config.get("evaluation_at_end") and not limit_of(rules, STEPS):
        awaited = any(key.startswith("evaluation/") for key in rules)
        endless = awaited and not trial.config.get("evaluation_interval")
        say = findings.refuse if endless else findings.notice
        say("has no timesteps_total, so config.evaluation_at_end never evaluates")
    if not stop:
        findings.notice("is empty, so the run goes on until it is interrupted")
    return rules


def reached(stop: Mapping[str, float], flat_result: Mapping[str, Any]) -> bool:
    values = ((flat_result.get(key), limit) for key, limit in stop.items())
    return any(value is not None and value >= limit for value, limit in values)


def is_complete(plan: TrialPlan, flat_result: Mapping[str, Any]) -> bool:
    """It has reached its stop rule, and had any evaluation that was due there."""
    at_end = flat_result.get(STEPS, 0) >= (plan.step_limit or math.inf)
    score = flat_result.get(EVALUATED)
    unscored = score is None or math.isnan(score)
    awaited = plan.config.get("evaluation_at_end") and at_end and unscored
    return reached(plan.stop, flat_result) and not awaited
