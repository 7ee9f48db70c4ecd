"""Trains the anomaly network, without labels, in bounded time and memory."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import torch

from ...core.arrays import Array, Columns
from ...core.errors import TrainingError
from ...models.anomaly import INPUTS, KIND, AnomalyScore, can_be_scored
from ...models.card import Card, Input
from ...models.model import Device
from ..device import torch_device
from ..export import export
from .network import Score, VariationalRecurrentNetwork, rho
from .settings import AnomalyTraining

FEWEST_JETS = 100
HELD_OUT = 0.1
LARGEST_GRADIENT = 10.0


def fit_anomaly_score(
    batches: Iterable[Columns],
    *,
    settings: AnomalyTraining | None = None,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> AnomalyScore:
    """Each batch has `sequences`, (jets, constituents, 3), and `draw`, a uniform random number for each jet.

    The model depends on the jets and their draws, and not on how they are batched.
    """
    settings = settings or AnomalyTraining()
    sequences, seen = _lowest_draws(batches, settings)
    if len(sequences) < FEWEST_JETS:
        raise TrainingError(
            f"The anomaly network has {len(sequences)} jets to train on, and needs {FEWEST_JETS}. Add data, name "
            "trained `models`, or set `anomaly: {enabled: false}`."
        )
    jets = torch.from_numpy(sequences).to(torch_device(device))
    held_out, training = jets.tensor_split([int(HELD_OUT * len(jets))])
    steps = min(settings.max_steps, math.ceil(settings.epochs * len(training) / settings.batch_size))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = VariationalRecurrentNetwork(_step_weights(sequences), hidden=settings.hidden, latent=settings.latent)
        _descend(network.to(jets.device), training, steps, settings, progress)

    figures = {"training": _figures(network, training), "held_out": _figures(network, held_out)}
    mean_rho = figures["training"]["mean_rho"]
    if not mean_rho > 0:
        raise TrainingError("The anomaly network diverged. Lower `anomaly.training.learning_rate`.")
    constituents = sequences[sequences[:, :, 0] > 0]
    card = Card(
        kind=KIND,
        inputs=tuple(
            Input(name=name, low=float(column.min()), high=float(column.max()))
            for name, column in zip(INPUTS, constituents.T, strict=True)
        ),
        normalisation={"mean_rho": mean_rho},
        training={**settings.model_dump(), "seed": seed, "steps": steps, "jets_seen": seen, "jets": len(training)},
        merit={f"{sample}_{name}": value for sample, row in figures.items() for name, value in row.items()},
    )
    return AnomalyScore(export(Score(network, mean_rho), {"sequences": held_out[:2].cpu()}, ["score"], card))


def _lowest_draws(batches: Iterable[Columns], settings: AnomalyTraining) -> tuple[Array, int]:
    """At most `max_jets` sequences, in the order of their draws, and the number of jets that there were."""
    sequences, draws = [np.empty((0, settings.constituents, len(INPUTS)), np.float32)], [np.empty(0)]
    seen = held = 0

    def thin() -> None:
        kept = np.argsort(np.concatenate(draws), kind="stable")[: settings.max_jets]
        sequences[:], draws[:] = [np.concatenate(sequences)[kept]], [np.concatenate(draws)[kept]]

    for batch in batches:
        usable = can_be_scored(batch["sequences"])
        sequences.append(batch["sequences"][usable].astype(np.float32))
        draws.append(batch["draw"][usable])
        seen, held = seen + len(draws[-1]), held + len(draws[-1])
        if held > 2 * settings.max_jets:
            thin()
            held = settings.max_jets
    thin()
    return sequences[0], seen


def _step_weights(sequences: Array) -> torch.Tensor:
    """(length + 1, length) mean pT fractions by multiplicity and step. Even ones for a multiplicity never seen."""
    fractions = sequences[:, :, 0]
    length, counts = fractions.shape[1], (fractions > 0).sum(axis=1)
    weights = np.zeros((length + 1, length), np.float32)
    for count in range(1, length + 1):
        alike = fractions[counts == count, :count]
        weights[count, :count] = alike.mean(axis=0) if len(alike) else 1 / count
    return torch.from_numpy(weights)


def _descend(
    network: VariationalRecurrentNetwork,
    jets: torch.Tensor,
    steps: int,
    settings: AnomalyTraining,
    progress: Callable[[int, int], None] | None,
) -> None:
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, total_steps=steps)
    for step in range(steps):
        batch = jets[torch.randint(len(jets), (settings.batch_size,))]
        noise = torch.randn(settings.constituents, settings.batch_size, settings.latent).to(jets.device)
        error, divergence = network(batch, noise)
        optimiser.zero_grad()
        (error + settings.kl_weight * divergence).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT, foreach=True)
        optimiser.step()
        schedule.step()
        if progress:
            progress(step + 1, steps)


@torch.no_grad()
def _figures(network: VariationalRecurrentNetwork, jets: torch.Tensor) -> dict[str, float]:
    error, divergence = (torch.cat(parts) for parts in zip(*map(network, jets.split(2048)), strict=True))
    return {"squared_error": error.mean().item(), "mean_rho": rho(divergence).mean().item()}
