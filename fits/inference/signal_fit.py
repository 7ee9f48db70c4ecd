"""The fitted signal strength, and what its uncertainty comes from."""

from dataclasses import dataclass

import numpy as np

from ...core.errors import FitError
from ..model import BinnedModel
from .likelihood import STRENGTH, Likelihood
from .minimise import covariance, minimise
from .profile import Estimate, assumed_signal, best_fit, crossings, unbounded

TEMPLATE_STATISTICS = "template statistics"


@dataclass(frozen=True)
class Impact:
    """How far the fitted signal strength moves when one parameter is held at plus and minus its post-fit error."""

    name: str
    up: float
    down: float
    pull: Estimate | None
    """None for a free normalisation and for the templates' statistics, which are all bins' factors together."""

    @property
    def size(self) -> float:
        return max(abs(self.up), abs(self.down))


def fit_signal(model: BinnedModel) -> Estimate:
    """Fit the signal strength, with its profile-likelihood interval. It may be negative, which keeps it unbiased."""
    likelihood = Likelihood(model)
    best = best_fit(likelihood, negative_signal=True)
    value = float(best.strength[0])
    low, high = crossings(likelihood, likelihood.data, best, np.array([-1.0, 1.0])).tolist()
    if np.isinf(high - low):
        raise unbounded()
    return Estimate(value, high - value, value - low)


def recovered_share(model: BinnedModel, injected: float, *, toys: int = 300, seed: int = 0) -> Estimate:
    """Fit toys that hold a signal of strength `injected`. Returns the mean of fitted / injected, with its error."""
    likelihood = Likelihood(model)
    truth, start = assumed_signal(likelihood, injected)
    drawn = likelihood.draw(truth, toys, np.random.default_rng(seed))
    fits = minimise(likelihood, drawn, start, negative_signal=True)
    shares = fits.strength[fits.converged] / injected
    if len(shares) < 0.9 * toys:
        raise FitError(f"The fits to {toys - len(shares)} of {toys} toys did not converge. Use wider bins.")
    error = float(shares.std(ddof=1) / np.sqrt(len(shares)))
    return Estimate(float(shares.mean()), error, error)


def nuisance_impacts(model: BinnedModel, *, injected: float = 0.0) -> tuple[Impact, ...]:
    """Find how far each nuisance parameter moves the fitted signal.

    Largest first. A blind model is fitted to Asimov data with the signal strength `injected`.
    """
    likelihood = Likelihood(model)
    if model.asimov:
        data, start = assumed_signal(likelihood, injected)
    else:
        data, start = likelihood.data, best_fit(likelihood, negative_signal=True).parameters
    best = minimise(likelihood, data, start, negative_signal=True).checked("for the impacts")
    matrix = covariance(likelihood, data, best.parameters)
    errors = np.sqrt(np.diag(matrix))

    impacts = []
    if names := (*model.free_norms, *model.nuisances):
        # Row 2k holds parameter k + 1 one sigma up, and the next row one sigma down. The others start where they
        # would be if the likelihood were Gaussian.
        held = np.repeat(np.arange(1, likelihood.size), 2)
        start = best.parameters + np.resize([1.0, -1.0], len(held))[:, None] * matrix[held] / errors[held, None]
        start[:, 1 : likelihood.first_nuisance] = np.maximum(start[:, 1 : likelihood.first_nuisance], 0.0)
        fixed = np.arange(likelihood.size) == held[:, None]
        fits = minimise(likelihood, data.repeated(len(held)), start, fixed=fixed, negative_signal=True)
        moves = (fits.checked("for the impacts").strength - best.strength).reshape(-1, 2).tolist()
        for k, (name, (up, down)) in enumerate(zip(names, moves, strict=True), start=1):
            pull = Estimate(float(best.parameters[0, k]), float(errors[k]), float(errors[k]))
            impacts.append(Impact(name, up, down, pull if k >= likelihood.first_nuisance else None))
    if likelihood.errors.any():
        at = likelihood.evaluate(best.parameters, data)
        response = at.weight[0] * (at.jacobian[0] @ matrix[STRENGTH])
        size = float(np.sqrt(response**2 @ at.variance[0]))
        impacts.append(Impact(TEMPLATE_STATISTICS, size, -size, None))
    return tuple(sorted(impacts, key=lambda impact: -impact.size))
