"""From observations as they are stored to the numbers that a network takes."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from su_rllib.core.task import Task


def _offset_and_gain(task: Task) -> tuple[Tensor, Tensor]:
    """In float64. Each is one number, or has a frame's shape."""
    low, high = task.low or (0.0,), task.high or (255.0 if task.dtype == "uint8" else 1.0,)
    shape = task.frame_shape if len(low) > 1 else ()
    offset, top = (torch.tensor(end, dtype=torch.float64).view(shape) for end in (low, high))
    return offset, 1 / (top - offset)


class Scaler(nn.Module):
    """Bytes go from 0 to 1 between their declared bounds, and other numbers stay as they are."""

    offset: Tensor | float
    gain: Tensor | float

    def __init__(self, task: Task):
        super().__init__()
        offset, gain = _offset_and_gain(task)
        self.shifts, self.scales = bool(offset.any()), bool((gain != 1).any())
        if gain.dim():
            self.register_buffer("offset", offset.float(), persistent=False)
            self.register_buffer("gain", gain.float(), persistent=False)
        else:
            self.offset, self.gain = offset.item(), gain.item()

    def forward(self, observations: Tensor) -> Tensor:
        numbers = observations.to(torch.get_default_dtype(), copy=self.shifts or self.scales)
        numbers = numbers.sub_(self.offset) if self.shifts else numbers
        return numbers.mul_(self.gain) if self.scales else numbers


class Normalizer(nn.Module):
    """(observation − mean) / deviation. Until it has measured those, it is a `Scaler`."""

    offset: Tensor
    gain: Tensor
    measured: Tensor

    def __init__(self, task: Task):
        super().__init__()
        offset, gain = (each.to(torch.get_default_dtype()) for each in _offset_and_gain(task))
        # Pixels share a unit, and a deviation each would blow up those that had barely moved.
        self.one_deviation = task.dtype == "uint8" or len(task.frame_shape) > 1
        gain = gain if self.one_deviation else gain.expand(task.frame_shape)
        self.register_buffer("offset", offset.expand(task.frame_shape).clone())
        self.register_buffer("gain", gain.clone())
        self.register_buffer("measured", torch.tensor(False))

    def forward(self, observations: Tensor) -> Tensor:
        return observations.to(self.offset.dtype, copy=True).sub_(self.offset).mul_(self.gain)

    def adopt(self, mean: Tensor, variance: Tensor) -> None:
        """What never moved is centred, and keeps its scale."""
        if self.one_deviation:
            relative = (self.gain / self.gain.max()).square()  # 1, unless the bounds differ
            variance = (variance * relative).mean() / relative
        gain = variance.rsqrt().to(self.gain.dtype)
        self.offset.copy_(mean)
        self.gain.copy_(torch.where(gain.isfinite(), gain, self.gain))
        self.measured.fill_(True)


def mean_and_variance(batches: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Over the first dimension of all the batches together."""
    counts, variances, means = [], [], []
    for batch in batches:
        variance, mean = torch.var_mean(batch.double(), 0, correction=0)
        counts.append(len(batch))
        variances.append(variance)
        means.append(mean)
    shares = means[0].new_tensor(counts) / sum(counts)
    apart = torch.stack(means, -1) - means[0][..., None]  # exactly 0 for a constant
    shift = apart @ shares
    between = (apart - shift[..., None]).square()
    return means[0] + shift, (torch.stack(variances, -1) + between) @ shares
