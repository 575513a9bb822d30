import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from su_rllib.core.ensemble import Ensemble, bootstrap_masks
from su_rllib.core.images import NATURE, ImageShape, multiply_adds, pixels_read
from su_rllib.core.scaling import Normalizer, mean_and_variance
from su_rllib.core.targets import segment_returns
from su_rllib.core.task import Task
from su_rllib.core.torso_settings import TorsoSettings
from su_rllib.core.torsos import make_torso
from su_rllib.core.torsos.base import norm_layer


@pytest.mark.parametrize(
    ("frame", "stack", "to_channels"),
    [
        ((84, 84), 4, lambda x: x),
        ((50, 41, 3), 1, lambda x: x.permute(0, 3, 1, 2)),
        ((3, 40, 40), 2, lambda x: x.flatten(1, 2)),
        ((36, 36), 1, lambda x: x[:, None]),
    ],
)
def test_blocks_give_the_nature_convolution(frame, stack, to_channels):
    torch.manual_seed(0)
    task = Task(frame, "uint8", 2, stack)
    torso, images = make_torso(task, None, 8), torch.randint(256, (2, *task.observation_shape))
    first = torso.convolutions[0]
    pixels = to_channels(images) / 255
    height, width = pixels.shape[2:]
    pixels = F.pad(pixels, (0, (36 - width) % 8, 0, (36 - height) % 8), "replicate")
    plain = F.conv2d(pixels, F.pixel_shuffle(first.weight, 4), first.bias, 4)
    expected = torso.convolutions[1:](plain).permute(0, 2, 3, 1).flatten(1)
    torch.testing.assert_close(torso.convolve(images.byte()), expected)
    assert expected.shape[1] == torso.convolved_size


@pytest.mark.parametrize("seed", range(30))
def test_every_pixel_reaches_the_network(seed):
    rng = np.random.default_rng(seed)
    strides = rng.integers(1, 4, (rng.integers(1, 3), 2))
    filters = [[2, (s + rng.integers(0, 4, 2)).tolist(), s.tolist()] for s in strides]
    settings = TorsoSettings(conv_filters=filters if seed % 3 else None)
    sides = (pixels_read(settings.filters) + rng.integers(0, 12, 2)).tolist()
    task = Task((*sides, 1) if seed % 2 and sides[0] > 1 else tuple(sides), "float32", 2, stack=2)
    torso = make_torso(task, None, 8, settings)
    for parameter in torso.parameters():
        torch.nn.init.constant_(parameter, 0.1)  # no ReLU is off
    images = torch.ones(1, *task.observation_shape, requires_grad=True)
    torso(images).sum().backward()
    assert images.grad.all()


@pytest.mark.parametrize(("kernel", "stride"), [(3, 3), (5, 2), (6, 4), ((4, 3), (2, 3)), (3, 1)])
def test_any_first_convolution_is_the_one_asked_for(kernel, stride):
    settings = TorsoSettings(conv_filters=[[1, kernel, stride]])
    ((_, kernel, stride),) = settings.filters
    sides = pixels_read(settings.filters, (3, 4))
    torso = make_torso(Task(sides, "float32", 2, stack=2), None, 8, settings)
    torso.convolutions[1] = torch.nn.Identity()
    images = torch.randn(1, 2, *sides, generator=torch.Generator().manual_seed(0))
    (reads,) = torch.autograd.grad(torso.convolve(images.requires_grad_())[0, 0], images)
    assert reads.count_nonzero() == 2 * kernel[0] * kernel[1]
    weight = reads[..., : kernel[0], : kernel[1]]
    expected = F.conv2d(images, weight, torso.convolutions[0].bias, stride)
    torch.testing.assert_close(torso.convolve(images), expected.flatten(1))


@pytest.mark.parametrize(
    "task", [Task((3,), "float32", 2), Task((36, 36), "uint8", 2), Task((), "int64", 2, 1, 5)]
)
def test_layer_norm_comes_before_each_relu(task):
    torch.manual_seed(0)
    torso = make_torso(task, [64, 64], 0, TorsoSettings(layer_norm=True))
    inputs = torch.randint(5, (7, *task.observation_shape)).to(getattr(torch, task.dtype))
    with torch.no_grad():
        for name, parameter in torso.named_parameters():
            parameter *= 100 if parameter.dim() > 1 or name == "bias" else 1
    assert sum(isinstance(module, torch.nn.LayerNorm) for module in torso.modules()) == 2
    assert (torso(inputs).square().mean(1) - 0.5).abs().max() < 0.25  # half of a unit variance


def test_multiply_adds_are_as_torch_counts_them():
    task = Task((42, 50), "uint8", 2, stack=4)
    with FlopCounterMode(display=False) as counter:
        make_torso(task, [32, 8], 0)(torch.zeros(1, 4, 42, 50, dtype=torch.uint8))
    assert counter.get_total_flops() == 2 * multiply_adds(ImageShape.of(task), NATURE, [32, 8])


def test_a_normaliser_worked_by_hand():
    batches = [torch.tensor([[1e6, 0.1, 0], [1e6 + 2, 0.1, 0]]), torch.tensor([[1e6 + 4, 0.1, 3]])]
    normalizer = Normalizer(Task((3,), "float32", 2))
    normalizer.adopt(*mean_and_variance(batches))
    inputs = torch.tensor([[1e6 + 4, 2.1, 0]])
    expected = torch.tensor([[2 / (8 / 3) ** 0.5, 2, -1 / 2**0.5]])  # a constant keeps its scale
    torch.testing.assert_close(normalizer(inputs), expected)
    assert inputs[0, 0] == 1e6 + 4


def test_members_are_normalised_as_by_the_group_norm_whose_weights_they_load():
    torch.manual_seed(0)
    plain, ours, hidden = torch.nn.GroupNorm(3, 12), norm_layer(12, 3), torch.randn(5, 12)
    ours.load_state_dict({name: w.data.normal_() for name, w in plain.named_parameters()})
    torch.testing.assert_close(ours(hidden), plain(hidden))


@pytest.mark.parametrize("layer_norm", [False, True])
def test_members_share_no_weights_on_vectors(layer_norm):
    torch.manual_seed(0)
    ensemble = Ensemble(Task((3,), "float32", 2), [8, 8], 4, TorsoSettings(layer_norm=layer_norm))
    ensemble(torch.randn(5, 3))[:, :, 1].sum().backward()
    for parameter in ensemble.parameters():
        assert parameter.grad.reshape(4, -1).any(1).tolist() == [False, True, False, False]


def test_masks_are_independent_coins_that_a_transition_keeps():
    torch.manual_seed(0)
    ids, salts = torch.arange(40_000), torch.randint(2**31, (6,))
    masks = bootstrap_masks(ids, salts, 0.75)
    assert torch.equal(masks[[7, 3]], bootstrap_masks(torch.tensor([7, 3]), salts, 0.75))
    assert (masks.float().mean(0) - 0.75).abs().max() < 0.01
    with_next = torch.cat([masks[:-1], masks[1:]], 1).float()
    assert (with_next.T.corrcoef() - torch.eye(12)).abs().max() < 0.03


@pytest.mark.parametrize(
    ("length", "expected"), [(1, [6, 12, 19, 28]), (2, [7, 12, 18, 28]), (3, [7, 12, 19, 28])]
)
def test_segment_returns_worked_by_hand(length, expected):
    rewards, bootstraps = torch.tensor([[1.0, 2, 4, 8], [10, 20, 30, 40]])[..., None]
    ends = torch.tensor([False, True, False, False])[:, None]
    returns = segment_returns(rewards, torch.full((4, 1), 0.5), bootstraps, ends, length)
    assert returns[:, 0].tolist() == expected
