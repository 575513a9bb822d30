import dataclasses

import numpy as np
import pytest
import torch

from su_rllib.agent.acting import Explorer
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer
from su_rllib.agent.games import play_games
from su_rllib.agent.update import compiled
from su_rllib.core.torsos import ImageTorso
from tests.support import SMALL_IMAGE_NETWORK, VARIANTS, Loop, whole_state

pytestmark = pytest.mark.parametrize("variant", VARIANTS)
PIXELS = {"env": "tests.toy_envs.NoisyPixels", "stack": 2}
SMALL_PIXELS = PIXELS | SMALL_IMAGE_NETWORK


@pytest.mark.parametrize("keys", [{}, {"n_step": 2, "layer_norm": True}], ids=["plain", "spans"])
def test_it_learns_a_simple_task(variant, keys):
    loop = Loop(variant, "tests.toy_envs.Recall", lr=3e-3, **keys).run(40)
    rng = np.random.default_rng(0)
    greedy = Explorer(loop.method, rng, greedy=True, epsilon=0)
    assert play_games(loop.envs, greedy, 30, rng).returns == [1] * 30


def test_it_repeats_under_a_seed(variant):
    first, again, other = (whole_state(Loop(variant, seed=s).run(4).trainer) for s in (1, 1, 2))
    assert first == again
    assert first["observations"] != other["observations"]


@pytest.mark.parametrize("keys", [PIXELS, SMALL_PIXELS], ids=["nature", "small"])
def test_it_restores_to_the_same_state_and_goes_on_alike(variant, keys, tmp_path):
    saved, restored = Loop(variant, **keys).run(3), Loop(variant, seed=9, **keys)
    save_trainer(saved.trainer, saved.blueprint, tmp_path, {}, replay=True)
    load_trainer(restored.trainer, restored.blueprint, tmp_path)
    assert whole_state(restored.trainer) == whole_state(saved.trainer)
    fragment = saved.play(25)
    if "n_step" in keys:  # only `saved` could join spans to it; a real restore starts a new stream
        fragment = dataclasses.replace(fragment, stream=1)
    for loop in (saved, restored):
        loop.trainer.learn([fragment])
    assert whole_state(restored.trainer) == whole_state(saved.trainer)


@pytest.mark.parametrize("normalize", [False, True])
def test_runners_are_sent_all_that_acting_needs(variant, normalize):
    keys = {
        "normalize_observations": normalize,
        "num_steps_sampled_before_learning_starts": 20 * normalize,
    }
    trained, fresh = Loop(variant, **keys).run(4), Loop(variant, seed=9, **keys).method
    fresh.load_state_dict(trained.method.acting_state(), strict=False)
    observations = torch.randn(8, 4, generator=torch.Generator().manual_seed(0))
    values = []
    for method in (trained.method, fresh):
        rng = np.random.default_rng(0)
        values.append(method.explore(observations, method.draw(8, rng), rng)[1])
    assert torch.equal(*values)


def test_it_builds_the_network_that_the_keys_ask_for(variant):
    method = Loop(variant, **SMALL_PIXELS).run(1).method
    torsos = [module for module in method.modules() if isinstance(module, ImageTorso)]
    assert torsos
    for torso in torsos:
        assert [layer.out_channels for layer in torso.convolutions[::2]] == [4, 4]
        assert isinstance(torso.dense[1], torch.nn.LayerNorm | torch.nn.GroupNorm)
        assert torso.scaler.measured


@pytest.mark.parametrize(
    ("keys", "bfloat16"), [(SMALL_PIXELS, False), (PIXELS, True)], ids=["small", "bfloat16"]
)
def test_sampling_and_loss_trace_as_one_static_graph(variant, keys, bfloat16):
    loop, graphs = Loop(variant, **keys).run(1).in_bfloat16(bfloat16), []

    def record(graph, inputs):
        graphs.append(graph)
        assert all(type(side) is int for value in inputs for side in value.shape)
        return graph.forward

    torch.compiler.reset()
    trainer = loop.trainer
    traced = compiled(trainer.update.sampled_loss, record)
    for _ in range(2):
        ids, noise = (
            trainer.replay.draw_ids(trainer.rng, 32),
            torch.ones(32, loop.method.noise_size),
        )
        torch.testing.assert_close(traced(ids, noise), trainer.update.sampled_loss(ids, noise))
        loop.run(2)  # replay grows and the target changes, with no second trace
    assert len(graphs) == 1
    calls = " ".join(str(node.target) for node in graphs[0].graph.nodes)
    assert not any(waits in calls for waits in (" item ", "nonzero", "local_scalar"))
