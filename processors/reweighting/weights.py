"""An ensemble's weights for the source events, as columns."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Columns
from ...models.ensemble import RatioEnsemble
from ...models.model import Model
from ..selection import Survivors, flag
from .samples import feature_matrix

BACKGROUND_WEIGHT, ALTERNATIVE_WEIGHT = "background_weight", "alternative_weight"
TARGET_WEIGHT = "weight_as_source"
"""Of a signal's target events in the training region: the weight that they would get as source events."""


def of_members(column: str) -> str:
    """The column with each member's weight, of which `column` is the mean."""
    return f"{column}_members"


@dataclass(frozen=True)
class EnsembleWeights:
    """Gives `column` and `of_members(column)`. They are 0 for an event that is not reweighted."""

    column: str
    features: tuple[str, ...]
    source: str
    has_features: str | None
    regions: tuple[str, ...]
    """Where source events are reweighted."""
    varied_regions: tuple[str, ...]
    """Likewise under a variation, for which fewer histograms are filled."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.features, self.source, *self.regions, *filter(None, [self.has_features]))

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.column, of_members(self.column)

    def __call__(self, model: Model, survivors: Survivors) -> Columns:
        ensemble, columns = RatioEnsemble(model), survivors.columns_with(self.features)
        regions = self.regions if survivors.nominal else self.varied_regions
        wanted = flag(columns, self.source) & np.any([flag(columns, name) for name in regions], axis=0)
        known = wanted & flag(columns, self.has_features)
        members = np.zeros((len(wanted), ensemble.members), np.float32)
        members[known] = ensemble.weights(feature_matrix(self.features, columns, known)[known])
        members[wanted & ~known] = ensemble.yield_ratios
        mean = np.zeros(len(wanted))
        mean[wanted] = members[wanted].mean(axis=1, dtype=np.float64)
        return {self.column: mean, of_members(self.column): members}
