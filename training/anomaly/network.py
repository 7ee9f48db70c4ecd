"""A variational autoencoder at each step of a recurrent network (Kahn et al., arXiv:2105.09274)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from .readers import Reader


def _layers(inputs: int, width: int, depth: int, outputs: int | None = None) -> nn.Sequential:
    """`depth` ReLU layers, then a linear one if there are `outputs`."""
    stack = nn.Sequential()
    for size in [inputs] + [width] * (depth - 1):
        stack.extend(nn.Sequential(nn.Linear(size, width), nn.ReLU()))
    return stack.append(nn.Linear(width, outputs)) if outputs else stack


def _gaussian(parameters: Tensor) -> tuple[Tensor, Tensor]:
    mean, width = parameters.chunk(2, dim=-1)
    return mean, softplus(width) + 1e-4


class VariationalRecurrentNetwork(nn.Module):
    def __init__(self, features: int, *, hidden: int, latent: int) -> None:
        super().__init__()
        self.input_features = _layers(features, hidden, 2)
        self.latent_features = _layers(latent, hidden, 1)
        self.encoder = _layers(2 * hidden, hidden, 2, 2 * latent)
        self.prior = _layers(hidden, hidden, 1, 2 * latent)
        self.decoder = _layers(2 * hidden, hidden, 2, features)
        self.recurrence = nn.GRUCell(2 * hidden, hidden, bias=False)

    def forward(
        self, inputs: Tensor, present: Tensor, weights: Tensor, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each jet's squared error and KL term, as means over its steps, from what a reader gives.

        `noise` is (steps, jets, latent) and standard normal. Without it the latent is its mean.
        """
        steps = inputs.transpose(0, 1)
        features = self.input_features(steps).unbind()
        state = torch.zeros_like(features[0])
        history = []
        for step, seen in enumerate(features):
            encoded = self.encoder(torch.cat([seen, state], dim=1))
            mean, width = _gaussian(encoded)
            latent = self.latent_features(mean if noise is None else mean + width * noise[step])
            history.append((state, encoded, latent))
            state = self.recurrence(torch.cat([seen, latent], dim=1), state)
        # Nothing below feeds the recurrence, so it runs on all steps at once.
        states, encodings, latents = (torch.stack(column) for column in zip(*history, strict=True))
        mean, width = _gaussian(encodings)
        prior_mean, prior_width = _gaussian(self.prior(states))
        divergence = torch.log(prior_width / width) + (width**2 + (mean - prior_mean) ** 2) / (2 * prior_width**2) - 0.5
        error = (self.decoder(torch.cat([latents, states], dim=2)) - steps) ** 2
        count = present.sum(dim=1)
        return (present * error.mean(dim=2).T).sum(dim=1) / count, (weights * divergence.sum(dim=2).T).sum(
            dim=1
        ) / count


class Score(nn.Module):
    """rho / (2 mean rho), or one minus that where the reader's direction is the other one. Its mean is 0.5."""

    def __init__(self, reader: Reader, network: VariationalRecurrentNetwork, mean_rho: float) -> None:
        super().__init__()
        self.reader, self.network, self.mean_rho = reader, network, mean_rho

    def forward(self, sequences: Tensor) -> Tensor:
        scaled = rho(self.network(*self.reader(sequences))[1]) / (2 * self.mean_rho)
        return scaled if self.reader.high_divergence_is_anomalous else 1 - scaled


def rho(divergence: Tensor) -> Tensor:
    return 1 - torch.exp(-divergence)
