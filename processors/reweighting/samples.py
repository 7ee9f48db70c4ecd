"""Which events are hidden, which train an ensemble, and which are held out."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array, Columns
from ...core.errors import InputError, JobError
from ...core.names import did_you_mean
from ...core.random import uniform
from ..columns import identity_keys, values
from ..selection import Selected, Selection, Survivors
from .layout import IN_A_REGION, Layout, Regions


def selected(cuts: Mapping[str, ArrayLike], columns: Mapping[str, ArrayLike]) -> Selected:
    """A selection's result, from its cuts in order and its columns, each with one entry for every event of the chunk.

    They may be awkward arrays. A missing value fails a cut, and is NaN or false in a column.
    """
    masks = np.logical_and.accumulate([flag({name: _filled(mask)}, name) for name, mask in cuts.items()])
    arrays = {name: _filled(column) for name, column in columns.items()}
    entries = np.flatnonzero(masks[-1]) if cuts else np.arange(len(next(iter(arrays.values()))))
    cutflow = {name: int(mask.sum()) for name, mask in zip(cuts, masks, strict=True)}
    return Selected(entries, {name: array[entries] for name, array in arrays.items()}, cutflow)


def _filled(column: ArrayLike) -> Array:
    array = ak.to_numpy(column) if isinstance(column, ak.Array) else np.asarray(column)
    if array.ndim != 1:
        raise JobError(f"A cut or column of the selection needs one value an event, but has the shape {array.shape}.")
    if isinstance(array, np.ma.MaskedArray):
        # The type must not depend on whether this chunk happens to have a gap.
        return np.asarray(
            array.filled(False) if array.dtype == bool else np.ma.filled(array.astype(np.float32), np.nan)
        )
    return array


def column(columns: Columns, name: str) -> Array:
    if name not in columns:
        raise JobError(f"The selection returns no column {name!r}.{did_you_mean(name, columns)}")
    return columns[name]


def flag(columns: Columns, name: str | None) -> Array:
    """The boolean column `name`. None stands for all events."""
    if name is None:
        return np.ones(len(next(iter(columns.values()))), bool)
    if (mask := column(columns, name)).dtype != bool:
        raise JobError(f"The selection's column {name!r} must be boolean, not {mask.dtype}.")
    return mask


def finite(columns: Columns, name: str, needed: Array) -> Array:
    """The column `name`, which must be finite wherever `needed` is true."""
    array = column(columns, name)
    if bad := int((needed & ~np.isfinite(array)).sum()):
        raise InputError(f"{name} is NaN or infinite in {bad} selected events. Cut them, or give them a value.")
    return array


def held_out(keys: Array, share: float) -> Array:
    """Independent of the job's seed, so that the split holds for any job that is given the trained models."""
    return uniform(keys, seed=0, purpose="held out") < share


@dataclass(frozen=True)
class BlindedSelection:
    """A search's selection, whose regions are checked. With `blind`, signal-region target events go no further."""

    selection: Selection
    regions: Regions
    blind: bool

    def __call__(self, events: ak.Array) -> Selected:
        regions, result = self.regions, self.selection(events)
        columns, cutflow = result.columns, dict(result.cutflow)
        self._require_disjoint(columns)
        keep = np.ones(len(result.entries), bool)
        if self.blind:
            keep = ~(flag(columns, regions.target) & flag(columns, regions.signal))
        if IN_A_REGION in cutflow:
            rows = list(cutflow)
            cutflow |= {name: cutflow[name] - int((~keep).sum()) for name in rows[rows.index(IN_A_REGION) :]}
        else:
            keep &= np.any([flag(columns, name) for name in regions.places], axis=0)
            keep &= flag(columns, regions.source) | flag(columns, regions.target)
            # One row for both: if the last cut kept only the regions, a second row would count the hidden events.
            last = f"{cutflow.popitem()[0]}, " if cutflow else ""
            cutflow[last + IN_A_REGION] = int(keep.sum())
        return Selected(result.entries[keep], {name: array[keep] for name, array in columns.items()}, cutflow)

    def _require_disjoint(self, columns: Columns) -> None:
        regions = self.regions
        pairs = (
            (regions.source, regions.target),
            (regions.signal, regions.second_training),
            *combinations((regions.signal, regions.validation, regions.training), 2),
        )
        for first, second in pairs:
            if (flag(columns, first) & flag(columns, second)).any():
                raise JobError(f"Some events are in both {first} and {second}, which must not overlap.")


@dataclass(frozen=True)
class OneMass:
    """A selection that refuses a signal sample whose generated masses are not the one that the job gives it."""

    selection: Selection
    branch: str
    mass: float

    def __call__(self, events: ak.Array) -> Selected:
        generated = values(events, self.branch)
        if (other := ~np.isclose(generated, self.mass, rtol=0.01)).any():
            found = ", ".join(f"{mass:g}" for mass in np.unique(generated[other])[:5])
            raise InputError(
                f"The dataset has `mass: {self.mass:g}`, but its {self.branch} also takes other values ({found}). "
                "If the files mix masses, list them as `masses: [300, 400]`, with each one's sum of weights as "
                "`sum_of_weights`. For one broad resonance, set `mass_branch: null`."
            )
        return self.selection(events)


@dataclass(frozen=True)
class TrainingSample:
    """An extractor for the source and target events of the column `region`, less the share that is held out."""

    layout: Layout
    region: str
    held_out: float = 0.0

    def mask(self, columns: Columns, keys: Array) -> Array:
        regions = self.layout.regions
        usable = flag(columns, self.region) & flag(columns, regions.has_features) & ~held_out(keys, self.held_out)
        return usable & (flag(columns, regions.source) | flag(columns, regions.target))

    def __call__(self, survivors: Survivors) -> Columns:
        columns, keys = survivors.columns, identity_keys(survivors.events)[survivors.entries]
        used = self.mask(columns, keys)
        return {
            "x": feature_matrix(self.layout, columns, used)[used],
            "target": flag(columns, self.layout.regions.target)[used],
            "weight": survivors.weight[used],
            "key": keys[used],
        }


def feature_matrix(layout: Layout, columns: Columns, needed: Array) -> Array:
    """(events, features), float32. Training and inference both take their inputs from here."""
    return np.stack([finite(columns, name, needed) for name in layout.inputs], axis=1, dtype=np.float32)
