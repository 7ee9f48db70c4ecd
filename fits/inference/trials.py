"""The significance of the largest excess, allowing for all the signal hypotheses that were tried."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_ndtr, ndtri_exp

from ...core.arrays import Array
from ..model import BinnedModel
from .likelihood import STRENGTH, Likelihood
from .profile import background_only

_DRAWS = 20_000
_FREE = 1e3
"""The width that stands in for no constraint on a free normalisation."""


def global_significance(models: Sequence[BinnedModel], local: float, *, seed: int = 0) -> float:
    """The significance of finding `local` sigma or more with any one of these models.

    Models with the same channels share their fluctuations. Others count as independent, which errs on the low side.
    """
    groups: dict[tuple[str, ...], list[BinnedModel]] = {}
    for model in models:
        groups.setdefault(tuple(channel.name for channel in model.channels), []).append(model)
    directions = block_diag(*(_directions(group) for group in groups.values()))
    values, vectors = np.linalg.eigh(directions @ directions.T)
    directions = vectors * np.sqrt(np.maximum(values, 0))

    # Each draw has one hypothesis beyond the threshold, and counts less where others are beyond it too.
    rng = np.random.default_rng(seed)
    chosen, draws = directions[rng.integers(len(models), size=_DRAWS)], rng.standard_normal((_DRAWS, len(models)))
    excess = -ndtri_exp(log_ndtr(-local) + np.log(1 - rng.random(_DRAWS)))
    draws += (excess - (draws * chosen).sum(axis=1))[:, None] * chosen
    beyond = np.maximum((draws @ directions.T >= local).sum(axis=1), 1)
    log_p = log_ndtr(-local) + np.log(len(models) * np.mean(1 / beyond))
    return max(0.0, -float(ndtri_exp(min(log_p, 0.0))))


def _directions(models: Sequence[BinnedModel]) -> Array:
    """(models, bins): unit vectors, whose products are the correlations of the local significances."""
    likelihood = Likelihood(models[0])
    at = likelihood.evaluate(background_only(likelihood).parameters, likelihood.data)
    widths = np.where(np.arange(likelihood.size) < likelihood.first_nuisance, _FREE, 1.0)
    widths[STRENGTH] = 0
    shifts = at.jacobian[0] * widths
    covariance = np.diag(at.expected[0] + at.variance[0]) + shifts @ shifts.T
    signals = np.array([np.concatenate([channel.signal for channel in model.channels]) for model in models])
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), signals.T).T
    return np.asarray(whitened / np.linalg.norm(whitened, axis=1, keepdims=True))
