import numpy as np
import pytest
import torch

from su_rllib.agent.acting import Explorer
from su_rllib.agent.evaluation import play_games
from su_rllib.agent.saving import load_trainer, save_trainer
from su_rllib.agent.update import compiled
from tests.support import VARIANTS, Loop, whole_state

pytestmark = pytest.mark.parametrize("variant", VARIANTS)
PIXELS = {"env": "tests.toy_envs.NoisyPixels", "stack": 2}


def test_it_learns_a_simple_task(variant):
    loop = Loop(variant, "tests.toy_envs.Recall", lr=3e-3).run(40)
    rng = np.random.default_rng(0)
    greedy = Explorer(loop.method, rng, greedy=True, epsilon=0)
    assert play_games(loop.envs, greedy, 30, rng).returns == [1] * 30


def test_it_repeats_under_a_seed(variant):
    first, again, other = (whole_state(Loop(variant, seed=s).run(4).trainer) for s in (1, 1, 2))
    assert first == again
    assert first["observations"] != other["observations"]


def test_it_restores_to_the_same_state_and_goes_on_alike(variant, tmp_path):
    saved, restored = Loop(variant, **PIXELS).run(3), Loop(variant, seed=9, **PIXELS)
    save_trainer(saved.trainer, saved.blueprint, tmp_path, {}, replay=True)
    load_trainer(restored.trainer, restored.blueprint, tmp_path)
    assert whole_state(restored.trainer) == whole_state(saved.trainer)
    fragment = saved.play(25)
    for loop in (saved, restored):
        loop.trainer.learn([fragment])
    assert whole_state(restored.trainer) == whole_state(saved.trainer)


def test_runners_are_sent_all_that_acting_needs(variant):
    trained, fresh = Loop(variant).run(4), Loop(variant, seed=9).method
    fresh.load_state_dict(trained.method.acting_state(), strict=False)
    observations = torch.randn(8, 4, generator=torch.Generator().manual_seed(0))
    values = []
    for method in (trained.method, fresh):
        rng = np.random.default_rng(0)
        values.append(method.explore(observations, method.draw(8, rng), rng)[1])
    assert torch.equal(*values)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_sampling_and_loss_trace_as_one_static_graph(variant, bfloat16):
    loop, graphs = Loop(variant, **PIXELS).run(1).in_bfloat16(bfloat16), []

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
