"""Networks from a batch of observations to a batch of hidden vectors."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from su_rllib.core.images import ImageShape, outputs_covering, pixels_read
from su_rllib.core.scaling import Normalizer, Scaler
from su_rllib.core.task import Task
from su_rllib.core.torso_settings import TorsoSettings

PLAIN = TorsoSettings()


def xavier_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    return layer


def norm_layer(width: int, members: int = 1) -> nn.Module:
    """An ensemble's members lie side by side in one layer, and each is normalised alone."""
    return nn.LayerNorm(width) if members == 1 else nn.GroupNorm(members, width)


def relu_layers(sizes: Sequence[int], layer_norm: bool = False, members: int = 1) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        layers.append(xavier_linear(inputs, outputs))
        if layer_norm:
            layers.append(norm_layer(outputs, members))
        layers.append(nn.ReLU(inplace=True))
    return layers


class Torso(nn.Module):
    """A method may share what `convolve` gives between several heads, and `finish` the rest."""

    size: int
    dense: nn.Sequential
    convolved_size = 0  # 0: there are no convolutions, and `convolve` gives the observations back
    use_bfloat16 = False

    def convolve(self, observations: Tensor) -> Tensor:
        return observations

    def finish(self, convolved: Tensor) -> Tensor:
        return self(convolved)

    @property
    def first_dense_weight(self) -> Tensor:
        """[outputs, inputs]"""
        return self.dense.get_parameter("0.weight")

    def set_bfloat16(self, on: bool, round_weights: bool = False) -> None:
        """Only convolutions gain from it. `round_weights` is for a copy that is never trained."""


class ImageTorso(Torso):
    """Convolutions, then fully connected layers.

    A first convolution of 8×8 with stride 4 is written as 2×2 over 4×4 pixel blocks, and likewise
    any whose stride divides its kernel. That is the same function, and its many channels suit both
    tensor cores and the CPU's kernels.

    Where the strides do not come out even, the last row and column of pixels are repeated until
    they do. `reach` is then 1 for each output, or 0 for those that a format 1 agent never had.
    """

    block_order: Tensor
    reach: Tensor | None

    def __init__(self, task: Task, hiddens: Sequence[int], settings: TorsoSettings, members: int):
        super().__init__()
        self.image, layers = ImageShape.of(task), settings.convolutions
        self.outputs = outputs_covering(layers, self.image.sides)
        self.padded = pixels_read(layers, self.outputs)
        self.scaler = _scaler(task, settings)

        (filters, kernel, stride), channels = layers[0], self.image.channels
        self.block = math.gcd(kernel[0], stride[0]), math.gcd(kernel[1], stride[1])
        first = nn.Conv2d(
            channels * math.prod(self.block),
            filters,
            (kernel[0] // self.block[0], kernel[1] // self.block[1]),
            (stride[0] // self.block[0], stride[1] // self.block[1]),
        )
        others = [nn.Conv2d(before.filters, *layer) for before, layer in pairwise(layers)]
        bound = math.sqrt(6 / ((channels + filters) * math.prod(kernel)))  # Xavier, on pixels
        nn.init.uniform_(first.weight, -bound, bound)
        self.convolutions = nn.Sequential(first, nn.ReLU(inplace=True))
        for layer in others:
            nn.init.xavier_uniform_(layer.weight)
            self.convolutions.extend([layer, nn.ReLU(inplace=True)])
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

        places = torch.arange(math.prod(task.observation_shape), dtype=torch.float64)
        order = self._blocks(places.view(1, *task.observation_shape))[0].long()
        self.register_buffer("block_order", order.contiguous(), persistent=False)
        uneven = self.padded != self.image.sides
        self.register_buffer("reach", torch.ones(*self.outputs, 1) if uneven else None)
        self.convolved_size = layers[-1].filters * math.prod(self.outputs)
        self.dense = relu_layers([self.convolved_size, *hiddens], settings.layer_norm, members)
        self.size = hiddens[-1]

    def forward(self, observations: Tensor) -> Tensor:
        return self.finish(self.convolve(observations))

    def convolve(self, observations: Tensor) -> Tensor:
        pixels = self.scaler(observations)
        if torch.compiler.is_compiling():
            blocks = self._blocks(pixels)
        else:  # one look-up is several times faster than an eager copy of such short strides
            order = self.block_order
            blocks = pixels.flatten(1).index_select(1, order.view(-1)).view(-1, *order.shape)
        with self._precision(observations):
            maps = self.convolutions(blocks.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return (maps if self.reach is None else maps * self.reach).flatten(1)

    def finish(self, convolved: Tensor) -> Tensor:
        with self._precision(convolved):
            return self.dense(convolved).to(torch.get_default_dtype())

    def set_bfloat16(self, on: bool, round_weights: bool = False) -> None:
        self.use_bfloat16 = on
        if on and round_weights:
            self.convolutions.bfloat16()
            self.dense.bfloat16()

    def _precision(self, inputs: Tensor) -> AbstractContextManager:
        if not self.use_bfloat16:
            return nullcontext()
        return torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False)

    def _blocks(self, pixels: Tensor) -> Tensor:
        """[batch, rows of blocks, columns of blocks, channels × a block's pixels]"""
        (height, width), channels = self.image.sides, self.image.channels
        images = pixels.movedim(-1, -3) if self.image.colour_last else pixels
        images = images.reshape(-1, channels, height, width)
        if self.padded != (height, width):
            edges = (0, self.padded[1] - width, 0, self.padded[0] - height)
            images = F.pad(images, edges, "replicate")
        blocks = images.unflatten(3, (-1, self.block[1])).unflatten(2, (-1, self.block[0]))
        return blocks.permute(0, 2, 4, 1, 3, 5).flatten(3)


class VectorTorso(Torso):
    def __init__(self, task: Task, hiddens: Sequence[int], settings: TorsoSettings, members: int):
        super().__init__()
        self.inputs = math.prod(task.observation_shape)
        self.scaler = _scaler(task, settings)
        self.dense = relu_layers([self.inputs, *hiddens], settings.layer_norm, members)
        self.size = hiddens[-1]

    def forward(self, observations: Tensor) -> Tensor:
        return self.dense(self.scaler(observations).reshape(-1, self.inputs))


class StateTorso(Torso):
    """Layers on a one-hot state, with a table look-up in place of the first product."""

    def __init__(
        self, task: Task, hiddens: Sequence[int], settings: TorsoSettings = PLAIN, members: int = 1
    ):
        super().__init__()
        assert task.num_states is not None
        self.first_state = task.first_state
        self.table = nn.Embedding(task.num_states, hiddens[0])
        nn.init.xavier_uniform_(self.table.weight)
        bound = task.num_states**-0.5
        self.bias = nn.Parameter(torch.empty(hiddens[0]).uniform_(-bound, bound))
        self.norm = norm_layer(hiddens[0], members) if settings.layer_norm else nn.Identity()
        self.dense = relu_layers(hiddens, settings.layer_norm, members)
        self.size = hiddens[-1]

    def forward(self, observations: Tensor) -> Tensor:
        return self.dense(self.norm(self.table(self.rows(observations)) + self.bias).relu_())

    @property
    def first_dense_weight(self) -> Tensor:
        return self.table.weight.T

    def rows(self, observations: Tensor) -> Tensor:
        return observations - self.first_state if self.first_state else observations


def make_torso(
    task: Task,
    hiddens: Sequence[int] | None,
    image_hidden: int,
    settings: TorsoSettings = PLAIN,
    members: int = 1,
) -> Torso:
    """The torso that suits the task. `image_hidden` is the default width after convolutions."""
    if settings.convolves(task):
        return ImageTorso(task, hiddens or [image_hidden], settings, members)
    kind = VectorTorso if task.num_states is None else StateTorso
    return kind(task, hiddens or [128, 128], settings, members)


def _scaler(task: Task, settings: TorsoSettings) -> nn.Module:
    return Normalizer(task) if settings.normalize_observations else Scaler(task)
