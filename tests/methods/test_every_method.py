import numpy as np
import pytest
import torch

from su_rllib.agent.acting import Explorer
from su_rllib.agent.games import play_games
from su_rllib.core.torsos import ImageTorso
from su_rllib.testing import check_method
from su_rllib.testing.checks import Checks
from tests.support import SMALL_IMAGE_NETWORK, VARIANTS, Loop, slow
from tests.users_classes import Normed

pytestmark = pytest.mark.parametrize("variant", VARIANTS)
PIXELS = {"env": "tests.toy_envs.NoisyPixels", "stack": 2}
SMALL_PIXELS = PIXELS | SMALL_IMAGE_NETWORK


@pytest.mark.parametrize(
    "keys", [{}, slow({"n_step": 2, "layer_norm": True})], ids=["plain", "spans"]
)
def test_it_learns_a_simple_task(variant, keys):
    loop = Loop(variant, "tests.toy_envs.Recall", lr=3e-3, **keys).run(40)
    rng = np.random.default_rng(0)
    greedy = Explorer(loop.method, rng, greedy=True, epsilon=0)
    assert play_games(loop.envs, greedy, 30, rng).returns == [1] * 30


def checks(variant, env="CartPole-v1", stack=None, **keys):
    run, own = VARIANTS[variant]
    return Checks(run, env, frame_stack=stack, **own | keys)


@pytest.mark.parametrize("keys", [{}, PIXELS, {"env": "tests.toy_envs.Recall"}])
def test_it_keeps_the_contract(variant, keys):
    checks(variant, **keys).keeps_the_contract()


def test_it_repeats_under_a_seed(variant):
    checks(variant).repeats_under_a_seed()


@pytest.mark.parametrize("keys", [slow(PIXELS), SMALL_PIXELS], ids=["nature", "small"])
def test_it_restores_to_the_same_state_and_goes_on_alike(variant, keys):
    checks(variant, **keys).restores_and_goes_on_alike()


@pytest.mark.parametrize("normalize", [False, True])
def test_runners_are_sent_all_that_acting_needs(variant, normalize):
    keys = {
        "normalize_observations": normalize,
        "num_steps_sampled_before_learning_starts": 20 * normalize,
    }
    checks(variant, **keys).sends_runners_all_that_acting_needs()


@pytest.mark.slow
def test_it_passes_the_public_checks_with_a_users_torso(variant):
    run, own = VARIANTS[variant]
    check_method(run, torso=Normed, torso_config={"width": 24}, **own)


def test_it_builds_the_network_that_the_keys_ask_for(variant):
    method = Loop(variant, **SMALL_PIXELS).run(1).method
    torsos = [module for module in method.modules() if isinstance(module, ImageTorso)]
    assert torsos
    for torso in torsos:
        assert [layer.out_channels for layer in torso.convolutions[::2]] == [4, 4]
        assert isinstance(torso.dense[1], torch.nn.LayerNorm | torch.nn.GroupNorm)
        assert torso.scaler.measured


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "bfloat16"), [(SMALL_PIXELS, False), (PIXELS, True)], ids=["small", "bfloat16"]
)
def test_sampling_and_loss_trace_as_one_static_graph(variant, keys, bfloat16):
    loop = Loop(variant, **keys).run(1).in_bfloat16(bfloat16)
    checks(variant).traces_as_one_static_graph(loop)
