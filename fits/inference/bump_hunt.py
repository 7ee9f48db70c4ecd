"""A BumpHunter search along y in overlapping windows of x, with one global significance for all of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import JsonValue
from scipy.special import ndtr, ndtri

from ...core.arrays import Array
from ...core.errors import FitError
from ..binning import add_bins, merged, positions
from ..model import BinnedModel, Channel, Sample
from .bump_scan import Scanner, relative_share_variance
from .model_fit import ModelFit, fit_background
from .settings import BumpHuntSettings

NORMALISATION = "background_normalisation"
_BATCH = 250


@dataclass(frozen=True)
class WindowScan:
    window: tuple[float, float]
    edges: Array
    """Of y, after merging."""
    observed: Array
    expected: Array
    """The background, normalised to the data in this window."""
    expected_error: Array
    """What the templates' statistics and the nuisances leave once the normalisation is fixed."""
    bump: tuple[float, float] | None
    """The interval of y with the most significant excess; None if no interval has one."""
    bump_observed: float
    bump_expected: float
    local_p: float
    local_significance: float
    window_p: float
    """The share of toys with a more significant excess anywhere in this window."""
    fit: ModelFit | None
    """The background-only fit with every nuisance profiled."""
    failure: str | None = None
    """Why there is no fit. The scan does not depend on it."""

    def summary(self) -> dict[str, JsonValue]:
        return {
            "window": list(self.window),
            "events": float(self.observed.sum()),
            "bump": None if self.bump is None else list(self.bump),
            "bump_observed": self.bump_observed,
            "bump_expected": self.bump_expected,
            "local_p": self.local_p,
            "local_significance": self.local_significance,
            "window_p": self.window_p,
            "goodness_of_fit_p": None if self.fit is None else self.fit.goodness_of_fit,
            "failure": self.failure,
        }


@dataclass(frozen=True)
class SkippedWindow:
    """A window whose predicted background is too thin to give a shape."""

    window: tuple[float, float]
    events: float


@dataclass(frozen=True)
class BumpHunt:
    windows: tuple[WindowScan, ...]
    skipped: tuple[SkippedWindow, ...]
    toy_significances: Array
    """The largest local significance of each toy, over all windows."""
    exceeding: int
    """How many toys reach the data's."""

    @property
    def best(self) -> WindowScan:
        return min(self.windows, key=lambda scan: (scan.local_p, -scan.local_significance))

    @property
    def toys(self) -> int:
        return len(self.toy_significances)

    @property
    def is_bound(self) -> bool:
        """Whether no toy reached the data. `global_p` is then an upper bound at 95 % confidence."""
        return self.exceeding == 0

    @property
    def global_p(self) -> float:
        return float(1 - 0.05 ** (1 / self.toys)) if self.is_bound else (self.exceeding + 1) / (self.toys + 1)

    @property
    def global_significance(self) -> float:
        return max(0.0, -float(ndtri(self.global_p)))

    def sentence(self, *, x: str = "m_X", y: str = "m_Y", unit: str = "GeV") -> str:
        best = self.best
        if best.bump is None:
            return "The bump hunt finds no interval with more events than the background."
        result = (
            f"above {self.global_significance:.1f} sigma globally (none of {self.toys:,} toys reaches it)"
            if self.is_bound
            else f"{self.global_significance:.1f} sigma globally (p = {self.global_p:.2g})"
        )
        return (
            f"The largest excess is at {y} {best.bump[0]:g} to {best.bump[1]:g} {unit} in the {x} window "
            f"{best.window[0]:g} to {best.window[1]:g} {unit}: {best.bump_observed:.0f} events where "
            f"{best.bump_expected:.1f} are expected, {best.local_significance:.1f} sigma locally and {result}."
        )

    def summary(self) -> dict[str, JsonValue]:
        return {
            "global_p": self.global_p,
            "global_significance": self.global_significance,
            "is_bound": self.is_bound,
            "toys": self.toys,
            "best": self.best.summary(),
            "windows": [scan.summary() for scan in self.windows],
            "skipped": [{"window": list(skip.window), "events": skip.events} for skip in self.skipped],
        }


@dataclass(frozen=True)
class _Window:
    """How one window's spectrum is made of the cells."""

    bounds: tuple[float, float]
    cells: slice
    cuts: Array
    """The edges of y that are kept, as indices."""

    @property
    def bins(self) -> int:
        return len(self.cuts) - 1

    def spectrum(self, values: Array) -> Array:
        """(..., x cells, y bins) to (..., merged bins)."""
        return add_bins(values[..., self.cells, :].sum(axis=-2), self.cuts)


def hunt_bumps(
    background: Sample,
    observed: Array,
    *,
    x_edges: Sequence[float] | Array,
    y_edges: Sequence[float] | Array,
    windows: Sequence[tuple[float, float]],
    settings: BumpHuntSettings | None = None,
    seed: int = 0,
    fit: bool = True,
) -> BumpHunt:
    """`observed` and the arrays of `background` are (x cells, y bins). Each window runs between two of `x_edges`.

    Raises `FitError` if no window has enough background to scan. `fit=False` leaves out the background-only fits.
    """
    settings = settings or BumpHuntSettings()
    x_edges, y_edges, observed = (np.asarray(array, dtype=float) for array in (x_edges, y_edges, observed))
    _check_cells(background, observed, (len(x_edges) - 1, len(y_edges) - 1))
    every = [_layout(background, window, x_edges, settings.min_effective_events) for window in windows]
    layouts = [layout for layout in every if layout.bins > settings.min_width]
    skipped = [SkippedWindow(w.bounds, float(observed[w.cells].sum())) for w in every if w.bins <= settings.min_width]
    if not layouts:
        raise FitError(
            f"No window has the background to fill {settings.min_width + 1} bins with "
            f"{settings.min_effective_events:g} template events each. The bump hunt needs more data or wider windows."
        )

    templates = [background.summed(layout.spectrum).floored()[0] for layout in layouts]
    # A variation with no events left has no shape.
    templates = [replace(t, shapes={k: v for k, v in t.shapes.items() if v[0].any() and v[1].any()}) for t in templates]
    scanners = [Scanner(template, settings) for template in templates]

    def largest_excesses(counts: Array, *, toys: bool) -> Array:
        """(datasets, x cells, y bins) to local significances, (datasets, windows)."""
        pairs = zip(scanners, layouts, strict=True)
        return np.stack([scanner.scan(layout.spectrum(counts), toys=toys)[0] for scanner, layout in pairs], axis=1)

    # Counts are discrete, so toys can tie with the data, and those count.
    thresholds = largest_excesses(observed[None], toys=False)[0] - 1e-9
    reaching, batches = np.zeros(len(layouts)), []
    for counts in _draw_cells(background, _fitted_norms(background, observed, layouts), settings.toys, seed):
        significances = largest_excesses(counts, toys=True)
        reaching += np.sum(significances >= thresholds, axis=0)
        batches.append(significances.max(axis=1))
    toys, window_p = np.concatenate(batches), (reaching + 1) / (settings.toys + 1)

    scans = []
    for layout, template, scanner, p in zip(layouts, templates, scanners, window_p.tolist(), strict=True):
        scan = _scan_data(layout.bounds, y_edges[layout.cuts], layout.spectrum(observed), template, scanner, p)
        scans.append(_with_fit(scan, template, seed) if fit else scan)
    return BumpHunt(tuple(scans), tuple(skipped), toys, int(np.sum(toys >= thresholds.max())))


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


def _layout(background: Sample, window: tuple[float, float], x_edges: Array, min_effective_events: float) -> _Window:
    """The data play no part in merging the bins, so toys are treated alike."""
    cells = slice(*positions(x_edges, window, "The bump hunt's windows"))
    yields, variances = background.yields[cells].sum(axis=0), (background.errors[cells] ** 2).sum(axis=0)
    cuts = merged(np.arange(len(yields) + 1), yields, variances, min_effective=min_effective_events)
    return _Window((float(window[0]), float(window[1])), cells, cuts)


def _fitted_norms(background: Sample, observed: Array, layouts: Sequence[_Window]) -> Array:
    """For each x cell, the mean fitted normalisation of the windows that hold it; 0 outside all of them."""
    sums, counts = np.zeros((2, len(observed)))
    for layout in layouts:
        sums[layout.cells] += observed[layout.cells].sum() / background.yields[layout.cells].sum()
        counts[layout.cells] += 1
    return np.asarray(sums / np.maximum(counts, 1))


def _draw_cells(background: Sample, norms: Array, toys: int, seed: int) -> Iterator[Array]:
    """Batches of toys, (toys, x cells, y bins). Each is drawn once, so windows that overlap share their events.

    The nuisances that only scale the background are left out: the refitted normalisation takes them back.
    """
    rng = np.random.default_rng(seed)
    filled = (background.yields > 0) & (norms[:, None] > 0)
    nominal, norm = background.yields[filled], np.broadcast_to(norms[:, None], filled.shape)[filled]
    shifts = np.array([varied[filled] - nominal for pair in background.shapes.values() for varied in pair])
    shifts = shifts.reshape(2 * len(background.shapes), len(nominal))
    # A gamma distribution is what a Poisson count of effective events says of its mean, and it is never negative.
    effective = 1 / np.maximum((background.errors[filled] / nominal) ** 2, 1e-12)
    for done in range(0, toys, _BATCH):
        size = min(_BATCH, toys - done)
        nuisances = rng.standard_normal((size, len(background.shapes), 1))
        mean = nominal + np.maximum(nuisances * [1, -1], 0.0).reshape(size, len(shifts)) @ shifts
        counts = np.zeros((size, *filled.shape))
        counts[:, filled] = rng.poisson(np.maximum(mean, 0.0) * norm * rng.gamma(effective, 1 / effective, mean.shape))
        yield counts


def _scan_data(
    window: tuple[float, float], edges: Array, counts: Array, template: Sample, scanner: Scanner, window_p: float
) -> WindowScan:
    (significance,), (interval,) = scanner.scan(counts[None], toys=False)
    start, stop = scanner.intervals[interval] if significance > -np.inf else (0, 0)
    expected = template.yields * counts.sum() / template.yields.sum()
    return WindowScan(
        window=window,
        edges=edges,
        observed=counts,
        expected=expected,
        expected_error=expected * np.sqrt(relative_share_variance(template, np.eye(len(counts)))),
        bump=(float(edges[start]), float(edges[stop])) if stop else None,
        bump_observed=float(counts[start:stop].sum()),
        bump_expected=float(expected[start:stop].sum()),
        local_p=float(ndtr(-significance)),
        local_significance=max(0.0, float(significance)),
        window_p=window_p,
        fit=None,
    )


def _with_fit(scan: WindowScan, template: Sample, seed: int) -> WindowScan:
    name = f"{scan.window[0]:g} to {scan.window[1]:g}"
    sample = replace(template, free_norm=template.free_norm or NORMALISATION)
    try:
        model = BinnedModel((Channel(name, scan.edges, (sample,), scan.observed),))
        return replace(scan, fit=fit_background(model, seed=seed))
    except FitError as error:
        return replace(scan, failure=str(error) if scan.observed.any() else "The window has no events.")
