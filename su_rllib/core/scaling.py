"""From observations as they are stored to the numbers that a network takes."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from su_rllib.core.task import Task


class Scaler(nn.Module):
    """Bytes go from 0 to 1, and other numbers stay as they are."""

    def __init__(self, task: Task):
        super().__init__()
        self.in_bytes = task.dtype == "uint8"

    def forward(self, observations: Tensor) -> Tensor:
        numbers = observations.to(torch.get_default_dtype(), copy=self.in_bytes)
        return numbers.mul_(1 / 255) if self.in_bytes else numbers


class Normalizer(nn.Module):
    """(observation − mean) / deviation. Until it has measured those, it is a `Scaler`."""

    offset: Tensor
    gain: Tensor
    measured: Tensor

    def __init__(self, task: Task):
        super().__init__()
        in_bytes = task.dtype == "uint8"
        # Pixels share a unit, and a deviation each would blow up those that had barely moved.
        self.one_deviation = in_bytes or len(task.frame_shape) > 1
        gain = torch.full(() if self.one_deviation else task.frame_shape, 1.0)
        self.register_buffer("offset", torch.zeros(task.frame_shape))
        self.register_buffer("gain", gain / 255 if in_bytes else gain)
        self.register_buffer("measured", torch.tensor(False))

    def forward(self, observations: Tensor) -> Tensor:
        return observations.to(self.offset.dtype, copy=True).sub_(self.offset).mul_(self.gain)

    def adopt(self, mean: Tensor, variance: Tensor) -> None:
        """What never moved is centred, and keeps its scale."""
        variance = variance.mean() if self.one_deviation else variance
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
