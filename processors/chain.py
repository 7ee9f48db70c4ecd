"""The coffea processors. Each applies the corrections and a selection, and returns something of the survivors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.histograms import DIRECTIONS, Direction, varied_name
from .columns import branch, has_branch, values
from .corrections.cuts import EventCuts
from .corrections.jet_energy import JetEnergyVariation
from .corrections.weights import EventWeight
from .selection import Extract, Fill, Selected, Selection, Survivors

DERIVED = "Derived_"


@dataclass(frozen=True)
class Corrections:
    """What is applied to one dataset's events."""

    subset: tuple[str, float] | None = None
    """The branch and value that pick one signal point."""
    cuts: EventCuts = field(default_factory=EventCuts)
    generator_weight: str | None = None
    weights: tuple[EventWeight, ...] = ()
    jet_energy: tuple[JetEnergyVariation, ...] = ()

    @property
    def systematics(self) -> tuple[str, ...]:
        sources: tuple[EventWeight | JetEnergyVariation, ...] = (*self.weights, *self.jet_energy)
        return tuple(source.nuisance for source in sources if source.nuisance)

    def generator_weights(self, events: ak.Array) -> Array:
        if self.generator_weight is None:
            return np.ones(len(events))
        weight = values(events, self.generator_weight).astype(np.float64)
        if not np.isfinite(weight).all():
            raise InputError(f"{self.generator_weight} is NaN or infinite in {(~np.isfinite(weight)).sum()} events.")
        return weight

    def weigh(self, events: ak.Array, entries: Array) -> Array:
        factors = (factor(events[entries]) for factor in self.weights)
        return math.prod(factors, start=self.generator_weights(events)[entries])

    def varied_weights(self, events: ak.Array, entries: Array) -> Iterator[tuple[str, Direction, Array]]:
        """The weight under each nuisance parameter. The factors that it leaves alone are looked up once for all."""
        nominal = cache(lambda index: self.weights[index](events[entries]))
        for nuisance in filter(None, (factor.nuisance for factor in self.weights)):
            for direction in DIRECTIONS:
                factors = (
                    factor(events[entries], direction) if factor.nuisance == nuisance else nominal(index)
                    for index, factor in enumerate(self.weights)
                )
                yield nuisance, direction, math.prod(factors, start=self.generator_weights(events)[entries])


@dataclass(frozen=True)
class _Selecting(ProcessorABC):  # type: ignore[misc]
    corrections: Corrections
    selection: Selection

    def process(self, events: ak.Array) -> dict[str, Any]:
        """Counts that add up over chunks, and what the subclass makes of the survivors."""
        read = len(events)
        cutflow = {"all": read}
        if self.corrections.subset:
            name, value = self.corrections.subset
            events = events[values(events, name) == value]
            cutflow["subset"] = len(events)
        generated, sum_of_weights = len(events), float(self.corrections.generator_weights(events).sum())
        passing = np.ones(len(events), bool)
        for name, mask in self.corrections.cuts.masks(events):
            passing &= mask
            cutflow[name] = int(passing.sum())
        if not passing.all():
            events = events[passing]
        selected = self.selection(events)
        return {
            "events": read,
            "generated": generated,
            "sum_of_weights": sum_of_weights,
            "selected": len(selected.entries),
            # Where both name a row, the count that stands first is the one before any cut.
            "cutflow": cutflow | {name: int(n) for name, n in selected.cutflow.items() if name not in cutflow},
            **self._output(events, selected),
        }

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator

    def _output(self, events: ak.Array, selected: Selected) -> dict[str, Any]:
        raise NotImplementedError

    def _survivors(self, events: ak.Array, selected: Selected) -> Survivors:
        return Survivors(events, selected.entries, selected.columns, self.corrections.weigh(events, selected.entries))

    def _jet_variations(self, events: ak.Array) -> Iterator[tuple[str, Direction, ak.Array, Selected]]:
        for variation in self.corrections.jet_energy:
            for direction in DIRECTIONS:
                varied = variation(events, direction)
                yield variation.nuisance, direction, varied, self.selection(varied)


@dataclass(frozen=True)
class Filler(_Selecting):
    """Returns `histograms`, with every systematic variation, not yet scaled to a cross section."""

    fill: Fill

    def _output(self, events: ak.Array, selected: Selected) -> dict[str, Any]:
        nominal = self._survivors(events, selected)
        histograms = dict(self.fill(nominal))
        for nuisance, direction, survivors in self._variations(nominal):
            varied = self.fill(replace(survivors, nominal=False))
            histograms |= {varied_name(name, nuisance, direction): value for name, value in varied.items()}
        return {"histograms": histograms}

    def _variations(self, nominal: Survivors) -> Iterator[tuple[str, Direction, Survivors]]:
        for nuisance, direction, weight in self.corrections.varied_weights(nominal.events, nominal.entries):
            yield nuisance, direction, replace(nominal, weight=weight)
        for nuisance, direction, events, selected in self._jet_variations(nominal.events):
            yield nuisance, direction, self._survivors(events, selected)


@dataclass(frozen=True)
class Skimmer(_Selecting):
    """Returns `arrays`: a list with the chunk's branches for the events that pass under any jet energy variation."""

    branches: tuple[str, ...]

    def _output(self, events: ak.Array, selected: Selected) -> dict[str, Any]:
        kept = reduce(np.union1d, (varied.entries for *_, varied in self._jet_variations(events)), selected.entries)
        arrays = {
            name: ak.without_parameters(ak.to_packed(branch(events, name)[kept]))
            for name in self.branches
            if has_branch(events, name)
        }
        nominal = np.isin(kept, selected.entries)
        arrays[f"{DERIVED}selected"] = nominal
        for name, column in selected.columns.items():
            arrays[DERIVED + name] = np.zeros((len(kept), *column.shape[1:]), column.dtype)
            arrays[DERIVED + name][nominal] = column
        return {"arrays": [arrays]}


@dataclass(frozen=True)
class Extractor(_Selecting):
    """Returns `arrays`: a list with the chunk's training inputs."""

    extract: Extract

    def _output(self, events: ak.Array, selected: Selected) -> dict[str, Any]:
        return {"arrays": [self.extract(self._survivors(events, selected))]}
