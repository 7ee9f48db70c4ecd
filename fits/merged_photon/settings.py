"""The settings of the merged-photon fits. Masses are in GeV."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from ...core.ranges import Ascending, Range, Slices
from ...core.settings import Affects, InputFile, Settings


class PeakWindow(Settings):
    """Where a meson's peak is looked for and fitted."""

    search: Range
    """The fit is centred on the most prominent bin in this range, and must find the peak inside it."""
    half_width: PositiveFloat
    """The fit reaches this far to each side, or less far where its shape does not describe the entries."""
    lowest: float
    """It starts no lower than this."""


class Pi0Window(PeakWindow):
    search: Range = (0.06, 0.24)
    half_width: PositiveFloat = 0.3
    lowest: float = -0.06
    """The peak's flank reaches below zero. Further down, the spectrum ends at the masses that photons get."""


class EtaWindow(PeakWindow):
    search: Range = (0.45, 0.65)
    half_width: PositiveFloat = 0.24
    lowest: float = 0.33
    """Clear of the pi0."""


class PeakSettings(Settings):
    """Gaussian-plus-quadratic fits to the mass of the subleading photon, and their slices."""

    pi0: Pi0Window = Pi0Window()
    eta: EtaWindow = EtaWindow()
    min_entries: int = Field(200, ge=20)
    """A slice with fewer effective entries in the fit's window gives no number."""
    min_significance: float = Field(3.0, ge=0)
    """The Gaussian must improve on the quadratic alone by this many standard deviations."""
    min_slice_significance: float = Field(2.0, ge=0)
    """The same in a slice, where the whole sample has already shown the peak."""
    pt_slices: Slices = (20, 25, 30, 35)
    abs_eta_slices: Slices = (0, 0.5, 1.0, 1.45)
    pileup_slices: Slices = (15, 22, 29, 36, 43, 50)
    periods_a_year: int = Field(3, ge=1, le=20)
    """Without named `periods`, each year's runs are split into this many periods of about equal size."""
    position_tolerance: PositiveFloat = 0.03
    width_tolerance: PositiveFloat = 0.09
    """The relative variations that count as stable. The defaults are what the paper finds against pileup."""


class ScanGrid(Settings):
    """The paper's chi-square scan. The grid widens by itself where the minimum lies on its edge."""

    scale: Range = (0.9, 1.2)
    scale_step: float = Field(0.004, ge=0.001, le=0.1)
    max_smear: float = Field(0.04, gt=0, le=0.3)
    smear_step: float = Field(0.0004, ge=0.0002, le=0.05)
    bins: int = Field(48, ge=4, le=240)
    """Equal bins over the job's `mass_range`."""


class CalibrationSettings(Settings):
    """The scale and smearing of the mass in data relative to simulation, from Z -> ee probes."""

    file: InputFile | None = None
    """The `mass_calibration.json` of an earlier job, in place of `dielectron` samples."""
    eta_boundaries: Annotated[tuple[Annotated[float, Field(gt=0, lt=1.44)], ...], Ascending, Field(max_length=4)] = ()
    """Values of |eta| that split the barrel into ranges with a calibration each."""
    per_year: Annotated[bool, Affects.FIT] = False
    min_probes: Annotated[int, Field(ge=200), Affects.FIT] = 500
    """With fewer effective probes in data or in simulation, nothing is fitted."""
    scan: Annotated[ScanGrid, Affects.FIT] = ScanGrid()


class TemplateSettings(Settings):
    """The bins of the signal templates, equal over the job's `mass_range`."""

    bins: int = Field(48, ge=1, le=600)
    pair_bins: int = Field(24, ge=1, le=200)
    """On each axis of the two-dimensional templates."""
