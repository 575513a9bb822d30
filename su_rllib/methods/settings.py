"""The keys that methods share."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator
from torch import Tensor
from torch.nn import functional as F

from su_rllib.bonuses import BONUSES
from su_rllib.core.class_paths import class_path
from su_rllib.core.settings import FIXED, as_json
from su_rllib.core.task import Task
from su_rllib.core.torso_settings import TorsoSettings

REDRAWING = ("resample_interval", "resample_each_episode")


class MethodSettings(TorsoSettings):
    """A method's config keys, as a frozen pydantic model. Each field of a subclass is one more."""

    resample_interval: NonNegativeInt | None = None
    """Steps of one environment after which it redraws its hypothesis. Null or 0: never."""
    resample_each_episode: bool = True
    """Redraw the hypothesis whenever an episode ends."""
    normalize_rewards: Annotated[bool, FIXED] = False
    """Learn in [a unit that follows the rewards](method.md#units), and report in the task's."""
    break_loops: bool = False
    """Take another action when a game [goes round in circles](method.md#loops)."""
    bonus: Annotated[str | None, FIXED] = None
    """[A bonus](parts.md#bonuses): `counts`, `frontier`, `rnd`, `noveld`, `e3b` or a class."""
    bonus_config: Annotated[dict[str, Any], FIXED] = Field(default_factory=dict)
    """Its `scale`, which is 1 unless it is given, and keyword arguments for it."""
    novelty: Annotated[NonNegativeFloat, FIXED] = 0.0
    """Short for `bonus: counts` at this scale. Try 1 or 2. 0: none."""
    bonus_fades_after: Annotated[NonNegativeInt, FIXED] = 0
    """The bonus [fades](parts.md#exploring) once rewards have been found this often. 0: never."""
    cautious_share: float = Field(0.0, ge=0, le=1)
    """The share of draws whose bonus and SU sample are [scaled down](parts.md#exploring)."""
    separate_targets: bool = False
    """Q and the bonus's value each bootstrap from [their own best a′](parts.md#exploring)."""
    memory: Annotated[Literal["gru"] | None, FIXED] = None
    """[A recurrent layer](parts.md#memory) after the torso."""
    memory_size: Annotated[PositiveInt, FIXED] = Field(64, le=4096)
    """Its width."""
    max_seq_len: PositiveInt = Field(8, le=4096)
    """Steps of a sequence that are trained on. A batch has `train_batch_size` over this many."""
    burn_in_len: NonNegativeInt = Field(4, le=4096)
    """Steps before those, which only refresh the state that replay stored."""

    _has_ours: ClassVar[tuple[str, ...]] = ()  # keys that stay ours if a subclass declares them

    @field_validator("bonus", mode="before")
    @classmethod
    def _bonus_by_name(cls, bonus: Any) -> Any:
        if isinstance(bonus, str) and "." not in bonus and "bonus" not in cls.declared_by_user():
            if bonus.strip().lower() not in BONUSES:
                raise ValueError(f"should be {', '.join(BONUSES)} or module.Class, not {bonus!r}")
            return bonus.strip().lower()
        return class_path(bonus) if isinstance(bonus, type) else bonus

    @field_validator("memory", mode="before")
    @classmethod
    def _as_use_lstm_gives_it(cls, memory: Any) -> Any:
        if "memory" in cls.declared_by_user() or not isinstance(memory, bool | str):
            return memory
        return memory.strip().lower() if isinstance(memory, str) else "gru" if memory else None

    @field_validator("bonus_config", mode="before")
    @classmethod
    def _with_a_sound_scale(cls, arguments: Any) -> Any:
        scale = arguments.get("scale", 1) if isinstance(arguments, dict) else 1
        if isinstance(scale, bool) or not (isinstance(scale, int | float) and 0 <= scale < 1e30):
            raise ValueError(f"should have a `scale` of 0 or more, not {scale!r}")
        return as_json({} if arguments is None else arguments)

    @classmethod
    def declared_by_user(cls) -> list[str]:
        theirs = (each for each in cls.__mro__ if not each.__module__.startswith("su_rllib."))
        return [name for each in theirs for name in vars(each).get("__annotations__", ())]

    @property
    def bonus_name(self) -> str | None:
        """A user's method may have a key of its own under any of these names."""
        if self._ours("novelty"):
            return "counts"
        return self._ours("bonus")

    @property
    def bonus_arguments(self) -> dict[str, Any]:
        return {"scale": self._ours("novelty") or 1.0} | self.bonus_config

    @property
    def largest_shift(self) -> int:
        return self._ours("random_shift") or 0

    @property
    def has_memory(self) -> bool:
        return self.memory == "gru"

    def problems_with(self, task: Task) -> dict[str, str]:
        problems = super().problems_with(task)
        if self._ours("novelty") and (self._ours("bonus") or self.bonus_config):
            problems["novelty"] = "is a bonus too; set it to 0, or leave `bonus` and its config out"
        elif self.bonus_config and not self.bonus_name:
            problems["bonus_config"] = "needs a `bonus`"
        if self.largest_shift and (self.torso or not self.convolves(task)):
            problems["random_shift"] = "needs images, read by our convolutions and not a `torso`"
        elif self.largest_shift and 2 * self.largest_shift >= (side := min(task.image_sides)):
            problems["random_shift"] = f"should be under half of the image's side, which is {side}"
        return problems

    def idle_keys(self) -> dict[str, str]:
        of_memory = {"memory_size", "max_seq_len", "burn_in_len"} - {*self.declared_by_user()}
        idle = {} if self.has_memory else dict.fromkeys(sorted(of_memory), "there is no `memory`")
        if not self.bonus_name:
            of_bonus = ("bonus_fades_after", "cautious_share", "separate_targets")
            idle |= dict.fromkeys(of_bonus, "there is no `bonus`")
        return super().idle_keys() | idle

    def _ours(self, name: str) -> Any:
        theirs = name in self.declared_by_user() and name not in self._has_ours
        value = getattr(self, name)
        return value if not theirs or (isinstance(value, str) and value in BONUSES) else None


class ErrorSettings(MethodSettings):
    """The key of a method whose values may be fitted either way."""

    loss: Literal["huber", "mse"] = "huber"
    """`mse` learns the mean return. `huber` gives rare large rewards less than their due."""

    def error(self, values: Tensor, targets: Tensor) -> Tensor:
        measure = F.smooth_l1_loss if self.loss == "huber" else F.mse_loss
        return measure(values, targets, reduction="none")


class DitherSettings(MethodSettings):
    """The keys of a method that takes random actions."""

    initial_epsilon: float = Field(1.0, ge=0, le=1)
    """The share of uniformly random actions at step 0."""
    final_epsilon: float = Field(0.01, ge=0, le=1)
    """The share of uniformly random actions from `epsilon_timesteps` on."""
    epsilon_timesteps: PositiveInt = 1_000_000
    """Steps over which ε falls in a straight line."""

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        if self.initial_epsilon == self.final_epsilon:
            idle["epsilon_timesteps"] = "ε starts at its final value"
        return idle

    def epsilon(self, step: int) -> float:
        progress = min(1.0, step / self.epsilon_timesteps)
        return self.initial_epsilon + progress * (self.final_epsilon - self.initial_epsilon)
