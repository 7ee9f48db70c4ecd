"""The mass scale and smearing from Z -> ee, and the signal templates that use them."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

from ....core.histograms import Counts
from ....fits.merged_photon.calibration import Calibration, ProbeFit, folded
from ....fits.merged_photon.likelihood import ScaleAndSmear
from ....fits.merged_photon.peaks import NoFit
from ....fits.merged_photon.scan import Scan
from ....fits.merged_photon.shifts import ALL_YEARS
from ....fits.merged_photon.spectrum import Spectrum
from ....jobs.report.comparison import Curve, draw_comparison
from ....jobs.report.content import Check, Findings, Plot, Section, Table
from ....jobs.report.style import BLUE, GREEN, GREY, PURPLE, VERMILION, panels, ratio_panels
from ....jobs.report.text import literal
from ..fit.outputs import CORRECTIONS
from ..fit.results import UNCALIBRATED, Results, Signal, signal_label
from ..settings import MergedPhotonJob
from .drawing import MASS, Range, algorithm_label, band, coarse, colour_bar, mass_map, overlay

MIN_P_VALUE = 0.001
MAX_DRAWN = 6


def findings(job: MergedPhotonJob, results: Results) -> Findings:
    answer, checks, sections = [], [], []
    if results.calibration:
        measured = dict(_labelled(results.calibration))
        answer += [_answer(label, measurement.fit) for label, measurement in measured.items()]
        checks += [_check(label, measurement.fit) for label, measurement in measured.items()]
        sections.append(_calibration(job, measured))
    if results.signals:
        left = {name: why.reason for name, signal in results.signals.items() if (why := signal.not_calibrated)}
        detail = "All have the scale and smearing applied, with variations."
        if left:
            detail = f"{', '.join(left)}: only uncalibrated templates are written, as {next(iter(left.values()))}."
        checks.append(
            Check("Calibrated templates", not left if results.calibration or job.calibration.file else None, detail)
        )
        answer.append(f"Signal templates are in histograms.root, under fit/. {detail}")
        sections.append(_templates(job, results.signals, detail))
    return Findings(answer, checks, sections)


def _labelled(calibration: Calibration) -> Iterator[tuple[str, ProbeFit]]:
    edges = calibration.eta_edges
    for year, measurements in calibration.years.items():
        for low, high, measurement in zip(edges, edges[1:], measurements, strict=False):
            where = "barrel" if len(measurements) == 1 else f"|η| {low:g}-{high:g}"
            yield where if year == ALL_YEARS else f"{year}, {where}", measurement


def _scale(fit: ScaleAndSmear) -> str:
    return f"{fit.scale:.4f} +{fit.scale_interval[1] - fit.scale:.4f} -{fit.scale - fit.scale_interval[0]:.4f}"


def _smear(fit: ScaleAndSmear) -> str:
    return f"{1000 * fit.smear:.1f} ({1000 * fit.smear_interval[0]:.1f} to {1000 * fit.smear_interval[1]:.1f})"


def _answer(label: str, fit: ScaleAndSmear | NoFit) -> str:
    if isinstance(fit, NoFit):
        return f"Z -> ee ({label}) gives no scale and smearing: {fit.reason}."
    return f"Z -> ee ({label}): the mass scale is {_scale(fit)} and the smearing {_smear(fit)} MeV, at 68 %."


def _check(label: str, fit: ScaleAndSmear | NoFit) -> Check:
    name = f"Scale and smearing describe the data: {label}"
    if isinstance(fit, NoFit):
        return Check(name, None if fit.too_thin else False, f"No fit: {fit.reason}.")
    narrower = fit.squared_smear < -3 * fit.squared_smear_error
    return Check(
        name,
        fit.p_value > MIN_P_VALUE and not narrower,
        f"Chi-square {fit.chi_square:.1f} for {fit.degrees_of_freedom} degrees of freedom gives p = {fit.p_value:.2g}, "
        f"which should exceed {MIN_P_VALUE:g}" + ("; data are narrower than simulation." if narrower else "."),
    )


def _calibration(job: MergedPhotonJob, measured: Mapping[str, ProbeFit]) -> Section:
    rows = []
    for label, one in measured.items():
        probes = f"{one.data.effective_entries:,.0f} / {one.simulation.effective_entries:,.0f}"
        for method, fit in (("Likelihood", one.fit), ("Paper's scan", one.scan)):
            if isinstance(fit, NoFit):
                numbers = [fit.reason, "", ""]
            elif isinstance(fit, Scan):
                numbers = [
                    f"{fit.scale:.3f}" + (" (grid widened)" if fit.widened else ""),
                    f"{1000 * fit.smear:.1f}",
                    "",
                ]
            else:
                numbers = [_scale(fit), _smear(fit), f"{fit.correlation:.2f}"]
            rows.append([label, probes, method, *numbers])
    header = ["Region", "Probes, data / simulation", "Method", "Scale", "Smearing [MeV]", "Correlation"]
    caption = "the paper's chi-square with both results, and the probes' mass before and after."
    plots = [
        Plot(f"scale_and_smear_{at}", f"Z -> ee, {label}: {caption}", partial(_measurement, one, job.mass_range))
        for at, (label, one) in enumerate(measured.items(), 1)
        if isinstance(one.scan, Scan) or isinstance(one.fit, ScaleAndSmear)
    ]
    if alone := {label: one.data for label, one in measured.items() if one.data.total > 0 and not one.simulation.total}:
        plots.append(Plot("probes", "The probes' mass in data.", partial(_probes, alone, job.mass_range)))
    text = [
        f"{algorithm_label(job.compared[0])}: after reweighting in pT and η, simulated masses become N(scale x "
        "mass, smearing). The paper's scan "
        "gives no errors, and with few simulated probes it favours smearing, which smooths their noise. The "
        f"likelihood counts the statistics of both samples. Its result goes into {CORRECTIONS} and the templates."
    ]
    return Section("Scale and smearing", text, [Table("Intervals are at 68 %", header, rows)], plots)


def _templates(job: MergedPhotonJob, signals: Mapping[str, Signal], detail: str) -> Section:
    rows = [
        [name, *(_events(signal, key) for key in (UNCALIBRATED, "nominal")), str(max(len(signal.templates) - 2, 0))]
        for name, signal in signals.items()
    ]
    table = Table("Events with both masses in range", ["Dataset", "Uncalibrated", "Calibrated", "Variations"], rows)
    decays = {name: signal for name, signal in signals.items() if job.datasets[name].mass != 0} or signals
    filled = [name for name, signal in decays.items() if signal.templates[UNCALIBRATED].mass.sum().value > 0]
    drawn = {signal_label(job, name): signals[name] for name in filled[:MAX_DRAWN]}
    plots = [
        Plot("templates", "The mass of both candidates, with the calibration's variations.", partial(_masses, drawn)),
        Plot("template_pairs", "The leading against the subleading candidate.", partial(_pairs, drawn)),
        Plot("signal_eta", "The uncalibrated mass against |η|.", partial(_against_eta, drawn, job.mass_range)),
    ]
    return Section("Signal templates", [detail], [table], plots if drawn else [])


def _events(signal: Signal, key: str) -> str:
    if key not in signal.templates:
        return "none"
    return f"{signal.templates[key].mass_pair.sum().value:,.5g}"


def _probes(spectra: Mapping[str, Spectrum], shown: Range) -> Figure:
    figure, (axes,) = panels()
    overlay(axes, spectra, shown, title="Z → ee probes")
    return figure


def _measurement(one: ProbeFit, shown: Range) -> Figure:
    figure, ((contours, unused), pair) = ratio_panels(2)
    contours.set_position(contours.get_position().union([contours.get_position(), unused.get_position()]))
    contours.tick_params(labelbottom=True)
    unused.set_visible(False)
    _contours(contours, one)

    data, simulation = coarse(one.data, shown), one.simulation.scaled(one.data.total / one.simulation.total)
    curves = {"Simulation": (1.0, 0.0, GREY)}
    if isinstance(one.scan, Scan):
        curves["Scan's best fit"] = one.scan.scale, one.scan.smear, VERMILION
    if isinstance(one.fit, ScaleAndSmear):
        curves["Likelihood's best fit"] = one.fit.scale, one.fit.smear, BLUE
    drawn = []
    for label, (scale, smear, colour) in curves.items():
        moved = folded(simulation, data, scale=scale, smear=smear)
        drawn.append(Curve(label, moved.values, moved.errors, colour))
    ylabel = f"Probes / {1000 * (data.edges[1] - data.edges[0]):.0f} MeV"
    draw_comparison(
        pair, data.edges, drawn[-1], data.inside, drawn[:-1], xlabel=MASS, ylabel=ylabel, ratio_label="Over fit"
    )
    return figure


def _over(spectrum: Spectrum, reference: Spectrum) -> Spectrum:
    values = reference.counts.values
    by = np.where(values > 1e-4 * values.max(), values, np.nan)
    return Spectrum(spectrum.edges, Counts(spectrum.counts.values / by, spectrum.counts.variances / by**2))


def _contours(axes: Axes, one: ProbeFit) -> None:
    if isinstance(scan := one.scan, Scan):
        # Lines at equal shares of the grid resolve the minimum, however steep the walls are.
        levels = np.unique(np.quantile(scan.chi_square, [0, 0.01, 0.05, 0.15, 0.3, 0.5, 0.75, 1]))
        lines = axes.contourf(
            scan.scales, 1000 * scan.smears, scan.chi_square.T, levels, norm=BoundaryNorm(levels, 256), alpha=0.8
        )
        colour_bar(axes, lines, "Chi-square of normalised shapes", ticks="{x:.3g}")
        axes.plot(scan.scale, 1000 * scan.smear, "*", color=VERMILION, ms=12, clip_on=False, zorder=4, label="Scan")
    if isinstance(fit := one.fit, ScaleAndSmear):
        across = np.abs(np.subtract(fit.scale_interval, fit.scale))[:, None]
        up = 1000 * np.abs(np.subtract(fit.smear_interval, fit.smear))[:, None]
        axes.errorbar(
            fit.scale,
            1000 * fit.smear,
            up,
            across,
            fmt="o",
            color="black",
            mfc="white",
            label="Likelihood",
            capsize=3,
            zorder=5,
        )
    axes.set(xlabel="Scale", ylabel="Smearing [MeV]", ylim=(-0.04 * axes.get_ylim()[1], None))
    axes.legend(loc="upper left", frameon=True, framealpha=0.85)


def _masses(signals: Mapping[str, Signal]) -> Figure:
    figure, pairs = ratio_panels(len(signals))
    for (axes, ratio), (label, signal) in zip(pairs, signals.items(), strict=True):
        spectra = {key: Spectrum.of(made.mass) for key, made in signal.templates.items()}
        spectra = {key: coarse(one, (one.edges[0], one.edges[-1]), 24) for key, one in spectra.items()}
        raw = spectra[UNCALIBRATED]
        nominal = spectra.get("nominal", raw)
        band(axes, raw, colour=GREY, label="Uncalibrated")
        band(ratio, _over(nominal, nominal), colour=GREY if nominal is raw else BLUE)
        if nominal is not raw:
            band(axes, nominal, colour=BLUE, label="Calibrated")
        for parameter, colour in (("scale", VERMILION), ("smear", GREEN), ("extrapolation", PURPLE)):
            for key in (key for key in spectra if key.startswith(f"mass_{parameter}")):
                style = "-" if key.endswith("up") else "--"
                ratio.stairs(_over(spectra[key], nominal).values, raw.edges, baseline=None, color=colour, ls=style)
            if nominal is not raw:
                axes.plot([], [], color=colour, lw=1, label=f"{parameter.capitalize()} up (down dashed)")
        step = 1000 * (raw.edges[1] - raw.edges[0])
        axes.set(title=literal(label), ylabel=f"Candidates / {step:.0f} MeV", ylim=(0, 1.55 * axes.get_ylim()[1]))
        axes.legend(loc="upper right", labelspacing=0.2)
        ratio.set(xlabel=MASS, ylabel="Ratio", ylim=(0.6, 1.4), xlim=raw.edges[[0, -1]])
    return figure


def _pairs(signals: Mapping[str, Signal]) -> Figure:
    figure, all_axes = panels(len(signals))
    for axes, (label, signal) in zip(all_axes, signals.items(), strict=True):
        pair = signal.templates.get("nominal", signal.templates[UNCALIBRATED]).mass_pair
        mesh = axes.pcolormesh(pair.axes[0].edges, pair.axes[1].edges, pair.values().T, rasterized=True)
        colour_bar(axes, mesh, "Events")
        axes.set(title=literal(label), xlabel="Leading mass [GeV]", ylabel="Subleading mass [GeV]")
    return figure


def _against_eta(signals: Mapping[str, Signal], shown: Range) -> Figure:
    figure, all_axes = panels(len(signals))
    for axes, (label, signal) in zip(all_axes, signals.items(), strict=True):
        mass_map(axes, signal.histograms["mass_abs_eta"], shown, columns=7)
        axes.set_title(literal(label))
    return figure
