"""Each declared histogram beside its prediction, in every region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....core.arrays import Array
from ....core.names import safe_name
from ....fits.closure import Comparison, closure
from ....fits.prediction import Prediction
from ....processors.binned import Variable
from ....processors.histograms import Histogram
from ...binned_fit.settings import Year
from .background import Background
from .year import YearOfData


@dataclass(frozen=True)
class DeclaredClosure:
    histogram: Histogram
    year: Year
    region: str
    predictions: Sequence[Prediction]
    """One for each axis, summed over the others. What lies beyond an axis's own edges is left out."""
    tests: Sequence[Comparison | None]
    """Of each, in bins that hold enough events. None where the data are hidden, or trained the ensemble."""


def declared_closures(background: Background, histograms: Sequence[Histogram]) -> list[DeclaredClosure]:
    found = []
    for histogram in (each for each in histograms if each.where is None):
        for year, data in background.by_year.items():
            for region in background.layout.regions.places:
                folder = f"{histogram.name}/{safe_name(region)}"
                if all(f"{folder}/source" in filled.histograms for filled in (*data.data, *data.simulated)):
                    projections = [axis.column if len(histogram.axes) > 1 else None for axis in histogram.axes]
                    predictions = [data.read(folder, axis).summed(_one_row) for axis in projections]
                    tests = [_test(data, region, *pair) for pair in zip(histogram.axes, predictions, strict=True)]
                    found.append(DeclaredClosure(histogram, year, region, predictions, tests))
    return found


def _one_row(cells: Array) -> Array:
    return cells[..., 0, :]


def _test(data: YearOfData, region: str, axis: Variable, prediction: Prediction) -> Comparison | None:
    if prediction.observed is None or region == data.layout.regions.training:
        return None
    edges = np.asarray(axis.edges, np.float64)
    return closure(prediction, edges, constant=data.normalisation.constant, floating=data.settings.floating).after
