import pytest
import torch

from su_rllib.agent.tape import Taped
from su_rllib.agent.update import UpdateModeError
from tests.agent.test_cuda import ANY_UNITS, MOVING, NEW_KEYS, PIXELS
from tests.support import VARIANTS, Loop, whole_state

CASES = [
    *(
        (variant, NEW_KEYS | ANY_UNITS if "BDQN" not in variant else NEW_KEYS)
        for variant in VARIANTS
    ),
    ("SU", {"env": "FrozenLake-v1", "hiddens": [], "grad_clip": None}),
    ("SU-novelty", {"env": "FrozenLake-v1", "successor_table": True}),
    ("Bootstrap+Prior", {"env": "FrozenLake-v1", "target_network_update_freq": 0}),
    ("SU", NEW_KEYS | PIXELS | {"layer_norm": False, "random_shift": 2}),
    ("SU", NEW_KEYS | {"torso": "tests.users_classes.Flat"}),
    ("SU", NEW_KEYS | MOVING),
]


@pytest.mark.parametrize(("variant", "keys"), CASES)
def test_a_taped_run_has_the_bits_of_an_eager_one(variant, keys):
    taped, eager = (
        Loop(variant, update_mode=mode, **keys).run(1, 130).run(3).trainer
        for mode in ("captured", "eager")
    )
    assert taped.update._step.kernels
    assert whole_state(taped) == whole_state(eager)
    torch.testing.assert_close(
        taped.take_metrics(), eager.take_metrics(), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize(
    ("keys", "mode"),
    [
        ({}, "captured"),
        (PIXELS, "eager"),
        ({"torso": "tests.users_classes.Flat"}, "eager"),
        ({"variant": "tests.users_classes.Wider"}, "eager"),
    ],
)
def test_only_our_own_small_networks_are_taped_unasked(keys, mode):
    assert Loop(**keys).trainer.update.mode == mode


def test_a_loss_that_reads_a_value_is_refused():
    with pytest.raises(UpdateModeError, match="reads a tensor's value"):
        Loop("tests.users_classes.Item", update_mode="captured")


def test_a_tape_redoes_what_is_written_in_place_reshaped_in_place_or_random():
    def function(values):
        counted = torch.zeros(3).add_(values).unsqueeze_(0)
        out.copy_(counted[0] + torch.ones(3) + torch.rand(3))

    out, taped, seen = torch.zeros(3), Taped(function), []
    for way in (function, taped):
        torch.manual_seed(0)
        seen.append([way(torch.full((3,), float(n))) or out.tolist() for n in range(4)])
    assert seen[0] == seen[1]
