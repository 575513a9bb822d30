"""IMPALA's residual network (Espeholt et al. 2018), written as any user's torso would be."""

from collections.abc import Sequence

from torch import Tensor, nn

from su_rllib import Task


class Residual(nn.Sequential):
    def __init__(self, channels: int):
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        super().__init__(nn.ReLU(), first, nn.ReLU(), second)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class Impala(nn.Module):
    """IMPALA's torso. Each stage convolves, halves the image, and has two residual blocks."""

    def __init__(self, task: Task, channels: Sequence[int] = (16, 32, 32), width: int = 256):
        super().__init__()
        shape = task.frame_shape
        if len(shape) not in (2, 3):
            raise ValueError(f"it needs images, not observations of shape {shape}")
        self.colour_last = task.colour_last
        colours = 1 if len(shape) == 2 else shape[2 if self.colour_last else 0]
        self.layers = nn.Sequential()
        for inputs, outputs in zip((task.stack * colours, *channels), channels, strict=False):
            self.layers.append(nn.Conv2d(inputs, outputs, 3, padding=1))
            self.layers.extend(
                [nn.MaxPool2d(3, 2, padding=1), Residual(outputs), Residual(outputs)]
            )
        self.layers.extend([nn.ReLU(), nn.Flatten(), nn.LazyLinear(width), nn.ReLU()])

    def forward(self, observations: Tensor) -> Tensor:
        images = observations.movedim(-1, -3) if self.colour_last else observations
        return self.layers(images[:, None].flatten(1, -3))
