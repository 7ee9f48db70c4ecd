"""Trains the variational recurrent network."""

import math
from collections.abc import Callable

import torch

from ...core.errors import TrainingError
from .network import Score, VariationalRecurrentNetwork, rho
from .readers import ConstituentReader, ProngReader
from .settings import AnomalyTraining

HELD_OUT = 0.1
LARGEST_GRADIENT = 10.0


def fit_recurrent(
    sequences: torch.Tensor,
    settings: AnomalyTraining,
    seed: int,
    where: torch.device,
    progress: Callable[[int, int], None] | None,
) -> tuple[Score, dict[str, float]]:
    """The score, on the CPU, and figures of its training."""
    held_out, training = sequences.tensor_split([int(HELD_OUT * len(sequences))])
    reader = ProngReader(training, settings.prongs) if settings.sequence == "prongs" else ConstituentReader(training)
    samples = {"training": training, "held_out": held_out}
    read = {name: [part.to(where) for part in reader(jets)] for name, jets in samples.items()}
    steps = min(settings.max_steps, settings.epochs * math.ceil(len(training) / settings.batch_size))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        features = read["training"][0].shape[2]
        network = VariationalRecurrentNetwork(features, hidden=settings.hidden, latent=settings.latent).to(where)
        _descend(network, read["training"], steps, settings, progress)

    figures = {
        f"{sample}_{name}": value for sample, jets in read.items() for name, value in _figures(network, jets).items()
    }
    if not figures["training_mean_rho"] > 0:
        raise TrainingError("The anomaly network diverged. Lower `anomaly.training.learning_rate`.")
    return Score(reader, network.cpu(), figures["training_mean_rho"]), figures | {"steps": steps}


def _descend(
    network: VariationalRecurrentNetwork,
    jets: list[torch.Tensor],
    steps: int,
    settings: AnomalyTraining,
    progress: Callable[[int, int], None] | None,
) -> None:
    count, length = jets[0].shape[:2]
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, total_steps=steps)
    for step in range(steps):
        batch = torch.randint(count, (settings.batch_size,))
        noise = torch.randn(length, settings.batch_size, settings.latent).to(jets[0].device)
        error, divergence = network(*(part[batch] for part in jets), noise)
        optimiser.zero_grad()
        (error + settings.kl_weight * divergence).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT, foreach=True)
        optimiser.step()
        schedule.step()
        if progress:
            progress(step + 1, steps)


@torch.no_grad()
def _figures(network: VariationalRecurrentNetwork, jets: list[torch.Tensor]) -> dict[str, float]:
    batches = map(network, *(part.split(2048) for part in jets))
    error, divergence = (torch.cat(parts) for parts in zip(*batches, strict=True))
    return {"squared_error": error.mean().item(), "mean_rho": rho(divergence).mean().item()}
