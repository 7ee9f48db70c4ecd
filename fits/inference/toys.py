"""CLs limits from pseudo-experiments, for where the background is too small for the asymptotic formulae."""

import numpy as np
from scipy.special import expit, ndtr, ndtri, xlogy

from ...core.arrays import Array
from ...core.errors import FitError
from ..model import BinnedModel
from .asymptotic import BANDS, Limit, upper_limit
from .likelihood import Data, Likelihood
from .minimise import Fits, at_strength, minimise
from .profile import background_only, best_fit, unbounded

TIE = 1e-4
"""Test statistics closer than this are equal: counts are discrete, and fits have a tolerance."""
_GRID_RATIO = 1.3
_FARTHEST = 30
"""The scan ends at this many times the asymptotic limit."""


def usable(converged: Array) -> Array:
    """The mask of toys to count. Raises if enough fits failed to bias a tail."""
    if np.mean(~converged) > 0.005:
        raise FitError(f"The fits to {np.sum(~converged)} of {len(converged)} toys did not converge. Use wider bins.")
    return converged


def toy_limit(model: BinnedModel, *, toys: int = 2000, seed: int = 0, confidence_level: float = 0.95) -> Limit:
    """Find the CLs limits from toys.

    Frequentist CLs: each hypothesis's toys are drawn at its own fit to the data, and the constraints fluctuate.
    """
    guess = upper_limit(model, confidence_level=confidence_level)
    test = _ToyTest(Likelihood(model), toys, np.random.default_rng(seed))
    log_alpha = np.log(1 - confidence_level)
    first = min(guess.expected[0], guess.observed or np.inf)
    scan = {0.0: np.zeros(len(BANDS) + (not model.asimov)), first: test.log_cls(first)}
    farthest = _FARTHEST * max(limit for limit in (guess.median, guess.observed or 0.0) if limit < np.inf)
    while (scan[strength := max(scan)] > log_alpha).any() and strength < farthest:
        scan[strength * _GRID_RATIO] = test.log_cls(strength * _GRID_RATIO)

    strengths, limits = np.array(list(scan)), []
    for curve in np.array(list(scan.values())).T:
        last = np.flatnonzero(curve > log_alpha)[-1]
        around = [last + 1, last]
        limits.append(float(np.interp(log_alpha, curve[around], strengths[around])) if last + 1 < len(scan) else np.inf)
    expected = np.maximum.accumulate(limits[: len(BANDS)])
    if np.isinf(expected[2]):
        raise unbounded()
    return Limit(tuple(expected.tolist()), None if model.asimov else limits[-1], "toys", confidence_level)


def toy_significance(model: BinnedModel, *, toys: int = 2000, seed: int = 0) -> float:
    """The local significance of an excess, from toys. Those with the fitted signal reach the far tail."""
    likelihood = Likelihood(model)
    if best_fit(likelihood).strength[0] == 0:
        return 0.0
    return max(0.0, -float(ndtri(_ToyTest(likelihood, toys, np.random.default_rng(seed)).discovery_p())))


class _ToyTest:
    """Tests one signal strength after another against the same background-only toys."""

    def __init__(self, likelihood: Likelihood, toys: int, rng: np.random.Generator) -> None:
        self.likelihood, self.rng = likelihood, rng
        self.null, self.best = background_only(likelihood), best_fit(likelihood)
        self.null_truth = likelihood.asimov(self.null.parameters, likelihood.data)
        self.null_toys = likelihood.draw(self.null_truth, toys, rng)
        self.null_toy_fits = minimise(likelihood, self.null_toys, self.null.parameters)

    def log_cls(self, strength: float) -> Array:
        """For each expected band and then, if there is one, for the observation."""
        likelihood = self.likelihood
        fit = at_strength(likelihood, likelihood.data, strength, self.null.parameters).checked("for the toys")
        truth = likelihood.asimov(fit.parameters, likelihood.data)
        toys = likelihood.draw(truth, len(self.null_toys), self.rng)
        q_signal, good_signal = self._statistic(toys, minimise(likelihood, toys, fit.parameters), strength)
        q_null, good_null = self._statistic(self.null_toys, self.null_toy_fits, strength)

        thresholds = np.quantile(q_null[good_null], ndtr(-BANDS), method="inverted_cdf")
        if not likelihood.model.asimov:
            thresholds = np.append(thresholds, self._statistic(likelihood.data, self.best, strength)[0])
        # Both sets of toys estimate both tails, each toy weighted by its probability under either hypothesis.
        # The signal's tail at a strong limit is about 0.001, where its own toys are few and the background's many.
        pooled, good = toys.joined(self.null_toys), usable(np.concatenate([good_signal, good_null]))
        odds = (self._log_density(pooled, truth) - self._log_density(pooled, self.null_truth))[good]
        beyond = np.concatenate([q_signal, q_null])[good] >= thresholds[:, None] - TIE
        if not beyond.any(axis=1).all():
            raise FitError("The data lie below every background-only toy. Check the model, or ask for more toys.")
        signal_tail, null_tail = (beyond @ weights / weights.sum() for weights in (expit(odds), expit(-odds)))
        return np.asarray(np.log(np.maximum(signal_tail, 1e-300) / np.maximum(null_tail, 1e-300)))

    def discovery_p(self) -> float:
        likelihood = self.likelihood
        truth = likelihood.asimov(self.best.parameters, likelihood.data)
        toys = likelihood.draw(truth, len(self.null_toys), self.rng)
        free = minimise(likelihood, toys, self.best.parameters), self.null_toy_fits
        pooled = toys.joined(self.null_toys)
        held = at_strength(likelihood, pooled, 0.0, self.null.parameters)
        good = usable(held.converged & np.concatenate([fits.converged for fits in free]))
        q = 2 * (held.nll - np.concatenate([fits.nll for fits in free]))[good]
        weights = expit(self._log_density(pooled, self.null_truth) - self._log_density(pooled, truth))[good]
        beyond = q >= 2 * (self.null.nll[0] - self.best.nll[0]) - TIE
        return max(float(beyond @ weights / weights.sum()), 1e-300)

    def _statistic(self, data: Data, best: Fits, strength: float) -> tuple[Array, Array]:
        """The one-sided profile likelihood ratio, and whether its fits converged."""
        q, converged = np.zeros(len(data)), best.converged.copy()
        below = np.flatnonzero(best.strength < strength)
        if len(below):
            held = at_strength(self.likelihood, data[below], strength, best.parameters[below])
            q[below] = np.maximum(2 * (held.nll - best.nll[below]), 0.0)
            converged[below] &= held.converged
        return q, converged

    def _log_density(self, data: Data, truth: Data) -> Array:
        """Up to terms that do not depend on `truth`."""
        errors = np.where(self.likelihood.errors > 0, self.likelihood.errors, np.inf)
        return np.asarray(
            (xlogy(data.counts, truth.counts) - truth.counts).sum(axis=1)
            - ((data.nuisances - truth.nuisances) ** 2).sum(axis=1) / 2
            - (((data.factors - truth.factors) / errors) ** 2).sum(axis=(1, 2)) / 2
        )
