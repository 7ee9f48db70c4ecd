"""Checks the two samples of a density ratio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.errors import TrainingError
from ..core.random import event_keys
from ..models.ensemble import as_matrix, non_finite

MIN_EVENTS = 20
"""The smallest effective size of a sample. Below it the bootstrap says little about the error."""


@dataclass(frozen=True)
class RatioSample:
    """Events in the order of their keys, without those of weight 0."""

    x: Array
    weights: Array
    keys: Array


_Given = tuple[ArrayLike, ArrayLike | None, ArrayLike | None]


def checked_samples(
    source: _Given, target: _Given, names: Sequence[str] | None
) -> tuple[Sequence[str], list[RatioSample]]:
    """The inputs' names, and the two samples, each given as (x, weights or None, keys or None)."""
    matrices = as_matrix(source[0]), as_matrix(target[0])
    shapes = [matrix.shape for matrix in matrices]
    if any(len(shape) != 2 or shape[1] == 0 for shape in shapes) or shapes[0][1] != shapes[1][1]:
        raise TrainingError(
            f"Source and target must be (events, features) arrays with the same features, but their shapes are "
            f"{shapes[0]} and {shapes[1]}."
        )
    names = [f"x{k}" for k in range(shapes[0][1])] if names is None else list(names)
    if len(set(names)) != len(names) or len(names) != shapes[0][1]:
        raise TrainingError(f"names: needs {shapes[0][1]} different names, one for each input, but is {names}.")
    samples = [
        _sample("source", matrices[0], *source[1:], names, stream=0),
        _sample("target", matrices[1], *target[1:], names, stream=1),
    ]
    for k, name in enumerate(names):
        if ((column := samples[0].x[:, k]) == column[0]).all():
            raise TrainingError(
                f"The input {name} is constant: it is {column[0]:g} in every source event, so no weight can change it. "
                "Leave it out of the inputs."
            )
    return names, samples


def _sample(
    role: str, x: Array, weights: ArrayLike | None, keys: ArrayLike | None, names: Sequence[str], *, stream: int
) -> RatioSample:
    if problem := non_finite(x, names):
        raise TrainingError(f"{problem} of the {role} sample. Remove those events or replace the values.")
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, np.float64)
    keys = event_keys(np.arange(len(x)), np.array(stream), np.array(0)) if keys is None else np.asarray(keys)
    for name, values in (("weights", weights), ("keys", keys)):
        if values.shape != (len(x),):
            raise TrainingError(f"{role}_{name}: needs one value for each of {len(x)} events, not {values.shape}.")
    if not np.isfinite(weights).all():
        raise TrainingError(f"{role}_weights: {np.sum(~np.isfinite(weights))} of them are NaN or infinite.")
    if len(x) >= MIN_EVENTS and weights.sum() <= 0:
        raise TrainingError(f"The {role} weights add up to {weights.sum():g}. A density needs a positive sum.")
    if len(x) < MIN_EVENTS or effective_size(weights) < MIN_EVENTS:
        worth = f", worth {effective_size(weights):.1f} unweighted ones" if len(x) >= MIN_EVENTS else ""
        raise TrainingError(
            f"Too few {role} events: there are {len(x)}{worth}, and at least {MIN_EVENTS} are needed. "
            "Add data, or widen the training region."
        )
    if keys.dtype.kind not in "iu":
        raise TrainingError(f"{role}_keys: must be integers, not {keys.dtype}.")
    keys = keys.astype(np.uint64)
    order = np.argsort(keys, kind="stable")
    order = order[weights[order] != 0]
    if (different := 1 + np.count_nonzero(np.diff(keys[order]))) < MIN_EVENTS:
        raise TrainingError(
            f"The {len(x)} {role} events have only {different} different keys, so they cannot be resampled. "
            "Give each event its own run, luminosity block and event number."
        )
    return RatioSample(x[order], weights[order], keys[order])


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum())
