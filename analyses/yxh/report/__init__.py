"""What Y -> XH adds to the report of a reweighted search: the tag's assumption and the anomaly region."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import chdtrc

from ....core.arrays import Array
from ....core.histograms import Counts
from ....fits.binning import add_bins, merged
from ....jobs.report.content import Check, Findings, Plot, Section, Table
from ....jobs.report.style import BLUE, COLOURS, GREY, SKY, panels
from ....jobs.report.text import literal
from ...reweighted import SearchResult, Variable
from ...reweighted.fit.outputs import region_yields as predicted_yields
from ...reweighted.fit.year import counts
from ..events import SCORE, inputs, m_x, m_y
from ..events.inputs import YXHContext
from ..fit import TagRate, YXHResult, net_counts, region_yields
from ..settings import YXHJob
from .bump_hunt import bump_hunt_section

_MOST_SIGNALS_DRAWN = 3


def findings(context: YXHContext, search: SearchResult) -> Findings:
    job, off = context.job, inputs.why_anomaly_is_off(context)
    own: YXHResult = search.further
    verdict = own.hunt.sentence() if own.hunt else str(own.why_no_hunt)
    checks, sections = [], [_tagging(context, search)]
    if search.leading:
        sections.append(_windows(search))
    if own.hunt:
        titles = {"xlabel": m_x(job.windows.large_jet).title, "ylabel": search.background.layout.observable.title}
        sections.append(bump_hunt_section(own.hunt, title="Bump hunt in the anomaly region", **titles))
    elif off or job.unblind:
        checks.append(Check("Anomaly region", None, verdict))
    if not off:
        sections.append(_anomaly_score(job, search))
    return Findings([verdict], checks, sections)


def _windows(result: SearchResult) -> Section:
    def selected(datasets: list[str], sample: str) -> float:
        return sum(counts(result.background.filled[name], f"yields/{sample}").values[0, 0] for name in datasets)

    rows = []
    for point in result.points:
        tagged, untagged = (selected([*point.datasets], sample) for sample in ("target", "source"))
        windows = "; ".join(
            f"{part.category}, {part.window[0]:g} to {part.window[1]:g}" for part in point.slices if part.window
        )
        rows.append([point.name, windows, f"{untagged / (tagged + untagged):.0%}" if tagged + untagged else "none"])
    text = (
        "Each signal is fitted in the most sensitive window of m_X that holds its mass, by the prediction alone. The "
        "merged and resolved regions share no events, and both enter where both add to the sensitivity."
    )
    header = ["Signal", "Regions and windows [GeV]", "Share in CR0"]
    return Section(
        "Where the limits come from", [text], [Table("The likelihood of each signal point.", header, rows)], order=25
    )


def _efficiency(passed: Counts, failed: Counts) -> tuple[Array, Array]:
    """With its error, from weighted counts. NaN in an empty bin."""
    total = np.where(passed.values + failed.values > 0, passed.values + failed.values, np.nan)
    # Pulled off 0 and 1, where the binomial error would vanish.
    pulled = np.clip((passed.values + 0.5) / (total + 1), 0, 1)
    return passed.values / total, np.sqrt(pulled * (1 - pulled) * (passed.variances + failed.variances)) / total


def _tagging(context: YXHContext, result: SearchResult) -> Section:
    job, rate = context.job, result.further.tag_rate
    value, error = _efficiency(rate.tagged, rate.untagged)
    used = rate.visible & (error > 0)
    text = inputs.notices(context)
    if used.sum() > 1:
        mean = np.average(value[used], weights=error[used] ** -2)
        chi2 = float((((value - mean) / error)[used] ** 2).sum())
        text.append(
            "The method assumes that, for given inputs, the tag does not depend on m_H. The tagged share is "
            f"{mean:.3f} on average, with a chi-square of {chi2:.1f} / {used.sum() - 1} against a constant "
            f"(p = {chdtrc(used.sum() - 1, chi2):.2g}). A trend does no harm where the prediction follows it."
        )
    yields = region_yields(job, rate)
    table = Table(
        "Data, less any simulated backgrounds. 1 is tagged and 0 untagged.",
        [*yields],
        [["blind" if events is None else f"{events:.0f}" for events in yields.values()]],
    )
    years = [predicted_yields(data) for data in result.background.by_year.values()]
    bands = {"LSB": job.higgs_mass.low_sideband, "SR": job.higgs_mass.signal}
    bands |= {"training": job.higgs_mass.training, "alternative": job.higgs_mass.alternative}
    predicted = {}
    for region, band in bands.items():
        tagged, untagged = (sum(year[region][key] or 0 for year in years) for key in ("predicted", "source"))
        predicted[band] = tagged / (tagged + untagged) if untagged else np.nan
    draw = partial(_draw_tag_rate, rate, predicted, job.higgs_mass.signal)
    caption = "The share of Higgs candidates that are tagged, and what the ensemble predicts for each band."
    return Section("Higgs tag", text, [table], [Plot("tag_efficiency", caption, draw)])


def _points(axes: Axes, edges: Array, value: Array, error: Array, label: str) -> None:
    half = np.diff(edges) / 2
    axes.errorbar(edges[:-1] + half, value, error, half, fmt="o", color="black", markersize=3.5, lw=1, label=label)


def _draw_tag_rate(rate: TagRate, predicted: dict[tuple[float, float], float], signal: tuple[float, float]) -> Figure:
    figure, (axes,) = panels()
    value, error = (np.where(rate.visible, part, np.nan) for part in _efficiency(rate.tagged, rate.untagged))
    axes.axvspan(*signal, color=SKY, alpha=0.2, lw=0, label="Signal band" + ("" if rate.visible.all() else ", blind"))
    axes.hlines([*predicted.values()], *np.array([*predicted]).T, color=BLUE, lw=2, label="Predicted")
    _points(axes, rate.edges, value, error, "Data")
    top = 1.6 * np.nanmax([*(value + error), *predicted.values(), 0.01])
    axes.set(xlim=rate.edges[[0, -1]], ylim=(0, top), xlabel="$m_H$ [GeV]", ylabel="Tag efficiency")
    axes.legend(ncols=2, loc="upper left")
    return figure


def _anomaly_score(job: YXHJob, result: SearchResult) -> Section:
    background, rows, shapes = result.background, [], {}

    def row(name: str, scored: Counts, kept: Counts) -> list[str]:
        value, error = _efficiency(*(part.summed(np.sum) for part in (kept, _dropped(scored, kept))))
        return [name, f"{value:.2f} ± {error:.2f}" if np.isfinite(value) else "no events"]

    names = ("anomaly_score/m_x/scored", "anomaly_score/m_x/kept")
    rows.append(row("CR0 data", *(net_counts(background, name) for name in names)))
    for name, dataset in job.datasets.items():
        if dataset.kind == "signal" and names[0] in (filled := background.filled[name]).histograms:
            rows.append(row(name, *(counts(filled, path) for path in names)))
            if (scores := counts(filled, "anomaly_score/score").values[0]).sum() > 0:
                shapes[name] = scores / scores.sum()
    variables = (m_x(job.windows.large_jet), m_y(job))
    folders = {f"anomaly_score/{variable.column}": variable for variable in variables}
    curves = [
        (variable, net_counts(background, f"{folder}/scored"), net_counts(background, f"{folder}/kept"))
        for folder, variable in folders.items()
    ]
    drawn = dict([*shapes.items()][:_MOST_SIGNALS_DRAWN])
    draw = partial(_draw_score, net_counts(background, "anomaly_score/score"), drawn, curves, job.anomaly.threshold)
    text = (
        f"X candidates that score above {job.anomaly.threshold:g} are in the anomaly region. The network learned from "
        "untagged events without labels. The cut shapes m_X and m_Y, and the prediction takes that from CR0."
    )
    table = Table("The share of X candidates in the windows that the score keeps.", ["Sample", "Kept"], rows)
    caption = "The score of X candidates, and the share of CR0 data that it keeps against m_X and m_Y."
    return Section("Anomaly score", [text], [table], [Plot("anomaly_score", caption, draw)])


def _dropped(scored: Counts, kept: Counts) -> Counts:
    return Counts(scored.values - kept.values, np.maximum(scored.variances - kept.variances, 0))


def _draw_score(
    data: Counts, signals: dict[str, Array], curves: list[tuple[Variable, Counts, Counts]], threshold: float
) -> Figure:
    figure, (scores, *others) = panels(3)
    edges, total = np.asarray(SCORE.edges), max(data.values.sum(), 1)
    _points(scores, edges, data.values / total, np.sqrt(data.variances) / total, "CR0 data")
    for (name, shape), colour in zip(signals.items(), COLOURS, strict=False):
        scores.stairs(shape, edges, color=colour, lw=1.4, label=literal(name))
    scores.axvline(threshold, ymax=0.72, color=GREY, linestyle="--")
    top = 1.45 * np.max([data.values / total, *signals.values()], initial=0.01)
    scores.set(xlim=edges[[0, -1]], ylim=(0, top), xlabel=SCORE.title, ylabel="Share of jets")
    scores.legend(ncols=2, loc="upper left", fontsize=9, columnspacing=1.0)
    for axes, (variable, scored, kept) in zip(others, curves, strict=True):
        edges = np.asarray(variable.edges, float)
        cuts = merged(np.arange(len(edges)), scored.values, scored.variances, min_effective=20)
        coarse = (part.summed(partial(add_bins, cuts=cuts)) for part in (kept, _dropped(scored, kept)))
        _points(axes, edges[cuts], *_efficiency(*coarse), "CR0 data")
        axes.set(xlim=edges[[0, -1]], ylim=(0, 1), xlabel=variable.title, ylabel="Share kept")
        axes.legend(loc="lower right")
    return figure
