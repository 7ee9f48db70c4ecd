"""The pi0 and eta peaks in diphoton events, and their stability."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....fits.merged_photon.peaks import MAX_MISFIT, MIN_P_VALUE, NOT_CONVERGED, NoFit, Peak
from ....fits.merged_photon.spectrum import Spectrum
from ....fits.merged_photon.stability import Drift, Trend
from ....jobs.report.comparison import Curve, draw_comparison
from ....jobs.report.content import Check, Findings, Plot, Section, Table
from ....jobs.report.style import BLUE, COLOURS, GREY, VERMILION, panels, ratio_panels
from ....jobs.report.text import literal
from ..fit.results import Mesons, Results
from ..settings import MergedPhotonJob
from .drawing import MASS, Range, algorithm_label, mass_map, mev, overlay, percent

MESONS = {"pi0": ("π0", 0.134977), "eta": ("η", 0.547862)}
"""Names, and masses in GeV."""
_CONDITIONS = ("pileup", "period", "year")
"""What a peak should not depend on. Its width does depend on eta, through the tracker's material."""


def findings(job: MergedPhotonJob, results: Results) -> Findings:
    answer, checks, sections = [], list[Check](), []
    for group, algorithms in results.mesons.items():
        name, first = next(iter(algorithms.items()))
        answer.append(_answer(group, name, first))
        checks += _checks(f"{algorithm_label(name)}, {group}", first)
        sections += [_peaks(job, group, algorithms), _stability(job, group, algorithms)]
    return Findings(answer, checks, sections)


def _variable(mesons: Mesons, key: str) -> str:
    labels = {"pt": "Candidate pT [GeV]", "abs_eta": "Candidate |η|", "period": "Run period", "year": "Year"}
    return labels.get(key) or str(mesons.histograms["mass_pileup"].axes[1].label)


def _varied(variation: Drift) -> str:
    return f"{100 * variation.largest:.1f} ± {100 * variation.largest_error:.1f} %"


def _judged(trend: Trend) -> str:
    if trend.position is None or trend.width is None:
        return "fewer than two slices have a fit"
    return " and ".join(
        f"its {what} moves by up to {_varied(one)} (against {100 * one.tolerance:g} %: {one.verdict})"
        for what, one in (("position", trend.position), ("width", trend.width))
    )


def _answer(group: str, name: str, mesons: Mesons) -> str:
    pi0, where = mesons.peaks["pi0"], f"π0 peak in {group} ({algorithm_label(name)})"
    if isinstance(peak := pi0.inclusive, NoFit):
        return f"The {where} has no fit: {peak.reason}."
    return (
        f"The {where} is at {mev(peak.position, peak.position_error)} MeV, with a width of "
        f"{mev(peak.width, peak.width_error)} MeV. With pileup, {_judged(pi0.trends['pileup'])}."
    )


def _checks(where: str, mesons: Mesons) -> Iterator[Check]:
    pi0 = mesons.peaks["pi0"]
    if isinstance(pi0.inclusive, NoFit):
        yield Check(f"π0 fit: {where}", None if pi0.inclusive.too_thin else False, f"No fit: {pi0.inclusive.reason}.")
        return
    for meson, peak in mesons.peaks.items():
        if isinstance(whole := peak.inclusive, Peak):
            yield Check(
                f"{MESONS[meson][0]} fit quality: {where}",
                whole.is_good,
                f"From {whole.edges[0]:.2f} to {whole.edges[-1]:.2f} GeV, chi-square {whole.chi_square:.1f} / "
                f"{whole.degrees_of_freedom} gives p = {whole.p_value:.2g} and a misfit of {percent(whole.misfit)}. "
                f"It passes with p above {MIN_P_VALUE:g}, or a misfit below {percent(MAX_MISFIT)}.",
            )
    fits = [fit for trend in pi0.trends.values() for fit in trend.fits.values()]
    fitted, failed = sum(isinstance(fit, Peak) for fit in fits), sum(fit is NOT_CONVERGED for fit in fits)
    detail = (
        f"{fitted} of {len(fits)} slices have a fit; in {failed} it did not converge, and the rest show too little."
    )
    yield Check(f"π0 fit: {where}", failed == 0, "Every slice has a fit." if fitted == len(fits) else detail)
    for key in _CONDITIONS:
        if key in pi0.trends and len((trend := pi0.trends[key]).fits) > 1:
            verdicts = {one.verdict for one in (trend.position, trend.width) if one}
            passed = False if "varies" in verdicts else True if verdicts == {"stable"} else None
            yield Check(f"π0 against {key}: {where}", passed, f"For this peak, {_judged(trend)}.")


def _numbers(fit: Peak | NoFit) -> list[str]:
    if isinstance(fit, NoFit):
        return [fit.reason, "", ""]
    quality = f"{fit.chi_square:.1f} / {fit.degrees_of_freedom}"
    return [mev(fit.position, fit.position_error), mev(fit.width, fit.width_error), quality]


_NUMBERS = ("Position [MeV]", "Width [MeV]", "Chi-square / ndf")


def _peaks(job: MergedPhotonJob, group: str, algorithms: Mapping[str, Mesons]) -> Section:
    rows = [
        [algorithm_label(name), f"{MESONS[meson][0]} ({1000 * MESONS[meson][1]:.0f} MeV)", *_numbers(peak.inclusive)]
        for name, mesons in algorithms.items()
        for meson, peak in mesons.peaks.items()
    ]
    spectra = {algorithm_label(name): mesons.inclusive for name, mesons in algorithms.items()}
    plots = [Plot(f"mesons_{group}", "The subleading photon's mass.", partial(_spectra, spectra, job.mass_range))]
    fitted = {
        f"{algorithm_label(name)}: {MESONS[meson][0]}": (mesons.inclusive, peak.inclusive)
        for name, mesons in algorithms.items()
        for meson, peak in mesons.peaks.items()
        if isinstance(peak.inclusive, Peak)
    }
    if fitted:
        plots.append(Plot(f"peak_fits_{group}", "The fits to the whole sample.", partial(_fits, fitted)))
    text = "A Gaussian plus a quadratic is fitted near each meson's mass, in the widest window that it describes."
    return Section(
        f"π0 and η in {group}", [text], [Table("The whole sample", ["Algorithm", "Meson", *_NUMBERS], rows)], plots
    )


def _stability(job: MergedPhotonJob, group: str, algorithms: Mapping[str, Mesons]) -> Section:
    variations, tables = [], []
    for name, mesons in algorithms.items():
        for meson, peak in mesons.peaks.items():
            if isinstance(peak.inclusive, NoFit):
                continue
            title = f"{algorithm_label(name)}: {MESONS[meson][0]}"
            variations += [
                [
                    title,
                    _variable(mesons, key),
                    what,
                    _varied(one),
                    percent(one.tolerance),
                    f"{one.chi_square:.1f} / {one.degrees_of_freedom}",
                    one.verdict,
                ]
                for key, trend in peak.trends.items()
                for what, one in (("position", trend.position), ("width", trend.width))
                if one
            ]
            rows = [
                [_variable(mesons, key), label, *_numbers(fit)]
                for key, trend in peak.trends.items()
                for label, fit in trend.fits.items()
            ]
            tables.append(Table(f"{title} in each slice", ["Variable", "Slice", *_NUMBERS], rows))
    if variations:
        header = ["Peak", "Variable", "Quantity", "Largest deviation", "Tolerance", "Chi-square / ndf", "Verdict"]
        tables.insert(0, Table("Variation about the best constant", header, variations))
    name, first = next(iter(algorithms.items()))
    label = algorithm_label(name)
    plots = [
        Plot(f"mass_maps_{group}", f"{label}: mass against pT, η and pileup.", partial(_maps, first, job.mass_range)),
        Plot(f"slices_{group}", f"{label}: the mass in slices.", partial(_slices, first, job.mass_range)),
    ]
    if isinstance(first.peaks["pi0"].inclusive, Peak):
        caption = f"{label}: the π0 peak in each slice, relative to the best constant. The bands are the tolerances."
        plots.append(Plot(f"stability_{group}", caption, partial(_trends, first)))
        caption = f"{label}: the π0 fit in each slice, with the same area, and its ratio to the whole sample's fit."
        plots.append(Plot(f"slice_fits_{group}", caption, partial(_slice_fits, first, first.peaks["pi0"].inclusive)))
    text = (
        "The paper finds that the position and the width of the π0 peak vary with pileup by less than 3 % and 9 %. "
        "A quantity is stable if every slice, with its error, is within the tolerance of the best constant, and it "
        "varies if one slice is significantly beyond. Otherwise the errors are too large to tell."
    )
    return Section(f"Peak stability in {group}", [text], tables, plots)


def _spectra(spectra: Mapping[str, Spectrum], shown: Range) -> Figure:
    figure, (axes,) = panels()
    overlay(axes, spectra, shown, bins=60)
    for name, mass in MESONS.values():
        axes.axvline(mass, ymax=0.72, color=GREY, lw=0.8, ls=":")
        axes.text(mass, 0.74, name, transform=axes.get_xaxis_transform(), ha="center", color=GREY, clip_on=True)
    return figure


def _fits(fitted: Mapping[str, tuple[Spectrum, Peak]]) -> Figure:
    figure, pairs = ratio_panels(len(fitted), columns=2 if len(fitted) == 4 else 3)
    for pair, (title, (spectrum, peak)) in zip(pairs, fitted.items(), strict=True):
        near = spectrum.rebinned(peak.edges)
        draw_comparison(
            pair,
            near.edges,
            Curve("Fit", peak.signal + peak.background, smooth=True),
            near.inside,
            [Curve("Quadratic", peak.background, colour=VERMILION, dashed=True, smooth=True)],
            xlabel=MASS,
            ylabel=f"Candidates / {1000 * (near.edges[1] - near.edges[0]):.0f} MeV",
            title=literal(title),
            data_label="Candidates",
            ratio_label="Over fit",
        )
    return figure


def _maps(mesons: Mesons, shown: Range) -> Figure:
    figure, all_axes = panels(3)
    for axes, key in zip(all_axes, ("pt", "eta", "pileup"), strict=True):
        mass_map(axes, mesons.histograms[f"mass_{key}"], shown)
    return figure


def _slices(mesons: Mesons, shown: Range) -> Figure:
    keys = [key for key in _CONDITIONS if key == "pileup" or len(mesons.sliced.get(key, ())) > 1]
    figure, all_axes = panels(len(keys))
    for axes, key in zip(all_axes, keys, strict=True):
        overlay(axes, mesons.sliced[key], shown, title=_variable(mesons, key))
    return figure


def _drawn_trends(mesons: Mesons) -> dict[str, Trend]:
    return {key: trend for key, trend in mesons.peaks["pi0"].trends.items() if key == "pileup" or len(trend.fits) > 1}


def _slice_fits(mesons: Mesons, whole: Peak) -> Figure:
    trends = _drawn_trends(mesons)
    figure, pairs = ratio_panels(len(trends), columns=2 if len(trends) == 4 else 3)
    centres, merge = (whole.edges[:-1] + whole.edges[1:]) / 2, max(round(len(whole.edges) / 14), 1)
    reference = (whole.signal + whole.background) / (whole.signal + whole.background).sum()
    for (axes, ratio), (key, trend) in zip(pairs, trends.items(), strict=True):
        for (label, fit), colour in zip(trend.fits.items(), cycle(COLOURS)):
            if isinstance(fit, NoFit):
                continue
            near, curve = mesons.sliced[key][label].rebinned(whole.edges[::merge]), fit.signal + fit.background
            shares, errors = near.values / curve.sum() / merge, near.errors / curve.sum() / merge
            expected = reference[: merge * len(shares)].reshape(-1, merge).mean(axis=1)
            marks: dict[str, Any] = {"fmt": "o", "ms": 2.5, "lw": 0.7, "color": colour}
            axes.errorbar(near.centres, shares, errors, label=literal(label), **marks)
            axes.plot(centres, curve / curve.sum(), color=colour, lw=1.1)
            ratio.errorbar(near.centres, shares / expected, errors / expected, **marks)
        axes.set(title=_variable(mesons, key), ylabel=f"Share / {1000 * (centres[1] - centres[0]):.0f} MeV")
        axes.set_ylim(0, 1.8 * reference.max())
        if axes.lines:
            axes.legend(loc="upper center", ncols=2, fontsize=7.5, labelspacing=0.2, columnspacing=0.8)
        ratio.axhline(1, color=GREY, lw=0.8)
        ratio.set(xlabel=MASS, ylabel="Over all")
    return figure


def _trends(mesons: Mesons) -> Figure:
    trends = _drawn_trends(mesons)
    figure, all_axes = panels(len(trends), columns=2 if len(trends) == 4 else 3)
    for axes, (key, trend) in zip(all_axes, trends.items(), strict=True):
        _trend(axes, trend)
        axes.set(title=_variable(mesons, key), ylabel="Relative to the constant")
    if all_axes[0].get_legend_handles_labels()[0]:
        all_axes[0].legend(loc="upper center", ncols=2)
    return figure


def _trend(axes: Axes, trend: Trend) -> None:
    fitted = {at: fit for at, fit in enumerate(trend.fits.values()) if isinstance(fit, Peak)}
    for what, variation, colour, shift in (
        ("width", trend.width, VERMILION, 0.1),
        ("position", trend.position, BLUE, -0.1),
    ):
        if variation:
            values, errors = np.transpose([(getattr(p, what), getattr(p, f"{what}_error")) for p in fitted.values()])
            axes.axhspan(1 - variation.tolerance, 1 + variation.tolerance, color=colour, alpha=0.15, lw=0)
            places = np.array(list(fitted)) + shift, values / variation.mean, errors / variation.mean
            axes.errorbar(*places, fmt="o", ms=4, lw=1.2, color=colour, label=what.capitalize())
    for at, fit in enumerate(trend.fits.values()):
        if isinstance(fit, NoFit):
            note = "too thin" if fit.too_thin else "no fit"
            axes.text(at, 0.5, note, transform=axes.get_xaxis_transform(), rotation=90, ha="center", va="center")
    axes.margins(y=0.25)
    crowded = sum(map(len, trend.fits)) > 36
    labels = [literal(label.replace(": ", "\n").replace("-", "-\n") if crowded else label) for label in trend.fits]
    axes.set_xticks(range(len(labels)), labels, size=7 if crowded else 10, rotation=90 * (len(labels) > 8))
    axes.set_xlim(-0.5, len(labels) - 0.5)
