"""The fit without signal: pulls, yields with errors, and goodness of fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import JsonValue

from ...core.arrays import Array
from ..model import BinnedModel
from .likelihood import STRENGTH, Likelihood
from .minimise import Fits, at_strength, covariance
from .profile import Estimate, background_only, require_norms_in_range
from .toys import TIE, usable

_TOY_ROUNDS = (250, 2250)
"""The second round is drawn only where the first leaves a p-value of under about 0.1."""


@dataclass(frozen=True)
class ChannelYields:
    """The total background before and after the fit. All arrays but `edges` are in events, (bins,)."""

    name: str
    edges: Array
    observed: Array | None
    prefit: Array
    prefit_error: Array
    postfit: Array
    postfit_error: Array


@dataclass(frozen=True)
class BackgroundFit:
    channels: tuple[ChannelYields, ...]
    pulls: Mapping[str, Estimate]
    """Each nuisance parameter, in units of its error before the fit."""
    normalisations: Mapping[str, Estimate]
    deviance: float
    """Twice the log likelihood ratio to the saturated model, constraints included."""
    goodness_of_fit: float | None
    """The deviance's p-value, from toys. None while blind, and where every bin has a free parameter to itself."""

    def summary(self) -> dict[str, JsonValue]:
        def listed(estimates: Mapping[str, Estimate]) -> dict[str, JsonValue]:
            return {name: {"value": e.value, "error": e.error} for name, e in estimates.items()}

        return {
            "goodness_of_fit_p": self.goodness_of_fit,
            "deviance": self.deviance,
            "normalisations": listed(self.normalisations),
            "pulls": listed(self.pulls),
            "postfit": {
                c.name: {"edges": c.edges.tolist(), "yields": c.postfit.tolist(), "errors": c.postfit_error.tolist()}
                for c in self.channels
            },
        }


def fit_background(model: BinnedModel, *, seed: int = 0) -> BackgroundFit:
    """Any signal samples are left out, and with them the nuisances that only they have."""
    channels = tuple(replace(c, samples=tuple(s for s in c.samples if not s.signal)) for c in model.channels)
    model = BinnedModel(channels)
    likelihood = Likelihood(model)
    fit = background_only(likelihood)
    require_norms_in_range(model, fit)
    matrix = covariance(likelihood, likelihood.data, fit.parameters, fixed=np.arange(likelihood.size) == STRENGTH)
    values, errors = fit.parameters[0].tolist(), np.sqrt(np.diag(matrix)).tolist()
    estimates = [Estimate(value, error, error) for value, error in zip(values, errors, strict=True)]

    before = likelihood.evaluate(likelihood.nominal[None], replace(likelihood.data, counts=likelihood.background[None]))
    prefit_variance = before.variance[0] + (before.jacobian[0, :, likelihood.first_nuisance :] ** 2).sum(axis=1)
    after = likelihood.evaluate(fit.parameters, likelihood.data)
    # The share of a change in a bin's prediction that its statistical factor does not take back.
    kept = np.maximum(1 - after.variance[0] * after.weight[0], 0.0)
    propagated = ((after.jacobian[0] @ matrix) * after.jacobian[0]).sum(axis=1)
    postfit_variance = kept**2 * propagated + kept * after.variance[0]

    testable = not model.asimov and len(likelihood.background) > len(model.free_norms)
    return BackgroundFit(
        channels=tuple(
            ChannelYields(
                channel.name,
                channel.edges,
                channel.observed,
                channel.background,
                np.sqrt(prefit_variance[bins]),
                after.expected[0, bins],
                np.sqrt(postfit_variance[bins]),
            )
            for channel, bins in zip(channels, likelihood.channel_bins, strict=True)
        ),
        pulls=dict(zip(model.nuisances, estimates[likelihood.first_nuisance :], strict=True)),
        normalisations=dict(zip(model.free_norms, estimates[1 : likelihood.first_nuisance], strict=True)),
        deviance=max(2 * float(fit.nll[0]), 0.0),
        goodness_of_fit=_goodness_of_fit(likelihood, fit, np.random.default_rng(seed)) if testable else None,
    )


def _goodness_of_fit(likelihood: Likelihood, fit: Fits, rng: np.random.Generator) -> float:
    """Toys and not a chi-square, because the tails of a mass spectrum hold less than an event a bin."""
    truth = likelihood.asimov(fit.parameters, likelihood.data)
    worse = drawn = 0
    for count in _TOY_ROUNDS:
        fits = at_strength(likelihood, likelihood.draw(truth, count, rng), 0.0, fit.parameters)
        nll = fits.nll[usable(fits.converged)]
        worse, drawn = worse + int(np.sum(nll >= fit.nll[0] - TIE)), drawn + len(nll)
        if worse >= 25:
            break
    return (worse + 1) / (drawn + 1)
