"""The two ways to step through a jet's aligned constituents. Both sit inside the exported graph.

A reader turns (jets, length, 3) sequences into three tensors: the network's inputs (jets, steps, features), which
steps a jet has (jets, steps), and the weight of each step's KL term (jets, steps).
"""

import torch
from torch import Tensor, nn

Steps = tuple[Tensor, Tensor, Tensor]
LARGEST_GAIN = 20.0


class ConstituentReader(nn.Module):
    """The published recipe: a step for each constituent, weighted by the mean pT fraction at that step.

    Its score is high for a low KL term, as in the published code. Multijet events get their mass from radiation,
    each emission at a new and unpredictable angle, whereas the constituents of a decay follow its prongs.
    """

    high_divergence_is_anomalous = False
    weights: Tensor

    def __init__(self, training: Tensor) -> None:
        super().__init__()
        fractions = training[:, :, 0]
        length, counts = fractions.shape[1], (fractions > 0).sum(dim=1)
        weights = torch.zeros(length + 1, length)
        for count in range(1, length + 1):
            alike = fractions[counts == count, :count]
            weights[count, :count] = alike.mean(dim=0) if len(alike) else 1 / count
        self.register_buffer("weights", weights)

    def forward(self, sequences: Tensor) -> Steps:
        present = (sequences[:, :, 0] > 0).float()
        return sequences, present, self.weights[present.sum(dim=1).long()]


class ProngReader(nn.Module):
    """A step for each further prong, whose input says how much of the jet's spread the prongs so far explain.

    The input is sqrt(tau_1 / tau_N).

    Its score is high for a high KL term: an anomaly is what a network trained on multijet events does not expect.
    """

    high_divergence_is_anomalous = True
    mean: Tensor
    scale: Tensor

    def __init__(self, training: Tensor, prongs: int) -> None:
        super().__init__()
        self.prongs = prongs
        gains, present = self._gains(training)
        count = present.sum(dim=0).clamp(min=1)
        self.register_buffer("mean", (gains * present).sum(dim=0) / count)
        self.register_buffer("scale", (((gains - self.mean) ** 2 * present).sum(dim=0) / count).sqrt().clamp(min=1e-3))

    def forward(self, sequences: Tensor) -> Steps:
        gains, present = self._gains(sequences)
        return ((gains - self.mean) / self.scale).unsqueeze(2), present, present

    def _gains(self, sequences: Tensor) -> tuple[Tensor, Tensor]:
        taus = subjettiness(sequences, self.prongs)
        gains = torch.sqrt(taus[:, :1] / taus[:, 1:].clamp(min=1e-12))
        # N prongs leave something to explain only in a jet with more than N constituents.
        return gains.clamp(max=LARGEST_GAIN), (sequences[:, 2 : self.prongs + 1, 0] > 0).float()


def subjettiness(sequences: Tensor, prongs: int) -> Tensor:
    """tau_1 to tau_prongs, (jets, prongs). tau_N sums each constituent's pT x Delta R to the nearest of N prongs.

    The first prong is the hardest constituent, and each next one the constituent for which that product is largest.
    """
    fraction, eta, phi = sequences.unbind(dim=2)
    prong_eta, prong_phi, taus = eta[:, :1], phi[:, :1], []
    moment = fraction * 100
    for _ in range(prongs):
        moment = torch.minimum(moment, fraction * torch.sqrt((eta - prong_eta) ** 2 + (phi - prong_phi) ** 2))
        taus.append(moment.sum(dim=1))
        prong = moment.argmax(dim=1, keepdim=True)
        prong_eta, prong_phi = eta.gather(1, prong), phi.gather(1, prong)
    return torch.stack(taus, dim=1)


Reader = ConstituentReader | ProngReader
