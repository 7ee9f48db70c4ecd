"""The mass scale and smearing for each year and range of eta, and their correctionlib file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from correctionlib import schemav2 as schema
from hist import Hist

from ...core.arrays import Array
from ...core.errors import FitError
from ...core.histograms import Counts
from .folding import migration
from .likelihood import ScaleAndSmear, fit_scale_and_smear
from .peaks import NoFit
from .scan import Scan, scan
from .settings import CalibrationSettings
from .shifts import ALL_YEARS, MassShifts
from .spectrum import Spectrum


@dataclass(frozen=True)
class ProbeFit:
    """One year, or all, in one range of |eta|."""

    data: Spectrum
    simulation: Spectrum
    scan: Scan | NoFit
    fit: ScaleAndSmear | NoFit


@dataclass(frozen=True)
class Calibration:
    eta_edges: tuple[float, ...]
    years: dict[str, list[ProbeFit]]
    """One measurement for each range of |eta|, by year or under `ALL_YEARS`."""

    def fits(self, year: str | None) -> list[ScaleAndSmear] | NoFit:
        """What applies to a dataset of that year, by range of |eta|."""
        measurements = self.years.get(ALL_YEARS) or self.years.get(year or "")
        if measurements is None:
            return NoFit(f"there are no Z -> ee probes of the year {year}")
        fits = [measurement.fit for measurement in measurements]
        failed = [fit for fit in fits if isinstance(fit, NoFit)]
        return failed[0] if failed else [fit for fit in fits if isinstance(fit, ScaleAndSmear)]

    def shifts(self) -> MassShifts:
        """Of the years that are fitted in all ranges of |eta|."""
        fitted = {year: fits for year in self.years if not isinstance(fits := self.fits(year), NoFit)}
        return MassShifts(self.eta_edges, {year: [one.variations() for one in fits] for year, fits in fitted.items()})


def with_kinematics_alike(data: Hist, simulation: Hist) -> tuple[Hist, Hist]:
    """Reweight simulation to the data's pT and eta, on which the regressed mass depends.

    Both have the axes (mass, range of |eta|, cell), and are returned summed over the cells. A cell that one of
    them lacks is left out of both.
    """
    seen, simulated = (sample.values(flow=True).sum(axis=0) for sample in (data, simulation))
    shared = (seen > 0) & (simulated > 0)
    if not shared.any():
        return data.project(0, 1), simulation.project(0, 1)
    factors = np.divide(seen, simulated, out=np.zeros_like(seen), where=shared)

    def weighted(sample: Hist, weights: Array) -> Hist:
        sample = sample.copy()
        sample.view(flow=True).value *= weights
        sample.view(flow=True).variance *= weights**2
        return sample.project(0, 1)

    return weighted(data, shared * 1.0), weighted(simulation, factors)


def measure(
    data: Spectrum, simulation: Spectrum, *, mass_range: tuple[float, float], settings: CalibrationSettings
) -> ProbeFit:
    """The paper's scan and the likelihood fit, on finely binned spectra."""
    found = data.effective_entries, simulation.effective_entries
    if min(found) < settings.min_probes:
        few = NoFit(
            f"{found[0]:,.0f} probes in data and {found[1]:,.0f} in simulation are too few to fit: "
            f"each needs {settings.min_probes:,}",
            too_thin=True,
        )
        return ProbeFit(data, simulation, few, few)
    scanned: Scan | NoFit
    fitted: ScaleAndSmear | NoFit
    try:
        scanned = scan(data, simulation, mass_range=mass_range, grid=settings.scan)
    except FitError as error:
        scanned = NoFit(str(error))
    try:
        fitted = fit_scale_and_smear(data, simulation, mass_range=mass_range)
    except FitError as error:
        fitted = NoFit(str(error))
    return ProbeFit(data, simulation, scanned, fitted)


def folded(spectrum: Spectrum, onto: Spectrum, *, scale: float, smear: float) -> Spectrum:
    """`spectrum` after the scale and the smearing, in the bins of `onto`. What lies outside them is left out."""
    shares = migration(spectrum.edges, onto.edges, scale=scale, smear=smear)
    return Spectrum(onto.edges, Counts(np.pad(shares @ spectrum.values, 1), np.pad(shares**2 @ spectrum.errors**2, 1)))


def correction_set(calibration: Calibration, *, description: str) -> str | None:
    """The JSON of a correctionlib file with every year that is fitted in all ranges of |eta|; None without one."""
    fitted = {year: fits for year in calibration.years if not isinstance(fits := calibration.fits(year), NoFit)}
    if not fitted:
        return None
    variations = list(next(iter(fitted.values()))[0].variations())

    def varied(index: int) -> Callable[[ScaleAndSmear, str], float]:
        return lambda fit, variation: fit.variations()[variation][index]

    systematic = "nominal, or scale, smear or extrapolation, which are independent, with _up or _down"
    free = "of the fit without the boundary at zero smearing"
    parameters = ("scale_error", "squared_smear", "squared_smear_error", "correlation")
    corrections = [
        _correction(name, what, key, keys, value, fitted, calibration.eta_edges)
        for name, what, key, keys, value in (
            ("mass_scale", "Multiplies the simulated mass", ("systematic", systematic), variations, varied(0)),
            ("mass_smear", "The Gaussian width in GeV to add next", ("systematic", systematic), variations, varied(1)),
            ("mass_fit", f"Errors and correlation {free}", ("quantity", ", ".join(parameters)), parameters, getattr),
        )
    ]
    content = schema.CorrectionSet(schema_version=2, description=description, corrections=corrections)
    return str(content.model_dump_json(exclude_unset=True, indent=1))


def _correction(
    name: str,
    description: str,
    key: tuple[str, str],
    keys: Sequence[str],
    value: Callable[[ScaleAndSmear, str], float],
    fitted: Mapping[str, Sequence[ScaleAndSmear]],
    eta_edges: Sequence[float],
) -> Any:
    def category(variable: str, nodes: Mapping[str, Any], **default: Any) -> dict[str, Any]:
        content = [{"key": label, "value": node} for label, node in nodes.items()]
        return {"nodetype": "category", "input": variable, "content": content, **default}

    def binned(contents: list[float]) -> dict[str, Any]:
        return {"nodetype": "binning", "input": "abs_eta", "edges": eta_edges, "content": contents, "flow": "error"}

    years = {
        year: category(key[0], {label: binned([value(fit, label) for fit in fits]) for label in keys})
        for year, fits in fitted.items()
    }
    any_year = {"default": years[ALL_YEARS]} if ALL_YEARS in years else {}
    return schema.Correction(
        name=name,
        description=description,
        version=1,
        inputs=[
            {"name": "year", "type": "string", "description": "any text" if any_year else ", ".join(years)},
            {"name": key[0], "type": "string", "description": key[1]},
            {"name": "abs_eta", "type": "real", "description": "of the photon's supercluster, in the barrel"},
        ],
        output={"name": name, "type": "real"},
        data=category("year", years, **any_year),
    )
