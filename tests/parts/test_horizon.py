import pytest
import torch

from su_rllib.agent.capture import compiled
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer
from su_rllib.agent.settings import TrainingSettings
from tests.support import Loop, whole_state

MOVING = {"initial_gamma": 0.5, "gamma": 1, "initial_n_step": 3, "n_step": 1}


def test_it_moves_in_ten_stages_and_ends_exactly_at_the_usual_keys():
    settings = TrainingSettings(
        initial_gamma=0.9, gamma=0.99, initial_n_step=11, n_step=1, horizon_timesteps=1000
    )
    horizons = [settings.horizon_at(step) for step in range(2000)]
    assert len(set(horizons)) == 11
    assert set(horizons[:100]) == {(0.9, 11)}
    assert horizons[500] == pytest.approx((0.945, 6))
    assert set(horizons[1000:]) == {(0.99, 1)}


def test_either_key_moves_alone():
    assert TrainingSettings(initial_n_step=5).horizon_at(0) == (0.99, 5)
    assert TrainingSettings(initial_gamma=0).horizon_at(0) == (0, 1)


def test_updates_take_the_spans_of_the_runs_step_across_a_restore(tmp_path):
    def first_span(loop):
        spans = loop.run(1).trainer.feed.gather(torch.tensor([0])).spans
        return spans.rewards.item(), spans.discounts.item()

    keys = MOVING | {"env": "tests.toy_envs.Countdown", "horizon_timesteps": 800}
    first, second = Loop(**keys), Loop(**keys)
    assert first_span(first) == (1 + 2 / 2 + 3 / 4, 1 / 8)
    save_trainer(first.run(8).trainer, first.blueprint, tmp_path, {}, replay=True)
    load_trainer(second.trainer, second.blueprint, tmp_path)
    assert first_span(second) == (1 + 2 * 0.75, 0.75**2)
    assert first_span(second.run(9)) == (1, 1)


@pytest.mark.parametrize(
    ("variant", "part"), [("SU", {}), ("BDQN", {"memory": "gru"}), ("DoubleDQN", {"bonus": "rnd"})]
)
def test_once_it_has_moved_a_run_is_as_one_that_never_did(variant, part):
    keys = part | {"num_steps_sampled_before_learning_starts": 80, "n_step": 2}
    moved = Loop(variant, **keys, initial_gamma=0.5, initial_n_step=5, horizon_timesteps=80)
    assert whole_state(moved.run(5).trainer) == whole_state(Loop(variant, **keys).run(5).trainer)


@pytest.mark.slow
def test_a_compiled_loss_follows_it():
    loop = Loop(**MOVING, horizon_timesteps=120)
    update, inputs = loop.trainer.update, (torch.arange(32), torch.ones(32, 16))
    loss = compiled(update.loss, "eager")
    for _ in range(3):
        loop.run(1)
        torch.testing.assert_close(loss(*inputs), update.loss(*inputs))
