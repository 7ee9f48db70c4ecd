"""Takes the dependence on a jet's mass and pT out of a quantity, as multijet jets show it."""

import numpy as np
import torch
from torch import Tensor, nn

from ...models.anomaly import MASS, PT

_QUANTILES = 41
_OUTLIER = 1.5
"""In mean absolute deviations. Jets beyond it count less, so that a signal among them cannot drag the trend."""


class Standardised(nn.Module):
    """Each quantity's distance from its usual value at that mass and pT, in units of its spread.

    The trend has few terms, because it must hold where a heavy signal lies and multijet jets are rare.
    """

    masses: Tensor
    trend: Tensor
    spread: Tensor
    least_spread: Tensor

    def __init__(self, values: Tensor, jets: Tensor) -> None:
        """`values` is (jets, quantities)."""
        super().__init__()
        self.register_buffer("masses", torch.stack([jets[:, MASS].min(), jets[:, MASS].max()]))
        terms = self._terms(jets)
        self.register_buffer("trend", torch.stack([_robust_fit(terms, column) for column in values.T], dim=1))
        distances = (values - terms @ self.trend).abs()
        self.register_buffer("spread", _least_squares(terms[:, :2], distances))
        self.register_buffer("least_spread", 0.3 * distances.mean(dim=0) + 1e-12)

    def forward(self, values: Tensor, jets: Tensor) -> Tensor:
        terms = self._terms(jets)
        return (values - terms @ self.trend) / torch.maximum(terms[:, :2] @ self.spread, self.least_spread)

    def _terms(self, jets: Tensor) -> Tensor:
        mass = torch.log(jets[:, MASS].clamp(self.masses[0], self.masses[1]) / 120)
        return torch.stack([torch.ones_like(mass), mass, mass**2, torch.log(jets[:, PT] / 700)], dim=1)


def _least_squares(terms: Tensor, values: Tensor) -> Tensor:
    """In numpy, since torch's last digits depend on where the arrays lie in memory, and a model must not."""
    return torch.from_numpy(np.linalg.lstsq(terms.double().numpy(), values.double().numpy())[0]).float()


def _robust_fit(terms: Tensor, values: Tensor) -> Tensor:
    roots = torch.ones_like(values)
    for _ in range(8):
        solution = _least_squares(terms * roots[:, None], (values * roots)[:, None])[:, 0]
        distances = (values - terms @ solution).abs() + 1e-12
        roots = (_OUTLIER * distances.mean() / distances).clamp(max=1).sqrt()
    return solution


class Rank(nn.Module):
    """The share of the jets of the same mass and pT that have a lower score."""

    quantiles: Tensor

    def __init__(self, scores: Tensor, jets: Tensor) -> None:
        super().__init__()
        self.standardised = Standardised(scores[:, None], jets)
        distances = self.standardised(scores[:, None], jets)[:, 0]
        self.register_buffer("quantiles", distances.quantile(torch.linspace(0, 1, _QUANTILES)))

    def forward(self, scores: Tensor, jets: Tensor) -> Tensor:
        beyond = self.standardised(scores[:, None], jets) - self.quantiles[:-1]
        widths = (self.quantiles[1:] - self.quantiles[:-1]).clamp(min=1e-9)
        return torch.mean((beyond / widths).clamp(0, 1), dim=1)
