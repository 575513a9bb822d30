"""Runners that die, stall or raise, on real Ray processes."""

import ctypes
import os
import signal
import time

import psutil
import pytest
import ray
import torch
from ray._private.internal_api import get_memory_info_reply, get_state_from_address

from su_rllib.core.transitions import NonFiniteError
from su_rllib.rllib.rounds import RunnersLostError
from tests.rllib.building import built

pytestmark = pytest.mark.usefixtures("local_ray")
FAULTY = "tests.toy_envs.Faulty"


def pid_of(slot):
    return ray.get(slot.handle.apply.remote(lambda _: os.getpid()))


@pytest.mark.slow
@pytest.mark.alone
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_runner_is_replaced_while_the_learner_goes_on(blow):
    options = {"num_env_runners": 2, "sample_timeout_s": 4, "training_intensity": 1}
    with built(replay_buffer_config={"capacity": 10**6}, **options) as algorithm:
        algorithm.train()
        victim, trainer = algorithm.rounds.slots[0], algorithm.trainer
        pid, old_stream = pid_of(victim), victim.stream
        os.kill(pid, blow)
        short_handed, deadline = [], time.monotonic() + 200
        while victim.stream in (None, old_stream) and time.monotonic() < deadline:
            result = algorithm.train()
            if result["fault_tolerance"]["num_healthy_workers"] == 1:
                short_handed.append(result["num_updates_lifetime"])
        assert short_handed[-1] > short_handed[0]
        weights = {k: v.clone() for k, v in trainer.method.acting_state().items()}
        algorithm.training_step()
        theirs = ray.get(
            victim.handle.apply.remote(lambda runner: runner.module.method.state_dict())
        )
        assert all(torch.equal(theirs[name], value) for name, value in weights.items())
        assert pid_of(victim) != pid
        assert not psutil.pid_exists(pid)
        assert victim.stream == 2
        result = algorithm.train()

    assert result["fault_tolerance"] == {"num_healthy_workers": 2, "num_remote_worker_restarts": 1}
    assert result["num_updates_lifetime"] == (result["timesteps_total"] - 100) // 32
    # In CartPole x′ = x + 0.02·v, which a transition across the break would not obey.
    steps = trainer.fetch(torch.arange(len(trainer.replay)))
    predicted = steps.observations[:, 0] + 0.02 * steps.observations[:, 1]
    torch.testing.assert_close(steps.next_observations[:, 0], predicted)


@pytest.mark.slow
def test_training_goes_on_after_every_runner_is_lost_unless_they_stay_lost():
    with built(num_env_runners=2) as algorithm:
        before = algorithm.train()["timesteps_total"]
        for pid in [pid_of(slot) for slot in algorithm.rounds.slots]:
            os.kill(pid, signal.SIGKILL)
        while (result := algorithm.train())["fault_tolerance"] != {
            "num_healthy_workers": 2,
            "num_remote_worker_restarts": 2,
        }:
            assert result["timesteps_total"] < 10**6
        assert result["timesteps_total"] > before
        assert result["num_updates_lifetime"] == (result["timesteps_total"] - 100) // 4
        for slot in algorithm.rounds.slots:
            ray.kill(slot.handle)
        with pytest.raises(RunnersLostError, match="could not be restarted"):
            [algorithm.train() for _ in range(10)]


def test_an_environment_that_raises_now_and_then_is_rebuilt_and_counted():
    with built(env=FAULTY, env_config={"fault": "raise", "after": 30}) as algorithm:
        results = [algorithm.train() for _ in range(2)]
        assert results[-1]["fault_tolerance"]["num_remote_worker_restarts"] >= 1
        with pytest.raises(RuntimeError, match="joystick"):  # but not for ever
            [algorithm.train() for _ in range(10)]


@pytest.mark.parametrize("fault", ["reward", "observation", "loss"])
def test_non_finite_values_stop_the_run_and_are_named(fault):
    with built(env=FAULTY, env_config={"fault": fault, "after": 15}) as algorithm:
        with pytest.raises(NonFiniteError, match=f"{fault} .*NaN or infinite"):
            algorithm.train()
        assert algorithm.trainer.method.posterior.gram.isfinite().all()


@pytest.mark.slow
def test_memory_is_flat_with_a_slow_learner_and_after_the_ring_wraps():
    def private_bytes(_):
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would come and go by tens of MB
        size = psutil.Process().memory_info()
        return size.rss - size.shared

    options = {"num_env_runners": 2, "rollout_fragment_length": 50, "training_intensity": 0.04}
    options |= {"env_config": {"shape": (84, 84), "ending": 0.01}, "frame_stack": 4}
    options |= {"min_sample_timesteps_per_iteration": 4000, "sampling": "prior"}
    with built(env="tests.toy_envs.Noise", **options) as algorithm:
        learn = algorithm.trainer.learn

        def learn_ten_times_slower(fragments):
            start = time.perf_counter()
            learn(fragments)
            time.sleep(9 * (time.perf_counter() - start))

        algorithm.trainer.learn = learn_ten_times_slower
        private, stored = [], []
        for _ in range(10):  # each wraps the ring twice, and ships 28 MB
            algorithm.train()
            sizes = algorithm.env_runner_group.foreach_env_runner(private_bytes)
            assert len(sizes) == 3
            private.append(sum(sizes))
            address = ray.get_runtime_context().gcs_address
            stored.append(get_memory_info_reply(get_state_from_address(address)).store_stats)
    assert max(private[3:]) - private[2] < 50e6
    assert max(each.object_store_bytes_used for each in stored) < 25e6
    assert stored[-1].spilled_bytes_total == 0
