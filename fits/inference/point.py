"""Everything that is reported for one signal hypothesis."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np
from pydantic import JsonValue

from ...core.errors import FitError
from ...core.plain import plain
from ..model import BinnedModel
from .asymptotic import Limit, local_significance, upper_limit
from .model_fit import ModelFit, fit_with_signal
from .profile import Estimate, unbounded
from .settings import InferenceSettings
from .signal_fit import Impact, fit_signal, nuisance_impacts, recovered_share
from .toys import toy_limit, toy_significance

T = TypeVar("T")

FEW_EVENTS = 5.0
"""With fewer background events under the signal, the asymptotic formulae are not to be trusted."""


@dataclass(frozen=True)
class Inference:
    """All in units of the signal strength. What a failed fit would have given is None, and `failures` says why."""

    limit: Limit | None = None
    """By the chosen method. A measurement has none."""
    asymptotic_limit: Limit | None = None
    """What pyhf and Combine give by default."""
    limit_without_systematics: Limit | None = None
    background_events: float | None = None
    """The predicted background in the fewest bins that give two thirds of the expected sensitivity."""
    strength: Estimate | None = None
    """A blind search has none, and a blind measurement that of its Asimov data."""
    significance: float | None = None
    """Local, in sigma, by the method of the limit. None while blind."""
    impacts: tuple[Impact, ...] = ()
    """In a blind search, for a signal at the expected limit."""
    fit: ModelFit | None = None
    """Of signal and background."""
    recovered: Estimate | None = None
    """The mean fitted share of a signal that is injected into toys at the expected limit."""
    failures: tuple[str, ...] = ()

    @property
    def few_events(self) -> bool:
        return self.background_events is not None and self.background_events < FEW_EVENTS

    @property
    def largest_strength(self) -> float | None:
        """A range for other programs to scan, which holds every limit and the best fit with room to spare.

        It is no wider, since pyhf begins with a fit at its end, and far from the data that fit can fail.
        """
        limit, ends = self.asymptotic_limit, []
        if limit:
            ends += [2 * limit.median, *limit.expected, limit.observed or 0.0]
        if self.strength:
            ends.append(self.strength.value + 3 * self.strength.up)
        return max((1.5 * end for end in ends if 0 < end < np.inf), default=None)

    def summary(self, scale: float = 1.0) -> dict[str, JsonValue]:
        """`scale` is what a signal strength of 1 stands for, such as a cross section."""
        strength, recovered = self.strength and self.strength.scaled(scale), self.recovered
        return {
            "limit": _limit_summary(self.limit, scale),
            "asymptotic_limit": _limit_summary(self.asymptotic_limit, scale),
            "limit_without_systematics": _limit_summary(self.limit_without_systematics, scale),
            "background_events": self.background_events,
            "few_events": self.few_events,
            "best_fit": {"value": strength.value, "up": strength.up, "down": strength.down} if strength else None,
            "local_significance": self.significance,
            "impacts": {impact.name: {"up": scale * impact.up, "down": scale * impact.down} for impact in self.impacts},
            "fit": self.fit.summary() if self.fit else None,
            "injection": {"recovered": recovered.value, "error": recovered.error} if recovered else None,
            "failures": list(self.failures),
        }


def _limit_summary(limit: Limit | None, scale: float) -> JsonValue:
    if limit is None:
        return None
    limit = limit.scaled(scale)
    return {
        "expected": limit.median,
        "expected_bands": [plain(value) for value in limit.expected],
        "observed": plain(limit.observed),
        "method": limit.method,
        "confidence_level": limit.confidence_level,
    }


def infer(
    model: BinnedModel, *, settings: InferenceSettings | None = None, seed: int = 0, impacts: bool = True
) -> Inference:
    """Find the limits, the best fit and the significance of a model's signal.

    `impacts` adds the nuisances' impacts, the yields and pulls after the fit, and the injection test. A fit that fails
    raises nothing, so that one signal point does not cost the others.
    """
    attempt = _Attempts()
    if attempt("limit", lambda: model.sensitivity) is None:
        return Inference(failures=tuple(attempt.failures))
    found = Inference() if model.is_measurement else _search(model, settings or InferenceSettings(), seed, attempt)
    has_best_fit = model.is_measurement or not model.asimov
    if has_best_fit:
        found = replace(found, strength=attempt("best fit", partial(fit_signal, model)))
    if impacts and (found.limit or found.strength):
        assumed = found.limit.median if found.limit else 1.0
        found = replace(found, impacts=attempt("impacts", partial(nuisance_impacts, model, injected=assumed)) or ())
        if has_best_fit:
            found = replace(found, fit=attempt("pulls", partial(fit_with_signal, model, seed=seed)))
        if found.limit:
            injection = partial(recovered_share, model, assumed, seed=seed)
            found = replace(found, recovered=attempt("injection test", injection))
    return replace(found, failures=tuple(attempt.failures))


@dataclass(frozen=True)
class _Attempts:
    failures: list[str] = field(default_factory=list)

    def __call__(self, what: str, compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except FitError as error:
            self.failures.append(f"No {what}. {error}")
            return None


def _search(model: BinnedModel, settings: InferenceSettings, seed: int, attempt: _Attempts) -> Inference:
    find_limit = partial(upper_limit, confidence_level=settings.confidence_level)
    find_significance: Callable[[BinnedModel], float] = local_significance
    limit = asymptotic = attempt("limit", partial(find_limit, model))
    events = background_under_signal(model, limit.median if limit else 2 * model.sensitivity)
    if limit and (settings.method == "toys" or (settings.method == "auto" and events < FEW_EVENTS)):
        find_limit = partial(toy_limit, toys=settings.toys, seed=seed, confidence_level=settings.confidence_level)
        find_significance = partial(toy_significance, toys=settings.toys, seed=seed)
        limit = attempt("limit from toys", partial(find_limit, model)) or asymptotic
    statistical = attempt("limit without systematics", partial(find_limit, model.without_systematics()))
    if limit and limit.observed == np.inf:
        attempt.failures.append(f"No observed limit. {unbounded()}")
    significance = None if model.asimov else attempt("significance", partial(find_significance, model))
    return Inference(limit, asymptotic, statistical, events, significance=significance)


def background_under_signal(model: BinnedModel, strength: float) -> float:
    """The background in the fewest bins that give two thirds of the power to exclude this signal strength."""
    signal = strength * np.maximum(np.concatenate([channel.signal for channel in model.channels]), 0.0)
    background = np.concatenate([channel.background for channel in model.channels])
    power = signal - background * np.log1p(signal / background)
    order = np.argsort(-power, kind="stable")
    needed = np.searchsorted(np.cumsum(power[order]), 2 / 3 * power.sum()) + 1
    return float(background[order[:needed]].sum())
