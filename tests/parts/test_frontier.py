"""The `frontier` bonus, and the other keys of `su_explore`."""

import numpy as np
import pytest
import torch

from su_rllib import Task, load_agent
from su_rllib.agent.defaults import suited_defaults
from su_rllib.agent.inference.scoring import Scoring, ScoringOptions
from su_rllib.bonuses.frontier import DISCOUNT, REACH, Frontier
from su_rllib.bonuses.places import Places
from su_rllib.config.settings import keys_without_effect, settings_from
from su_rllib.core.torso_settings import TorsoSettings
from su_rllib.methods import METHODS, with_bonus
from tests.parts.test_counts import VIEWS, as_number, walk
from tests.support import Command, Loop, batch_of

STATES = Task((), "int64", num_actions=2, num_states=4)


def steps(*rows, **more):
    """Each row is s, a and s′, which is None at an ending."""
    before, actions, after = zip(*rows, strict=True)
    discounts = np.float32([each is not None for each in after])
    batch = batch_of(before, actions, 0 * discounts, discounts, [each or 0 for each in after])
    return batch._replace(**more)


def reach(bonus, *states):
    return bonus.reach[bonus.places(torch.tensor(states))]


def surveyed(seen):
    frame = seen.observations[0].numpy()
    states = {"num_states": 12, "first_state": 5} if frame.dtype == np.int64 else {}
    torch.manual_seed(0)
    (bonus := Frontier(Task(frame.shape, frame.dtype.name, 3, **states))).survey(seen, [seen])
    return bonus


def test_an_action_reaches_as_far_as_the_least_tried_one_beyond_it():
    bonus = Frontier(STATES)
    bonus.observe(steps((0, 0, None), (0, 1, 1), (1, 0, None), (1, 1, 2), (2, 0, None)))
    expected = [[1 / 4, DISCOUNT**2], [1 / 4, DISCOUNT], [1 / 4, 1]]
    torch.testing.assert_close(reach(bonus, 0, 1, 2), torch.tensor(expected))
    bonus.observe(steps(*[(0, 1, 1), (1, 1, 2), (2, 1, None)] * 2))
    expected = [[1 / 4, DISCOUNT / 4], [1 / 4, DISCOUNT / 4], [1 / 4, 1 / 9]]
    torch.testing.assert_close(reach(bonus, 0, 1, 2), torch.tensor(expected))


def test_one_slip_does_not_cut_a_way_and_an_illegal_action_is_none():
    bonus = Frontier(STATES)
    for outcome in (1, None, None):
        bonus.observe(steps((0, 0, outcome)))
    assert reach(bonus, 0)[0, 0].item() == pytest.approx(DISCOUNT)
    bonus.observe(steps((1, 0, None), legal=torch.tensor([[True, False]])))
    assert reach(bonus, 0)[0, 0].item() == pytest.approx(DISCOUNT / 4)


def test_the_map_counts_only_as_far_as_it_foresees():
    rng, weights = np.random.default_rng(0), []
    for outcomes in (2, 20):
        bonus = Frontier(Task((), "int64", num_actions=2, num_states=21))
        for _ in range(100):
            bonus.observe(
                steps(*((0, 0, 1 + each) for each in rng.integers(outcomes, size=100).tolist()))
            )
        weights.append(bonus.known_values(torch.tensor([0]))[0, 0].item())
    assert weights == pytest.approx([REACH * DISCOUNT, 0], abs=0.2)


def test_places_keep_their_numbers_and_those_past_the_capacity_share_the_last():
    places, frames = Places(entries=2, capacity=5), torch.tensor([[n, 0.0] for n in range(8)])
    places.add(frames[:3])
    early = places(frames).tolist()
    assert (sorted(early[:3]), early[3:]) == ([0, 1, 2], [5] * 5)
    places.add(frames)
    late = places(frames * torch.tensor([1, -1])).tolist()
    assert (late[:3], sorted(late[3:])) == (early[:3], [3, 4, 5, 5, 5])


def test_only_an_episodes_first_visit_is_paid():
    bonus, memo = Frontier(STATES), {}
    assert bonus.in_episode(steps((0, 0, 1), (1, 0, 0), (0, 0, 1)), memo).tolist() == [1, 0, 0]
    assert bonus.in_episode(steps((1, 1, 2), (2, 0, 1)), memo).tolist() == [1, 0]


@pytest.mark.parametrize("view", VIEWS)
def test_a_place_is_the_same_in_any_view_and_under_any_noise(view):
    bonus = surveyed(walk(view, 1000, rng := np.random.default_rng(0)))
    frames = torch.from_numpy(view(np.tile(np.arange(4), 5), rng))
    places = bonus.places(bonus._frames(frames)).view(5, 4)
    assert (bonus.recurs, len(places.unique()), len(places.unique(dim=0))) == (1, 4, 1)
    assert bonus.arrivals[places[0]].sum() == 1000


def test_frames_that_never_recur_are_only_counted():
    def drifting(places, rng):
        return as_number(places + np.arange(len(places)) / 1e3, rng)

    bonus = surveyed(seen := walk(drifting, 1000, np.random.default_rng(0)))
    new, untried = bonus.rarities(seen.observations)
    assert not bonus.recurs
    assert new.median() < 0.2
    assert torch.equal(bonus.known_values(seen.observations), untried)


@pytest.mark.parametrize("variant", ["SU", "DoubleDQN"])
def test_cautious_episodes_scale_down_their_bonus_and_their_sample_alike(variant):
    plain, mixed = (
        with_bonus.draw(
            Loop(variant, bonus="counts", cautious_share=share).method,
            4000,
            np.random.default_rng(0),
        )
        for share in (0, 0.25)
    )
    scales = (mixed[:, -1:] - plain[:, -1:]).exp()
    torch.testing.assert_close(mixed[:, :-1], scales * plain[:, :-1])
    shares = [(scales < limit).float().mean().item() for limit in (1.001, 0.999, 0.1, 0.001)]
    assert shares == pytest.approx([1, 0.25, 0.25 * 2 / 3, 0], abs=0.02)


@pytest.mark.parametrize("bonus", [None, "counts"])
def test_a_bonus_gives_any_method_something_to_redraw(bonus):
    keys = {"resample_interval": 8}
    idle = keys_without_effect("DoubleDQN", settings_from("DoubleDQN", keys | {"bonus": bonus}))
    assert idle.keys() == (set() if bonus else keys.keys())


@pytest.mark.parametrize("length", [1, 7])
def test_steps_in_a_row_that_pay_are_one_find_wherever_the_rounds_end(length):
    loop = Loop("SU", "CartPole-v1", bonus="counts", bonus_fades_after=5).run(70 // length, length)
    replay = loop.trainer.replay
    ended = replay.gather(torch.arange(replay.added), 1.0).discounts == 0
    envs = replay.added // 70
    assert loop.method.bonus_value.finds == envs + ended[:-envs].sum() > envs  # one an episode


@pytest.mark.parametrize("variant", ["SU", "DoubleDQN"])
def test_a_bonus_keeps_its_weight_and_loss_until_it_fades_with_the_finds(variant):
    loop = Loop(variant, bonus="counts", bonus_fades_after=100).run(3, length=50)
    method, feed, value = loop.method, loop.trainer.feed, loop.method.bonus_value
    batch = feed.for_the_loss(feed.gather(torch.arange(64)))
    noise = torch.zeros(with_bonus.noise_shape(method, 64))
    method.settings = method.settings.model_copy(update={"separate_targets": True})

    def weight_and_loss(finds):
        value.finds.fill_(finds)
        term = with_bonus.loss(method, batch, method, noise).terms[-1]
        return np.array([value.weight(torch.zeros(())).item(), term.mean().item()])

    shares = [weight_and_loss(finds) / weight_and_loss(0) for finds in (100, 400)]
    np.testing.assert_allclose(shares, [[1, 1], [1 / 4, 1 / 16]], rtol=1e-5)


@pytest.mark.parametrize("variant", ["SU", "DoubleDQN"])
@pytest.mark.parametrize("apart", [False, True])
def test_with_separate_targets_neither_value_depends_on_the_others(variant, apart):
    loop = Loop(variant, bonus="counts", separate_targets=apart, target_network_update_freq=0)
    method, feed = loop.run(3, length=50).method, loop.trainer.feed
    batch = feed.for_the_loss(feed.gather(torch.arange(64)))
    noise = torch.zeros(with_bonus.noise_shape(method, 64))

    method.bonus_value.head.weight.data *= -1  # so that it disagrees with Q

    def losses(weight):
        method.bonus_value.reward_scale.fill_(weight)
        return torch.stack(with_bonus.loss(method, batch, method, noise).terms)

    assert torch.equal(losses(2.0**-10), losses(2.0**10)) == apart


@pytest.mark.parametrize(
    ("shape", "flat"), [((20, 20), True), ((64, 64), True), ((84, 84), False), ((9, 9, 3), False)]
)
def test_a_small_grid_can_be_read_as_a_vector_with_a_vectors_defaults(shape, flat):
    task, keys = Task(shape, "uint8", 2, small_image=shape[0] < 36), {"flat_grid_size": 4096}
    assert TorsoSettings().convolves(task)
    assert TorsoSettings(**keys).convolves(task) != flat
    grid, vector = (
        suited_defaults(METHODS["SU"], each, 10_000, keys)
        for each in (task, Task((9,), "uint8", 2))
    )
    assert (grid == vector) == flat


@pytest.mark.slow
def test_su_explore_finds_and_keeps_a_treasure_that_chance_does_not(tmp_path):
    flags = ["--env", "su_rllib.envs.Bsuite", "--storage-path", tmp_path]
    flags += ["--config", "{seed: 1, env_config: {bsuite_id: deep_sea/3}}"]
    flags += ["--stop", "{timesteps_total: 24000}"]
    Command("example", "run", "su_explore", *flags, log=tmp_path / "log").finish()
    assert Scoring(load_agent(tmp_path), ScoringOptions(1)).play().returns == [pytest.approx(0.99)]
