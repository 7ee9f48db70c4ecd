"""Regions that boolean columns name: the cut that keeps their events and hides the blind ones, and their yields."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..core.arrays import Array
from ..core.errors import JobError
from ..core.histograms import Histograms
from .binned import LEFT_OUT, Grid, name_axis
from .selection import Cutflow, Selected, Survivors, flag

IN_A_REGION = "in a region"
"""The cut at which a blind job's hidden events leave the cutflow, together with the events outside all regions."""
ALL_EVENTS = "all"
"""The one region of an analysis that names none."""


@dataclass(frozen=True)
class KeepNamedRegions:
    columns: tuple[str, ...]
    blind: tuple[str, ...]
    """The regions whose data are hidden."""
    is_data: bool

    def __call__(self, result: Selected) -> Selected:
        if not self.columns:
            return result
        inside = {name: flag(result.columns, name) for name in self.columns}
        shown = [name for name in self.columns if name not in self.blind]
        for hidden, other in product(self.blind, shown):
            if (inside[hidden] & inside[other]).any():
                raise JobError(
                    f"blind: some events of {other} are also in the blind region {hidden}, so its data would lack "
                    f"them. List {other} under `blind` too, or keep the two apart."
                )
        keep = np.zeros(len(result.entries), bool)
        for name in shown if self.is_data else self.columns:
            keep |= inside[name]
        cutflow = ending_in_regions(result.cutflow, result.entries[keep], merged=bool(self.blind))
        return Selected(result.entries[keep], {name: array[keep] for name, array in result.columns.items()}, cutflow)


def ending_in_regions(cutflow: Mapping[str, int], kept: Array, *, merged: bool = True) -> Mapping[str, int]:
    """The cutflow with a last row for the regions.

    If `merged`, that row is also the last cut's. Where that cut keeps only the regions, two rows would count the
    hidden events.
    """
    earlier, name = list(cutflow), IN_A_REGION
    if merged and earlier:
        name = f"{earlier.pop()}, {name}"
    if not isinstance(cutflow, Cutflow):
        return {row: cutflow[row] for row in earlier} | {name: len(kept)}
    result = Cutflow(kept)
    for row in earlier:
        result.keep(row, cutflow.left[row])
    result.keep(name, kept)
    return result


def membership(names: tuple[str, ...], inside: Array) -> Grid:
    """An axis of regions. `inside` says which of them each event is in, (events, regions)."""
    return Grid((name_axis("region", names),), np.where(inside, np.arange(len(names)), LEFT_OUT))


def overlaps(names: tuple[str, ...], inside: Array) -> Grid:
    """Two axes of regions, on which an event enters for every pair that it is in."""
    both = (inside[:, :, None] & inside[:, None, :]).reshape(len(inside), len(names) ** 2)
    cells = np.where(both, np.arange(both.shape[1]), LEFT_OUT)
    return Grid((name_axis("first", names), name_axis("second", names)), cells)


def fill_yields(regions: tuple[str, ...], survivors: Survivors) -> Histograms:
    """`yields`, and for the nominal `overlap`, which counts the events that each two regions share."""
    flags = [flag(survivors.columns, name) for name in regions] or [np.ones(len(survivors.entries), bool)]
    names, inside = regions or (ALL_EVENTS,), np.stack(flags, axis=1)
    histograms = {"yields": membership(names, inside).fill(survivors.weight)}
    if survivors.nominal:
        histograms["overlap"] = overlaps(names, inside).fill(np.ones(len(inside)))
    return histograms
