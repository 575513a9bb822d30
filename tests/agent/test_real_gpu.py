"""What the stand-in cannot show: that real kernels and the real compiler learn as a CPU does."""

import pytest
import torch

from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer
from tests.agent.test_cuda import CASES, MOVING, NEW_KEYS
from tests.parts.test_together import EVERYTHING, IN_TURN, PARTS
from tests.support import VARIANTS, Loop

RUNS = [
    *((variant, keys, {"device": replay}) for variant, keys, replay in CASES),
    ("SU", NEW_KEYS | MOVING, {}),
    *(
        (
            variant,
            NEW_KEYS | PARTS | {"bonus": bonus, "env": EVERYTHING},
            {"prioritized_replay_alpha": 0.6, "device": ("cuda", "cpu")[place % 2]},
        )
        for place, (variant, bonus) in enumerate(IN_TURN)
    ),
]


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    """Rounding would hide a small fault."""
    torch.compiler.reset()
    torch.set_float32_matmul_precision("highest")
    monkeypatch.setattr(torch, "set_float32_matmul_precision", lambda _: None)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr("su_rllib.agent.devices.has_bfloat16", lambda _: False)


def weights(loop):
    return torch.cat([each.detach().cpu().flatten() for each in loop.method.parameters()])


@pytest.mark.gpu
@pytest.mark.parametrize(("variant", "keys", "replay"), RUNS)
def test_a_compiled_run_matches_the_cpus_across_a_restore(variant, keys, replay, tmp_path):
    keys, replay = keys | {"adam_epsilon": 1e-2}, replay | {"capacity": 999}
    cpu = Loop(variant, replay_buffer_config=replay | {"device": "cpu"}, **keys)
    gpu = Loop(variant, device="cuda", update_mode="compiled", replay_buffer_config=replay, **keys)
    start = weights(cpu)
    for lengths in ((120, 10, 10), (10, 10)):
        for fragment in map(cpu.play, lengths):
            for loop in (cpu, gpu):
                loop.trainer.learn([fragment])
        for loop in (cpu, gpu):
            save_trainer(loop.trainer, loop.blueprint, tmp_path, {}, replay=True)
            load_trainer(loop.trainer, loop.blueprint, tmp_path)
    assert (weights(gpu) - weights(cpu)).norm() < 0.02 * (weights(cpu) - start).norm()


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["cuda", "cpu"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_modes_agree_on_images(variant, place, monkeypatch):
    # With ReLUs, changing the first weights by a millionth can change these updates by 9%.
    monkeypatch.setattr(torch.nn, "ReLU", torch.nn.SiLU)
    replay = {"capacity": 2000, "device": place}
    keys = {"replay_buffer_config": replay, "adam_epsilon": 1e-2, "stack": 2}
    eager, *faster = loops = [
        Loop(variant, "tests.toy_envs.NoisyPixels", device="cuda", update_mode=mode, **keys)
        for mode in ("eager", "captured", "compiled")
    ]
    start = weights(eager)
    for _ in range(3):
        fragment = eager.play()
        for loop in loops:
            loop.trainer.learn([fragment])
    for loop in faster:
        assert (weights(loop) - weights(eager)).norm() < 0.02 * (weights(eager) - start).norm()
