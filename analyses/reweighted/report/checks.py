"""The pass-or-fail checks of a reweighted search."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

from ....fits.inference import Estimate
from ....jobs.report.content import Check
from ..fit.results import SearchResult
from ..fit.validation import ClosureTest

_LEAST_P = 0.01
_LEAST_TWO_SAMPLE_P = 0.001
_LARGEST_WEIGHT = 50
_LEAST_EFFECTIVE_SHARE = 0.2
_MOST_OUTSIDE = 0.05
_MOST_CAPPED = 0.05
_MOST_CONTAMINATION = 0.1


def background_checks(result: SearchResult) -> list[Check]:
    regions = dict.fromkeys(test.region for test in result.closures)
    return [
        *(_closure(region, [test for test in result.closures if test.region == region]) for region in regions),
        _closure_in_fitted_bins(result),
        _spurious_signal(result),
        _two_samples(result),
        *_weights(result),
        _normalisation(result),
        _contamination(result),
        _blinding(result),
    ]


def _in_year(year: str | None) -> str:
    return f" in {year}" if year else ""


def _closure(region: str, tests: Sequence[ClosureTest]) -> Check:
    name = f"Closure, {region.replace('_', ' ')}"
    tested = [(p, test) for test in tests if (p := test.result.after.p_value) is not None]
    if not tested:
        return Check(name, None, "There are too few events, or too vague a prediction, for a chi-square test.")
    p, worst = min(tested, key=lambda pair: pair[0])
    least = _LEAST_P / len(tested)
    rejected = sum(test.result.before.p_value is not None and test.result.before.p_value < least for _, test in tested)
    return Check(
        name,
        p >= least,
        f"The worst of {len(tested)} distributions, {worst.variable.column}{_in_year(worst.year)}, has p = {p:.2g}; "
        f"{_LEAST_P}/{len(tested)} or more passes. A constant weight fails in {rejected} of them.",
    )


def two_sample_test(result: SearchResult, year: str | None) -> Any:
    """From the ensemble's card. None if that has none, or if it describes other events than the job's."""
    data = result.background.by_year[year]
    return None if data.normalisation.anew else data.ensemble.model.card.merit.get("two_sample_test")


def _two_samples(result: SearchResult) -> Check:
    name = "Classifier test"
    tests = {year: test for year in result.background.years if (test := two_sample_test(result, year))}
    if not tests:
        return Check(name, None, "It is made in training, and the ensembles were trained on other events.")
    year, test = min(tests.items(), key=lambda pair: pair[1]["after"]["p_value"])
    before, after = test["before"], test["after"]
    return Check(
        name,
        after["p_value"] >= _LEAST_TWO_SAMPLE_P,
        f"A classifier tells target from source{_in_year(year)} with an AUC of {before['auc']:.3f} before reweighting "
        f"and {after['auc']:.3f} ± {after['auc_error']:.3f} after: p = {after['p_value']:.2g}, where "
        f"{_LEAST_TWO_SAMPLE_P} or more passes.",
    )


def _weights(result: SearchResult) -> list[Check]:
    health = result.health
    largest = max(entry.largest for entry in health)
    effective = min(entry.effective_events / entry.events for entry in health)
    capped = max(entry.capped for entry in health)
    outside = max(entry.outside_range for entry in health)
    worst = max(health, key=lambda entry: (entry.furthest.dominates, entry.furthest.share))
    member = worst.furthest
    return [
        Check(
            "Extreme weights",
            largest <= _LARGEST_WEIGHT and effective >= _LEAST_EFFECTIVE_SHARE and capped <= _MOST_CAPPED,
            f"Over all regions the largest weight is {largest:.1f} times the training's yield ratio (up to "
            f"{_LARGEST_WEIGHT} passes), the effective sample size after any subtraction is "
            f"{100 * effective:.0f} % of the events "
            f"(at least {100 * _LEAST_EFFECTIVE_SHARE:.0f} %), and weights at the ensemble's cap give "
            f"{100 * capped:.1f} % of the training's yield (up to {100 * _MOST_CAPPED:.0f} %).",
        ),
        Check(
            "Extrapolation",
            outside <= _MOST_OUTSIDE,
            f"{100 * outside:.1f} % of the signal region's source events have an input outside the training range; "
            f"up to {100 * _MOST_OUTSIDE:.0f} % passes.",
        ),
        Check(
            "Dominant member",
            not member.dominates,
            f"The furthest member, number {member.member}{_in_year(worst.year)}, gives {100 * member.share:.0f} % of "
            f"the bootstrap variance and lies {member.distance:.1f} times as far out as the others. "
            "Above both 25 % and 5 it dominates.",
        ),
    ]


def _normalisation(result: SearchResult) -> Check:
    background = result.background
    region = background.layout.regions.training
    anew = [data.normalisation for data in background.by_year.values() if data.normalisation.anew]
    if not anew:
        return Check("Trained on these data", True, f"The ensembles' cards have the yields of this job's {region}.")
    factors = ", ".join(f"{normalisation.factors.mean():.3g}" for normalisation in anew)
    return Check(
        "Trained on these data",
        False,
        f"The ensembles were trained on other events, so they were normalised anew in {region}, by {factors}. Their "
        "shapes hold only as far as the closure tests show. Leave `models` out to train on these data.",
    )


def _contamination(result: SearchResult) -> Check:
    name = "Signal contamination"
    found = [(point, entry) for point in result.points for entry in point.contamination]
    if not found:
        return Check(name, None, "No signal has a limit.")
    point, worst = max(found, key=lambda pair: pair[1].signal / pair[1].data)
    return Check(
        name,
        worst.signal < _MOST_CONTAMINATION * worst.data,
        f"At its expected limit, {point.name} is {100 * worst.signal / worst.data:.2g} % of the target sample in "
        f"{worst.region}. The fit corrects for that to first order, so under {100 * _MOST_CONTAMINATION:g} % passes.",
    )


def _closure_in_fitted_bins(result: SearchResult) -> Check:
    name = "Closure in the fitted bins"
    tested = [(fit.goodness_of_fit, fit.channels[0].name) for fit in result.fit_closures if fit.goodness_of_fit]
    if not tested:
        return Check(name, None, "The validation region has too few events for a fit in the signal region's bins.")
    # The toys reach down to 0.0004.
    (p, channel), least = min(tested), max(_LEAST_P / len(tested), 0.001)
    return Check(
        name,
        p >= least,
        f"A fit to {channel} in the signal region's bins has p = {p:.2g}, the least of {len(tested)}; "
        f"{least:.2g} or more passes.",
    )


def _spurious_signal(result: SearchResult) -> Check:
    name, region = "Spurious signal", result.background.layout.regions.validation
    found = [(point.name, point.spurious) for point in result.points if point.spurious]
    if not found:
        return Check(name, None, f"No signal could be fitted in {region}.")

    def sigmas(events: Estimate) -> float:
        return abs(events.value) / (events.down if events.value > 0 else events.up)

    signal, worst = max(found, key=lambda pair: sigmas(pair[1]))
    most = max(3.0, NormalDist().inv_cdf(1 - _LEAST_P / (2 * len(found))))
    return Check(
        name,
        sigmas(worst) <= most,
        f"Fitted to {region}, the shape of {signal} gets {worst.value:+.3g} events, the worst of {len(found)} at "
        f"{sigmas(worst):.1f} sigma; up to {most:.1f} passes. A real signal reaches {region} too.",
    )


def _blinding(result: SearchResult) -> Check:
    background = result.background
    regions = background.layout.regions
    what = f"{regions.samples[1]} events of {regions.signal}"
    if background.job.unblind:
        return Check("Blinding", None, f"The job is unblinded: it reads the {what}. Models and bins do not use them.")
    seen = sum(data.total("yields/target").values[0, 0] for data in background.by_year.values())
    return Check("Blinding", bool(seen == 0), f"{seen:.0f} {what} in data reached a histogram; none may.")
