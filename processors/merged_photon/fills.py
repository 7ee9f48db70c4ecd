"""The histograms of each sample. An algorithm's are in a folder of its name, with the mass as the first axis."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from hist import Hist, axis, storage
from pydantic import PositiveFloat, model_validator

from ...core.arrays import Array
from ...core.histograms import Histograms
from ...core.settings import Settings
from ...models.merged_photon import NO_PAIR, MassEstimate
from ...models.merged_photon.readout import PLACES, SPECTRUM_EDGES, hit_counts
from ..columns import values
from ..selection import Survivors
from .algorithms import Inputs, Truth, estimate_in
from .cuts import BARREL_END
from .pileup import PileupBranch, PileupTable
from .selections import Candidates, PhotonSelection

_PT = "Candidate pT [GeV]"
_ABS_ETA = axis.Regular(30, 0, 1.5, name="abs_eta", label="Candidate |eta|")
_FEWEST_IMAGES = 30
_HEAVY = axis.Integer(0, 2, name="heavy", label="Flagged as above the training range")
_PROBE_PT, _PROBE_ETA = (30, 35, 40, 45, 50, 60), (0.3, 0.6, 0.9, 1.2)
"""The inner edges of the cells in which simulated probes are reweighted to data."""
_RUNS = axis.Regular(800, 150_000, 470_000, name="run", label="Run")
"""CMS's runs since 2011, and room for more."""


class MassAxis(Settings):
    """The stored bins of the regressed mass, in GeV. Those that are calibrated are ten times finer."""

    low: float = -0.6
    high: PositiveFloat = 2.0
    step: PositiveFloat = 0.01

    @model_validator(mode="after")
    def _whole_bins(self) -> Self:
        bins = (self.high - self.low) / self.step
        if not 20 <= bins <= 600 or abs(bins - self.bins) > 1e-6:
            raise ValueError(f"from `low` to `high` there must be 20 to 600 whole steps, and there are {bins:g}")
        return self

    @property
    def bins(self) -> int:
        return round((self.high - self.low) / self.step)

    def axis(self, name: str = "mass", *, finer: int = 1) -> Any:
        label = f"Regressed {name.replace('_', ' ')} [GeV]"
        return axis.Regular(self.bins * finer, self.low, self.high, name=name, label=label)

    def true_axis(self) -> Any:
        """It reaches beyond the regressed one, to show what heavier decays do."""
        bins = int(np.ceil(0.4 * self.high / self.step))
        return axis.Regular(bins, 0, bins * 5 * self.step, name="true_mass", label="True mass [GeV]")


def _filled(*columns: tuple[Any, Array], weight: Array | None = None) -> Hist:
    """A histogram of (axis, values) pairs."""
    axes, contents = zip(*columns, strict=True)
    return Hist(*axes, storage=storage.Weight()).fill(*contents, weight=weight)


def _pt_ranges(edges: tuple[float, ...]) -> Any:
    return axis.Variable(edges, name="pt", label=_PT)


def _eta_ranges(boundaries: tuple[float, ...]) -> Any:
    return axis.Variable([0, *boundaries, BARREL_END], name="abs_eta", label="Candidate |eta|")


@dataclass(frozen=True)
class TrainingFill:
    """What the networks train on, unweighted. No mass is regressed for it."""

    selection: PhotonSelection
    truth: Truth
    masses: MassAxis

    def __call__(self, survivors: Survivors) -> Histograms:
        truth = self.truth.of(self.selection.candidates(survivors)) if survivors.nominal else None
        if truth is None:
            return {}
        pt = axis.Regular(60, 0, 300, name="pt", label="True pT [GeV]")
        return {"truth": _filled((self.masses.true_axis(), truth["mass"]), (pt, truth["pt"]))}


@dataclass(frozen=True)
class Regression:
    """What every sample with regressed masses has."""

    selection: PhotonSelection
    algorithms: tuple[str, ...]
    """The safe names that their columns start with. The first is the one that is calibrated."""
    masses: MassAxis
    hits: Inputs | None = None
    """Where an algorithm reads crystals."""


def hit_spectrum(inputs: Inputs, survivors: Survivors, candidates: Candidates) -> Histograms:
    """The hits of all candidates' images, and the number of those images. Neither is weighted."""
    places = axis.Integer(0, len(PLACES), flow=False, name="central", label="In the central 5 x 5")
    hits = Hist(places, axis.Variable(SPECTRUM_EDGES, flow=False, name="energy"), storage=storage.Weight())
    hits[...] = np.stack([hit_counts(inputs.shared_images(survivors, candidates))] * 2, axis=-1)
    count = _filled((axis.Integer(0, 1, flow=False, name="total"), np.zeros(len(candidates.index), int)))
    return {"hit_spectrum/hits": hits, "hit_spectrum/images": count}


def hit_spectra(datasets: Mapping[str, Histograms]) -> dict[str, Array]:
    """Hits per image, for the datasets that have enough images to tell."""
    spectra = {}
    for name, histograms in datasets.items():
        if (images := histograms.get("hit_spectrum/images")) is None or not images.values().any():
            continue
        if images.values()[0] ** 2 >= _FEWEST_IMAGES * images.variances()[0]:
            spectra[name] = histograms["hit_spectrum/hits"].values() / images.values()[0]
    return spectra


@dataclass(frozen=True)
class _MassFill(ABC):
    regression: Regression

    def __call__(self, survivors: Survivors) -> Histograms:
        if not survivors.nominal:
            return {}
        candidates, histograms = self.regression.selection.candidates(survivors), Histograms()
        outside = axis.Integer(0, 2, name="outside", label="Outside the training range")
        for name in self.regression.algorithms:
            estimate = estimate_in(survivors.columns, name)
            own = self._histograms(name, candidates, estimate)
            own["training_range"] = _filled((outside, estimate.outside.astype(int)))
            if estimate.heavy is not None:
                own["heavy"] = _filled((_HEAVY, estimate.heavy.astype(int)))
            histograms |= {f"{name}/{key}": histogram for key, histogram in own.items()}
        if self.regression.hits:
            histograms |= hit_spectrum(self.regression.hits, survivors, candidates)
        return histograms

    @abstractmethod
    def _histograms(self, name: str, candidates: Candidates, estimate: MassEstimate) -> Histograms: ...


@dataclass(frozen=True)
class ValidationFill(_MassFill):
    """Unweighted: these describe the algorithms, and no process."""

    truth: Truth
    massless_below: float
    trained_up_to: float
    mass_range: tuple[float, float]
    pt_ranges: tuple[float, ...]

    def _histograms(self, name: str, candidates: Candidates, estimate: MassEstimate) -> Histograms:
        masses, truth = self.regression.masses, self.truth.of(candidates)
        mass, pt = (masses.axis(), estimate.mass), (_pt_ranges(self.pt_ranges), candidates["pt"])
        if truth is None:
            return {"mass_pt": _filled(mass, pt)}

        def of(kept: Array, *columns: tuple[Any, Array], weight: Array | None = None) -> Hist:
            return _filled(*((a, v[kept]) for a, v in columns), weight=None if weight is None else weight[kept])

        true, error = (masses.true_axis(), truth["mass"]), np.abs(estimate.mass - truth["mass"])
        decay = truth["mass"] >= self.massless_below
        measured = decay & (estimate.mass != NO_PAIR)
        used = measured & (truth["mass"] >= self.mass_range[0]) & (truth["mass"] < self.mass_range[1])
        span, bins = masses.high, round(4 * masses.high / masses.step)
        residuals = axis.Regular(bins, -span, span, name="residual", label="Regressed - true mass [GeV]")
        residual = residuals, estimate.mass - truth["mass"]
        histograms = {"photon_mass_pt": of(~decay, mass, pt), "mass_true_mass_pt": of(decay, mass, true, pt)}
        against = {
            "true_mass": (measured, true),
            "pt": (used, (axis.Regular(30, 0, 300, name="pt", label=_PT), candidates["pt"])),
            "abs_eta": (used, (_ABS_ETA, np.abs(candidates.eta))),
        }
        for key, (kept, variable) in against.items():
            histograms[f"residual_{key}"] = of(kept, residual, variable)
            histograms[f"absolute_error_{key}"] = of(kept, variable, weight=error)
        histograms["relative_error_true_mass"] = of(measured, true, weight=error / np.where(decay, truth["mass"], 1))
        if estimate.uncertainty is not None:
            widths = axis.Regular(1000, 0, span, name="uncertainty", label="Predicted uncertainty [GeV]")
            uncertainty = widths, estimate.uncertainty
            # The interval holds for the masses of the training. A tighter cut on the truth would remove misses.
            trained = measured & (truth["mass"] <= self.trained_up_to)
            histograms["uncertainty"] = of(trained, uncertainty)
            histograms["uncertainty_covers"] = of(trained & (error <= estimate.uncertainty), uncertainty)
        return histograms


@dataclass(frozen=True)
class DiphotonFill(_MassFill):
    pt_range: tuple[float, float]
    pileup: PileupBranch | PileupTable
    run_edges: tuple[int, ...]
    """Of the job's named periods. Without any, runs get fine bins, which the fit groups."""

    def _histograms(self, name: str, candidates: Candidates, estimate: MassEstimate) -> Histograms:
        events, entries = candidates.photons.events, candidates.entries
        low, high = int(np.floor(self.pt_range[0])), int(np.ceil(self.pt_range[1]))
        runs = axis.Variable(self.run_edges, name="run", label="Run") if self.run_edges else _RUNS
        against = (
            (axis.Regular(min(high - low, 200), low, high, name="pt", label=_PT), candidates["pt"]),
            (_ABS_ETA, np.abs(candidates.eta)),
            (axis.Regular(60, -1.5, 1.5, name="eta", label="Candidate eta"), candidates.eta),
            (axis.Regular(250, 0, 250, name="pileup", label=self.pileup.label), self.pileup(events, entries)),
            (runs, values(events, "run")[entries]),
        )
        mass = self.regression.masses.axis(), estimate.mass
        return {f"mass_{other[0].name}": _filled(mass, other, weight=candidates.weight) for other in against}


@dataclass(frozen=True)
class _CalibratedFill(_MassFill):
    eta_boundaries: tuple[float, ...]

    def _fine_mass(self, candidates: Candidates, estimate: MassEstimate, *others: tuple[Any, Array]) -> Hist:
        mass = self.regression.masses.axis(finer=10), estimate.mass
        eta = _eta_ranges(self.eta_boundaries), np.abs(candidates.eta)
        return _filled(mass, eta, *others, weight=candidates.weight)


@dataclass(frozen=True)
class ProbeFill(_CalibratedFill):
    def _histograms(self, name: str, candidates: Candidates, estimate: MassEstimate) -> Histograms:
        cells = axis.Integer(0, (len(_PROBE_PT) + 1) * (len(_PROBE_ETA) + 1), flow=False, name="cell")
        cell = np.searchsorted(_PROBE_PT, candidates["pt"]) * (len(_PROBE_ETA) + 1)
        cell += np.searchsorted(_PROBE_ETA, np.abs(candidates.eta))
        in_cells = self._fine_mass(candidates, estimate, (cells, cell))
        return {"fine_mass": self._fine_mass(candidates, estimate), "fine_mass_in_cells": in_cells}


@dataclass(frozen=True)
class SignalFill(_CalibratedFill):
    """Uncalibrated and fine, in each range of |eta|: the fit stage folds the calibration in."""

    pt_ranges: tuple[float, ...]

    def __call__(self, survivors: Survivors) -> Histograms:
        if survivors.nominal:
            return super().__call__(survivors)
        candidates, name = self.regression.selection.candidates(survivors), self.regression.algorithms[0]
        estimate = estimate_in(survivors.columns, name)
        return {f"{name}/{key}": value for key, value in self._for_templates(name, candidates, estimate).items()}

    def _histograms(self, name: str, candidates: Candidates, estimate: MassEstimate) -> Histograms:
        mass, weight = (self.regression.masses.axis(), estimate.mass), candidates.weight
        return {
            "mass_pt": _filled(mass, (_pt_ranges(self.pt_ranges), candidates["pt"]), weight=weight),
            "mass_abs_eta": _filled(mass, (_ABS_ETA, np.abs(candidates.eta)), weight=weight),
        } | (self._for_templates(name, candidates, estimate) if name == self.regression.algorithms[0] else {})

    def _for_templates(self, name: str, candidates: Candidates, estimate: MassEstimate) -> Histograms:
        masses, count = self.regression.masses, len(self.eta_boundaries) + 1
        ranges = np.searchsorted(self.eta_boundaries, np.abs(candidates.eta).astype(np.float64), side="right")
        both = axis.Integer(0, count**2, underflow=False, overflow=False, name="ranges", label="Ranges of |eta|")
        pair = _filled(
            (masses.axis("leading_mass"), estimate.mass[0::2]),
            (masses.axis("subleading_mass"), estimate.mass[1::2]),
            (both, count * ranges[0::2] + ranges[1::2]),
            weight=candidates.weight[0::2],
        )
        return {"fine_mass": self._fine_mass(candidates, estimate), "mass_pair": pair}
