"""Networks from a batch of observations to a batch of hidden vectors."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn

from su_rllib.core.task import Task

BLOCK = 4  # the first convolution's stride
SMALLEST_IMAGE = 36  # the Nature convolutions leave nothing of a smaller one


def xavier_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    return layer


def relu_layers(sizes: Sequence[int]) -> nn.Sequential:
    pairs = ((xavier_linear(*size), nn.ReLU(inplace=True)) for size in pairwise(sizes))
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


def is_image(task: Task) -> bool:
    sides = sorted(task.frame_shape)[-2:]
    return len(task.frame_shape) in (2, 3) and sides[0] >= SMALLEST_IMAGE


class Torso(nn.Module):
    size: int
    dense: nn.Sequential


class ImageTorso(Torso):
    """The convolutions of Mnih et al. (2015), then fully connected layers.

    The first (8×8, stride 4) is written as 2×2 over 4×4 pixel blocks. That is the same function,
    and its many channels suit both tensor cores and the CPU's kernels.
    """

    def __init__(self, task: Task, hiddens: Sequence[int]):
        super().__init__()
        shape = task.frame_shape
        self.colour_last = len(shape) == 3 and shape[2] < shape[0]
        self.height, self.width = shape[:2] if self.colour_last else shape[-2:]
        self.channels = math.prod(task.observation_shape) // (self.height * self.width)
        self.in_bytes = task.dtype == "uint8"
        self.use_bfloat16 = False

        first = nn.Conv2d(self.channels * BLOCK**2, 32, 2)
        second, third = nn.Conv2d(32, 64, 4, stride=2), nn.Conv2d(64, 64, 3)
        bound = math.sqrt(6 / ((self.channels + 32) * 8 * 8))  # Xavier, for the 8×8 form
        nn.init.uniform_(first.weight, -bound, bound)
        nn.init.xavier_uniform_(second.weight)
        nn.init.xavier_uniform_(third.weight)
        relu = nn.ReLU(inplace=True)
        self.convolutions = nn.Sequential(first, relu, second, relu, third, relu)
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

        rows, columns = ((side // BLOCK - 5) // 2 - 1 for side in (self.height, self.width))
        self.convolved_size = 64 * rows * columns
        self.dense = relu_layers([self.convolved_size, *hiddens])
        self.size = hiddens[-1]

    def forward(self, observations: Tensor) -> Tensor:
        return self.finish(self.convolve(observations))

    def convolve(self, observations: Tensor) -> Tensor:
        with self._precision(observations):
            blocks = self._blocks(observations)
            pixels = blocks.to(torch.get_default_dtype())
            pixels = pixels.mul_(1 / 255) if self.in_bytes else pixels
            return self.convolutions(pixels).permute(0, 2, 3, 1).flatten(1)

    def finish(self, convolved: Tensor) -> Tensor:
        with self._precision(convolved):
            return self.dense(convolved).to(torch.get_default_dtype())

    def _precision(self, inputs: Tensor) -> AbstractContextManager:
        if not self.use_bfloat16:
            return nullcontext()
        return torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False)

    def _blocks(self, observations: Tensor) -> Tensor:
        """[batch, channels × 16, height / 4, width / 4], laid out with channels last."""
        if self.colour_last:
            observations = observations.movedim(-1, -3)
        rows, columns = self.height // BLOCK, self.width // BLOCK
        images = observations[..., : rows * BLOCK, : columns * BLOCK]
        blocks = images.reshape(-1, self.channels, rows, BLOCK, columns, BLOCK)
        if blocks.dtype == torch.uint8 and not torch.compiler.is_compiling():
            # Moving four pixels as one word is several times faster in eager mode.
            words = blocks.contiguous().view(torch.int32).permute(0, 2, 4, 1, 3, 5)
            return words.flatten(3).contiguous().view(torch.uint8).permute(0, 3, 1, 2)
        return blocks.permute(0, 2, 4, 1, 3, 5).flatten(3).permute(0, 3, 1, 2)


class VectorTorso(Torso):
    def __init__(self, task: Task, hiddens: Sequence[int]):
        super().__init__()
        self.inputs = math.prod(task.observation_shape)
        self.scale = 1 / 255 if task.dtype == "uint8" else None
        self.dense = relu_layers([self.inputs, *hiddens])
        self.size = hiddens[-1]

    def forward(self, observations: Tensor) -> Tensor:
        vectors = observations.reshape(-1, self.inputs)
        return self.dense(vectors * self.scale if self.scale else vectors)


class StateTorso(Torso):
    """Layers on a one-hot state, with a table look-up in place of the first product."""

    def __init__(self, task: Task, hiddens: Sequence[int]):
        super().__init__()
        assert task.num_states is not None
        self.first_state = task.first_state
        self.table = nn.Embedding(task.num_states, hiddens[0])
        nn.init.xavier_uniform_(self.table.weight)
        bound = task.num_states**-0.5
        self.bias = nn.Parameter(torch.empty(hiddens[0]).uniform_(-bound, bound))
        self.dense = relu_layers(hiddens)
        self.size = hiddens[-1]

    def forward(self, observations: Tensor) -> Tensor:
        return self.dense((self.table(self.rows(observations)) + self.bias).relu_())

    def rows(self, observations: Tensor) -> Tensor:
        return observations - self.first_state if self.first_state else observations


def make_torso(task: Task, hiddens: Sequence[int] | None, image_hidden: int) -> Torso:
    """The torso that suits the task. `image_hidden` is the default width after convolutions."""
    if is_image(task):
        return ImageTorso(task, hiddens or [image_hidden])
    kind = VectorTorso if task.num_states is None else StateTorso
    return kind(task, hiddens or [128, 128])
