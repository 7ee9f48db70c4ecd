"""The fit stage: from the filled histograms of every sample to the records that are stored and drawn."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from hist import Hist

from ....core.arrays import Array
from ....core.histograms import DIRECTIONS, Filled, Histograms, varied_name
from ....core.names import safe_name
from ....fits.merged_photon.calibration import Calibration, measure, with_kinematics_alike
from ....fits.merged_photon.peaks import NoFit
from ....fits.merged_photon.shifts import ALL_YEARS, Shifts
from ....fits.merged_photon.spectrum import Spectrum, SpectrumSlice, slices
from ....fits.merged_photon.stability import Stability, equal_periods, stability
from ....fits.merged_photon.templates import Templates, templates
from ....fits.merged_photon.validation import Accuracy, Validation, accuracy, validate
from ....processors.merged_photon.cuts import BARREL_END
from ....processors.merged_photon.fills import hit_spectra
from ..events import PhotonContext, trained_up_to
from ..settings import THREE_BY_THREE, MergedPhotonJob

UNCALIBRATED = "uncalibrated"


@dataclass(frozen=True)
class Mesons:
    """One algorithm on the subleading photons of diphoton events."""

    histograms: Histograms
    inclusive: Spectrum
    sliced: dict[str, dict[str, Spectrum]]
    """By variable, then by the slice's label."""
    peaks: dict[str, Stability]
    """For `pi0` and `eta`."""


@dataclass(frozen=True)
class Signal:
    histograms: Histograms
    """As filled, for the calibrated algorithm."""
    templates: dict[str, Templates]
    """`uncalibrated`; and with a calibration, `nominal` and each variation."""
    not_calibrated: NoFit | None


@dataclass(frozen=True)
class Results:
    outside: dict[str, dict[str, tuple[int, int]]]
    """Candidates outside the training range, and all candidates: by algorithm, then by dataset."""
    heavy: dict[str, dict[str, float]]
    """Likewise, the share that is flagged as a decay above the training range."""
    hit_spectra: dict[str, Array]
    """Hits per image, by dataset."""
    training: Hist | None
    validation: dict[str, Validation]
    """By algorithm, over all validation datasets that have a true mass."""
    accuracy: dict[str, dict[str, Accuracy]]
    """By dataset, then by algorithm."""
    spectra: dict[str, dict[str, list[SpectrumSlice]]]
    """In ranges of pT, by the sample's label, then by algorithm."""
    mesons: dict[str, dict[str, Mesons]]
    """For `data` and `simulation`, by algorithm."""
    calibration: Calibration | None
    signals: dict[str, Signal]


def fit(context: PhotonContext, filled: Mapping[str, Filled]) -> Results:
    job = context.job
    checked = {
        name: {algorithm: _counts(filled[name], algorithm) for algorithm in job.algorithms_for("validation")}
        for name in job.of_sample("validation")
    }
    with_truth = {name: found for name, found in checked.items() if "mass_pt" not in found[job.compared[0]]}
    validation = {
        algorithm: validate(
            _summed(found[algorithm] for found in with_truth.values()),
            mass_range=job.mass_range,
            trained_up_to=trained_up_to(context),
        )
        for algorithm in (job.algorithms_for("validation") if with_truth else ())
    }
    trained_on = [filled[name].histograms["truth"] / filled[name].scale for name in job.of_sample("training")]
    calibration = _calibration(job, filled)
    return Results(
        outside=_outside(job, filled),
        heavy=_heavy(job, filled),
        hit_spectra=hit_spectra({name: filled[name].histograms for name in job.datasets}),
        training=reduce(operator.add, trained_on) if trained_on else None,
        validation=validation,
        accuracy={
            name: {algorithm: accuracy(counts, job.mass_range) for algorithm, counts in found.items()}
            for name, found in with_truth.items()
        },
        spectra=_spectra(job, filled, validation, [name for name in checked if name not in with_truth]),
        mesons={
            group: {algorithm: _mesons(job, filled, names, algorithm) for algorithm in job.compared}
            for group, is_data in (("data", True), ("simulation", False))
            if (names := [name for name, one in job.of_sample("diphoton").items() if one.is_data == is_data])
        },
        calibration=calibration,
        signals={name: _signal(job, name, filled[name], calibration) for name in job.of_sample("signal")},
    )


def _folder(filled: Filled, path: str) -> Histograms:
    return {name.removeprefix(f"{path}/"): h for name, h in filled.histograms.items() if name.startswith(f"{path}/")}


def _counts(filled: Filled, algorithm: str) -> Histograms:
    """An algorithm's histograms without the scaling to a cross section."""
    return {name: histogram / filled.scale for name, histogram in _folder(filled, safe_name(algorithm)).items()}


def _summed(parts: Iterable[Histograms]) -> Histograms:
    return reduce(lambda total, part: {name: total[name] + part[name] for name in total}, parts)


def _outside(job: MergedPhotonJob, filled: Mapping[str, Filled]) -> dict[str, dict[str, tuple[int, int]]]:
    found: dict[str, dict[str, tuple[int, int]]] = {}
    for name, dataset in job.datasets.items():
        for algorithm in job.algorithms_for(dataset.sample):
            if algorithm != THREE_BY_THREE:
                flags = filled[name].histograms[f"{safe_name(algorithm)}/training_range"].values() / filled[name].scale
                found.setdefault(algorithm, {})[name] = round(flags[1]), round(flags.sum())
    return found


def _heavy(job: MergedPhotonJob, filled: Mapping[str, Filled]) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {}
    for name, dataset in job.datasets.items():
        for algorithm in job.algorithms_for(dataset.sample):
            flags = filled[name].histograms.get(f"{safe_name(algorithm)}/heavy")
            if flags is not None and flags.values().any():
                found.setdefault(algorithm, {})[name] = float(flags.values()[1] / flags.values().sum())
    return found


def signal_label(job: MergedPhotonJob, name: str) -> str:
    mass = job.datasets[name].mass
    return name if mass is None else f"{name}: photons" if mass == 0 else f"{name}: {mass:g} GeV"


def _spectra(
    job: MergedPhotonJob, filled: Mapping[str, Filled], validation: Mapping[str, Validation], others: Sequence[str]
) -> dict[str, dict[str, list[SpectrumSlice]]]:
    """The paper's rows, from heavy to light. Validation samples stand in for the signals that a job lacks."""
    signals = job.of_sample("signal")
    rows = {
        signal_label(job, name): {one: _folder(filled[name], safe_name(one))["mass_pt"] for one in job.compared}
        for name in (*sorted(signals, key=lambda name: -(signals[name].mass or 0)), *others)
    }
    has_photons = any(signal.mass == 0 for signal in signals.values())
    has_decays = any(signal.mass != 0 for signal in signals.values())
    for mass in validation[job.compared[0]].near_mass if validation else ():
        if not (has_decays if mass else has_photons):
            label = f"Decays near {mass:g} GeV" if mass else "Single photons"
            rows[label] = {one: validation[one].near_mass[mass] for one in job.compared}
    return {
        label: {one: slices(histogram, (*job.pt_ranges, np.inf)) for one, histogram in row.items()}
        for label, row in rows.items()
    }


def _mesons(job: MergedPhotonJob, filled: Mapping[str, Filled], names: Sequence[str], algorithm: str) -> Mesons:
    years = {
        year: _summed(_folder(filled[name], safe_name(algorithm)) for name in names if job.datasets[name].year == year)
        for year in sorted({job.datasets[name].year for name in names}, key=str)
    }
    histograms, peaks = _summed(years.values()), job.peaks
    edges = {"pileup": peaks.pileup_slices, "pt": peaks.pt_slices, "abs_eta": peaks.abs_eta_slices}
    sliced = {
        variable: {f"{part.low:g}-{part.high:g}": part.spectrum for part in slices(histograms[f"mass_{variable}"], at)}
        for variable, at in edges.items()
    }
    if job.datasets[names[0]].is_data:
        sliced["period"] = _periods(job, {year: found["mass_run"] for year, found in years.items()})
    sliced["year"] = {year: Spectrum.of(found["mass_pt"]) for year, found in years.items() if year is not None}
    sliced = {variable: spectra for variable, spectra in sliced.items() if spectra}
    inclusive = Spectrum.of(histograms["mass_pt"])
    fits = {
        meson: stability(inclusive, sliced, window=window, settings=peaks)
        for meson, window in (("pi0", peaks.pi0), ("eta", peaks.eta))
    }
    return Mesons(histograms, inclusive, sliced, fits)


def _periods(job: MergedPhotonJob, years: Mapping[str | None, Hist]) -> dict[str, Spectrum]:
    if job.periods:
        runs = reduce(operator.add, years.values())
        return {name: slices(runs, (first, last + 1))[0].spectrum for name, (first, last) in job.periods.items()}
    return {
        f"{f'{year}: ' if year else ''}{part.low:.0f}-{part.high - 1:.0f}": part.spectrum
        for year, runs in years.items()
        for part in equal_periods(runs, job.peaks.periods_a_year)
    }


def _calibration(job: MergedPhotonJob, filled: Mapping[str, Filled]) -> Calibration | None:
    datasets = job.of_sample("dielectron")
    if not datasets:
        return None
    probes = {name: filled[name].histograms[f"{safe_name(job.compared[0])}/fine_mass_in_cells"] for name in datasets}
    nothing = next(iter(probes.values())) * 0

    def total(is_data: bool, year: str | None) -> Hist:
        names = [name for name, dataset in datasets.items() if (dataset.is_data, dataset.year) == (is_data, year)]
        return reduce(operator.add, (probes[name] for name in names), nothing)

    years = {str(one.year): (total(True, one.year), total(False, one.year)) for one in datasets.values()}
    if not job.calibration.per_year:
        sizes = np.array([[sample.sum(flow=True).value for sample in pair] for pair in years.values()])
        # Years differ in noise and pileup, so the simulation gets the data's mix of them wherever it has them all.
        factors = sizes[:, 0] / sizes[:, 1] if (sizes > 0).all() else np.ones(len(years))
        data = reduce(operator.add, (pair[0] for pair in years.values()))
        simulation = reduce(operator.add, (pair[1] * f for pair, f in zip(years.values(), factors, strict=True)))
        years = {ALL_YEARS: (data, simulation)}
    years = {year: with_kinematics_alike(*pair) for year, pair in years.items()}
    edges = (0.0, *job.eta_boundaries, BARREL_END)
    return Calibration(
        edges,
        {
            year: [
                measure(seen.spectrum, simulated.spectrum, mass_range=job.mass_range, settings=job.calibration)
                for seen, simulated in zip(slices(data, edges), slices(simulation, edges), strict=True)
            ]
            for year, (data, simulation) in sorted(years.items())
        },
    )


def _signal(job: MergedPhotonJob, name: str, filled: Filled, calibration: Calibration | None) -> Signal:
    algorithm = safe_name(job.compared[0])

    def folded(shifts: Shifts, path: str = algorithm) -> Templates:
        candidates, pairs = filled.histograms[f"{path}/fine_mass"], filled.histograms[f"{path}/mass_pair"]
        return templates(candidates, pairs, shifts, mass_range=job.mass_range, settings=job.templates)

    made = {UNCALIBRATED: folded([(1.0, 0.0)] * (len(job.eta_boundaries) + 1))}
    year, known = job.datasets[name].year, calibration.shifts() if calibration else job.stored_calibration
    if known is None or (shifts := known.of_year(year)) is None:
        reason = calibration.fits(year) if calibration else None
        if not isinstance(reason, NoFit):
            lacks = f"`calibration.file` has no year {year}" if known else "the job has no `dielectron` sample"
            reason = NoFit(lacks)
        return Signal(_folder(filled, algorithm), made, reason)
    nominal = shifts["nominal"]
    made |= {variation: folded(moved) for variation, moved in shifts.items()}
    for systematic in filled.systematics:
        for direction in DIRECTIONS:
            made[f"{systematic}_{direction}"] = folded(nominal, varied_name(algorithm, systematic, direction))
    return Signal(_folder(filled, algorithm), made, None)
