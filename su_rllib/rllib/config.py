"""RLlib's config object over our declared settings."""

import difflib
import warnings
from typing import Any, ClassVar, Self

from gymnasium import Space
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.from_config import NotProvided
from ray.tune.result import STDERR_FILE, STDOUT_FILE, TRIAL_INFO
from ray.util import log_once

from su_rllib.agent.suitability import atari_task, problems_on_atari, refuse_unsuited
from su_rllib.envs.atari import STACK
from su_rllib.rllib.environments import env_source
from su_rllib.rllib.learner import MethodLearner
from su_rllib.rllib.module import MethodModule
from su_rllib.rllib.ray_internals import attribute_for
from su_rllib.rllib.settings import RunSettings, method_settings, settings_class

RLLIB_APPLIES = {
    "algo_class",
    "callbacks_class",
    "callbacks_on_algorithm_init",
    "callbacks_on_checkpoint_loaded",
    "callbacks_on_env_runners_recreated",
    "callbacks_on_evaluate_end",
    "callbacks_on_evaluate_start",
    "callbacks_on_train_result",
    "class",
    "env",
    "explore",
    "log_sys_usage",
    "max_num_env_runner_restarts",
    "placement_strategy",
    "policies",
}


class MethodConfig(AlgorithmConfig):
    """`training()` also takes every key of docs/config.md that RLlib's own methods lack."""

    run: ClassVar[str] = "SU"

    def __init__(self, algo_class: type | None = None):
        super().__init__(algo_class)
        self.__dict__.update(settings_class(self.run)().model_dump())
        self.log_sys_usage = False
        # There are no connectors, and syncing them would make the learner wait for every runner.
        self.merge_env_runner_states = self.broadcast_env_runner_states = False
        self._step_limit: float | None = None  # an iteration ends early on reaching this

    @property
    def settings(self) -> RunSettings:
        """The declared keys, validated."""
        kind = settings_class(self.run)
        values = {name: getattr(self, name) for name in kind.model_fields}
        values["train_batch_size"] = self.train_batch_size_per_learner
        return kind(**values)

    def module_config(self) -> dict[str, Any]:
        """All that it takes to build the method, besides the spaces."""
        atari = self.env and env_source(self.env, self.env_config, self.frame_stack).game
        return {
            "run": self.run,
            "settings": method_settings(self.run, self.settings).model_dump(),
            "stack": STACK if atari else self.frame_stack or 1,
            "seed": self.seed,
        }

    def training(self, **kwargs: Any) -> Self:
        for name in kwargs.keys() & settings_class(self.run).model_fields.keys():
            value = kwargs.pop(name)
            if value is not NotProvided:
                merged = name == "replay_buffer_config"
                setattr(self, name, getattr(self, name) | value if merged else value)
        self._refuse_unknown(kwargs)
        return super().training(**kwargs)

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        self._refuse_unknown(config_dict)
        return super().update_from_dict(config_dict)

    def validate(self) -> None:
        if self.framework_str != "torch" or not self.enable_rl_module_and_learner:
            raise ValueError(f"{self.run} runs only on torch and RLlib's new API stack")
        if self.num_learners:
            raise ValueError(f"{self.run}'s one learner is in the main process: set num_learners=0")
        self.__dict__.update(self.settings.model_dump())
        source = self.env and env_source(self.env, self.env_config, self.frame_stack)
        if source and source.game:  # any other task is known only once it has been built
            own = method_settings(self.run, self.settings)
            refuse_unsuited(problems_on_atari(own, atari_task(source.protocol)))
        if not self.in_evaluation:
            self._warn_of_unused()
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")  # so RLlib does not announce it
        super().validate()

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=MethodModule, model_config=self.module_config())

    def get_default_learner_class(self) -> type[MethodLearner]:
        return MethodLearner

    def build_learner_connector(self, *spaces: Space, **kwargs: Any) -> None:
        """The trainer reads replay itself."""

    def get_evaluation_config_object(self) -> Self | None:
        config = super().get_evaluation_config_object()
        if config is not None:
            config.rollout_fragment_length = self.rollout_fragment_length
            config.explore = (self.evaluation_config or {}).get("explore", False)
        return config

    def _refuse_unknown(self, keys: dict[str, Any]) -> None:
        """RLlib would keep a misspelt key as a new attribute."""
        for key in keys.keys() - {TRIAL_INFO, STDOUT_FILE, STDERR_FILE, "learner_class"}:
            if not hasattr(self, attribute_for(self, key)):
                nearest = difflib.get_close_matches(key, settings_class(self.run).model_fields, 1)
                hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
                raise ValueError(f"{self.run} has no setting {key!r}{hint}")

    def _warn_of_unused(self) -> None:
        fresh = vars(type(self)())
        applied = RLLIB_APPLIES | settings_class(self.run).model_fields.keys()
        for name, value in vars(self).items():
            if name not in applied and not name.startswith("_") and value != fresh.get(name):
                warnings.warn(f"{self.run} does not use `{name}`", stacklevel=2)
