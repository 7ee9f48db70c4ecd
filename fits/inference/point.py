"""Everything that a search reports for one signal hypothesis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from pydantic import JsonValue

from ...core.errors import FitError
from ...core.plain import plain
from ..model import BinnedModel
from .asymptotic import Limit, local_significance, upper_limit
from .profile import Estimate, unbounded
from .settings import InferenceSettings
from .signal_fit import Impact, fit_signal, nuisance_impacts
from .toys import toy_limit

T = TypeVar("T")

FEW_EVENTS = 5.0
"""With fewer background events under the signal, the asymptotic formulae are not to be trusted."""


@dataclass(frozen=True)
class Inference:
    """All in units of the signal strength. What a failed fit would have given is None, and `failures` says why."""

    limit: Limit | None = None
    limit_without_systematics: Limit | None = None
    background_events: float | None = None
    """The predicted background in the fewest bins that give two thirds of the expected sensitivity."""
    strength: Estimate | None = None
    significance: float | None = None
    """Local, in sigma. Like `strength`, it is None while blind."""
    impacts: tuple[Impact, ...] = ()
    """While blind, for a signal at the expected limit."""
    failures: tuple[str, ...] = ()

    @property
    def few_events(self) -> bool:
        return self.background_events is not None and self.background_events < FEW_EVENTS

    def summary(self, scale: float = 1.0) -> dict[str, JsonValue]:
        """`scale` is what a signal strength of 1 stands for, such as a cross section."""
        strength = self.strength and self.strength.scaled(scale)
        return {
            "limit": _limit_summary(self.limit, scale),
            "limit_without_systematics": _limit_summary(self.limit_without_systematics, scale),
            "background_events": self.background_events,
            "few_events": self.few_events,
            "best_fit": {"value": strength.value, "up": strength.up, "down": strength.down} if strength else None,
            "local_significance": self.significance,
            "impacts": {impact.name: {"up": scale * impact.up, "down": scale * impact.down} for impact in self.impacts},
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
    """Never raises for a fit that fails, so that one signal point does not cost the others."""
    settings = settings or InferenceSettings()
    level, toys = settings.confidence_level, settings.toys
    failures = []

    def attempt(what: str, compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except FitError as error:
            failures.append(f"No {what}. {error}")
            return None

    if (sensitivity := attempt("limit", lambda: model.sensitivity)) is None:
        return Inference(failures=tuple(failures))
    limit = attempt("limit", lambda: upper_limit(model, confidence_level=level))
    reference = limit.median if limit else 2 * sensitivity
    events = background_under_signal(model, reference)
    bare = model.without_systematics()
    if limit and (settings.method == "toys" or (settings.method == "auto" and events < FEW_EVENTS)):
        limit = attempt("limit", lambda: toy_limit(model, toys=toys, seed=seed, confidence_level=level))
        statistical = attempt(
            "limit without systematics", lambda: toy_limit(bare, toys=toys, seed=seed, confidence_level=level)
        )
    else:
        statistical = attempt("limit without systematics", lambda: upper_limit(bare, confidence_level=level))
    if limit and limit.observed == np.inf:
        failures.append(f"No observed limit. {unbounded()}")
    strength = None if model.asimov else attempt("best fit", lambda: fit_signal(model))
    significance = None if model.asimov else attempt("significance", lambda: local_significance(model))
    ranked = attempt("impacts", lambda: nuisance_impacts(model, injected=reference)) if impacts and limit else None
    return Inference(limit, statistical, events, strength, significance, ranked or (), tuple(failures))


def background_under_signal(model: BinnedModel, strength: float) -> float:
    """The background in the fewest bins that give two thirds of the power to exclude this signal strength."""
    signal = strength * np.maximum(np.concatenate([channel.signal for channel in model.channels]), 0.0)
    background = np.concatenate([channel.background for channel in model.channels])
    power = signal - background * np.log1p(signal / background)
    order = np.argsort(-power, kind="stable")
    needed = np.searchsorted(np.cumsum(power[order]), 2 / 3 * power.sum()) + 1
    return float(background[order[:needed]].sum())
