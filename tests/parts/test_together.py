"""Every method with every part."""

from itertools import product

import numpy as np
import pytest
import torch

from su_rllib import config_for, load_agent
from su_rllib.agent.checkpoint.trainer_state import load_trainer, save_trainer
from su_rllib.bonuses import BONUSES
from su_rllib.methods import METHODS
from su_rllib.testing.checks import Checks
from tests.agent.test_cuda import weights_after_a_restore
from tests.mock_cuda import CARD, mock_cuda
from tests.parts.test_masks import Careless
from tests.support import SMALL, VARIANTS, Loop, quickly, whole_state

EVERYTHING = "tests.parts.tasks.Everything"
PARTS = {"memory": "gru", "memory_size": 4, "max_seq_len": 2, "burn_in_len": 1, "n_step": 2}
PARTS |= {"hiddens": [8], "break_loops": True, "normalize_rewards": True, "training_intensity": 2}
RANKED = {"replay_buffer_config": {"prioritized_replay_alpha": 0.6, "capacity": 2000}}
MAIN = ("SU", "DoubleDQN", "Bootstrap+Prior", "BDQN", "UBE", "EzGreedy", "Noisy")
IN_TURN = [(variant, [*BONUSES][place % len(BONUSES)]) for place, variant in enumerate(MAIN)]


@pytest.fixture(autouse=True)
def small_map(monkeypatch):
    monkeypatch.setattr("su_rllib.bonuses.frontier.MOST_PLACES", 64)


@pytest.mark.parametrize(("variant", "bonus"), quickly(product(MAIN, BONUSES), IN_TURN))
def test_every_method_trains_resumes_and_is_evaluated_with_every_part(variant, bonus, tmp_path):
    assert {VARIANTS[each][0] for each in MAIN} == METHODS.keys()
    keys = PARTS | RANKED | {"bonus": bonus, "num_steps_sampled_before_learning_starts": 480}
    saved = Loop(variant, EVERYTHING, **keys).run(1, 120).run(2)
    resumed = Loop(variant, EVERYTHING, seed=9, update_mode="eager", **keys)
    save_trainer(saved.trainer, saved.blueprint, tmp_path, {}, replay=True)
    load_trainer(resumed.trainer, resumed.blueprint, tmp_path)
    saved.players.close()  # a resumed run starts new games
    for fragment in (saved.play(), saved.play()):
        saved.trainer.learn([fragment])
        resumed.trainer.learn([fragment])
    assert (saved.trainer.update.mode, saved.trainer.counters.updates) == ("captured", 10)
    assert whole_state(saved.trainer) == whole_state(resumed.trainer)
    assert resumed.trainer.take_metrics()["novelty_weight"] > 0
    assert resumed.evaluate()["env_runners"]["num_episodes"] == 10
    agent = load_agent(tmp_path)
    action, state = agent.act(np.ones(3), agent.initial_state(), [0, 1, 0, 0, 1])
    assert (action.tolist(), state[-1]) == ([1, 3], 6)


@pytest.mark.parametrize(("variant", "bonus"), quickly(IN_TURN, IN_TURN[2:3]))
def test_the_parts_keep_cudas_rules(variant, bonus, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("su_rllib.agent.update.BLOCK_BYTES", 1)
    keys = PARTS | {"bonus": bonus, "env": EVERYTHING, "training_intensity": 3}
    keys |= {"num_steps_sampled_before_learning_starts": 480}
    expected = weights_after_a_restore(variant, keys, tmp_path, alpha=0.6)
    with mock_cuda() as card:
        replay = ("cuda", "cpu")[MAIN.index(variant) // 4]
        found = weights_after_a_restore(variant, keys, tmp_path, CARD, replay, alpha=0.6)
    assert (card.replays, caplog.text) == (2 + 4 + 5, "")
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("variant", "bonus"), IN_TURN)
def test_the_update_is_one_static_graph_and_the_agent_exports(variant, bonus):
    run, own = VARIANTS[variant]
    checks = Checks(run, EVERYTHING, bonus=bonus, **own | PARTS | RANKED)
    checks.traces_as_one_static_graph()
    checks.sends_runners_all_that_acting_needs()
    checks.exports()


@pytest.mark.slow
def test_check_method_says_which_part_a_users_method_cannot_have():
    with pytest.warns(UserWarning, match="Careless cannot have a mask") as warned:
        Checks(Careless).works_with_the_parts()
    assert sum("cannot have" in str(each.message) for each in warned) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize(("run", "bonus"), [("SU", "counts"), ("EzGreedyDQN", "e3b")])
def test_remote_runners_play_with_every_part(run, bonus, tmp_path):
    keys = SMALL | PARTS | RANKED | {"bonus": bonus, "num_env_runners": 1, "env": EVERYTHING}
    algorithm = config_for(run).update_from_dict(keys | {"lr": 0.01, "max_seq_len": 3}).build_algo()
    for _ in range(3):
        result = algorithm.train()
    assert result["fault_tolerance"]["num_remote_worker_restarts"] == 0
    assert algorithm.trainer.replay.columns["memories"][200:400, :-2].any()
    agent, seen = load_agent(algorithm.save(tmp_path).checkpoint.path), np.ones(3, "f")
    info, state = {"action_mask": [1, 1, 0, 1, 0]}, algorithm.get_policy().get_initial_state()
    action, (after,), _ = algorithm.compute_single_action(seen, state, info=info, explore=False)
    expected = agent.act(seen, agent.initial_state(), info["action_mask"])
    np.testing.assert_allclose([*action, *after[-6:]], np.concatenate(expected), atol=1e-6)
    assert not state[0][-6:].any()
    algorithm.stop()
