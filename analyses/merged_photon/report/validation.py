"""The algorithms on simulated decays and photons."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....fits.merged_photon.spectrum import SpectrumSlice
from ....fits.merged_photon.validation import Profile, Validation, share_within
from ....jobs.report.content import Check, Findings, Plot, Section, Table
from ....jobs.report.style import COLOURS, GREY, panels
from ....jobs.report.text import literal
from ..fit.results import Results
from ..settings import REGRESSOR, WITHOUT_CONTINUATION, MergedPhotonJob
from .drawing import Range, algorithm_label, mass_map, mev, overlay, percent

BIAS_TOLERANCE = 0.03
"""GeV, beyond twice the median's error."""
_LIGHT, LIGHT_BIAS_TOLERANCE = 0.1, 0.05
"""The lightest decays look like single photons, and their median hardly follows the mass."""
COVERAGE = 0.63, 0.73
MAX_ROWS = 8
_TRUE, _PT, _ETA = "True mass [GeV]", "Candidate pT [GeV]", "Candidate |η|"
_BIAS, _MAE = "Median regressed - true [GeV]", "Mean absolute error [GeV]"
_AGAINST_MASS = {
    "bias_true_mass": (_TRUE, _BIAS),
    "mae_true_mass": (_TRUE, _MAE),
    "mre": (_TRUE, "Mean relative error"),
    "efficiency": (_TRUE, "Regression efficiency"),
}
_AGAINST_KINEMATICS = {
    "bias_pt": (_PT, _BIAS),
    "bias_abs_eta": (_ETA, _BIAS),
    "mae_pt": (_PT, _MAE),
    "mae_abs_eta": (_ETA, _MAE),
}


def findings(job: MergedPhotonJob, results: Results) -> Findings:
    found = {name: results.validation[name] for name in job.compared if name in results.validation}
    found = {name: validation for name, validation in found.items() if validation.overall.decays}
    sections = [
        *([_accuracy(job, results, found)] if found else []),
        *([_spectra(job, results)] if results.spectra else []),
    ]
    if not found:
        return Findings([], [], sections)
    errors = ", ".join(
        f"{algorithm_label(name)} {mev(one.overall.mae, one.overall.mae_error)}"
        + (f" (on the {percent(share)} that get a mass)" if (share := _measured_share(one)) < 1 else "")
        for name, one in found.items()
    )
    answer = f"Mean absolute error in MeV on simulated decays below {job.mass_range[1]:g} GeV: {errors}."
    # The other algorithms are there for comparison, and nothing is calibrated with them.
    checks = [
        replace(check, is_notice=name != job.compared[0]) for name, one in found.items() for check in _checks(name, one)
    ]
    return Findings([answer], checks, sections)


def _measured_share(validation: Validation) -> float:
    return validation.overall.measured / validation.overall.decays


def _checks(name: str, validation: Validation) -> Iterator[Check]:
    bias = validation.curves["bias_true_mass"]
    judged = np.flatnonzero(np.isfinite(bias.values))
    if len(judged):
        allowed = np.where(bias.edges[1:] <= _LIGHT + 1e-9, LIGHT_BIAS_TOLERANCE, BIAS_TOLERANCE)
        excess = np.abs(bias.values) - 2 * bias.errors - allowed
        worst = judged[excess[judged].argmax()]
        yield Check(
            f"Linear response: {algorithm_label(name)}",
            bool(excess[worst] <= 0),
            f"The median is furthest from the truth at {bias.edges[worst]:.2f} to {bias.edges[worst + 1]:.2f} GeV, by "
            f"{mev(bias.values[worst], bias.errors[worst])} MeV; {1000 * allowed[worst]:.0f} MeV and twice the error "
            "are allowed.",
        )
    if coverage := validation.curves.get("coverage"):
        distance = np.maximum(COVERAGE[0] - coverage.values, coverage.values - COVERAGE[1])
        yield Check(
            f"Predicted uncertainty: {algorithm_label(name)}",
            True if (distance <= 0).all() else False if (distance > 2 * coverage.errors).any() else None,
            f"The 68 % interval covers {', '.join(map(percent, coverage.values))} of decays in the thirds of predicted "
            f"uncertainty, each to {percent(coverage.errors.max())}; 63 to 73 % is expected.",
        )


def _accuracy(job: MergedPhotonJob, results: Results, found: Mapping[str, Validation]) -> Section:
    low, high = job.mass_range
    rows = [
        [
            dataset,
            algorithm_label(name),
            f"{one.decays:,}",
            percent(one.measured / one.decays),
            mev(one.mae, one.mae_error),
            percent(one.efficiency),
        ]
        for dataset, algorithms in results.accuracy.items()
        for name, one in algorithms.items()
        if one.decays
    ]
    header = ["Dataset", "Algorithm", "Decays", "With a mass", "MAE [MeV]", "Efficiency"]
    tables = [Table(f"Decays with a true mass from {low:g} to {high:g} GeV", header, rows)]
    shown = (low - (high - low) / 3, high + (high - low) / 3)
    plots = [
        Plot("response", "Regressed against true mass, with the median.", partial(_responses, found, shown)),
        Plot("accuracy_mass", "Accuracy against the true mass.", partial(_curves, found, _AGAINST_MASS)),
        Plot("accuracy_kinematics", "Accuracy against pT and η.", partial(_curves, found, _AGAINST_KINEMATICS)),
    ]
    if coverage := {name: one.curves["coverage"] for name, one in found.items() if "coverage" in one.curves}:
        caption = (
            "How often the predicted 68 % interval holds the true mass, in thirds of the predicted uncertainty, for "
            "all masses that the network was trained on."
        )
        plots.append(Plot("coverage", caption, partial(_coverage, coverage)))
    if WITHOUT_CONTINUATION in results.validation:
        pair = {name: results.validation[name] for name in (WITHOUT_CONTINUATION, REGRESSOR)}
        caption = "Training without and with domain continuation: the response to decays, and to single photons."
        plots.append(Plot("continuation", caption, partial(_continuation, pair, shown)))
    if any(one.heavy for one in found.values()):
        heavy = [
            [_masses(part), algorithm_label(name), percent(share_within(part.spectrum, job.mass_range))]
            for name, one in found.items()
            for part in one.heavy
        ]
        tables.append(Table("Heavier decays", ["True mass", "Algorithm", f"Regressed to {low:g}-{high:g} GeV"], heavy))
        caption = f"Decays above {high:g} GeV. A network cannot answer beyond its training range, so they pile up."
        plots.append(Plot("heavy_decays", caption, partial(_heavy, found, (shown[0], job.mass_axis.high))))
    text = [
        f"Each simulated decay counts once. The efficiency is the share that is regressed to {low:g} to {high:g} GeV. "
        "Errors and medians are over all decays that get a mass, wherever it lies."
    ]
    return Section("Accuracy", text, tables, plots)


def _spectra(job: MergedPhotonJob, results: Results) -> Section:
    caption = "The regressed mass in ranges of pT, for each sample and algorithm."
    rows = list(results.spectra.items())[: 3 * MAX_ROWS]
    plots = [
        Plot(f"spectra_{page}", caption, partial(_spectra_grid, dict(rows[at : at + MAX_ROWS]), job.mass_range))
        for page, at in enumerate(range(0, len(rows), MAX_ROWS), 1)
    ]
    text = "Each spectrum is a share of all its candidates, so a small area means that many fall outside the range."
    return Section("Mass spectra", [text], plots=plots)


def _masses(part: SpectrumSlice) -> str:
    return f"above {part.low:g} GeV" if np.isinf(part.high) else f"{part.low:g}-{part.high:g} GeV"


def _points(axes: Axes, curve: Profile, colour: str, label: str | None = None) -> None:
    centres, halves = (curve.edges[:-1] + curve.edges[1:]) / 2, np.diff(curve.edges) / 2
    kept = np.isfinite(curve.values)
    places = centres[kept], curve.values[kept], curve.errors[kept], halves[kept]
    axes.errorbar(*places, fmt="o", ms=3, lw=1, color=colour, label=label and literal(label))


def _response(axes: Axes, name: str, validation: Validation, shown: Range) -> None:
    mass_map(axes, validation.response, shown, columns=32, limits=(0, shown[1]))
    bias = validation.curves["bias_true_mass"]
    axes.plot((0, shown[1]), (0, shown[1]), color="white", lw=1, ls="--")
    _points(axes, Profile(bias.edges, bias.values + (bias.edges[:-1] + bias.edges[1:]) / 2, bias.errors), COLOURS[1])
    axes.set_title(literal(algorithm_label(name)))


def _responses(found: Mapping[str, Validation], shown: Range) -> Figure:
    figure, all_axes = panels(len(found))
    for axes, (name, validation) in zip(all_axes, found.items(), strict=True):
        _response(axes, name, validation, shown)
    return figure


def _curves(found: Mapping[str, Validation], labels: Mapping[str, tuple[str, str]]) -> Figure:
    figure, all_axes = panels(len(labels), columns=2)
    for axes, (key, (across, up)) in zip(all_axes, labels.items(), strict=True):
        for (name, validation), colour in zip(found.items(), cycle(COLOURS)):
            _points(axes, validation.curves[key], colour, algorithm_label(name))
        axes.axhline(0, color=GREY, lw=0.8)
        axes.set(xlabel=across, ylabel=up, ylim=(None if up == _BIAS else 0, None))
    all_axes[0].legend()
    return figure


def _coverage(curves: Mapping[str, Profile]) -> Figure:
    figure, (axes,) = panels()
    axes.axhspan(*COVERAGE, color=GREY, alpha=0.2, lw=0, label="63 to 73 %")
    for (name, curve), colour in zip(curves.items(), cycle(COLOURS)):
        _points(axes, curve, colour, algorithm_label(name))
    axes.margins(y=0.7)
    axes.set(xlabel="Predicted uncertainty [GeV]", ylabel="Share covered")
    axes.legend(loc="upper right")
    return figure


def _continuation(pair: Mapping[str, Validation], shown: Range) -> Figure:
    figure, all_axes = panels(3)
    for axes, (name, validation) in zip(all_axes, pair.items(), strict=False):
        _response(axes, name, validation, shown)
    photons = {algorithm_label(name): validation.photons for name, validation in pair.items()}
    overlay(all_axes[2], photons, shown, title="Single photons")
    return figure


def _heavy(found: Mapping[str, Validation], shown: Range) -> Figure:
    parts = next(iter(found.values())).heavy
    figure, all_axes = panels(len(parts))
    for index, (axes, part) in enumerate(zip(all_axes, parts, strict=True)):
        overlay(axes, {algorithm_label(name): one.heavy[index].spectrum for name, one in found.items()}, shown)
        axes.set_title(f"True mass {_masses(part)}")
    return figure


def _spectra_grid(rows: Mapping[str, Mapping[str, list[SpectrumSlice]]], shown: Range) -> Figure:
    cells = [(label, name, parts) for label, row in rows.items() for name, parts in row.items()]
    algorithms = len(cells) // len(rows)
    figure, all_axes = panels(len(cells), columns=algorithms if algorithms > 1 else 2)
    for axes, (label, name, parts) in zip(all_axes, cells, strict=True):
        # A range with a handful of candidates would dwarf the others.
        least = min(20, max(part.spectrum.effective_entries for part in parts))
        spectra = {
            f"pT {_masses(part)}": part.spectrum.scaled(float(part.spectrum.effective_entries >= least))
            for part in parts
        }
        overlay(axes, spectra, shown, bins=24)
        axes.set_title(literal(f"{algorithm_label(name)}, {label}"), size=11)
    return figure
