"""The default score: how much simpler a jet is than the multijet jets of its mass and pT.

A multijet jet gets its mass by radiating, which leaves many particles all over it. A decay gets its mass for free, so
it has fewer particles, and they lie in a few prongs of similar pT.
"""

import torch
from torch import Tensor, nn

from ...models.anomaly import COUNT
from .flat import Standardised
from .readers import subjettiness

_MOST_PRONGS = 4
_SHAPE_WEIGHT = 0.6
"""Of each of the two shape terms, beside the number of constituents."""


class Simplicity(nn.Module):
    def __init__(self, sequences: Tensor, jets: Tensor) -> None:
        super().__init__()
        self.standardised = Standardised(_signs_of_a_decay(sequences, jets), jets)

    def forward(self, sequences: Tensor, jets: Tensor) -> Tensor:
        signs: Tensor = self.standardised(_signs_of_a_decay(sequences, jets), jets)
        few_particles, even_prongs, clearest_prong = signs[:, 0], signs[:, 1], signs[:, 2:].amax(dim=1)
        return few_particles + _SHAPE_WEIGHT * (even_prongs + clearest_prong)


def _signs_of_a_decay(sequences: Tensor, jets: Tensor) -> Tensor:
    """For each jet: -ln(constituents), ln(tau_1), and ln(tau_N-1 / tau_N) for two prongs and more."""
    log_taus = torch.log(subjettiness(sequences, _MOST_PRONGS) + 1e-4)
    few_particles = -torch.log(jets[:, COUNT : COUNT + 1].clamp(min=1))
    return torch.cat([few_particles, log_taus[:, :1], log_taus[:, :-1] - log_taus[:, 1:]], dim=1)
