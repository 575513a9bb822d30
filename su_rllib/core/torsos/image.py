"""Our torso for images."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from su_rllib.core.images import ImageShape, outputs_covering, pixels_read
from su_rllib.core.task import Task
from su_rllib.core.torso_settings import TorsoSettings
from su_rllib.core.torsos.base import (
    TwoPartTorso,
    make_scaler,
    relu_layers,
)


class ImageTorso(TwoPartTorso):
    """Convolutions, then fully connected layers.

    A first convolution of 8×8 with stride 4 is written as 2×2 over 4×4 pixel blocks, and likewise
    any whose stride divides its kernel. That is the same function, and its many channels suit both
    tensor cores and the CPU's kernels.

    Where the strides do not come out even, the last row and column of pixels are repeated until
    they do. `reach` is then 1 for each output, or 0 for those that a format 1 agent never had.
    """

    places: Tensor
    shift: Tensor | None  # rows and columns, which the trainer draws for each update
    block_order: Tensor
    reach: Tensor | None

    def __init__(self, task: Task, hiddens: Sequence[int], settings: TorsoSettings, members: int):
        super().__init__()
        self.image, layers = ImageShape.of(task), settings.convolutions(task)
        self.outputs = outputs_covering(layers, self.image.sides)
        self.padded = pixels_read(layers, self.outputs)
        self.scaler = make_scaler(task, settings)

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
        self.register_buffer("places", places.view(1, *task.observation_shape), persistent=False)
        self.register_buffer("block_order", self._order(self.places), persistent=False)
        shift = torch.zeros(2, dtype=torch.int64) if settings.random_shift else None
        self.register_buffer("shift", shift, persistent=False)
        uneven = self.padded != self.image.sides
        self.register_buffer("reach", torch.ones(*self.outputs, 1) if uneven else None)
        self.convolved_size = layers[-1].filters * math.prod(self.outputs)
        self.dense = relu_layers([self.convolved_size, *hiddens], settings.layer_norm, members)
        self.size = hiddens[-1]

    def convolve(self, observations: Tensor) -> Tensor:
        pixels, shifts = self.scaler(observations), self.training and self.shift is not None
        if torch.compiler.is_compiling():
            blocks = self._blocks(self._shifted(pixels) if shifts else pixels)
        else:  # one look-up is several times faster than an eager copy of such short strides
            order = self._order(self._shifted(self.places)) if shifts else self.block_order
            blocks = pixels.flatten(1).index_select(1, order.view(-1)).view(-1, *order.shape)
        with self._precision(observations):
            maps = self.convolutions(blocks.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return (maps if self.reach is None else maps * self.reach).flatten(1)

    def set_bfloat16(self, on: bool, round_weights: bool = False) -> None:
        self.use_bfloat16 = on
        if on and round_weights:
            self.convolutions.bfloat16()
            self.dense.bfloat16()

    def _shifted(self, pixels: Tensor) -> Tensor:
        """After the scaler, or the background would move against the mean that is taken off it."""
        assert self.shift is not None
        for index, axis in enumerate(self.image.side_axes):
            side = self.image.sides[index]
            moved = torch.arange(side, device=pixels.device) + self.shift[index]
            pixels = pixels.index_select(axis, moved.clamp(0, side - 1))
        return pixels

    def _order(self, places: Tensor) -> Tensor:
        return self._blocks(places)[0].long().contiguous()

    def _blocks(self, pixels: Tensor) -> Tensor:
        """[batch, rows of blocks, columns of blocks, channels × a block's pixels]"""
        (height, width), channels = self.image.sides, self.image.channels
        images = pixels.movedim(self.image.side_axes, (-2, -1)).reshape(-1, channels, height, width)
        if self.padded != (height, width):
            edges = (0, self.padded[1] - width, 0, self.padded[0] - height)
            images = F.pad(images, edges, "replicate")
        blocks = images.unflatten(3, (-1, self.block[1])).unflatten(2, (-1, self.block[0]))
        return blocks.permute(0, 2, 4, 1, 3, 5).flatten(3)
