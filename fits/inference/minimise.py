"""Many maximum-likelihood fits side by side, by damped Newton steps."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from .likelihood import STRENGTH, Data, Likelihood

_TOLERANCE = 1e-7
"""A fit has converged when a full Newton step would lower minus the log likelihood by less."""
_MAX_STEPS = 300
_GAUSS_NEWTON_STEPS = 30
"""Fits that need more steps go on with the full Hessian, which costs one evaluation a parameter."""
_LEAST_DAMPING = 1e-9
_BATCH_CELLS = 250_000
"""Fits x bins x parameters of one batch: enough to hide Python's overhead, and few enough to stay in the cache."""


@dataclass(frozen=True)
class Fits:
    parameters: Array
    """(fits, parameters)"""
    nll: Array
    gradient: Array
    converged: Array

    def __getitem__(self, rows: list[int]) -> "Fits":
        return Fits(self.parameters[rows], self.nll[rows], self.gradient[rows], self.converged[rows])

    @property
    def strength(self) -> Array:
        return self.parameters[:, STRENGTH]

    def checked(self, what: str) -> "Fits":
        if not self.converged.all():
            raise FitError(
                f"The fit {what} did not converge. Look for bins with almost no background, and for variations "
                "far larger than their template; wider bins cure both."
            )
        return self


def minimise(
    likelihood: Likelihood, data: Data, start: Array, *, fixed: Array | None = None, negative_signal: bool = False
) -> Fits:
    """Fit each dataset from its row of `start`. Both `start` and the mask `fixed` broadcast to (fits, parameters)."""
    shape = (len(data), likelihood.size)
    start, held = np.broadcast_to(start, shape), np.broadcast_to(False if fixed is None else fixed, shape)
    lower = np.where(np.arange(likelihood.size) < likelihood.first_nuisance, 0.0, -np.inf)
    if negative_signal:
        lower[STRENGTH] = -np.inf
    size = max(8, _BATCH_CELLS // (len(likelihood.background) * likelihood.size))
    batches = [slice(first, first + size) for first in range(0, len(data), size)]
    # A trial step may overflow. It is then rejected like any other step that goes uphill.
    with np.errstate(all="ignore"):
        parts = [_descend(likelihood, data[rows], start[rows].copy(), held[rows], lower) for rows in batches]
    return Fits(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def at_strength(likelihood: Likelihood, data: Data, strength: Array | float, start: Array) -> Fits:
    """Fits with the signal strength held, even at a negative value."""
    start = np.array(np.broadcast_to(start, (len(data), likelihood.size)))
    start[:, STRENGTH] = strength
    return minimise(likelihood, data, start, fixed=np.arange(likelihood.size) == STRENGTH)


def hessian(likelihood: Likelihood, data: Data, parameters: Array) -> Array:
    """(fits, parameters, parameters), from differences of the analytic gradient."""
    at = likelihood.evaluate(parameters, data)
    size, steps = likelihood.size, 1e-6 * at.scale[:, :, None]
    rows = [
        likelihood.evaluate(parameters[k] + steps[k] * np.eye(size), data[k : k + 1].repeated(size)).gradient
        for k in range(len(data))
    ]
    slopes: Array = (np.array(rows) - at.gradient[:, None, :]) / steps
    return np.asarray((slopes + slopes.transpose(0, 2, 1)) / 2)


def covariance(likelihood: Likelihood, data: Data, parameters: Array, *, fixed: Array | None = None) -> Array:
    """(parameters, parameters) at the minimum of one fit, with zeros for the fixed ones."""
    at = likelihood.evaluate(parameters, data)
    free = np.ones(likelihood.size, bool) if fixed is None else ~fixed
    block, units = np.ix_(free, free), np.outer(at.scale[0], at.scale[0])
    scaled = (hessian(likelihood, data, parameters)[0] * units)[block]
    if not np.isfinite(scaled).all() or (np.linalg.eigvalsh(scaled) < 1e-9).any():
        raise FitError("The data do not determine all of the fit's parameters, so there are no errors to give.")
    result = np.zeros_like(units)
    result[block] = np.linalg.inv(scaled)
    return np.asarray(result * units)


def _descend(
    likelihood: Likelihood, data: Data, parameters: Array, fixed: Array, lower: Array
) -> tuple[Array, Array, Array, Array]:
    at = likelihood.evaluate(parameters, data)
    nll, gradient, curvature, scale = at.nll, at.gradient, at.curvature, at.scale
    jacobian, room = at.jacobian, np.abs(at.prediction) + at.variance
    damping, converged = np.zeros(len(data)), np.zeros(len(data), bool)
    rows = np.flatnonzero(np.isfinite(nll))
    identity, upper = np.eye(likelihood.size), likelihood.upper
    for count in range(_MAX_STEPS):
        if not len(rows):
            break
        # Held parameters get a unit of 0. A parameter is held at its bound while the gradient presses it there.
        held = fixed[rows] | np.where(gradient[rows] > 0, parameters[rows] <= lower, parameters[rows] >= upper)
        unit = np.where(held, 0.0, scale[rows])
        units = unit[:, :, None] * unit[:, None, :]
        slope = (gradient[rows] * unit)[:, :, None]
        if count < _GAUSS_NEWTON_STEPS:
            matrix = curvature[rows] * units
        else:
            values, vectors = np.linalg.eigh(np.nan_to_num(hessian(likelihood, data[rows], parameters[rows]) * units))
            matrix = (vectors * np.abs(values)[:, None, :]) @ vectors.transpose(0, 2, 1)
        # The least damping grows with the matrix, or rounding could leave it singular.
        least = _LEAST_DAMPING + 1e-14 * np.trace(matrix, axis1=1, axis2=2)
        matrix = matrix + least[:, None, None] * identity
        step = np.linalg.solve(matrix, slope)
        done = (slope * step).sum(axis=(1, 2)) / 2 < _TOLERANCE
        converged[rows[done]] = True
        if done.all():
            break
        rows, unit, slope, matrix, step = (array[~done] for array in (rows, unit, slope, matrix, step))
        if (damped := damping[rows] > 0).any():
            # An empty bin has no curvature until its prediction reaches zero, where it has a kink. The damping
            # holds each bin back by how near it is to zero, so that a fit can slide along the kink.
            slow = rows[damped]
            steepness = jacobian[slow] * unit[damped, None, :] / np.sqrt(room[slow, :, None])
            brake = steepness.transpose(0, 2, 1) @ steepness + 0.1 * identity
            step[damped] = np.linalg.solve(matrix[damped] + damping[slow, None, None] * brake, slope[damped])

        trial = np.where(fixed[rows], parameters[rows], np.clip(parameters[rows] - unit * step[:, :, 0], lower, upper))
        at = likelihood.evaluate(trial, data[rows])
        better = (at.nll <= nll[rows]) & np.isfinite(at.curvature).all(axis=(1, 2))
        moved = rows[better]
        parameters[moved], nll[moved], gradient[moved] = trial[better], at.nll[better], at.gradient[better]
        curvature[moved], scale[moved] = at.curvature[better], at.scale[better]
        jacobian[moved], room[moved] = at.jacobian[better], (np.abs(at.prediction) + at.variance)[better]
        damping[rows] = np.where(better, damping[rows] / 4, np.maximum(8 * damping[rows], 0.1))
        rows = rows[damping[rows] < 1e15]
    return parameters, nll, gradient, converged
