"""A BumpHunter search along y in overlapping windows of x, with one global significance for all of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import JsonValue
from scipy.special import log_ndtr, ndtr, ndtri_exp

from ...core.arrays import Array
from ...core.errors import FitError
from ..binning import add_bins, merged, positions
from ..model import BinnedModel, Channel, Sample
from .bump_scan import Intervals, Pool, Scanner
from .model_fit import ModelFit, fit_background
from .settings import BumpHuntSettings

_BATCH = 250
_MOST_FROM_CUT = 3
_FEWEST_TOYS = 20
"""With fewer toys beyond the data, their tail is extrapolated."""


@dataclass(frozen=True)
class WindowScan:
    window: tuple[float, float]
    edges: Array
    """Of y, merged for the plot and the fit. The scan uses the bins as they were given."""
    observed: Array
    expected: Array
    """The background, as the data outside the y of the largest excess of all normalise it."""
    expected_error: Array
    bump: tuple[float, float] | None = None
    """The interval of y with the most significant excess; None if no interval has one."""
    bump_observed: float = 0.0
    bump_expected: float = 0.0
    """It includes whatever a signal has added to the template."""
    local_significance: float = 0.0
    template_significance: float = 0.0
    """The part of it that comes from the excess over the template alone."""
    window_p: float = 1.0
    """The share of toys with as significant an excess anywhere in this window."""
    fit: ModelFit | None = None
    """The background-only fit with every nuisance profiled."""
    failure: str | None = None
    """Why there is no fit. The scan does not depend on it."""

    @property
    def local_p(self) -> float:
        return float(ndtr(-self.local_significance))

    def summary(self) -> dict[str, JsonValue]:
        return {
            "window": list(self.window),
            "events": float(self.observed.sum()),
            "bump": None if self.bump is None else list(self.bump),
            "bump_observed": self.bump_observed,
            "bump_expected": self.bump_expected,
            "local_p": self.local_p,
            "local_significance": self.local_significance,
            "template_significance": self.template_significance,
            "window_p": self.window_p,
            "goodness_of_fit_p": None if self.fit is None else self.fit.goodness_of_fit,
            "failure": self.failure,
        }


@dataclass(frozen=True)
class BumpHunt:
    windows: tuple[WindowScan, ...]
    toy_significances: Array
    """The largest local significance of each toy, over all windows."""
    intervals: int
    """How many were tested."""
    leak: float | None = None
    """What a signal adds to the template for each event that it adds to the data, if that is known."""

    @property
    def best(self) -> WindowScan:
        return max(self.windows, key=lambda scan: scan.local_significance)

    @property
    def toys(self) -> int:
        return len(self.toy_significances)

    @property
    def exceeding(self) -> int:
        """How many toys reach the data. Counts are discrete, so toys can tie with the data, and those count."""
        return int(np.sum(self.toy_significances >= self.best.local_significance - 1e-9))

    @property
    def is_extrapolated(self) -> bool:
        return self.exceeding < _FEWEST_TOYS

    @property
    def _log_global_p(self) -> float:
        if self.is_extrapolated:
            return self.extrapolated_log_p(self.best.local_significance)
        return float(np.log((self.exceeding + 1) / (self.toys + 1)))

    def extrapolated_log_p(self, local: float) -> float:
        """The logarithm of the global p-value of a local significance that few toys reach, or none.

        Beyond the toys, the expected number of excesses falls as exp(-Z^2 / 2), as in Gross and Vitells's estimate of
        the trials factor. It is never more than if all intervals were independent.
        """
        last = np.sort(self.toy_significances)[-_FEWEST_TOYS]
        from_toys = np.log(_FEWEST_TOYS / self.toys) - (local**2 - last**2) / 2
        return float(min(from_toys, np.log(self.intervals) + log_ndtr(-local), 0.0))

    @property
    def global_p(self) -> float:
        return float(np.exp(self._log_global_p))

    @property
    def global_significance(self) -> float:
        return max(0.0, -float(ndtri_exp(self._log_global_p)))

    @property
    def signal_events(self) -> float | None:
        """The size of a signal that would give the largest excess, allowing for its leak into the template."""
        return None if self.leak is None else (self.best.bump_observed - self.best.bump_expected) / (1 - self.leak)

    def sentence(self, *, x: str = "m_X", y: str = "m_Y", unit: str = "GeV") -> str:
        best = self.best
        if best.bump is None:
            return "The bump hunt finds no interval with more events than the background."
        method = f", extrapolated from {self.toys:,} toys" if self.is_extrapolated else ""
        return (
            f"The largest excess is at {y} {best.bump[0]:g} to {best.bump[1]:g} {unit} in the {x} window "
            f"{best.window[0]:g} to {best.window[1]:g} {unit}: {best.bump_observed:.0f} events where "
            f"{best.bump_expected:.1f} are expected, {best.local_significance:.1f} sigma locally and "
            f"{self.global_significance:.1f} sigma globally (p = {self.global_p:.2g}{method})."
        )

    def summary(self) -> dict[str, JsonValue]:
        return {
            "global_p": self.global_p,
            "global_significance": self.global_significance,
            "is_extrapolated": self.is_extrapolated,
            "toys": self.toys,
            "signal_events": self.signal_events,
            "best": self.best.summary(),
            "windows": [scan.summary() for scan in self.windows],
        }


def hunt_bumps(
    background: Sample,
    observed: Array,
    *,
    x_edges: Sequence[float] | Array,
    y_edges: Sequence[float] | Array,
    windows: Sequence[tuple[float, float]],
    cut: tuple[Array, Array] | None = None,
    settings: BumpHuntSettings | None = None,
    seed: int = 0,
    fit: bool = True,
) -> BumpHunt:
    """Find the most significant excess of `observed` over `background`, whose arrays are (x cells, y bins).

    Each window runs between two of `x_edges`. `fit=False` leaves out each window's background-only fit.

    `cut` has the events that pass and fail the cut that defines the region, of the data and the template's source
    together. A signal that leaks into the template hides there, but raises the share that passes, which is tested too.
    """
    settings, rng = settings or BumpHuntSettings(), np.random.default_rng(seed)
    x_edges, y_edges, observed = (np.asarray(array, dtype=float) for array in (x_edges, y_edges, observed))
    _check_cells(background, observed, (len(x_edges) - 1, len(y_edges) - 1))
    cells = [slice(*positions(x_edges, window, "The bump hunt's windows")) for window in windows]
    pools, counts = [Pool.of(background, observed, rng)], [observed]
    if cut is not None:
        pools.append(Pool.of_cut(*cut, y_edges))
        counts.append(cut[0])
    intervals = Intervals.of(pools[0].events, cells, settings)
    if not len(intervals.start):
        raise FitError("No window has an interval with events. The bump hunt needs more data or wider windows.")

    # The first scans find the bins that must have no say in the normalisation.
    left_out, unmoved = slice(0), pools[0]
    for _ in range(3):
        pools[0] = unmoved.around(pools[0].fitted(observed, left_out))
        scanners = [
            Scanner(
                pool,
                pool.fitted(own, left_out),
                intervals,
                systematics=settings.uncertainties_in_scan or pool is not pools[0],
            )
            for pool, own in zip(pools, counts, strict=True)
        ]
        parts = [
            each.significances(own[None], 0 * each.nuisances[None])[0]
            for each, own in zip(scanners, counts, strict=True)
        ]
        significances = _combined(*parts)
        left_out = intervals.with_margins(int(significances.argmax()))
    toys = _largest_in_toys(scanners, intervals, settings.toys, rng)

    odds = np.exp(pools[0].log_odds - unmoved.log_odds + pools[0].responses @ scanners[0].nuisances)
    normalised = replace(background.summed(lambda values: odds * values), variances=(odds * background.errors) ** 2)
    scans = []
    for number, (window, rows) in enumerate(zip(windows, cells, strict=True)):
        template = normalised.summed(lambda values: values[rows].sum(axis=0))  # noqa: B023
        spectrum = observed[rows].sum(axis=0)
        scan = _window(window, y_edges, spectrum, template, settings, seed if fit else None)
        own = np.where(intervals.window == number, significances, 0)
        if own.any():
            start, stop = intervals.start[own.argmax()], intervals.stop[own.argmax()]
            scan = replace(
                scan,
                bump=(float(y_edges[start]), float(y_edges[stop])),
                bump_observed=float(spectrum[start:stop].sum()),
                bump_expected=float(template.yields[start:stop].sum()),
                local_significance=float(own.max()),
                template_significance=float(parts[0][own.argmax()]),
                window_p=(int(np.sum(toys[:, number] >= own.max() - 1e-9)) + 1) / (settings.toys + 1),
            )
        scans.append(scan)
    return BumpHunt(tuple(scans), toys.max(axis=1), len(intervals.start))


def _combined(over_template: Array, of_cut: Array | None = None) -> Array:
    """The two tests are independent. The cut's alone makes no excess, since it does not ask for the tag."""
    return (
        over_template if of_cut is None else np.hypot(over_template, np.minimum(of_cut, _MOST_FROM_CUT * over_template))
    )


def _largest_in_toys(scanners: Sequence[Scanner], intervals: Intervals, toys: int, rng: np.random.Generator) -> Array:
    """(toys, windows). Each toy is drawn once, so windows that overlap share their events."""
    scanned, firsts = np.unique(intervals.window, return_index=True)
    largest = np.zeros((toys, len(intervals.cells)), np.float64)
    for done in range(0, toys, _BATCH):
        parts = [scanner.significances(*scanner.draw(min(_BATCH, toys - done), rng)) for scanner in scanners]
        largest[done : done + _BATCH, scanned] = np.maximum.reduceat(_combined(*parts), firsts, axis=1)
    return largest


def _window(
    window: tuple[float, float],
    edges: Array,
    counts: Array,
    template: Sample,
    settings: BumpHuntSettings,
    seed: int | None,
) -> WindowScan:
    """A window's spectrum in bins that can be fitted, and with a `seed` its fit."""
    cuts = merged(
        np.arange(len(edges)), template.yields, template.errors**2, min_effective=settings.min_effective_events
    )
    template = template.summed(lambda values: add_bins(values, cuts)).floored()[0]
    template = replace(
        template, shapes={name: pair for name, pair in template.shapes.items() if all(map(np.any, pair))}
    )
    bounds = float(window[0]), float(window[1])
    scan = WindowScan(bounds, edges[cuts], add_bins(counts, cuts), template.yields, template.total_error)
    if seed is None:
        return scan
    try:
        model = BinnedModel((Channel(f"{window[0]:g} to {window[1]:g}", scan.edges, (template,), scan.observed),))
        return replace(scan, fit=fit_background(model, seed=seed))
    except FitError as error:
        return replace(scan, failure=str(error) if template.yields.any() else "It has no predicted background.")


def _check_cells(background: Sample, observed: Array, shape: tuple[int, int]) -> None:
    arrays = {"the data": observed, "the background": background.yields}
    arrays |= {} if background.variances is None else {"the background's variance": background.variances}
    for name, (up, down) in background.shapes.items():
        arrays |= {f"variation {name!r} up": up, f"variation {name!r} down": down}
    for what, values in arrays.items():
        if values.shape != shape or not np.isfinite(values).all():
            raise FitError(f"The bump hunt needs {what} as finite numbers of shape {shape}; it has {values.shape}.")
    if (observed < 0).any() or not np.allclose(observed, np.round(observed), rtol=0, atol=1e-6):
        raise FitError("The bump hunt needs counts of events, and these data are weighted or Asimov data.")
    if np.maximum(background.yields, 0).sum() <= 0:
        raise FitError("No background is predicted in any window. The bump hunt needs more data.")
