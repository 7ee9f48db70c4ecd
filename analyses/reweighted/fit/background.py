"""The background estimate of a job, in any binning. Reads no events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ....core.arrays import Array
from ....core.errors import FitError
from ....core.histograms import Filled
from ....fits.binning import add_bins, choose_bins, positions
from ....fits.prediction import Prediction
from ....fits.templates import Scheme, Template, build_templates
from ....models.model import Model
from ....processors.reweighting.layout import EVERYTHING, Layout, Region
from ...binned_fit.settings import Year, of_year
from ..settings import SearchJob
from .year import YearOfData

Edges = Sequence[float] | Array


@dataclass(frozen=True)
class Slice:
    """A category, or a window of its second variable. In each year it is one channel of a fit."""

    category: str = EVERYTHING.name
    window: tuple[float, float] | None = None

    @property
    def name(self) -> str:
        return self.category if self.window is None else f"{self.category}_{self.window[0]:g}_{self.window[1]:g}"


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins of one channel. Calling it sums an array's trailing (slices, fine bins) axes into them."""

    slices: slice
    cuts: Array
    edges: Array
    notes: tuple[str, ...] = ()

    def __call__(self, cells: Array) -> Array:
        return add_bins(cells[..., self.slices, :].sum(axis=-2), self.cuts)


class Background:
    def __init__(
        self, job: SearchJob, layout: Layout, models: Mapping[str, Model], filled: Mapping[str, Filled]
    ) -> None:
        if not any(dataset.is_data for dataset in job.datasets.values()):
            raise FitError(
                "The background is estimated from data, and the job has no dataset of `kind: data`. "
                "Add one, or stop before the fit with `--until fill`."
            )
        job.require_scaled_backgrounds()
        self.job, self.layout, self.filled, self.years = job, layout, filled, job.years
        self.by_year = {year: YearOfData(job, layout, year, models, filled) for year in self.years}

    def bins(self, year: Year, part: Slice, edges: Edges | None = None, region: Region = "signal") -> Bins:
        """`edges`, or else the job's binning, which follows from the prediction and never from the target data."""
        category = self.layout.category(part.category)
        fine, slices = np.asarray(self.layout.observable_of(category).edges, np.float64), slice(None)
        if part.window is not None:
            if category.slices is None:
                raise FitError(f"The category {category.name} has no second variable to take a window of.")
            slices = slice(*positions(np.asarray(category.slices.edges), part.window, f"The window {part.name}"))
        if edges is not None:
            cuts = positions(fine, edges, part.name)
            return Bins(slices, cuts, fine[cuts])
        prediction = self.by_year[year].prediction(category, region)
        in_window = prediction.summed(lambda cells: cells[..., slices, :].sum(axis=-2))
        floating = self.job.background.floating and region == "signal"
        cuts, notes = choose_bins(fine, in_window, self.job.binning, floating=floating)
        return Bins(slices, cuts, fine[cuts], notes)

    def templates(
        self, year: Year, parts: Mapping[Slice, Bins], *, region: Region = "signal", scheme: Scheme | None = None
    ) -> list[Template]:
        """For the slices of one likelihood: their nuisance parameters move them together."""
        self._require_disjoint(year, list(parts))
        data = self.by_year[year]
        binned = [data.prediction(self.layout.category(p.category), region).summed(bins) for p, bins in parts.items()]
        return self._build(year, binned, [bins.edges for bins in parts.values()], region, scheme)

    def template(
        self, year: Year = None, part: Slice | None = None, edges: Edges | None = None, region: Region = "signal"
    ) -> Template:
        part = part or Slice()
        return self.templates(year, {part: self.bins(year, part, edges, region)}, region=region)[0]

    def cells(self, year: Year, category: str, edges: Edges | None = None, region: Region = "signal") -> Template:
        """Over the disjoint (slice, bin) cells of a category, flattened row by row. By default the bins are fine."""
        chosen = self.layout.category(category)
        bins = self.bins(year, Slice(category), self.layout.observable_of(chosen).edges if edges is None else edges)
        prediction = self.by_year[year].prediction(chosen, region)
        flat = prediction.summed(lambda cells: add_bins(cells, bins.cuts).reshape(*cells.shape[:-2], -1))
        return self._build(year, [flat], [bins.edges], region, None)[0]

    def _build(
        self, year: Year, binned: list[Prediction], edges: list[Array], region: Region, scheme: Scheme | None
    ) -> list[Template]:
        settings = self.job.background
        return build_templates(
            binned,
            edges,
            scheme=(scheme or settings.bootstrap) if region == "signal" else "covariance",
            eigenvectors=settings.eigenvectors,
            floating=settings.floating,
            suffix=of_year("", year),
        )

    def _require_disjoint(self, year: Year, parts: Sequence[Slice]) -> None:
        order = [category.name for category in self.layout.regions.categories]
        for first, second in combinations(parts, 2):
            if first.category != second.category:
                shared = self.by_year[year].total("overlap").values
                overlap = shared[order.index(first.category), order.index(second.category)] > 0
            else:
                one, other = (part.window or (-np.inf, np.inf) for part in (first, second))
                overlap = one[0] < other[1] and other[0] < one[1]
            if overlap:
                raise FitError(
                    f"{first.name} and {second.name} share events, so they cannot enter one likelihood. "
                    "Fit them apart, with the search's `channels`."
                )
