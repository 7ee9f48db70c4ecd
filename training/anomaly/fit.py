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
from .readers import ConstituentReader, ProngReader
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
    held_out, training = torch.from_numpy(sequences).tensor_split([int(HELD_OUT * len(sequences))])
    reader = ProngReader(training, settings.prongs) if settings.sequence == "prongs" else ConstituentReader(training)
    where = torch_device(device)
    samples = {"training": training, "held_out": held_out}
    read = {name: [part.to(where) for part in reader(jets)] for name, jets in samples.items()}
    steps = min(settings.max_steps, settings.epochs * math.ceil(len(training) / settings.batch_size))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        features = read["training"][0].shape[2]
        network = VariationalRecurrentNetwork(features, hidden=settings.hidden, latent=settings.latent).to(where)
        _descend(network, read["training"], steps, settings, progress)

    figures = {name: _figures(network, jets) for name, jets in read.items()}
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
    return AnomalyScore(export(Score(reader, network, mean_rho), {"sequences": held_out[:2]}, ["score"], card))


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
