"""Settings of the actor and the trainer, which every method shares."""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    field_validator,
)

from su_rllib.core.settings import FIXED, Settings

Schedule = tuple[tuple[NonNegativeInt, NonNegativeFloat], ...]
_FINITE = ConfigDict(allow_inf_nan=False)
_RATE = TypeAdapter(PositiveFloat, config=_FINITE)
_SCHEDULE = TypeAdapter(Schedule, config=_FINITE)
HORIZON_STAGES = 10  # few, since the update is captured anew for each


class Horizon(NamedTuple):
    gamma: float
    n_step: int


class ReplaySettings(Settings):
    capacity: PositiveInt = 1_000_000
    """Steps that replay holds."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where replay lives. `auto`: on the learner's GPU if it fits there, else in host memory."""
    prioritized_replay_alpha: float = Field(0.0, ge=0, le=2)
    """α: [draw steps](parts.md#prioritised-replay) by their errors to this power. 0: uniformly."""
    prioritized_replay_beta: float = Field(1.0, ge=0, le=1)
    """β: the power of the importance weights. Below 1, Q is no longer the expected return."""
    prioritized_replay_eps: PositiveFloat = 1e-6
    """Added to each error, so that every step can still be drawn."""


class TrainingSettings(Settings):
    lr: PositiveFloat | Schedule = 5e-5
    """Adam's rate, or `[[0, rate], [step, rate], …]`: straight lines between, then the last."""
    adam_epsilon: PositiveFloat = 1e-8
    """Adam's ε."""
    gamma: float = Field(0.99, ge=0, le=1)
    """Discount per step."""
    n_step: PositiveInt = Field(1, le=10_000)
    """Steps of real reward in a target, before it bootstraps."""
    initial_gamma: float | None = Field(None, ge=0, le=1)
    """The discount at step 0, from which it [moves](parts.md#a-moving-horizon) to `gamma`."""
    initial_n_step: PositiveInt | None = Field(None, le=10_000)
    """Likewise for `n_step`. Null, for either: it does not move."""
    horizon_timesteps: PositiveInt = 50_000
    """The step at which they reach `gamma` and `n_step`."""
    grad_clip: PositiveFloat | None = 10.0
    """The largest gradient norm. Null: no clipping."""
    train_batch_size: PositiveInt = Field(32, le=2**16)
    """Transitions in one update."""
    training_intensity: PositiveFloat = 8.0
    """Transitions trained on for each step played after the warm-up."""
    updates_per_episode: PositiveInt | None = None
    """Updates for each finished episode, in place of `training_intensity`."""
    target_network_update_freq: NonNegativeInt = 10_000
    """Steps between copies to the target network. 0: no target network."""
    num_steps_sampled_before_learning_starts: NonNegativeInt = 50_000
    """The warm-up: steps played uniformly at random before any learning."""
    cpu_bfloat16: bool = False
    """Train an image torso in bfloat16 on a CPU that has instructions for it, as a GPU does."""
    update_mode: Literal["auto", "compiled", "captured", "eager"] = "auto"
    """[How the update runs](gpu.md#the-update). `auto`: the fastest that works."""
    replay_buffer_config: ReplaySettings = ReplaySettings()
    clip_rewards: Annotated[bool | None, FIXED] = None
    """Learn from each reward's sign. Null: on Atari only. Scores are never clipped."""

    @field_validator("lr", mode="wrap")
    @classmethod
    def _rate_or_schedule(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        """A union's errors would speak of both its forms, so each is checked alone first."""
        if not isinstance(value, list | tuple):
            return validate(value if isinstance(value, bool) else _RATE.validate_python(value))
        if len(value) < 2 or not all(isinstance(p, list | tuple) and len(p) == 2 for p in value):
            raise ValueError("as a schedule should have two or more [step, rate] pairs")
        steps, rates = zip(*(schedule := validate(_SCHEDULE.validate_python(value))), strict=True)
        if steps[0] != 0 or any(early >= late for early, late in pairwise(steps)):
            raise ValueError("as a schedule should start at step 0, and its steps should rise")
        if not any(rates):
            raise ValueError("is 0 throughout, so nothing would be learnt")
        return schedule

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        if self.updates_per_episode:
            idle["training_intensity"] = "`updates_per_episode` replaces it"
        if self.initial_gamma is None and self.initial_n_step is None:
            idle["horizon_timesteps"] = "neither `initial_gamma` nor `initial_n_step` is set"
        return idle

    def horizon_at(self, step: int) -> Horizon:
        share = step * HORIZON_STAGES // self.horizon_timesteps / HORIZON_STAGES

        def between(first: float | None, last: float) -> float:
            return last if first is None else float(np.interp(share, (0, 1), (first, last)))

        n_step = round(between(self.initial_n_step, self.n_step))
        return Horizon(between(self.initial_gamma, self.gamma), n_step)

    def rate_at(self, step: float) -> float:
        if isinstance(self.lr, tuple):
            steps, rates = zip(*self.lr, strict=True)
            return float(np.interp(step, steps, rates))
        return self.lr
