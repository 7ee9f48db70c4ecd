"""A fit with or without signal: pulls, yields with errors, and goodness of fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import JsonValue

from ...core.arrays import Array
from ..model import BinnedModel
from .likelihood import STRENGTH, Likelihood
from .minimise import Fits, covariance, minimise
from .profile import Estimate, background_only, best_fit, require_norms_in_range
from .toys import TIE, usable

_TOY_ROUNDS = (250, 2250)
"""The second round is drawn only where the first leaves a p-value of under about 0.1."""


@dataclass(frozen=True)
class ChannelYields:
    """The expectation before and after the fit. All arrays but `edges` are in events, (bins,)."""

    name: str
    edges: Array
    observed: Array | None
    prefit: Array
    prefit_error: Array
    postfit: Array
    postfit_error: Array
    prefit_samples: Mapping[str, Array]
    postfit_samples: Mapping[str, Array]
    """By sample. A subtracted one is negative."""


@dataclass(frozen=True)
class ModelFit:
    channels: tuple[ChannelYields, ...]
    pulls: Mapping[str, Estimate]
    """Each nuisance parameter, in units of its error before the fit."""
    normalisations: Mapping[str, Estimate]
    deviance: float
    """Twice the log likelihood ratio to the saturated model, constraints included."""
    goodness_of_fit: float | None
    """The deviance's p-value, from toys. None while blind, and where every bin has a free parameter to itself."""
    has_signal: bool = False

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


def fit_background(model: BinnedModel, *, seed: int = 0) -> ModelFit:
    """Fit the model without its signal samples, and without the nuisances that only they have."""
    likelihood = Likelihood(model.without_signal())
    fit = background_only(likelihood)
    require_norms_in_range(likelihood.model, fit)
    return _described(likelihood, fit, np.random.default_rng(seed))


def fit_with_signal(model: BinnedModel, *, seed: int = 0) -> ModelFit:
    """Fit the model with a free signal strength of at least 0."""
    likelihood = Likelihood(model)
    return _described(likelihood, best_fit(likelihood), np.random.default_rng(seed))


def _described(likelihood: Likelihood, fit: Fits, rng: np.random.Generator) -> ModelFit:
    model, is_strength = likelihood.model, np.arange(likelihood.size) == STRENGTH
    # A strength at its bound of 0 has no error to propagate.
    matrix = covariance(likelihood, likelihood.data, fit.parameters, fixed=is_strength & (fit.strength[0] == 0))
    values, errors = fit.parameters[0].tolist(), np.sqrt(np.diag(matrix)).tolist()
    estimates = [Estimate(value, error, error) for value, error in zip(values, errors, strict=True)]

    before = likelihood.evaluate(likelihood.nominal[None], replace(likelihood.data, counts=likelihood.background[None]))
    prefit_variance = before.variance[0] + (before.jacobian[0, :, likelihood.first_nuisance :] ** 2).sum(axis=1)
    after = likelihood.evaluate(fit.parameters, likelihood.data)
    # The share of a change in a bin's prediction that its statistical factor does not take back.
    kept = np.maximum(1 - after.variance[0] * after.weight[0], 0.0)
    propagated = ((after.jacobian[0] @ matrix) * after.jacobian[0]).sum(axis=1)
    postfit_variance = kept**2 * propagated + kept * after.variance[0]

    def by_sample(yields: Array, bins: slice) -> dict[str, Array]:
        return {name: yields[row, bins] for row, (name, own) in enumerate(likelihood.samples) if own == bins}

    testable = not model.asimov and len(likelihood.background) > len(model.free_norms) + model.has_signal
    return ModelFit(
        channels=tuple(
            ChannelYields(
                channel.name,
                channel.edges,
                channel.observed,
                channel.expected,
                np.sqrt(prefit_variance[bins]),
                after.expected[0, bins],
                np.sqrt(postfit_variance[bins]),
                by_sample(before.yields[0], bins),
                by_sample(after.yields[0], bins),
            )
            for channel, bins in zip(model.channels, likelihood.channel_bins, strict=True)
        ),
        pulls=dict(zip(model.nuisances, estimates[likelihood.first_nuisance :], strict=True)),
        normalisations=dict(zip(model.free_norms, estimates[1 : likelihood.first_nuisance], strict=True)),
        deviance=max(2 * float(fit.nll[0]), 0.0),
        goodness_of_fit=_goodness_of_fit(likelihood, fit, rng) if testable else None,
        has_signal=model.has_signal,
    )


def _goodness_of_fit(likelihood: Likelihood, fit: Fits, rng: np.random.Generator) -> float:
    """Toys and not a chi-square, because the tails of a mass spectrum hold less than an event a bin."""
    truth = likelihood.asimov(fit.parameters, likelihood.data)
    held = (np.arange(likelihood.size) == STRENGTH) & (not likelihood.model.has_signal)
    worse = drawn = 0
    for count in _TOY_ROUNDS:
        fits = minimise(likelihood, likelihood.draw(truth, count, rng), fit.parameters, fixed=held)
        nll = fits.nll[usable(fits.converged)]
        worse, drawn = worse + int(np.sum(nll >= fit.nll[0] - TIE)), drawn + len(nll)
        if worse >= 25:
            break
    return (worse + 1) / (drawn + 1)
