"""Event weights from correctionlib: pileup and scale factors."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.errors import JobError
from ..columns import branch, offsets
from .correction import Correction, Variation
from .lookup import CorrectionSettings, Lookup, branch_of, evaluate


class WeightSettings(CorrectionSettings):
    inputs: dict[str, float | str]
    """For each input of the correction: a branch, `abs(branch)` or a constant. Leave out the one that picks the
    variation. With the branches of a collection, the event's weight is the product over its objects."""
    objects: dict[str, tuple[float | None, float | None]] = {}
    """Which objects count, as `Jet_pt: [40, null]`. A range includes its lower edge."""
    nominal: str = "nominal"
    up: str = "up"
    down: str = "down"


@dataclass(frozen=True)
class EventWeight:
    lookup: Lookup
    settings: WeightSettings
    nuisance: str | None
    """None for a correction without variations."""

    @classmethod
    def build(cls, name: str, settings: WeightSettings, year: str | None) -> "EventWeight":
        lookup = Lookup.read(settings, year, f"weights.{name}")
        types = lookup.input_types
        left_out = [types[key] for key in types if key not in settings.inputs]
        if left_out not in ([], ["string"]) or settings.inputs.keys() - types.keys():
            raise JobError(
                f"weights.{name}.inputs: the correction takes {', '.join(types)}. "
                "Give each of them, except the one that picks the variation."
            )
        weight = cls(lookup, settings, settings.nuisance(name, year) if left_out else None)
        if not weight._columns:
            raise JobError(f"weights.{name}.inputs: name a branch for at least one input.")
        return weight

    @property
    def _columns(self) -> dict[str, str]:
        given, types = self.settings.inputs.items(), self.lookup.input_types
        return {key: value for key, value in given if isinstance(value, str) and types[key] != "string"}

    @property
    def branches(self) -> list[str]:
        return [branch_of(expression) for expression in (*self._columns.values(), *self.settings.objects)]

    def correction(self) -> Correction:
        return Correction(
            self.lookup.key, self, gives="weight", reads=self.branches, nuisances=[*filter(None, [self.nuisance])]
        )

    def __call__(self, events: ak.Array, varied: Variation | None) -> Array:
        """One factor an event."""
        variation = varied.direction if varied else "nominal"
        jagged = [name for name in self.branches if branch(events, name).ndim > 1]
        if len({name.partition("_")[0] for name in jagged}) > 1:
            raise JobError(f"{self.lookup.key}: mixes the collections of {', '.join(jagged)}. Use one for a weight.")
        owner = np.repeat(np.arange(len(events)), np.diff(offsets(events, jagged[0])) if jagged else 1)

        def per_object(expression: str) -> Array:
            column = evaluate(events, expression)
            return column if branch_of(expression) in jagged else column[owner]

        counts = np.ones(len(owner), bool)
        for expression, (low, high) in self.settings.objects.items():
            column = per_object(expression)
            counts &= (column >= (-np.inf if low is None else low)) & (column < (np.inf if high is None else high))
        weight = np.ones(len(events))
        if counts.any():
            constants = dict.fromkeys(self.lookup.input_types, getattr(self.settings, variation)) | self.settings.inputs
            columns = {key: per_object(expression)[counts] for key, expression in self._columns.items()}
            np.multiply.at(weight, owner[counts], self.lookup(constants | columns))
        return weight
