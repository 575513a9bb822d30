"""The GPU's path, under a stand-in for CUDA. test_real_gpu.py needs a real one."""

import gc
import warnings
from types import SimpleNamespace

import pytest
import torch

from su_rllib.agent import update
from su_rllib.agent.capture import Captured
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer
from su_rllib.agent.gpus import has_bfloat16, why_unusable
from su_rllib.agent.update import Update, UpdateModeError
from tests.mock_cuda import CARD, Stream, mock_cuda
from tests.support import VARIANTS, Loop, program, whole_state

MINE = "tests.users_classes"
NEW_KEYS = {
    "n_step": 3,
    "lr": [[0, 1e-3], [700, 1e-5]],
    "layer_norm": True,
    "normalize_observations": True,
    "num_steps_sampled_before_learning_starts": 480,  # novelty's survey is at step 500
    "training_intensity": 3,
}
MOVING = {"initial_gamma": 0.5, "initial_n_step": 12, "horizon_timesteps": 600}
ANY_UNITS = {"normalize_rewards": True, "freeze_observation_statistics": False, "loss": "mse"}
PIXELS = {"env": "tests.toy_envs.NoisyPixels", "stack": 2, "conv_filters": [[4, 4, 4]]}
CASES = [
    *((variant, NEW_KEYS, "cuda") for variant in VARIANTS),
    ("SU-novelty", NEW_KEYS | PIXELS, "cpu"),
    ("SU-novelty", NEW_KEYS | {"env": "FrozenLake-v1", "normalize_observations": False}, "cuda"),
    ("SU", NEW_KEYS | {"torso": f"{MINE}.Flat", "feature_activation": "softplus"}, "cuda"),
    ("Bootstrap+Prior", NEW_KEYS | PIXELS | {"n_step": 1}, "cpu"),
    ("UBE", NEW_KEYS | PIXELS | {"n_step": 1}, "cuda"),
    ("SU", NEW_KEYS | PIXELS | {"random_shift": 2}, "cuda"),
    ("BDQN", NEW_KEYS, "cpu"),
    ("SU", NEW_KEYS | ANY_UNITS | {"env": "tests.unit_envs.Gamble"}, "cuda"),
    ("DoubleDQN", NEW_KEYS | ANY_UNITS | {"env": "tests.toy_envs.Noise"}, "cpu"),
]


def weights_after_a_restore(variant, keys, folder, device="cpu", replay="cpu", alpha=0):
    buffer = {"capacity": 999, "device": replay, "prioritized_replay_alpha": alpha}
    loop = Loop(variant, device=device, replay_buffer_config=buffer, **keys)
    loop.run(1, 120).run(2)
    save_trainer(loop.trainer, loop.blueprint, folder, {}, replay=True)
    load_trainer(loop.trainer, loop.blueprint, folder)
    metrics = loop.run(2).trainer.take_metrics()
    return {name: value.cpu() for name, value in loop.method.state_dict().items()}, metrics


@pytest.mark.parametrize(("variant", "keys", "replay"), CASES)
def test_a_captured_run_matches_the_cpus(variant, keys, replay, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(update, "BLOCK_BYTES", 1)  # so that a round has several
    expected = weights_after_a_restore(variant, keys, tmp_path)
    with mock_cuda() as card:
        found = weights_after_a_restore(variant, keys, tmp_path, CARD, replay)
    assert (card.replays, caplog.text, gc.isenabled()) == (2 + 4 + 5, "", True)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


def test_a_new_horizon_is_captured_anew(tmp_path):
    expected, _ = weights_after_a_restore("SU", NEW_KEYS | MOVING, tmp_path)
    with mock_cuda() as card:
        found, _ = weights_after_a_restore("SU", NEW_KEYS | MOVING, tmp_path, CARD, "cuda")
    assert card.replays == 11 - 3  # a stage begins, so three more updates run for real
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("replay", ["cuda", "cpu"])
def test_updates_wait_for_the_gpu_once_however_many_they_are(replay):
    with mock_cuda() as card:
        keys = {"replay_buffer_config": {"capacity": 99, "device": replay}, "lr": NEW_KEYS["lr"]}
        trainer = Loop(device=CARD, target_network_update_freq=10, **keys).run(1).trainer
        card.waits = 0
        trainer.train(8, steps=40)
    assert card.waits == 1


def test_every_capture_on_a_card_takes_the_same_stream(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    cards = [torch.device("cuda", number) for number in (100, 100, 101)]  # no real card's
    first, again, other = (Captured(print, card).stream for card in cards)
    assert first is again is not other


def test_the_stand_in_catches_a_rate_that_the_graph_bakes_in(tmp_path, monkeypatch):
    def set_rate(self, rate):
        self.optimizer.param_groups[0]["lr"] = torch.tensor(rate, device=self.device)

    expected = weights_after_a_restore("DoubleDQN", NEW_KEYS, tmp_path)
    monkeypatch.setattr(Update, "set_rate", set_rate)
    with mock_cuda():
        found = weights_after_a_restore("DoubleDQN", NEW_KEYS, tmp_path, CARD, "cuda")
    with pytest.raises(AssertionError, match="not close"):
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(2), "mixes cuda:1 and cpu"),
        (lambda x: x.sum().item(), "waits for the GPU"),
        (lambda x: x[x > 0], "waits for the GPU"),
        (lambda x: torch.ones(2).to(x.device, non_blocking=True), "waits for the GPU"),
        (lambda x: torch.ones(2, device="cuda"), "not the learner's"),
    ],
)
def test_the_stand_in_catches_planted_faults(fault, message):
    with mock_cuda():
        captured, values = Captured(fault, CARD), torch.ones(2, device=CARD)
        with pytest.raises((RuntimeError, AssertionError), match=message):
            [captured(values) for _ in range(4)]


def no_compiler(function):
    def fail(*_):
        raise RuntimeError("Failed to find C compiler.\nMany more lines")

    return fail


@pytest.mark.parametrize(
    ("run", "compiled", "mode", "cause"),
    [
        ("SU", no_compiler, "captured", "cannot be compiled (Failed to find C compiler.)"),
        (f"{MINE}.Item", no_compiler, "eager", "cannot be captured (aten._local_scalar_dense"),
    ],
)
def test_auto_takes_the_fastest_mode_that_works_and_says_why(run, compiled, mode, cause, caplog):
    expected = whole_state(Loop(run).run(2).trainer)
    with mock_cuda(compiled):
        loop = Loop(run, device=CARD)
        assert (loop.trainer.update.mode, len(caplog.records)) == (mode, 1)
        assert cause in caplog.text
        found = whole_state(loop.run(2).trainer)
        with pytest.raises(UpdateModeError, match=r"cannot be compiled.*update_mode: auto"):
            Loop(run, device=CARD, update_mode="compiled")
        assert Loop(run, device=CARD, update_mode="eager").trainer.update.mode == "eager"
    assert [found[key] == expected[key] for key in ("counters", "rng", "actions")] == [True] * 3


def test_a_disabled_compiler_is_found_out_at_the_start():
    disabled = torch._dynamo.config.patch(disable=True)  # as TORCH_COMPILE_DISABLE=1 does
    with disabled, pytest.raises(UpdateModeError, match="cannot be compiled"):
        Loop(update_mode="compiled")


@pytest.mark.slow
def test_a_cpu_can_compile_the_update_and_trains_alike():
    program("g++")
    torch.compiler.reset()
    loops = [Loop("DoubleDQN", update_mode=mode).run(3) for mode in ("compiled", "auto")]
    assert [loop.trainer.update.mode for loop in loops] == ["compiled", "captured"]
    torch.testing.assert_close(*(loop.method.state_dict() for loop in loops), atol=1e-4, rtol=0)


NVIDIA, AMD = ["sm_75", "sm_80", "sm_90a", "compute_120"], ["gfx906", "gfx90a", "gfx1100"]


@pytest.mark.parametrize(
    ("built", "card", "cause", "bfloat16"),
    [
        (NVIDIA, (7, 0, ""), "the card is compute capability 7.0", False),
        (NVIDIA, (7, 5, ""), None, False),
        (NVIDIA, (8, 7, ""), "compute capability 8.7", True),
        (["sm_87"], (8, 7, ""), None, True),
        (["sm_87"], (8, 9, ""), "compute capability 8.9", True),
        (NVIDIA, (8, 9, ""), None, True),
        (NVIDIA, (10, 0, ""), "compute capability 10.0", True),
        (NVIDIA, (13, 0, ""), None, True),
        (AMD, (9, 0, "gfx906:xnack-"), None, False),
        (AMD, (9, 0, "gfx90a:sramecc+"), None, True),
        (AMD, (10, 3, "gfx1031"), "the card is gfx1031", False),
    ],
)
def test_a_card_is_judged_by_what_torch_was_built_for(built, card, cause, bfloat16, monkeypatch):
    about = SimpleNamespace(name="card", major=card[0], minor=card[1], gcnArchName=card[2])
    monkeypatch.setattr(torch.version, "hip" if built is AMD else "cuda", "1.0")
    answers = {"is_available": True, "device_count": 1, "get_arch_list": built}
    for name, answer in (answers | {"get_device_properties": about}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    assert cause in why_unusable() if cause else why_unusable() is None
    assert has_bfloat16(CARD) == bfloat16


def test_an_old_driver_is_named_in_torchs_own_words(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: warnings.warn("too old", stacklevel=1))
    assert why_unusable() == "too old"
