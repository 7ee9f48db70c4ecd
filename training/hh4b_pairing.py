"""Trains the network that pairs four jets into two Higgs candidates."""

import math
from itertools import pairwise

import numpy as np
import torch
from pydantic import JsonValue

from ..core.arrays import Array, Columns
from ..core.errors import TrainingError
from ..models.card import Card, Input
from ..models.model import Device, Model
from ..models.pairing import KIND, PairingModel, fold_of
from .device import torch_device
from .export import with_card
from .ratio_fit import Progress
from .scaling import Scaling
from .stack_graph import Graph, add_stack
from .stacked import Adam, StackedNetworks, one_cycle

FOLDS, HIDDEN, BATCH, LEARNING_RATE = 3, (24, 24), 256, 0.02
MIN_EVENTS = 100
_MASS_EDGES = (0, 350, 450, 600, 800, 1000, 1500, 14_000)


def fit_pairing(
    examples: Columns, *, seed: int = 0, device: Device = "auto", progress: Progress | None = None
) -> Model:
    """One network for each fold, trained on the other folds to give the right pairing the highest score.

    `examples` are the columns of `processors.hh4b.truth.pairing_examples`. The card's accuracies are out of fold.
    """
    events = len(examples.get("key", ()))
    if events < MIN_EVENTS:
        raise TrainingError(
            f"Only {events} signal events have their four jets matched to the two Higgs bosons, and the pairing needs "
            f"{MIN_EVENTS}. Add signal, check `pairing.truth_branch`, or use `pairing: delta_r`."
        )
    names = [name.removeprefix("pairing0_") for name in examples if name.startswith("pairing0_")]
    features = np.array([[examples[f"pairing{k}_{name}"] for name in names] for k in range(3)]).transpose(2, 0, 1)
    rows = features.reshape(-1, len(names))
    scaling = Scaling.quantile(rows)
    trains = fold_of(examples["key"], FOLDS) != np.arange(FOLDS)[:, None]
    generator = torch.Generator(torch_device(device)).manual_seed(seed)
    stack = _trained(scaling(rows).reshape(features.shape), examples["right"], trains, generator, progress)

    graph = Graph("pairing", len(names))
    graph.add("Transpose", add_stack(graph, stack, scaling))
    network = graph.finished("score", FOLDS)
    card = Card(
        kind=KIND,
        inputs=tuple(Input(name=name, low=x.min(), high=x.max()) for name, x in zip(names, rows.T, strict=True)),
        training={"events": events, "folds": FOLDS, "hidden": list(HIDDEN), "seed": seed},
    )
    learned = PairingModel(with_card(network, card)).choose(features, examples["key"])
    return with_card(network, card.model_copy(update={"merit": _merit(examples, learned)}))


def _trained(
    features: Array, right: Array, trains: Array, generator: torch.Generator, progress: Progress | None
) -> StackedNetworks:
    """`trains` is (folds, events): whether a fold's network may learn from an event."""
    x, labels, allowed = (torch.tensor(array, device=generator.device) for array in (features, right, trains))
    stack = StackedNetworks.initialised(
        FOLDS, (x.shape[2], *HIDDEN), activation="silu", linear_term=False, generator=generator
    )
    optimiser = Adam(stack.parameters, [0.3 / len(x)] * len(stack.parameters), memory=0.99)
    steps = round(min(15 * math.sqrt(len(x)), 5000))
    for step in range(steps):
        rows = torch.randint(len(x), (BATCH,), generator=generator, device=generator.device)
        scores = stack(x[rows].flatten(0, 1).T).unflatten(1, (BATCH, 3))
        log_likelihood = scores.log_softmax(dim=2)[:, torch.arange(BATCH), labels[rows]]
        loss = -(log_likelihood * allowed[:, rows]).mean(dim=1).sum()
        optimiser.step(torch.autograd.grad(loss, stack.parameters), LEARNING_RATE * one_cycle(step, steps))
        if progress:
            progress(step + 1, steps)
    return stack


def _merit(examples: Columns, learned: Array) -> dict[str, JsonValue]:
    """How often each method is right: in all matched events, in the 4b ones, and against the four-jet mass."""

    def accuracy(among: Array) -> dict[str, JsonValue]:
        right = examples["right"][among]
        return {
            "events": len(right),
            "learned": float(np.mean(learned[among] == right)) if len(right) else None,
            "delta_r": float(np.mean(examples["by_delta_r"][among] == right)) if len(right) else None,
        }

    mass = examples["m_4j"]
    bands = [(low, high, (mass >= low) & (mass < high)) for low, high in pairwise(_MASS_EDGES)]
    return {
        "accuracy": accuracy(np.ones(len(mass), bool)),
        "accuracy_4b": accuracy(examples["four_tag"]),
        "accuracy_by_mass": [
            {"low": low, "high": high, **accuracy(among)} for low, high, among in bands if among.any()
        ],
    }
