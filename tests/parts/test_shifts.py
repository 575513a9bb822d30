import numpy as np
import pytest
import torch

from su_rllib.agent.blueprint import build_method
from su_rllib.agent.shifts import with_random_shifts
from su_rllib.core.task import Task
from su_rllib.core.torso_settings import TorsoSettings
from su_rllib.core.torsos import ImageTorso
from su_rllib.methods.successor import SuccessorSettings

KEYS = {"conv_filters": [[4, 4, 4]], "random_shift": 2}
STACKED, COLOURED = Task((38, 41), "uint8", 2, stack=2), Task((38, 41, 3), "uint8", 2)


@pytest.mark.parametrize("task", [STACKED, COLOURED])
def test_an_update_sees_what_has_moved_against_the_mean_image_shifted_with_its_edge_repeated(task):
    torso = ImageTorso(task, [8], TorsoSettings(normalize_observations=True, **KEYS), 1)
    rng = np.random.default_rng(0)
    background = rng.integers(100, size=task.frame_shape)
    torso.scaler.adopt(torch.tensor(background), torch.ones(task.frame_shape))
    torso.shift.copy_(torch.tensor([2, -1]))
    sprites = rng.integers(100, size=(3, *task.observation_shape))
    rows, columns = task.side_axes
    moved = sprites.take([*range(2, 38), 37, 37], rows).take([0, *range(40)], columns)
    given, expected = (torch.tensor(background + each).byte() for each in (sprites, moved))
    assert torch.equal(torso.train()(given), torso.eval()(expected))
    assert not torch.equal(torso(given), torso(expected))


def test_every_shift_is_drawn_for_the_method_and_none_for_a_bonuss_prices():
    method = build_method("SU", STACKED, SuccessorSettings(bonus="rnd", **KEYS), 0)
    batches = with_random_shifts(iter(range(500)), 500, method, np.random.default_rng(0))
    seen = {tuple(method.network.torso.shift.tolist()) for _ in batches}
    assert seen == {(row, column) for row in range(-2, 3) for column in range(-2, 3)}
    pricing = [each for each in method.bonus_value.modules() if isinstance(each, ImageTorso)]
    assert {torso.shift for torso in pricing} == {None}


@pytest.mark.parametrize(
    ("task", "keys", "problem"),
    [
        (Task((4,), "float32", 2), {"random_shift": 1}, "needs images"),
        (STACKED, {"random_shift": 1, "torso": "mine.Net"}, "not a `torso`"),
        (STACKED, {"random_shift": 19}, "under half of the image's side, which is 38"),
    ],
)
def test_a_shift_that_cannot_work_is_refused(task, keys, problem):
    assert problem in SuccessorSettings(**keys).problems_with(task)["random_shift"]
