"""The keys that shape any method's torso, and the tasks that they suit."""

import math
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from su_rllib.core.class_paths import class_path
from su_rllib.core.images import NATURE, Convolution, ImageShape, default_convolutions, pixels_read
from su_rllib.core.settings import FIXED, Settings, as_json
from su_rllib.core.task import Task

SMALLEST_IMAGE = min(pixels_read(NATURE))

Width = Annotated[PositiveInt, Field(le=2**16)]
Size = PositiveInt | tuple[PositiveInt, PositiveInt]
Filters = tuple[tuple[Width, Size, Size], ...]


class TorsoSettings(Settings):
    torso: Annotated[str | None, FIXED] = None
    """`module.Class`: [your network](adding-a-method.md#a-network). Any `hiddens` follow it."""
    torso_config: Annotated[dict[str, Any], FIXED] = Field(default_factory=dict)
    """Keyword arguments for it."""
    hiddens: Annotated[tuple[Width, ...] | None, FIXED] = None
    """Widths of [the fully connected layers](environments.md#observations). `[]`: a table."""
    conv_filters: Annotated[Filters | None, FIXED] = Field(None, min_length=1)
    """`[[filters, kernel, stride], …]`, unpadded; a size may be `[height, width]`. Null: to fit."""
    flat_grid_size: Annotated[NonNegativeInt, FIXED] = 0
    """A frame of two dimensions and at most this many entries is read as a vector, unconvolved."""
    random_shift: NonNegativeInt = 0
    """Each update sees its images [moved](parts.md#random-shifts) by up to this many pixels."""
    layer_norm: Annotated[bool, FIXED] = False
    """Normalise each of `hiddens` before its ReLU."""
    normalize_observations: Annotated[bool, FIXED] = False
    """Centre and scale observations [by their statistics](method.md#units)."""
    freeze_observation_statistics: Annotated[bool, FIXED] = True
    """Take those from the warm-up alone, and not from every step so far."""

    @field_validator("torso", mode="before")
    @classmethod
    def _by_name(cls, torso: Any) -> Any:
        return class_path(torso) if isinstance(torso, type) else torso

    @field_validator("torso_config")
    @classmethod
    def _as_a_checkpoint_holds_it(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        return as_json(arguments)

    @field_validator("conv_filters", mode="before")
    @classmethod
    def _three_numbers_a_layer(cls, layers: Any) -> Any:
        if not isinstance(layers, list | tuple):
            return layers
        if not all(isinstance(layer, list | tuple) and len(layer) in (3, 4) for layer in layers):
            raise ValueError("should be a list of layers, each [filters, kernel, stride]")
        if any(list(layer[3:]) not in ([], ["valid"]) for layer in layers):
            raise ValueError("takes no padding but `valid`")
        return [layer[:3] for layer in layers]

    @field_validator("conv_filters")
    @classmethod
    def _nothing_is_stepped_over(cls, layers: Filters | None) -> Filters | None:
        for _, kernel, stride in _convolutions(layers):
            if kernel[0] < stride[0] or kernel[1] < stride[1]:
                raise ValueError("has a stride longer than its kernel, which would skip pixels")
        return layers

    @property
    def filters(self) -> tuple[Convolution, ...]:
        """Those that `conv_filters` asks for."""
        return _convolutions(self.conv_filters)

    def convolutions(self, task: Task) -> tuple[Convolution, ...]:
        return self.filters or default_convolutions(task)

    def image_hidden(self, task: Task, usual: int) -> int:
        """The default width after the convolutions."""
        return 128 if task.small_image and not (self.conv_filters or self.torso) else usual

    def convolves(self, task: Task) -> bool:
        if not task.has_sides:
            return False
        large = sorted(task.frame_shape)[-2] >= SMALLEST_IMAGE
        flat = len(task.frame_shape) == 2 and math.prod(task.frame_shape) <= self.flat_grid_size
        return bool(self.conv_filters or self.torso or ((task.small_image or large) and not flat))

    def problems_with(self, task: Task) -> dict[str, str]:
        """Each key that cannot work on this task, with the reason."""
        problems = {}
        if self.torso_config and not self.torso:
            problems["torso_config"] = "needs a `torso`"
        filters = self.conv_filters and not self.torso
        if filters and not self.convolves(task):
            problems["conv_filters"] = f"needs images, not observations of shape {task.frame_shape}"
        elif filters:
            image, field = ImageShape.of(task).sides, pixels_read(self.convolutions(task))
            if image[0] < field[0] or image[1] < field[1]:
                problems["conv_filters"] = (
                    f"needs images of at least {field[0]}×{field[1]}, not {image[0]}×{image[1]}"
                )
        if self.hiddens == () and task.num_states is None and not self.torso:
            problems["hiddens"] = "needs at least 1 layer, unless observations are Discrete"
        if self.layer_norm and 1 in (self.hiddens or ()):
            problems["layer_norm"] = "would make a layer of one unit constant; widen `hiddens`"
        return problems

    def idle_keys(self) -> dict[str, str]:
        idle = super().idle_keys()
        if self.torso:
            idle["conv_filters"] = "`torso` replaces the convolutions"
        if self.torso and not self.hiddens:
            idle["layer_norm"] = "no `hiddens` follow `torso`"
        elif self.hiddens == ():
            idle["layer_norm"] = "there are no `hiddens`"
        if not self.normalize_observations:
            idle["freeze_observation_statistics"] = "observations are not normalised"
        return idle


def _convolutions(layers: Filters | None) -> tuple[Convolution, ...]:
    def sides(size: int | tuple[int, int]) -> tuple[int, int]:
        return (size, size) if isinstance(size, int) else size

    given = (Convolution(n, sides(kernel), sides(stride)) for n, kernel, stride in layers or ())
    return tuple(given)
