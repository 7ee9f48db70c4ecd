"""The histograms of a reweighted search.

In a folder such as `m_hh/SR`, `source` and `target` hold the two samples as they are, `predicted` holds the source
under each event's mean weight, and `predicted_members` holds it under each member's weights.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import JobError
from ...core.histograms import MAX_CELLS, Histograms
from ...core.names import safe_name
from ...models.ensemble import RatioEnsemble
from ..binned import Grid, Variable, axis_of, bin_index, index_axis, name_axis
from ..columns import identity_keys
from ..histograms import Part
from ..regions import membership, overlaps
from ..selection import Fill, Survivors, finite, flag
from .layout import Category, Layout, Region, Regions
from .samples import TrainingSample, feature_matrix, held_out
from .weights import ALTERNATIVE_WEIGHT, BACKGROUND_WEIGHT, TARGET_WEIGHT, of_members

RELATIVE_WEIGHT = Variable("relative_weight", "weight / training yield ratio", edges=np.geomspace(1e-3, 1e5, 801))


@dataclass(frozen=True)
class SearchFill:
    """Takes the weights from the ensembles' columns, and from the ensembles themselves only what their cards say."""

    layout: Layout
    ensemble: RatioEnsemble
    alternative: RatioEnsemble | None = None
    held_out: float = 0.0
    blind: bool = False
    """Leave out the histograms of the hidden events, which would read as zero counts."""
    signal: bool = False
    """A signal sample needs no bootstrap and no closure."""
    further: Fill | None = None

    def __post_init__(self) -> None:
        for ensemble in filter(None, (self.ensemble, self.alternative)):
            ensemble.require(self.layout.inputs)
            require_size(self.layout, ensemble.members)

    def __call__(self, survivors: Survivors) -> Histograms:
        chunk, histograms = _Chunk(self, survivors), self.further(survivors) if self.further else {}
        if not survivors.nominal:
            return histograms | chunk.signal_region(bootstrap=False)
        histograms |= chunk.signal_region(bootstrap=not self.signal) | chunk.yields()
        if self.signal:
            return histograms | chunk.in_training()
        return histograms | chunk.closures() | chunk.normalisations() | chunk.diagnostics()


def declared_parts(regions: Regions, *, blind: bool, signal: bool) -> list[Part]:
    """What a search makes of each declared histogram: the same samples as of its observable, in every region."""
    parts = []
    for region in regions.places:
        folder, source = safe_name(region), (region, regions.source)
        parts += [Part(f"{folder}/source", source), Part(f"{folder}/predicted", source, BACKGROUND_WEIGHT)]
        if not (blind and region == regions.signal):
            parts.append(Part(f"{folder}/target", (region, regions.target)))
        if not signal:
            parts.append(Part(f"{folder}/predicted_members", source, of_members(BACKGROUND_WEIGHT), members=True))
    return parts


def require_size(layout: Layout, members: int) -> None:
    for category in layout.regions.categories:
        variables = [v for v in (category.slices, layout.observable_of(category)) if v]
        if (cells := members * np.prod([len(v.edges) - 1 for v in variables])) > MAX_CELLS:
            raise JobError(
                f"{members} members in the fine bins of {' and '.join(v.column for v in variables)} make a histogram "
                f"of {cells:,} cells, and the limit is {MAX_CELLS:,}. Use fewer members or fewer bins."
            )


@dataclass(frozen=True)
class _Weighted:
    """The source events that one ensemble was applied to."""

    rows: Array
    weight: Array
    """Their own event weights."""
    mean: Array
    of_all: Array
    """(events, members), for every event of the chunk."""

    @cached_property
    def members(self) -> Array:
        return np.asarray(self.of_all[self.rows])

    @cached_property
    def quartiles(self) -> tuple[Array, Array, Array]:
        """As `np.percentile` gives them, ten times faster."""
        ordered = np.sort(self.members, axis=1)
        places = np.array([0.25, 0.5, 0.75]) * (ordered.shape[1] - 1)
        below, above = ordered[:, np.floor(places).astype(int)], ordered[:, np.ceil(places).astype(int)]
        low, median, high = (below + (above - below) * (places % 1)).T
        return low, median, high

    def fill(self, grid: Grid, factor: Array) -> Any:
        return grid.rows(self.rows).fill(self.weight * factor)

    def fill_members(self, grid: Grid) -> Any:
        return grid.rows(self.rows).fill_members(self.weight, self.members)


class _Chunk:
    def __init__(self, fill: SearchFill, survivors: Survivors) -> None:
        self.fill, self.layout, self.regions = fill, fill.layout, fill.layout.regions
        self.survivors, self.weight = survivors, survivors.weight
        self.columns = survivors.columns_with(variable.column for variable in fill.layout.variables)
        self.source, self.target = self.flag(self.regions.source), self.flag(self.regions.target)
        self.has_features = self.flag(self.regions.has_features)
        used = self.inside("signal")
        if survivors.nominal:
            used = np.any([self.flag(name) for name in self.regions.places], axis=0) & (self.source | self.target)
        self.used = used
        self.weighted = self._weighted(BACKGROUND_WEIGHT, used)

    @cached_property
    def features(self) -> Array:
        return feature_matrix(self.layout.inputs, self.columns, self.used & self.has_features)

    def flag(self, name: str | None) -> Array:
        return flag(self.columns, name)

    @cached_property
    def keys(self) -> Array:
        return identity_keys(self.survivors.events)[self.survivors.entries]

    def inside(self, region: Region) -> Array:
        mask = self.flag(self.layout.column(region)) & (self.source | self.target)
        return mask & held_out(self.keys, self.fill.held_out) if region == "held_out" else mask

    def _weighted(self, column: str, mask: Array) -> _Weighted:
        rows = np.flatnonzero(mask & self.source)
        return _Weighted(rows, self.weight[rows], self.columns[column][rows], self.columns[of_members(column)])

    @cached_property
    def retrained(self) -> _Weighted | None:
        if self.fill.alternative is None:
            return None
        return self._weighted(ALTERNATIVE_WEIGHT, self.inside("signal") | self.flag(self.regions.second_training))

    def _grids(self, category: Category, region: Region) -> tuple[Grid, Grid]:
        """Of the slices and the observable, and of the observable alone."""
        inside, observable = self.inside(region) & self.flag(category.column), self.layout.observable_of(category)
        index = bin_index(finite(self.columns, observable.column, inside), observable.edges)
        inclusive = Grid((axis_of(observable),), index[:, None]).where(inside)
        if (slices := category.slices) is None:
            return inclusive, inclusive
        values = finite(self.columns, slices.column, inside)
        inside &= (values >= slices.edges[0]) & (values < slices.edges[-1])
        cells = bin_index(values, slices.edges) * (len(observable.edges) - 1) + index
        return Grid((axis_of(slices), *inclusive.axes), cells[:, None]).where(inside), inclusive.where(inside)

    def _samples(self, folder: str, grid: Grid, members: Grid | None) -> Histograms:
        histograms = {
            f"{folder}/source": grid.where(self.source).fill(self.weight),
            f"{folder}/target": grid.where(self.target).fill(self.weight),
            f"{folder}/predicted": self.weighted.fill(grid, self.weighted.mean),
        }
        if members is not None:
            histograms[f"{folder}/predicted_members"] = self.weighted.fill_members(members)
        return histograms

    def signal_region(self, *, bootstrap: bool) -> Histograms:
        histograms: Histograms = {}
        for category in self.regions.categories:
            folder = self.layout.folder(category, self.regions.signal)
            grid, inclusive = self._grids(category, "signal")
            histograms |= self._samples(folder, grid, grid if bootstrap else None)
            if self.fill.blind:
                del histograms[f"{folder}/target"]
            if bootstrap:
                histograms |= {f"{folder}/{name}": h for name, h in self._uncertainties(grid, inclusive).items()}
        return histograms

    def _uncertainties(self, grid: Grid, inclusive: Grid) -> Histograms:
        low, median, high = self.weighted.quartiles
        histograms = {
            "median": self.weighted.fill(grid, median),
            "median_raised": self.weighted.fill(grid, median + (high - low) / 2),
        }
        if self.retrained is None:
            return histograms
        parts = [("alternative", self.retrained, self.flag(None))]
        if self.regions.upper_half:
            upper = self.flag(self.regions.upper_half)
            parts += [("alternative_upper", self.retrained, upper), ("predicted_upper", self.weighted, upper)]
        for name, weighted, mask in parts:
            histograms[name] = weighted.fill(grid.where(mask), weighted.mean)
            histograms[f"{name}_members"] = weighted.fill_members(inclusive.where(mask))
        return histograms

    def closures(self) -> Histograms:
        edges = self.layout.feature_edges(self.fill.ensemble.model.card.inputs)
        bins = max(map(len, edges)) - 1
        cells = np.stack([k * bins + bin_index(self.features[:, k], own) for k, own in enumerate(edges)], axis=1)
        features = Grid((name_axis("feature", tuple(self.layout.inputs)), index_axis("bin", bins)), cells)
        histograms: Histograms = {}
        regions: tuple[Region, ...] = ("validation", "held_out")
        for region in regions:
            label, inside = self.layout.label(region), self.inside(region) & self.has_features
            for category in self.regions.categories:
                histograms |= self._samples(self.layout.folder(category, label), *self._grids(category, region))
            for category in self.layout.closure_categories(region):
                grid = features.where(inside & self.flag(category.column))
                histograms |= self._samples(self.layout.feature_folder(category, label), grid, grid)
        return histograms

    def yields(self) -> Histograms:
        places = self.regions.places
        in_places = np.stack([self.flag(name) for name in places], axis=1)
        histograms = self._samples("yields", membership(places, in_places), None)
        if len(categories := self.regions.categories) > 1:
            inside = np.stack([self.flag(category.column) for category in categories], axis=1)
            pairs = overlaps(tuple(category.name for category in categories), inside)
            histograms["overlap"] = pairs.where(self.inside("signal") & self.source).fill(np.ones(len(inside)))
        return histograms

    def normalisations(self) -> Histograms:
        """The sums over each ensemble's training sample, which tell whether it was normalised to these data."""
        everything = Grid((index_axis("total", 1),), np.zeros((len(self.weight), 1), np.int64))
        histograms: Histograms = {}
        for name, weighted, sample in (
            ("predicted", self.weighted, TrainingSample.of(self.layout, self.regions.training, self.fill.held_out)),
            ("alternative", self.retrained, TrainingSample.of(self.layout, self.regions.second_training)),
        ):
            if weighted is not None:
                grid, folder = everything.where(sample.mask(self.columns, self.keys)), f"normalisation/{name}"
                histograms[f"{folder}/source"] = grid.where(self.source).fill(self.weight)
                histograms[f"{folder}/target"] = grid.where(self.target).fill(self.weight)
                histograms[f"{folder}/members"] = weighted.fill_members(grid)
                if weighted is self.weighted:
                    histograms[f"{folder}/median"] = weighted.fill(grid, weighted.quartiles[1])
        return histograms

    def in_training(self) -> Histograms:
        """A signal's events in the training region, under each member's weight over the mean weight."""
        inside = self.flag(self.regions.training) & self.has_features
        histograms: Histograms = {}
        for sample, mask, column in (
            ("source", self.source, BACKGROUND_WEIGHT),
            ("target", self.target, TARGET_WEIGHT),
        ):
            rows = np.flatnonzero(inside & mask)
            total = Grid((index_axis("total", 1),), np.zeros((len(rows), 1), np.int64))
            weight, members = self.weight[rows] / self.columns[column][rows], self.columns[of_members(column)][rows]
            histograms[f"in_training/{sample}_members"] = total.fill_members(weight, members)
        return histograms

    def diagnostics(self) -> Histograms:
        """The weights of all source events, and how many in the signal region the training's ranges do not cover."""
        ensemble, weighted = self.fill.ensemble, self.weighted
        relative = bin_index(weighted.mean / ensemble.yield_ratio, RELATIVE_WEIGHT.edges)
        weights = Grid((axis_of(RELATIVE_WEIGHT),), relative[:, None])
        rows = np.flatnonzero(self.inside("signal") & self.source)
        outside = self.has_features[rows]
        outside[outside] = ensemble.outside_range(self.features[rows[outside]])
        return {
            "weights": weights.fill(weighted.weight),
            "reweighted": weights.fill(weighted.weight * weighted.mean),
            "outside_training_range": Grid((index_axis("outside", 2),), outside[:, None]).fill(self.weight[rows]),
        }
