"""The report of a reweighted search."""

import math
from collections.abc import Sequence
from functools import partial

from ....core.names import safe_name
from ....fits.inference import Estimate
from ....jobs.report.content import Check, Findings, Plot, Section, Table
from ...binned_fit.report.fit_results import draw_fit, draw_pulls, fit_check, fit_table
from ...binned_fit.report.limits import (
    LimitPoint,
    draw_limit_plane,
    draw_limits,
    headline_table,
    impact_table,
    limit_checks,
    limit_table,
)
from ...binned_fit.report.signals import doubt_from, failure_sentences, plotted, signal_plots
from ...binned_fit.report.variations import draw_efficiencies, variation_section
from ...binned_fit.settings import of_year
from ..fit.channels import channel_name
from ..fit.outputs import region_yields
from ..fit.results import SearchResult
from .checks import background_checks, two_sample_test
from .closure import PickClosures, closure_section, control_plot_sections
from .labels import label_of, looks_of, titles_of, xlabels_of
from .plots import draw_uncertainties

_MOST_ANSWERS, _MOST_OVERLAID = 6, 3
_AXES = {"mass": "Signal mass [GeV]", "m_x": "$m_X$ [GeV]", "m_y": "$m_Y$ [GeV]"}


def search_findings(result: SearchResult, drawn: PickClosures = list) -> Findings:
    points = [LimitPoint(p.name, tuple(p.parameters.values()), p.inference, p.scale) for p in result.points]
    checks = [*background_checks(result), *limit_checks(points)]
    if result.fit:
        checks.append(fit_check(result.fit))
    elif result.failure:
        checks.append(Check("Goodness of fit", False, result.failure))
    sections = [
        *_limits(result, points),
        *_signal_region(result),
        _estimate(result),
        closure_section(result, drawn),
        *control_plot_sections(result),
        *_variations(result),
        *_efficiencies(result),
    ]
    quantity = (
        "cross section x branching fraction, in pb" if result.in_pb else "the signal, as a multiple of its sample"
    )
    return Findings(_answer(result, points), checks, sections, headline_table(points, quantity))


def _answer(result: SearchResult, points: Sequence[LimitPoint]) -> list[str]:
    sentences = failure_sentences(points)[:_MOST_ANSWERS]
    sentences += _significance_sentence(result)
    if not result.points:
        sentences.append("The job has no signal, so it sets no limit.")
    regions = result.background.layout.regions
    yields = [region_yields(data)[regions.signal] for data in result.background.by_year.values()]
    predicted, observed = (sum(year[key] or 0 for year in yields) for key in ("predicted", "target"))
    seen = f"and {observed:.0f} are observed" if result.background.job.unblind else "where the data are blind"
    return [*sentences, f"{predicted:.1f} {regions.samples[1]} events are predicted in {regions.signal}, {seen}."]


def _significance_sentence(result: SearchResult) -> list[str]:
    if (best := result.most_significant) is None or not best.inference.significance:
        return []
    sentence = (
        f"The largest excess is for {best.name}: {best.inference.significance:.1f} sigma locally, and "
        f"{result.global_significance:.1f} sigma over all signal points."
    )
    return [sentence + doubt_from(background_checks(result))]


def _limits(result: SearchResult, points: Sequence[LimitPoint]) -> list[Section]:
    if (leading := result.leading) is None:
        return []
    names, unit = list({name: None for point in result.points for name in point.parameters}), result.unit
    placed = [point for point in points if len(point.masses) == len(names)]
    axes = [_AXES.get(name, name) for name in names]
    quantity = r"$\sigma \times B$ [pb]" if result.in_pb else "Signal / sample"
    plots = []
    if len(names) == 1:
        draw = partial(draw_limits, placed, xlabel=axes[0], ylabel=quantity)
        plots.append(Plot("limits", "Upper limits against mass, with and without systematic uncertainties.", draw))
    elif len(names) == 2:
        draw = partial(draw_limit_plane, placed, xlabel=axes[0], ylabel=axes[1], zlabel=quantity)
        plots.append(Plot("limits", "Upper limits in the plane of the two masses.", draw))
    for point in plotted(points, result.background.job.limits.plotted):
        plots += signal_plots(
            point, unit=unit, xlabels=xlabels_of(result), looks=looks_of(result), titles=titles_of(result)
        )
    text = [
        "Signal also enters the source sample and the training. The fit subtracts what that adds to the background.",
        f"workspace.json and datacard.txt are those of {leading.name}, and fit_inputs/ has a folder for each signal.",
        *dict.fromkeys(note for point in result.points if point.model for note in point.model.notes[1:]),
    ]
    if not result.in_pb:
        text.append("A signal has no `cross_section_pb`, so limits are multiples of each sample as the job scales it.")
    tables = [
        limit_table(points, mass_labels=[f"{name} [GeV]" for name in names], unit=unit),
        impact_table(leading.inference, scale=leading.scale, unit=unit),
        _test_table(result),
        Table(
            "Signal at its expected limit in the target samples that the ensembles were trained on.",
            ["Signal", "Region", "Signal events", "Data events", "Share"],
            [
                [point.name, c.region, f"{c.signal:.3g}", f"{c.data:.0f}", f"{100 * c.signal / c.data:.2g} %"]
                for point in result.points
                for c in point.contamination
            ],
        ),
    ]
    return [Section("Limits", text, tables, plots, order=20)]


def _test_table(result: SearchResult) -> Table:
    def cell(estimate: Estimate | None) -> str:
        return f"{estimate.value:.3g} ± {estimate.error:.2g}" if estimate else "none"

    caption = (
        "The share of a signal at its expected limit that fits to toys find on average, and the events of the signal's "
        f"shape that a fit finds in {result.background.layout.regions.validation}."
    )
    rows = [[point.name, cell(point.inference.recovered), cell(point.spurious)] for point in result.points]
    return Table(caption, ["Signal", "Fitted / injected", "Spurious events"], rows)


def _variations(result: SearchResult) -> list[Section]:
    if result.model is None:
        return []
    background, names = result.background, result.background.job.nuisance_names
    datasets = [
        *(result.leading.datasets if result.leading else ()),
        *(n for y in background.years for n in background.job.names("simulation", y)),
    ]
    filled = dict.fromkeys(names.get(each, each) for name in datasets for each in background.filled[name].systematics)
    return [variation_section(result.model, filled, xlabels_of(result))]


def _efficiencies(result: SearchResult) -> list[Section]:
    known = [(point, point.efficiency) for point in result.points if point.efficiency]
    if not known:
        return []
    regions = result.background.layout.regions
    caption = f"The share of each signal that is {regions.samples[1]} in {regions.signal}, with all weights."
    rows = [[point.name, f"{100 * value:.3g} ± {100 * error:.2g} %"] for point, (value, error) in known]
    placed = [(next(iter(point.parameters.values())), *pair) for point, pair in known if point.parameters]
    plots = []
    if len(placed) > 1:
        name = next(name for point, _ in known for name in point.parameters)
        masses, values, errors = zip(*placed, strict=True)
        plots.append(
            Plot("efficiency", caption, partial(draw_efficiencies, masses, values, errors, _AXES.get(name, name)))
        )
    return [
        Section("Signal efficiency", tables=[Table(caption, ["Signal", "Efficiency"], rows)], plots=plots, order=32)
    ]


def _signal_region(result: SearchResult) -> list[Section]:
    if (fit := result.fit) is None:
        return []
    alike = [point for point in result.points if point.slices == result.slices and point.inference.limit]
    alike.sort(key=lambda point: tuple(point.parameters.values()))
    every = max(1, math.ceil(len(alike) / _MOST_OVERLAID))
    signals = {
        label_of(point): {channel.name: limit.median * channel.signal.clip(0) for channel in point.model.channels}
        for point in alike[::every]
        if point.model and (limit := point.inference.limit)
    }
    draw = partial(
        draw_fit, fit, xlabel=xlabels_of(result), signals=signals, looks=looks_of(result), titles=titles_of(result)
    )
    caption = "The background, with all its uncertainties."
    if signals:
        caption += " Signals are drawn at their expected limits."
    plots = [Plot("signal_region", caption, draw)]
    if not result.background.job.unblind:
        return [Section("Signal region", ["The job is blind: the fit inputs hold Asimov data."], plots=plots, order=30)]
    plots.append(Plot("pulls", "The nuisance parameters after the background-only fit.", partial(draw_pulls, fit)))
    return [Section("Signal region", tables=[fit_table(fit)], plots=plots, order=30)]


def _estimate(result: SearchResult) -> Section:
    background = result.background
    regions, settings = background.layout.regions, background.job.background
    yields = [
        [year or "all", region, _count(row["source"]), _count(row["target"]), f"{row['predicted']:.1f}"]
        for year, data in background.by_year.items()
        for region, row in region_yields(data).items()
    ]
    tables = [
        Table("Data and prediction.", ["Year", "Region", *regions.samples, "Predicted"], yields),
        _weight_table(result),
    ]
    if compared := [point for point in result.points if len(point.limits_by_scheme) == 2]:
        caption = f"Expected asymptotic limits, in {result.unit}, under each bootstrap scheme. No fit has both."
        rows = [[point.name, *(f"{limit:.3g}" for limit in point.limits_by_scheme.values())] for point in compared]
        tables.append(Table(caption, ["Signal", "Full covariance", "IQR envelope"], rows))
    text = (
        f"The {regions.samples[1]} background is the {regions.samples[0]} data, reweighted by an ensemble trained in "
        f"{regions.training}. Its bootstrap uncertainty enters the fit by the {settings.bootstrap} scheme, and its "
        f"normalisation is {settings.normalisation}."
    )
    return Section("Background estimate", [text], tables, _uncertainty_plots(result), order=35)


def _count(events: float | None) -> str:
    return "blind" if events is None else f"{events:.0f}"


def _weight_table(result: SearchResult) -> Table:
    rows = []
    for health in result.health:
        test = two_sample_test(result, health.year)
        aucs = [f"{test[s]['auc']:.3f} ± {test[s]['auc_error']:.3f}" if test else "none" for s in ("before", "after")]
        figures = [f"{health.largest:.1f}", f"{health.effective_events:.0f} of {health.events:.0f}"]
        members = result.background.by_year[health.year].ensemble.members
        rows.append([health.year or "all", str(members), *figures, f"{100 * health.outside_range:.1f} %", *aucs])
    return Table(
        "The weights of all source events, relative to the training's yield ratio; the share of the signal region that "
        "is outside the training range; and the area under the curve of a classifier that separates source from "
        "target in the training region (0.5 where they are alike).",
        ["Year", "Members", "Largest weight", "Effective events", "Outside the range", "AUC before", "AUC after"],
        rows,
    )


def _uncertainty_plots(result: SearchResult) -> list[Plot]:
    background, plots = result.background, []
    for year in background.years:
        for part in result.slices:
            if (name := channel_name(background, part, year)) not in result.templates:
                continue
            parts = {part: background.bins(year, part)}
            covariance, envelope = (background.templates(year, parts, scheme=s)[0] for s in ("covariance", "envelope"))
            xlabel = background.layout.observable_of(background.layout.category(part.category)).title
            caption = (
                f"{name}: the two bootstrap schemes, the correlation between bins, and each shape uncertainty. "
                "A shift within the grey band is no larger than the two trainings' statistical noise."
            )
            draw = partial(
                draw_uncertainties,
                covariance,
                envelope,
                xlabel=xlabel,
                title=name,
                suffix=of_year("", year),
                floating=background.job.background.floating,
            )
            plots.append(Plot(f"uncertainties_{safe_name(name)}", caption, draw))
    return plots
