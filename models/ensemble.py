"""A bootstrap ensemble of density-ratio networks, in one ONNX file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.random import uniform
from .model import Model

KIND = "density_ratio"
INPUT, OUTPUT = "x", "ratio"
Inputs = ArrayLike | Mapping[str, Array]
"""An (n, features) array in the order of training, or columns by name."""

_ROWS = 256  # the fastest batch: larger ones leave the cache
_POISSON_CDF = np.cumsum([math.exp(-1) / math.factorial(k) for k in range(10)]).astype(np.float32)


def poisson_counts(keys: Array, *, members: int, seed: int) -> Array:
    """How often each event enters each member's resampling: Poisson with mean 1. Shape (n, members), uint8."""
    counts = np.zeros((len(keys), members), np.uint8)
    for start in range(0, len(keys), 512):
        rows = slice(start, start + 512)
        draws = uniform(keys[rows, None], seed=seed, purpose="bootstrap", index=np.arange(members)).astype(np.float32)
        for level in _POISSON_CDF:
            counts[rows] += draws > level
    return counts


def out_of_bag_mean(weights: Array, counts: Array) -> Array:
    """Each event's mean weight over the members that did not train on it, or over all where every member did."""
    unseen = counts == 0
    unseen[~unseen.any(axis=1)] = True
    return np.asarray((weights * unseen).sum(axis=1, dtype=np.float64) / unseen.sum(axis=1))


@dataclass(frozen=True)
class RatioEnsemble:
    model: Model

    @classmethod
    def load(cls, path: str | Path) -> Self:
        ensemble = cls(Model.load(path))
        ensemble.require()
        return ensemble

    def save(self, path: str | Path) -> None:
        self.model.save(path)

    def require(self, inputs: Sequence[str] | None = None) -> None:
        """Check that the model is an ensemble, and that it was trained on these inputs in this order."""
        self.model.require(KIND, inputs)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.model.card.inputs)

    @property
    def members(self) -> int:
        return len(self._stored("factors"))

    @property
    def yield_ratio(self) -> float:
        """Target yield over source yield in training: the best constant weight."""
        return float(self._stored("yield_ratio"))

    @property
    def yield_ratios(self) -> Array:
        """The same for each member's resampling. Shape (members,)."""
        return self._stored("yield_ratios")

    @property
    def alphas(self) -> Array:
        """For each member, the factor that takes its raw output to its resampled target yield. Shape (members,)."""
        return np.asarray(self._stored("factors") * self.yield_ratios)

    @property
    def median_factor(self) -> float:
        """The factor with which each event's median of `weights` adds up to the target yield in training."""
        return float(self._stored("median_factor"))

    def predict(self, x: Inputs) -> Array:
        """Give each member's ratio of the target density to the source density. Shape (n, members), float32."""
        return self.model.run({INPUT: self._matrix(x)}, batch=_ROWS)[0]

    def weights(self, x: Inputs) -> Array:
        """Weights that turn source yields into target yields. Shape (n, members), float32.

        Their spread includes the statistical error of the two training yields, which that of `predict` lacks.
        """
        weights = self.predict(x)
        weights *= self.yield_ratios.astype(np.float32)
        return weights

    def outside_range(self, x: Inputs) -> Array:
        """Whether any input of an event lies outside the range that training saw. Shape (n,)."""
        low, high = np.array([(entry.low, entry.high) for entry in self.model.card.inputs], np.float32).T
        matrix = self._matrix(x)
        return np.asarray(((matrix < low) | (matrix > high)).any(axis=1))

    def counts(self, keys: Array) -> Array:
        """The Poisson counts that training gave the events with these keys. Shape (n, members)."""
        return poisson_counts(keys, members=self.members, seed=int(self._stored("seed")))

    def out_of_bag(self, weights: Array, keys: Array) -> Array:
        """An out-of-sample weight for each training event, from its (n, members) `weights` and its key. Shape (n,)."""
        return out_of_bag_mean(weights, self.counts(keys))

    def _stored(self, name: str) -> Array:
        return np.asarray(self.model.card.normalisation[name], np.float64)

    def _matrix(self, x: Inputs) -> Array:
        names = self.inputs
        if isinstance(x, Mapping):
            if missing := [name for name in names if name not in x]:
                raise InputError(f"{self.model.origin} needs the inputs {', '.join(missing)}, which were not given.")
            x = np.stack([x[name] for name in names], axis=1)
        matrix = as_matrix(x)
        if matrix.ndim != 2 or matrix.shape[1] != len(names):
            raise InputError(
                f"{self.model.origin} takes an array of shape (events, {len(names)}), with the columns "
                f"{', '.join(names)}, but got the shape {matrix.shape}."
            )
        if problem := non_finite(matrix, names):
            raise InputError(f"{problem}, so they have no weight. Remove those events or replace the values.")
        return matrix


def as_matrix(x: ArrayLike) -> Array:
    """Contiguous float32. A flat array is one input."""
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(x, np.float32)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def non_finite(matrix: Array, names: Sequence[str]) -> str | None:
    """A sentence that names the first input with NaN or infinite values, if there is one."""
    finite = np.isfinite(matrix)
    if finite.all():
        return None
    column = int(np.argmin(finite.all(axis=0)))
    return f"The input {names[column]} is NaN or infinite in {np.sum(~finite[:, column])} of {len(matrix)} events"
