"""Event weights from correctionlib, from branches and from a user's function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError, JobError
from ...core.histograms import DIRECTIONS
from .correction import Variation
from .lookup import Lookup
from .objects import Objects, Ranges, branch_of

_MOST_OBJECTS = 10
"""Events with at least so many objects share one normalisation."""
_WILDEST_NORMALISATION = 5


@dataclass(frozen=True)
class Sides:
    """The texts, or the branches, that stand for the nominal and for each variation."""

    nominal: str
    varied: Mapping[str, tuple[str, str]]
    """(up, down) by nuisance parameter."""

    def of(self, variation: Variation | None) -> str:
        return (
            self.nominal
            if variation is None
            else self.varied[variation.nuisance][DIRECTIONS.index(variation.direction)]
        )

    @property
    def all(self) -> list[str]:
        return list(dict.fromkeys([self.nominal, *(side for pair in self.varied.values() for side in pair)]))


@dataclass(frozen=True)
class ScaleFactors:
    """A correction's factor for each object."""

    lookup: Lookup
    columns: Mapping[str, str]
    """For each input that is read from the events, its branch or column."""
    constants: Mapping[str, Any]
    picker: str | None
    """The input that picks the variation."""
    flavour: str | None
    """The whole-number input that variations may lack some values of."""
    covered: Mapping[str, frozenset[int]]
    """For each variation that lacks some, the values that it has."""

    @classmethod
    def of(cls, lookup: Lookup, inputs: Mapping[str, Any], sides: Sides) -> "ScaleFactors":
        types = lookup.input_types
        left_out = [name for name in types if name not in inputs]
        if [types[name] for name in left_out] not in ([], ["string"]) or inputs.keys() - types.keys():
            raise JobError(
                f"{lookup.key}.inputs: the correction takes {', '.join(types)}. "
                "Give each of them, except the one that picks the variation."
            )
        columns = {name: value for name, value in inputs.items() if isinstance(value, str) and types[name] != "string"}
        constants = {name: value for name, value in inputs.items() if name not in columns}
        picker, flavour = next(iter(left_out), None), next((name for name in columns if types[name] == "int"), None)
        texts = {name: value for name, value in constants.items() if types[name] == "string"}
        covered = {}
        for side in sides.all if picker else ():
            flavours = lookup.covers(texts | {str(picker): side}, flavour)
            if flavours == set():
                given = ", ".join(f"{name} = {text}" for name, text in (texts | {picker: side}).items())
                raise JobError(
                    f"{lookup.key}: {lookup.name} has no factor for {given}. Check `nominal` and the variations."
                )
            if flavours is not None and side != sides.nominal:
                covered[side] = frozenset(flavours)
        return cls(lookup, columns, constants, picker, flavour, covered)

    def __call__(self, columns: Mapping[str, Array], count: int, side: str, nominal: str) -> Array:
        """For `count` objects. One whose flavour the variation `side` lacks takes the nominal."""
        factors = np.ones(count)
        varied = np.ones(count, bool)
        if self.flavour and side in self.covered:
            varied = np.isin(columns[self.flavour], list(self.covered[side]))
        for text, rows in ((side, varied), (nominal, ~varied)):
            if rows.any():
                inputs = {name: column[rows] for name, column in columns.items()}
                factors[rows] = self.lookup.checked({**self.constants, **inputs, str(self.picker): text})
        return factors


@dataclass(frozen=True)
class LookupWeight:
    """The product of a correction's factors over an event's objects."""

    factors: ScaleFactors
    ranges: Ranges
    sides: Sides

    @property
    def reads(self) -> list[str]:
        return [branch_of(expression) for expression in (*self.factors.columns.values(), *self.ranges)]

    def __call__(self, events: ak.Array, variation: Variation | None, sums: Array | None = None) -> Array:
        """With `sums`, the weight is scaled so that events with as many objects keep their yield."""
        objects, side = self._objects(events), self.sides.of(variation)
        weight = self._weight(objects, side)
        if sums is None:
            return weight
        plain, *weighted = sums.reshape(-1, _MOST_OBJECTS + 1)
        after = weighted[self.sides.all.index(side)]
        ratio = np.divide(plain, after, out=np.ones(len(plain)), where=after != 0)
        # A few events with negative weights can make a ratio anything.
        ratio[(ratio < 1 / _WILDEST_NORMALISATION) | (ratio > _WILDEST_NORMALISATION)] = 1
        return np.asarray(weight * ratio[_multiplicity(objects, len(events))])

    def measure(self, events: ak.Array, generator_weights: Array) -> Array:
        """The sums of weights by the number of objects: without this weight, then with it under each variation."""
        objects = self._objects(events)
        counts = _multiplicity(objects, len(events))
        weights = [generator_weights, *(generator_weights * self._weight(objects, side) for side in self.sides.all)]
        return np.concatenate([np.bincount(counts, weight, _MOST_OBJECTS + 1) for weight in weights])

    def _objects(self, events: ak.Array) -> Objects:
        return Objects(self.factors.lookup.key, events, self.factors.columns.values(), self.ranges)

    def _weight(self, objects: Objects, side: str) -> Array:
        columns = {name: objects[expression] for name, expression in self.factors.columns.items()}
        return objects.product(self.factors(columns, len(objects.owners), side, self.sides.nominal))


def _multiplicity(objects: Objects, events: int) -> Array:
    return np.asarray(np.minimum(np.bincount(objects.owners, minlength=events), _MOST_OBJECTS))


@dataclass(frozen=True)
class BranchWeight:
    """A weight that the files or the selection have, for each event or as a product over objects."""

    key: str
    ranges: Ranges
    sides: Sides

    @property
    def reads(self) -> list[str]:
        return [*self.sides.all, *map(branch_of, self.ranges)]

    def __call__(self, events: ak.Array, variation: Variation | None) -> Array:
        name = self.sides.of(variation)
        objects = Objects(self.key, events, [name], self.ranges)
        if (objects[name] <= -99).any():
            raise InputError(f"{self.key}: {name} is {objects[name].min():g} in some events, which is no weight.")
        return objects.product(objects[name])


@dataclass(frozen=True)
class FunctionWeight:
    function: Callable[..., Any]
    sides: Sides | None
    """None for a function that takes the events alone."""

    def __call__(self, events: ak.Array, variation: Variation | None) -> Any:
        return self.function(events) if self.sides is None else self.function(events, self.sides.of(variation))
