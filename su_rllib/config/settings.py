"""Every config key that our algorithms apply. Reading them does not load RLlib."""

from collections.abc import Container, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    create_model,
    model_validator,
)

from su_rllib.agent.defaults import Keys, suited_defaults
from su_rllib.agent.games import LONGEST_GAME_STEPS
from su_rllib.agent.settings import TrainingSettings
from su_rllib.core.contract import ContractError
from su_rllib.core.settings import FIXED, Settings
from su_rllib.core.task import Task
from su_rllib.envs.wrapping import Imports, Wrappers, listed
from su_rllib.methods import method_class
from su_rllib.methods.base import Method
from su_rllib.methods.settings import REDRAWING, MethodSettings
from su_rllib.nested import merged

GPU_ROUND_STEPS = 4096
CPU_ROUND_STEPS = 256  # seconds of work for a CPU learner, so it still reports and stops promptly


class EvaluationOverrides(Settings):
    explore: bool = False
    """Act as in training, by samples and with its ε, not greedily."""
    epsilon: float | None = Field(None, ge=0, le=1)
    """The chance of a random action. Null: none, or training's if it explores."""
    env_config: dict[str, Any] = Field(default_factory=dict)
    """Laid over the training environment's, at every depth."""


class EnvSettings(Settings):
    wrappers: Annotated[Wrappers, FIXED] = ()
    """[Gymnasium wrappers](environments.md#wrappers-and-imports) by class path, innermost first."""
    imports: Imports = ()
    """Modules that every process imports before it builds the environment."""


class RunSettings(EnvSettings, TrainingSettings):
    seed: Annotated[NonNegativeInt | None, FIXED] = Field(None, lt=2**31)
    """Seeds weights, environments and sampling. Null: different every time."""
    env_config: Annotated[dict[str, Any], FIXED] = Field(default_factory=dict)
    """Arguments for the environment."""
    frame_stack: Annotated[PositiveInt | None, FIXED] = Field(None, le=1024)
    """Frames in an observation. Null: 4 on Atari's screen, else 1."""
    defaults: Literal["task", "paper"] = "task"
    """What fills keys that are not set: [values for the task](defaults.md), or those shown here."""
    planned_steps: PositiveInt | None = None
    """The budget that defaults are chosen for. Null: the steps in `stop`, or else 200,000."""
    vector_gamma: float | None = Field(None, ge=0, le=1)
    """The default of `gamma` where a frame is a vector of real numbers. Null: as elsewhere."""
    num_env_runners: NonNegativeInt = 0
    """Processes that play. With 0 the learner's process does. `auto` in experiment files."""
    num_envs_per_env_runner: PositiveInt = Field(8, le=2**14)
    """Environments that a runner steps as one batch."""
    num_cpus_per_env_runner: NonNegativeFloat = 1
    """CPUs reserved for a runner; it uses a thread for each."""
    rollout_fragment_length: PositiveInt | Literal["auto"] = "auto"
    """Steps of each environment in a round. `auto`: rounds of 4,096 steps, or 256 without a GPU."""
    num_gpus_per_learner: float = Field(0, ge=0, le=1)
    """The learner's GPU, or its share of one. `auto` in experiment files."""
    num_cpus_for_main_process: NonNegativeFloat = 1
    """CPUs reserved for the learner; it uses a thread for each. `auto` in experiment files."""
    custom_resources_for_main_process: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Ray resources that the learner's node must have."""
    custom_resources_per_env_runner: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Ray resources that a runner's node must have."""
    min_sample_timesteps_per_iteration: NonNegativeInt = 1000
    """The fewest steps between two results."""
    min_time_s_per_iteration: NonNegativeFloat | None = None
    """The fewest seconds between two results."""
    metrics_num_episodes_for_smoothing: PositiveInt = 100
    """Games in the score's window."""
    info_keys: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    """Numbers in the environment's `info` to [report](metrics.md#measuring-exploration)."""
    episode_log: bool = False
    """Write a line for each finished game to `episodes.jsonl`."""
    store_buffer_in_checkpoints: bool = True
    """Save replay, so that a resumed run trains at once on what it had."""
    sample_timeout_s: PositiveFloat = 60
    """Seconds after which a runner is replaced, if none of its environments has answered."""
    restart_failed_env_runners: bool = True
    """Replace a dead runner, and rebuild environments that raise. If false, either ends the run."""
    env_runner_restore_timeout_s: PositiveFloat = 1800
    """Seconds that the learner waits with no runner at all before it fails."""
    evaluation_interval: NonNegativeInt | None = None
    """Iterations between evaluations. Null or 0: none."""
    evaluation_at_end: bool = False
    """Evaluate once the steps in `stop` have been played."""
    evaluation_duration: PositiveInt = 10
    """Whole games in one evaluation."""
    evaluation_duration_unit: Literal["episodes"] = "episodes"
    """Evaluation always counts whole games."""
    evaluation_max_episode_steps: PositiveInt = LONGEST_GAME_STEPS
    """Steps after which an evaluation's game is cut, and counted in `num_episodes_cut`."""
    evaluation_num_env_runners: NonNegativeInt = 0
    """Processes that share an evaluation's games. With 0 the learner's process plays them."""
    evaluation_config: EvaluationOverrides | None = None
    log_level: Literal["DEBUG", "INFO", "WARN", "WARNING", "ERROR"] = "WARN"
    """How much RLlib logs."""

    @property
    def fragment_length(self) -> int:
        """Steps of each environment in a round. A round's size bounds the policy lag."""
        if self.rollout_fragment_length != "auto":
            return self.rollout_fragment_length
        steps = GPU_ROUND_STEPS if self.num_gpus_per_learner else CPU_ROUND_STEPS
        steps = min(steps, self.replay_buffer_config.capacity // 4)
        steps = min(steps, self.target_network_update_freq // 2 or steps)
        return max(1, steps // (self.num_envs_per_env_runner * max(1, self.num_env_runners)))

    @property
    def fragment_steps(self) -> int:
        return self.fragment_length * self.num_envs_per_env_runner

    def clips_rewards(self, on_atari: bool) -> bool:
        return on_atari if self.clip_rewards is None else self.clip_rewards

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        if not self.target_network_update_freq and hasattr(self, "double_q"):  # a key of SU's
            idle["double_q"] = "there is no target network"
        if self.defaults == "paper":
            idle["vector_gamma"] = "it chooses a default, and `defaults` is paper"
        return idle

    @model_validator(mode="after")
    def _round_fits_replay(self) -> Self:
        opening = (self.frame_stack or 4) * self.num_envs_per_env_runner
        needed = (self.fragment_steps + opening) * max(1, self.num_env_runners)
        if self.replay_buffer_config.capacity < needed:
            raise ValueError(
                f"replay_buffer_config.capacity must be at least {needed:,} to hold one round"
            )
        return self

    @model_validator(mode="after")
    def _warm_up_can_be_measured(self) -> Self:
        keys = ("normalize_observations", "freeze_observation_statistics")  # the method's
        measures_it = all(getattr(self, key, False) for key in keys)
        if measures_it and self.num_steps_sampled_before_learning_starts < 2:
            raise ValueError(
                "normalize_observations measures the warm-up, so "
                "num_steps_sampled_before_learning_starts must be at least 2"
            )
        return self


def settings_class(run: str) -> type[RunSettings]:
    """All the keys of one algorithm: its method's, and those that every method shares."""
    return _joined(run, method_class(run).settings_class)


@cache
def _joined(run: str, own: type[MethodSettings]) -> type[RunSettings]:
    refuse_clashes(run, RunSettings.model_fields)
    bases: Any = (own, RunSettings)
    return create_model(f"{run}Settings", __base__=bases)


def refuse_clashes(run: str, taken: Container[str]) -> None:
    own = method_class(run).settings_class.model_fields
    for name in own:
        if name in taken and name not in MethodSettings.model_fields:
            raise ContractError(
                f"{run} declares `{name}`, which is already a config key; rename it"
            )


def defaults_of(run: str) -> dict[str, Any]:
    return settings_class(run).model_construct().model_dump()


def settings_from(run: str, keys: Mapping[str, Any]) -> RunSettings:
    """Frozen settings, from those of the keys that they declare."""
    kind = settings_class(run)
    return kind(**{name: value for name, value in keys.items() if name in kind.model_fields})


def defaults_for(run: str, task: Task, given: Mapping[str, Any], steps: float | None) -> Keys:
    """Those that suit a task other than Atari, less any that the `given` keys make idle."""
    if given.get("defaults") == "paper":
        return {}
    defaults = suited_defaults(method_class(run), task, given.get("planned_steps") or steps, given)
    idle = settings_from(run, merged(defaults, given)).idle_keys()
    return {name: value for name, value in defaults.items() if name not in idle}


def weights_defaults(run: str, own: Keys, stored: Keys) -> Keys:
    """For a new run that starts from a stored network, which keeps the shape that it had."""
    fixed = method_class(run).settings_class.fixed_names()
    kept = {name: value for name, value in own.items() if name not in fixed}
    return kept | {name: value for name, value in stored.items() if name in fixed}


def keys_without_effect(run: str, settings: RunSettings) -> dict[str, str]:
    """Of the keys that differ from their defaults, with the reasons."""
    idle, fields = settings.idle_keys(), type(settings).model_fields
    if method_class(run).draw is Method.draw and not getattr(settings, "bonus_name", None):
        idle |= dict.fromkeys(REDRAWING, f"{run} keeps no hypothesis")
    return {
        name: f"has no effect: {reason}"
        for name, reason in idle.items()
        if getattr(settings, name) != fields[name].get_default(call_default_factory=True)
    }


def method_settings(run: str, settings: RunSettings) -> MethodSettings:
    own = method_class(run).settings_class
    return own(**{name: getattr(settings, name) for name in own.model_fields})
