"""The covariance of a Bayesian linear regression that can forget old data."""

import torch
from torch import Tensor, nn

from su_rllib.core.transitions import NonFiniteError


def covariance_root(gram: Tensor, prior_variance: float, noise_variance: float) -> Tensor:
    """The symmetric square root of (I/θ + G/β)⁻¹, for G of shape [..., features, features].

    Clamping G's eigenvalues keeps every variance in (0, θ] however ill-conditioned G is, where a
    Cholesky factorisation can fail.
    """
    values, vectors = torch.linalg.eigh(gram.cpu())
    deviations = (1 / prior_variance + values.clamp(min=0) / noise_variance).rsqrt()
    return ((vectors * deviations.unsqueeze(-2)) @ vectors.mT).to(gram.device)


def triangular_root(gram: Tensor, prior_variance: float, noise_variance: float) -> Tensor:
    """An R with RᵀR = (I/θ + G/β)⁻¹, several times faster and on G's own device."""
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    factor, failed = torch.linalg.cholesky_ex(identity / prior_variance + gram / noise_variance)
    if failed.any():
        return covariance_root(gram, prior_variance, noise_variance)
    return torch.linalg.solve_triangular(factor, identity, upper=False)


def absorb_in_turn(covariance: Tensor, features: Tensor) -> Tensor:
    """For each row φ in turn, read ν = φᵀΣφ, then make Σ ← (Σ⁻¹ + φφᵀ)⁻¹ in place. Returns ν.

    The Cholesky factor of I + ΦΣΦᵀ does the rows in order, and has √(1 + ν) on its diagonal.
    """
    _require_finite(features)
    variances = [features.new_empty(0)]
    for rows in features.double().split(512) if len(features) else ():
        projected = rows @ covariance
        gram = projected @ rows.T
        gram.diagonal().add_(1)
        factor = torch.linalg.cholesky(gram)
        gain = torch.linalg.solve_triangular(factor, projected, upper=False)
        covariance -= gain.T @ gain
        variances.append((factor.diagonal().square() - 1).float())
    return torch.cat(variances)


def _require_finite(features: Tensor) -> None:
    if not features.isfinite().all():
        raise NonFiniteError("the features are NaN or infinite; try a lower `lr`")


class Posterior(nn.Module):
    """Precision Λ = I/θ + G/β, where each observed φ makes G ← ζG + φφᵀ. The prior never decays."""

    gram: Tensor
    root: Tensor

    def __init__(self, size: int, prior_variance: float, noise_variance: float, decay: float):
        super().__init__()
        self.prior_variance = prior_variance
        self.noise_variance = noise_variance
        self.decay = decay
        self.register_buffer("gram", torch.zeros(size, size, dtype=torch.float64))
        self.register_buffer("root", torch.eye(size) * prior_variance**0.5)

    def observe(self, features: Tensor) -> None:
        """Apply the rank-one updates of `features` [steps, size], oldest first, as one product."""
        _require_finite(features)
        rows = features.double()
        ages = torch.arange(len(rows) - 1, -1, -1, dtype=rows.dtype, device=rows.device)
        self.gram.addmm_(rows.T * self.decay**ages, rows, beta=self.decay ** len(rows))
        self.refresh()

    def refresh(self) -> None:
        """G holds all the data, so θ and β may differ from the last time."""
        self.root.copy_(covariance_root(self.gram, self.prior_variance, self.noise_variance))

    def perturbation(self, noise: Tensor) -> Tensor:
        """Turn standard normal `noise` [..., size] into draws from N(0, Σ)."""
        return noise @ self.root

    def deviation(self, features: Tensor) -> Tensor:
        """The standard deviation of w·x for each x in `features` [..., size]."""
        return (features @ self.root).norm(dim=-1)

    @property
    def covariance(self) -> Tensor:
        return self.root @ self.root
