"""The report of `analysis: templates`."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ...core.arrays import Array
from ...core.names import safe_name
from ...fits.model import Sample
from ...jobs.report.content import Check, Findings, Plot, Section, Table
from ...jobs.report.style import FILLS, ratio_panels
from ...jobs.report.text import literal
from ...processors.binned import Variable
from ..binned_fit.report.fit_results import draw_fit, draw_pulls, fit_check, fit_table
from ..binned_fit.report.limits import LimitPoint, headline_table, impact_table, limit_checks, limit_table
from ..binned_fit.report.signals import doubt_from, failure_sentences, plotted, signal_plots
from ..binned_fit.report.stacks import Look, draw_stack
from ..binned_fit.report.variations import variation_section
from ..binned_fit.settings import Year, of_year
from .fit import TemplatesResult
from .settings import Process, TemplatesJob
from .stacks import Stack, Stacks

_UNIT = "times the sample"


def findings(job: TemplatesJob, result: TemplatesResult) -> Findings:
    points = [LimitPoint(name, (), each.inference) for name, each in result.signals.items()]
    checks = _checks(job, result, points)
    sections = [_yield_section(result.stacks), *_distributions(result.stacks)]
    if result.model:
        filled = dict.fromkeys(
            job.nuisance_names.get(name, name) for each in result.stacks.filled.values() for name in each.systematics
        )
        sections += [_fit_section(job, result, points), variation_section(result.model, filled, _xlabels(job))]
    headline = None if job.measures_signal else headline_table(points, "the signal, as a multiple of its sample")
    return Findings(_answer(job, result, points, checks), checks, sections, headline)


def _checks(job: TemplatesJob, result: TemplatesResult, points: list[LimitPoint]) -> list[Check]:
    checks = []
    if result.failure:
        checks.append(Check("Fit", False, result.failure))
    if points:
        checks += limit_checks(points)[: 1 if job.measures_signal else None]
    if fit := result.background_fit or next((point.inference.fit for point in points if point.inference.fit), None):
        checks.append(fit_check(fit))
    if result.model and (lost := [note for note in result.model.notes if "events of data" in note]):
        checks.append(Check("Data without a prediction", False, " ".join(lost)))
    if job.hidden_regions:
        rows = [job.region_names.index(region) for region in job.hidden_regions]
        data = [each for name, each in result.stacks.filled.items() if job.datasets[name].is_data]
        seen = sum(each.histograms["yields"].values()[rows].sum() for each in data)
        detail = f"{seen:.0f} events of data in {', '.join(job.hidden_regions)} reached a histogram; none may."
        checks.append(Check("Blinding", bool(seen == 0), detail))
    return checks


def _answer(job: TemplatesJob, result: TemplatesResult, points: list[LimitPoint], checks: list[Check]) -> list[str]:
    source = "Asimov data" if result.model and result.model.asimov else "the data"
    sentences = [f"The fit has failed. {result.failure}"] if result.failure else []
    for point in points:
        if strength := point.inference.strength:
            value = f"{strength.value:.3f} +{strength.up:.3f} -{strength.down:.3f}"
            sentences.append(f"{point.name}: the fit to {source} gives {value} {_UNIT}." + doubt_from(checks))
        if not (strength and job.measures_signal):
            sentences += failure_sentences([point])
    for name, factor in result.background_fit.normalisations.items() if result.background_fit else ():
        sentences.append(f"{name}: the fit to {source} gives {factor.value:.3f} ± {factor.error:.3f}.")
    for region in job.region_names:
        stack = result.stacks.yields(region, job.years)
        parts = [f"{_with_error(stack.total)} events are predicted"] if stack.total else []
        if stack.observed is not None:
            parts.append(f"{stack.observed[0]:.0f} events are observed")
        elif region in job.hidden_regions:
            parts.append("the data are blind")
        sentences.append(f"{region}: {', and '.join(parts) or 'there is only signal'}.")
    return sentences


def _with_error(sample: Sample) -> str:
    value, error = sample.yields[0], sample.total_error[0]
    digits = max(0, 1 - int(np.floor(np.log10(error)))) if error > 0 else 0
    return f"{value:,.{digits}f} ± {error:,.{digits}f}"


def _looks(job: TemplatesJob) -> dict[str, Look]:
    looks = {}
    for number, name in enumerate(job.members):
        process = job.processes.get(name, Process())
        looks[name] = Look(process.label or literal(name), process.colour or FILLS[number % len(FILLS)])
    return looks


def _xlabels(job: TemplatesJob) -> dict[str, str]:
    labels: dict[str, str] = {}
    for region, name in job.fit.items():
        axes = job.histograms[name].declared(name).axes
        title = axes[0].title if len(axes) == 1 else f"Cell of {literal(name)}"
        labels |= {of_year(region, year): title for year in job.years}
    return labels


def _periods(job: TemplatesJob) -> dict[Year, list[Year]]:
    """All years together, and then each by itself if there are several."""
    return {None: job.years} | {year: [year] for year in job.years if len(job.years) > 1}


def _yield_section(stacks: Stacks) -> Section:
    job, tables = stacks.job, []
    for period, years in _periods(job).items():
        columns = [stacks.yields(region, years) for region in job.region_names]
        rows = [
            [each[0].name, *map(_with_error, each)] for each in zip(*(stack.stacked for stack in columns), strict=True)
        ]
        if rows:
            rows.append(["Total", *(_with_error(stack.total) for stack in columns if stack.total)])
        rows += [
            [each[0].name, *map(_with_error, each)] for each in zip(*(stack.overlaid for stack in columns), strict=True)
        ]
        if any(dataset.is_data for dataset in job.datasets.values()):
            rows.append(
                ["Data", *("blind" if stack.observed is None else f"{stack.observed[0]:,.0f}" for stack in columns)]
            )
        caption = f"Events{f' of {period}' if period else ''} before any fit, with all uncertainties."
        tables.append(Table(caption, ["Process", *job.region_names], rows))
    return Section("Yields", tables=tables, order=30)


def _projected(cells: Array, axis: int) -> Array:
    return np.asarray(cells.sum(axis=tuple(other for other in range(cells.ndim) if other != axis)))


def _distributions(stacks: Stacks) -> list[Section]:
    job, plots = stacks.job, []
    for histogram in job.declared_histograms():
        for period, years in _periods(job).items():
            panels = {}
            for number, axis in enumerate(histogram.axes):
                for region in job.region_names:
                    stack = stacks.stack(
                        stacks.path(histogram.name, region), region, years, partial(_projected, axis=number)
                    )
                    counts = [*(each.yields for each in (*stack.stacked, *stack.overlaid)), stack.observed]
                    if any(values is not None and values.any() for values in counts):
                        title = of_year(region, period) + (", blind" if region in job.hidden_regions else "")
                        panels[title, number] = axis, stack
            caption = f"{of_year(histogram.name, period)} before any fit."
            if lacking := stacks.lacking(stacks.path(histogram.name, job.region_names[0]), years):
                caption += f" It is drawn without data, since {', '.join(lacking)} do not have it."
            if panels:
                name = f"stack_{safe_name(of_year(histogram.name, period))}"
                plots.append(Plot(name, caption, partial(_draw_stacks, panels, _looks(job))))
    text = (
        "The band holds the statistics of the simulation and every systematic uncertainty. Events beyond an axis "
        "are left out."
    )
    return [Section("Distributions", [text], plots=plots, order=35)] if plots else []


def _draw_stacks(panels: Mapping[tuple[str, int], tuple[Variable, Stack]], looks: Mapping[str, Look]) -> Figure:
    figure, pairs = ratio_panels(len(panels))
    for pair, ((title, _), (axis, stack)) in zip(pairs, panels.items(), strict=True):
        edges = np.asarray(axis.edges, np.float64)
        draw_stack(
            pair,
            edges,
            [(looks[sample.name], sample.yields) for sample in stack.stacked],
            stack.total.total_error if stack.total else np.zeros(len(edges) - 1),
            stack.observed,
            {looks[sample.name].label: sample.yields for sample in stack.overlaid},
            xlabel=axis.title,
            title=literal(title),
        )
    return figure


def _fit_section(job: TemplatesJob, result: TemplatesResult, points: list[LimitPoint]) -> Section:
    assert result.model
    xlabels, looks, plots, tables = _xlabels(job), _looks(job), [], []
    if points and not job.measures_signal:
        tables.append(limit_table(points, mass_labels=(), unit="multiples of each sample"))
    for point in plotted(points, job.limits.plotted):
        plots += signal_plots(point, unit="", xlabels=xlabels, looks=looks)
        tables += [impact_table(point.inference)] if point.inference.impacts else []
    if fit := result.background_fit:
        draw = partial(draw_fit, fit, xlabel=xlabels, looks=looks, after=True)
        plots.append(Plot("postfit", "Before and after the fit without signal.", draw))
        if fit.pulls:
            plots.append(
                Plot("pulls", "The nuisance parameters after the fit without signal.", partial(draw_pulls, fit))
            )
        tables.append(fit_table(fit))
    text = (
        ["The fit and its inputs hold Asimov data, since a fitted region is blind or has no data."]
        if result.model.asimov
        else []
    )
    return Section("Fit", [*text, *result.model.notes], tables, plots, order=20)
