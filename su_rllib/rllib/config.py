"""RLlib's config object over our declared settings. It is read just as a file is."""

import inspect
import warnings
from typing import Any, Self

from gymnasium import Space
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.from_config import NotProvided
from ray.tune.result import STDERR_FILE, STDOUT_FILE, TRIAL_INFO
from ray.util import log_once

from su_rllib.config.check_experiment import plan
from su_rllib.config.findings import Findings, nearest
from su_rllib.config.keys import ALWAYS_SO, MODEL_KEYS, changed_keys, take_always_so
from su_rllib.config.old_keys import rename
from su_rllib.config.plans import TrialPlan
from su_rllib.config.settings import RunSettings, defaults_of, settings_class, settings_from
from su_rllib.ray_internals import attribute_for
from su_rllib.rllib.module import MethodLearner, MethodModule, module_config

TUNES_KEYS = (TRIAL_INFO, STDOUT_FILE, STDERR_FILE)
RLLIB_APPLIES = {
    *("_learner_class", "_per_module_overrides", "_validate_config", "algo_class", "class"),
    *(
        "env_runner_cls",
        "method",
        "log_sys_usage",
        "max_num_env_runner_restarts",
        "placement_strategy",
    ),
    *("simple_optimizer", *TUNES_KEYS),
}
NEEDS_NO_WARNING = (": read as", "stop: is empty", *(reason for _, reason in ALWAYS_SO.values()))


class MethodConfig(AlgorithmConfig):
    """`training()` also takes every key of docs/config.md that RLlib's own methods lack."""

    run = "SU"

    def __init__(self, algo_class: type | None = None):
        super().__init__(algo_class)
        self.__dict__.update(defaults_of(self.run))
        self.replay_buffer_config: dict[str, Any] = {}
        self.log_sys_usage = False
        # There are no connectors, and syncing them would make the learner wait for every runner.
        self.merge_env_runner_states = self.broadcast_env_runner_states = False
        self.plan: Any = None  # the trial that it was read into, until one of our keys is set
        self._given: dict[str, Any] = {}  # those keys, even at their declared defaults

    def __setattr__(self, name: str, value: Any) -> None:
        """Whichever way one of RLlib's names for a key of ours is set, ours is."""
        if name == "_train_batch_size_per_learner" and value is not None:
            name = "train_batch_size"
        elif name in ("model_config", "_model_config"):
            name, value = "_model_config", self._adopt_model_keys(value or {})
        elif name == "num_gpus" and value:
            name = "num_gpus_per_learner"
        elif name == "num_learners" and value == 1:
            value = 0  # RLlib's count of learners outside the main process
        super().__setattr__(name, value)
        if "_given" in vars(self) and (name == "env" or name in self._declared):
            self.plan, self._given[name] = None, value

    @property
    def settings(self) -> RunSettings:
        """The declared keys, validated. A built algorithm's has the defaults that suit its task."""
        if self.plan and self._is_frozen:
            return self.plan.settings
        buffer = {"replay_buffer_config": dict(self.replay_buffer_config)}
        rename(buffer, "config of our algorithms", Findings(""))
        take_always_so(self.run, keys := vars(self) | buffer)
        return settings_from(self.run, keys)

    @property
    def is_atari(self) -> bool:
        """RLlib's would build the environment to guess."""
        return bool(self.plan and self.plan.source.game)

    def with_plan(self, plan: TrialPlan) -> Self:
        """A copy in which every key has the value that is in force."""
        config = self.copy(copy_frozen=False)
        vars(config).update(plan.settings.model_dump(), env=plan.env, plan=plan)
        return config

    def validate(self) -> None:
        if not self.plan:
            keys = {k: v for k, v in changed_keys(self).items() if k not in RLLIB_APPLIES}
            written = {"run": self.run, "env": keys.pop("env", None), "config": keys}
            (experiment,) = plan({self.run: written}, [], findings := Findings(""))
            for notice in findings.notices:
                if not any(part in notice for part in NEEDS_NO_WARNING):
                    warnings.warn(notice, stacklevel=2)
            if len(experiment.trials) > 1:
                raise ValueError("a config with a grid is for `tune.Tuner` or `rllib train file`")
            self.plan = experiment.trials[0]
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")  # so RLlib does not announce it
        AlgorithmConfig.validate(self.with_plan(self.plan))

    def build_algo(self, *args: Any, **kwargs: Any) -> Any:
        self.__dict__["plan"] = None  # any key may have changed since `validate`
        return super().build_algo(*args, **kwargs)

    def to_dict(self) -> dict[str, Any]:
        """Keys that wait for the task are left out, or they would come back as if they were set."""
        keys = super().to_dict()
        del keys["_given"], keys["plan"]
        waiting = self._declared - changed_keys(self).keys() if not self._is_frozen else ()
        return {key: value for key, value in keys.items() if key not in waiting}

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        """The command hands Tune a `plan`, beside any callbacks."""
        keys = self._with_one_batch_size(config_dict)
        self._refuse_unknown(keys)
        if read := keys.pop("plan", None):
            self.__dict__.update(vars(self.with_plan(read)))
        return super().update_from_dict(keys)

    def training(self, **kwargs: Any) -> Self:
        kwargs = self._with_one_batch_size(kwargs)
        if isinstance(model := kwargs.get("model"), dict) and not model.keys() >= self.model.keys():
            kwargs["model"] = self._adopt_model_keys(model)  # `to_dict` gives all, with defaults
        for name in kwargs.keys() & self._declared:
            if (value := kwargs.pop(name)) is not NotProvided:
                in_parts = name == "replay_buffer_config" and isinstance(value, dict)
                setattr(self, name, self._given.get(name, {}) | value if in_parts else value)
        self._refuse_unknown(kwargs)
        return super().training(**kwargs)

    def evaluation(self, **kwargs: Any) -> Self:
        """RLlib sends every key that starts with `evaluation_` here, ours too."""
        theirs = inspect.signature(AlgorithmConfig.evaluation).parameters
        for name in (kwargs.keys() - theirs.keys()) & self._declared:
            setattr(self, name, kwargs.pop(name))
        return super().evaluation(**kwargs)

    def get_evaluation_config_object(self) -> Self | None:
        config = self.copy(copy_frozen=False)
        if isinstance(config.evaluation_config, dict):
            config.evaluation_config.pop("epsilon", None)  # the run applies it; RLlib has none
        if (config := AlgorithmConfig.get_evaluation_config_object(config)) is not None:
            config.rollout_fragment_length = self.rollout_fragment_length
            config.plan = self.plan
        return config

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=MethodModule, model_config=module_config(self))

    def get_default_learner_class(self) -> type[MethodLearner]:
        return MethodLearner

    def build_learner_connector(self, *spaces: Space, **kwargs: Any) -> None:
        """The trainer reads replay itself."""

    @property
    def _declared(self) -> Any:
        return settings_class(self.run).model_fields.keys()

    def _refuse_unknown(self, keys: dict[str, Any]) -> None:
        """RLlib would keep a misspelt key as a new attribute."""
        for key in keys.keys() - {*TUNES_KEYS, "class", "learner_class", *self._declared}:
            if not hasattr(self, attribute_for(self, key)):
                raise ValueError(f"{self.run} has no setting {key!r}{nearest(key, self._declared)}")

    def _adopt_model_keys(self, model: Any) -> dict[str, Any]:
        """Set our keys from RLlib's `model_config`, and return the rest of it."""
        if isinstance(model, DefaultModelConfig):  # it holds every key, given or not
            defaults = vars(DefaultModelConfig())
            given = {key: value for key, value in vars(model).items() if value != defaults[key]}
            model = given if model.conv_filters else given | {"fcnet_hiddens": model.fcnet_hiddens}
        if not isinstance(model, dict):
            raise ValueError(f"`model_config` should be a mapping, not {model!r}")
        for key in model.keys() & MODEL_KEYS.keys():
            setattr(self, MODEL_KEYS[key], model[key])
        return {key: value for key, value in model.items() if key not in MODEL_KEYS}

    def _with_one_batch_size(self, keys: dict[str, Any]) -> dict[str, Any]:
        """With one learner, RLlib's two batch sizes are one."""
        keys = dict(keys)
        if (size := keys.pop("train_batch_size_per_learner", None)) not in (None, NotProvided):
            if keys.get("train_batch_size", size) not in (size, NotProvided):
                message = f"`train_batch_size` gives way to `train_batch_size_per_learner`, {size}"
                warnings.warn(message, stacklevel=3)
            keys["train_batch_size"] = size
        return keys
