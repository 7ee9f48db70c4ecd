"""What a report says and shows of one signal's fit."""

from collections.abc import Mapping, Sequence
from functools import partial

from ....core.names import safe_name
from ....jobs.report.content import Check, Plot
from .fit_results import draw_fit, draw_pulls
from .limits import LimitPoint, draw_impacts
from .stacks import Look


def failure_sentences(points: Sequence[LimitPoint]) -> list[str]:
    """One for each signal that has no limit."""
    return [f"{point.name}: {' '.join(point.inference.failures[:1])}" for point in points if point.limit is None]


def doubt_from(checks: Sequence[Check]) -> str:
    """A sentence to append to a significance, or nothing where the `checks` behind it hold."""
    failed = [check.name for check in checks if check.passed is False]
    return f" It rests on a prediction that has failed these checks: {'; '.join(failed)}." if failed else ""


def plotted(points: Sequence[LimitPoint], chosen: Sequence[str]) -> list[LimitPoint]:
    """The `chosen` signals, or else the first and the most significant one."""
    fitted = [point for point in points if point.inference.impacts or point.inference.fit]
    if chosen:
        return [point for point in fitted if point.name in chosen]
    most_significant = max(fitted, key=lambda point: point.inference.significance or 0, default=None)
    return [point for point in fitted if point is fitted[0] or point is most_significant]


def signal_plots(
    point: LimitPoint,
    *,
    unit: str,
    xlabels: Mapping[str, str],
    looks: Mapping[str, Look],
    titles: Mapping[str, str] | None = None,
) -> list[Plot]:
    """Its impacts, and the yields and pulls of its fit where it has one."""
    name, fit, plots = safe_name(point.name), point.inference.fit, []
    if fit:
        draw = partial(draw_fit, fit, xlabel=xlabels, looks=looks, titles=titles, after=True)
        plots.append(Plot(f"postfit_{name}", f"Before and after the fit of {point.name} and the background.", draw))
    if point.inference.impacts:
        caption = f"The nuisance parameters that move the fitted signal of {point.name} most."
        plots.append(
            Plot(f"impacts_{name}", caption, partial(draw_impacts, point.inference, scale=point.scale, unit=unit))
        )
    if fit and fit.pulls:
        plots.append(
            Plot(f"pulls_{name}", f"The nuisance parameters after the fit of {point.name}.", partial(draw_pulls, fit))
        )
    return plots
