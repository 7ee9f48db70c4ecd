"""Which events are hidden, which train an ensemble, and which are held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import awkward as ak
import numpy as np

from ...core.arrays import Array, Columns
from ...core.errors import InputError, JobError
from ...core.random import uniform
from ..columns import identity_keys, values
from ..corrections.correction import Variation
from ..regions import IN_A_REGION, ending_in_regions
from ..selection import Selected, Survivors, finite, flag
from .layout import Layout, Regions


def held_out(keys: Array, share: float) -> Array:
    """Independent of the job's seed, so that the split holds for any job that is given the trained models."""
    return uniform(keys, seed=0, purpose="held out") < share


@dataclass(frozen=True)
class KeepRegions:
    """Checks a search's regions, and keeps their events. With `blind`, signal-region target events go no further."""

    source: str
    target: str
    signal: str
    validation: str
    training: str
    second_training: str
    blind: bool

    @classmethod
    def of(cls, regions: Regions, *, blind: bool) -> "KeepRegions":
        places = (regions.signal, regions.validation, regions.training, regions.second_training)
        return cls(regions.source, regions.target, *places, blind)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.source, self.target, *self._places)

    @property
    def _places(self) -> tuple[str, ...]:
        return self.signal, self.validation, self.training, self.second_training

    def __call__(self, result: Selected) -> Selected:
        columns, rows = result.columns, list(result.cutflow)
        self._require_disjoint(columns)
        keep = np.ones(len(result.entries), bool)
        if self.blind:
            keep = ~(flag(columns, self.target) & flag(columns, self.signal))
        if IN_A_REGION in rows:
            cutflow = _without(result.cutflow, rows[rows.index(IN_A_REGION) :], result.entries[~keep])
        else:
            keep &= np.any([flag(columns, name) for name in self._places], axis=0)
            keep &= flag(columns, self.source) | flag(columns, self.target)
            cutflow = ending_in_regions(result.cutflow, result.entries[keep])
        return Selected(result.entries[keep], {name: array[keep] for name, array in columns.items()}, cutflow)

    def _require_disjoint(self, columns: Columns) -> None:
        pairs = (
            (self.source, self.target),
            (self.signal, self.second_training),
            *combinations((self.signal, self.validation, self.training), 2),
        )
        for first, second in pairs:
            if (flag(columns, first) & flag(columns, second)).any():
                raise JobError(f"Some events are in both {first} and {second}, which must not overlap.")


def _without(cutflow: Mapping[str, int], rows: Sequence[str], hidden: Array) -> Mapping[str, int]:
    if not len(hidden):
        return cutflow
    return {name: count - len(hidden) if name in rows else count for name, count in cutflow.items()}


@dataclass(frozen=True)
class OneMass:
    """Refuses a signal sample whose generated masses are not the one that the job gives it. It cuts nothing."""

    branch: str
    mass: float

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        generated = values(events, self.branch)
        if (other := ~np.isclose(generated, self.mass, rtol=0.01)).any():
            found = ", ".join(f"{mass:g}" for mass in np.unique(generated[other])[:5])
            raise InputError(
                f"The dataset has `mass: {self.mass:g}`, but its {self.branch} also takes other values ({found}). "
                "If the files mix masses, list them as `masses: [300, 400]`, with each one's sum of weights as "
                "`sum_of_weights`. For one broad resonance, set `mass_branch: null`."
            )
        return {}


@dataclass(frozen=True)
class TrainingSample:
    """An extractor for the source and target events of the column `region`, less the share that is held out."""

    inputs: tuple[str, ...]
    source: str
    target: str
    has_features: str | None
    region: str
    held_out: float

    @classmethod
    def of(cls, layout: Layout, region: str, held_out: float = 0.0) -> "TrainingSample":
        regions = layout.regions
        return cls(tuple(layout.inputs), regions.source, regions.target, regions.has_features, region, held_out)

    @property
    def columns(self) -> list[str]:
        return [*self.inputs, self.source, self.target, self.region, *filter(None, [self.has_features])]

    def mask(self, columns: Columns, keys: Array) -> Array:
        usable = flag(columns, self.region) & flag(columns, self.has_features) & ~held_out(keys, self.held_out)
        return usable & (flag(columns, self.source) | flag(columns, self.target))

    def __call__(self, survivors: Survivors) -> Columns:
        columns, keys = survivors.columns_with(self.inputs), identity_keys(survivors.events)[survivors.entries]
        used = self.mask(columns, keys)
        return {
            "x": feature_matrix(self.inputs, columns, used)[used],
            "target": flag(columns, self.target)[used],
            "weight": survivors.weight[used],
            "key": keys[used],
        }


def feature_matrix(inputs: Sequence[str], columns: Columns, needed: Array) -> Array:
    """(events, features), float32. Training and inference both take their inputs from here."""
    return np.stack([finite(columns, name, needed) for name in inputs], axis=1, dtype=np.float32)
