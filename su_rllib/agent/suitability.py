"""Whether settings can work on an environment, told before anything is built."""

from su_rllib.core.task import Task
from su_rllib.core.torso_settings import SMALLEST_IMAGE, TorsoSettings
from su_rllib.envs.atari import STACK, AtariProtocol


def atari_task(protocol: AtariProtocol) -> Task:
    """With the most actions that any game has."""
    return Task((protocol.screen_size,) * 2, "uint8", num_actions=18, stack=STACK)


def problems_on_atari(settings: TorsoSettings, task: Task) -> dict[str, str]:
    """Other small grids get fully connected layers, which nobody means by a small screen."""
    problems = settings.problems_with(task)
    if not settings.convolves(task):
        problems["env_config.screen_size"] = (
            f"is too small for the default convolutions; use {SMALLEST_IMAGE} or more, "
            "or set `conv_filters`"
        )
    return problems


def refuse_unsuited(problems: dict[str, str]) -> None:
    if problems:
        raise ValueError("; ".join(f"`{key}` {reason}" for key, reason in problems.items()))
