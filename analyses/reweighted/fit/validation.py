"""What tells whether the background estimate can be trusted: closure tests and the health of the weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from ....core.arrays import Array
from ....fits.closure import Closure, closure
from ....fits.prediction import Prediction
from ....fits.templates import Dominance, dominance
from ....processors.binned import Variable
from ....processors.reweighting.fill import RELATIVE_WEIGHT
from ....processors.reweighting.layout import Category, Region
from ...binned_fit.settings import Year
from .background import Background, Slice
from .year import YearOfData


@dataclass(frozen=True)
class ClosureTest:
    year: Year
    region: str
    """The validation region's name, or the training region's with `_held_out`."""
    category: str
    variable: Variable
    result: Closure


@dataclass(frozen=True)
class WeightHealth:
    """Of one year's source data, in all regions."""

    year: Year
    events: float
    effective_events: float
    """Of the reweighted data less the simulated backgrounds."""
    largest: float
    """The largest weight over the training's yield ratio, rounded up by at most 2.3 %."""
    capped: float
    """The share of the training's yield that came from weights at the ensemble's cap."""
    outside_range: float
    """The share of the signal region's events with an input beyond the range of the training."""
    furthest: Dominance


def closure_tests(background: Background) -> list[ClosureTest]:
    regions: list[Region] = ["held_out", "validation"] if background.job.background.held_out else ["validation"]
    tests = []
    for year, data in background.by_year.items():
        for region in regions:
            for category, variable, edges, prediction in _distributions(data, region):
                constant, floating = data.normalisation.constant, data.settings.floating
                result = closure(prediction, edges, constant=constant, floating=floating)
                tests.append(ClosureTest(year, data.layout.label(region), category.name, variable, result))
    return tests


def _distributions(data: YearOfData, region: Region) -> Iterator[tuple[Category, Variable, Array, Prediction]]:
    layout = data.layout
    for category in layout.regions.categories:
        observable = layout.observable_of(category)
        prediction = data.prediction(category, region).summed(lambda cells: cells.sum(axis=-2))
        yield category, observable, np.asarray(observable.edges, np.float64), prediction
    for category in layout.closure_categories(region):
        features = data.read(layout.feature_folder(category, layout.label(region)))
        for row, edges in enumerate(layout.feature_edges(data.ensemble.model.card.inputs)):
            yield category, layout.features[row], edges, _row(features, row, len(edges) - 1)


def _row(features: Prediction, row: int, bins: int) -> Prediction:
    return features.summed(lambda cells: cells[..., row, :bins])


def weight_health(background: Background, year: Year) -> WeightHealth:
    data = background.by_year[year]
    weights, reweighted, outside = data.total("weights"), data.net("reweighted"), data.total("outside_training_range")
    members = [
        background.bins(year, Slice(category.name))(data.prediction(category).members)
        for category in background.layout.regions.categories
    ]
    return WeightHealth(
        year,
        events=float(weights.values.sum()),
        effective_events=float(reweighted.values.sum() ** 2 / reweighted.variances.sum()),
        largest=float(RELATIVE_WEIGHT.edges[np.flatnonzero(weights.values)[-1] + 1]),
        capped=cast(float, data.ensemble.model.card.merit.get("capped_share", 0.0)),
        outside_range=float(outside.values[0, 1] / max(outside.values.sum(), 1)),
        furthest=dominance(np.hstack(members)),
    )
