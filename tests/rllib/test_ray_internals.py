"""Each test fails when Ray changes a private part that we lean on."""

import inspect
import logging
import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
from ray import tune
from ray._private.node import Node
from ray._private.ray_logging import global_worker_stdstream_dispatcher as dispatcher
from ray._private.worker import Worker
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.core.learner import Learner
from ray.rllib.core.rl_module import RLModule
from ray.rllib.policy import Policy
from ray.train._internal.storage import StorageContext
from ray.tune.experiment import Trial

from su_rllib import SU, ray_internals
from su_rllib.rllib.module import MethodLearner
from tests.rllib.building import built

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.mark.parametrize(
    ("owner", "members"),
    [
        (tune.Trainable, "self._storage self._last_result self._iteration self._time_total"),
        (Algorithm, "_create_local_replay_buffer_if_necessary("),
        (Algorithm, "_make_on_env_runners_recreated_callbacks("),
        (AlgorithmConfig, "self._model_config self._train_batch_size_per_learner"),
        (tune.run, "air_usage.tag_callbacks("),
        (Policy, "_create_exploration("),
        (Node, "self.start_monitor( self.start_api_server( self.kill_all_processes("),
        (Node, "ray._private.utils.set_sigterm_handler("),
        (Worker, "ray._private.utils.set_sigterm_handler("),
    ],
)
def test_members_that_we_inherit_override_or_patch_are_still_there(owner, members):
    source = inspect.getsource(owner)
    assert [member for member in members.split() if member not in source] == []


def test_the_registry_gives_back_what_was_registered():
    assert ray_internals.registered_env("only-here") is None
    assert not ray_internals.is_registered_trainable("OnlyHere")
    tune.register_env("only-here", lambda keys: keys["answer"])
    tune.register_trainable("OnlyHere", SU)
    assert ray_internals.registered_env("only-here")({"answer": 3}) == 3
    assert ray_internals.is_registered_trainable("OnlyHere")


def test_a_flag_reaches_every_process_of_the_job():
    ask = ray.remote(ray_internals.job_flag).remote
    assert not ray.get(ask("raised"))
    ray_internals.set_job_flag("raised")
    assert ray.get(ask("raised"))


def test_the_configs_attributes_are_read_off_its_source():
    real = {name for name in dir(AlgorithmConfig()) if not name.startswith("_")}
    assert real - ray_internals.config_attributes() <= {
        "DEFAULT_AGENT_TO_MODULE_MAPPING_FN",
        "DEFAULT_POLICY_MAPPING_FN",
    }
    assert not ray_internals.config_attributes() & {"scale", "temperature", "bonus"}


def test_keys_with_other_attributes():
    keys = ("lambda", "framework", "lr")
    names = [ray_internals.attribute_for(AlgorithmConfig(), key) for key in keys]
    assert names == ["lambda_", "framework_str", "lr"]


def test_an_algorithms_learner_runners_and_save_result(tmp_path):
    with built(num_env_runners=1) as algorithm:
        learner = ray_internals.local_learner(algorithm)
        assert isinstance(learner, Learner)
        assert type(learner) is MethodLearner
        ours = ray_internals.save_result(None, {})
        assert type(algorithm.save(tmp_path)) is type(ours)
        assert isinstance(ours, ray_internals.SaveResult)
        assert not isinstance(tune.Checkpoint(tmp_path), ray_internals.SaveResult)
        (runner,) = ray_internals.runner_handles(algorithm.env_runner_group).values()
        assert ray.get(runner.ping.remote()) == "pong"
        ray_internals.kill_runners(algorithm.env_runner_group)
        assert ray_internals.runner_handles(algorithm.env_runner_group) == {}
        with pytest.raises(ray.exceptions.RayActorError):  # a kill takes a moment to arrive
            ray.get(runner.apply.remote(lambda _: time.sleep(60)))


def test_a_trials_checkpoints(tmp_path):
    storage = StorageContext(str(tmp_path), "experiment", trial_dir_name="trial")
    paths = [Path(ray_internals.next_checkpoint_path(storage, {})) for _ in range(2)]
    assert paths == [tmp_path / f"experiment/trial/checkpoint_00000{n}" for n in (0, 1)]
    trial, start = Trial("unknown", stub=True), tune.Checkpoint(tmp_path)
    ray_internals.start_trial_from(trial, ray_internals.save_result(start, {}))
    assert trial.latest_checkpoint_result.checkpoint is start


def test_the_silenced_messages_are_still_rays_words():
    assert ray_internals.FALSE_DEPRECATION in inspect.getsource(RLModule.__init__)
    source = re.sub(r'"\n +"', "", inspect.getsource(AlgorithmConfig))  # joins wrapped strings
    assert ray_internals.NEW_STACK_ANNOUNCEMENT in source
    assert ray_internals.OBJECT_STORE_WARNING.encode() in Path(ray._raylet.__file__).read_bytes()


def test_the_driver_prints_every_line_but_the_false_warning(monkeypatch):
    printed = []
    assert "ray_print_logs" in dict(dispatcher.handlers)
    monkeypatch.setattr(dispatcher, "handlers", [("ray_print_logs", printed.append)])
    monkeypatch.setattr(ray_internals, "logging", SimpleNamespace(**vars(logging)))
    ray_internals.logging.getLogger = logging.Logger  # throwaway ones, so other tests' stay loud
    ray_internals.quiet_driver()
    dispatcher.emit({"lines": ["mine", f"has {ray_internals.OBJECT_STORE_WARNING} store"]})
    assert {"lines": ["mine"]} in printed
