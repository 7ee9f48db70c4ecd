"""What Y -> XH adds to the report of a reweighted search: the tag's assumption and the anomaly region."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.special import chdtrc

from ....jobs.report.content import Check, Findings, Plot, Section, Table
from ....jobs.report.style import BLUE, SKY, panels
from ...binned_fit.report.signals import doubt_from
from ...reweighted import SearchResult
from ...reweighted.fit.outputs import region_yields as predicted_yields
from ...reweighted.fit.year import counts
from ...reweighted.report.checks import background_checks
from ..events import inputs, m_x
from ..events.inputs import YXHContext
from ..fit import TagRate, YXHResult, region_yields
from .bump_hunt import bump_hunt_section
from .score import score_section
from .shares import draw_points, efficiency


def findings(context: YXHContext, search: SearchResult) -> Findings:
    job, off = context.job, inputs.why_anomaly_is_off(context)
    own: YXHResult = search.further
    verdict = own.hunt.sentence() + doubt_from(background_checks(search)) if own.hunt else str(own.why_no_hunt)
    checks, sections = [], [_tagging(context, search)]
    if search.leading:
        sections.append(_windows(search))
    if own.hunt:
        titles = {"xlabel": m_x(job.windows.large_jet).title, "ylabel": search.background.layout.observable.title}
        sections.append(bump_hunt_section(own.hunt, title="Bump hunt in the anomaly region", **titles))
    elif off or job.unblind:
        checks.append(Check("Anomaly region", None, verdict))
    if not off:
        sections.append(score_section(job, search))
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
        "merged and resolved regions share no events, and both enter where both add to the sensitivity. The anomaly "
        "region overlaps them, and stands alone where it is better."
    )
    header = ["Signal", "Regions and windows [GeV]", "Share in CR0"]
    return Section(
        "Where the limits come from", [text], [Table("The likelihood of each signal point.", header, rows)], order=25
    )


def _tagging(context: YXHContext, result: SearchResult) -> Section:
    job, rate = context.job, result.further.tag_rate
    value, error = efficiency(rate.tagged, rate.untagged)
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


def _draw_tag_rate(rate: TagRate, predicted: dict[tuple[float, float], float], signal: tuple[float, float]) -> Figure:
    figure, (axes,) = panels()
    value, error = (np.where(rate.visible, part, np.nan) for part in efficiency(rate.tagged, rate.untagged))
    axes.axvspan(*signal, color=SKY, alpha=0.2, lw=0, label="Signal band" + ("" if rate.visible.all() else ", blind"))
    axes.hlines([*predicted.values()], *np.array([*predicted]).T, color=BLUE, lw=2, label="Predicted")
    draw_points(axes, rate.edges, value, error, "Data")
    top = 1.6 * np.nanmax([*(value + error), *predicted.values(), 0.01])
    axes.set(xlim=rate.edges[[0, -1]], ylim=(0, top), xlabel="$m_H$ [GeV]", ylabel="Tag efficiency")
    axes.legend(ncols=2, loc="upper left")
    return figure
