"""The coffea processors. Each sends a chunk through a chain, and returns counts and something of the survivors."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from ..core.errors import JobError
from ..core.histograms import Histograms
from .chain import Chain, Chunk
from .columns import EVENT_ID, branch, has_branch
from .histograms import Histogram, Part, fill_declared
from .selection import Extract, Fill, Survivors

DERIVED = "Derived_"
WEIGHT = "weight"


@dataclass(frozen=True)
class _Processor(ProcessorABC):  # type: ignore[misc]
    chain: Chain

    def process(self, events: ak.Array) -> dict[str, Any]:
        chunk = Chunk(self.chain, events)
        return chunk.counts | self._output(chunk)

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator

    def _output(self, chunk: Chunk) -> dict[str, Any]:
        raise NotImplementedError


@dataclass(frozen=True)
class Filler(_Processor):
    """Returns `histograms`, with every systematic variation, and any export as `arrays`. Neither is scaled yet."""

    fill: Fill
    histograms: tuple[Histogram, ...] = ()
    parts: tuple[Part, ...] = (Part(),)
    export: tuple[str, ...] | None = None

    def _output(self, chunk: Chunk) -> dict[str, Any]:
        nominal = chunk.nominal.survivors
        histograms = self._filled(nominal)
        for variation, survivors in chunk.reweighted():
            histograms |= {variation.path(name): each for name, each in self._filled(survivors).items()}
        for variation, outcome in chunk.shifted():
            varied = self._filled(outcome.survivors)
            histograms |= {variation.path(name): each for name, each in varied.items()}
        output: dict[str, Any] = {"histograms": histograms, "names": self._names(nominal)}
        if self.export is not None:
            arrays = {name: nominal[name] for name in EVENT_ID} | {WEIGHT: nominal.weight}
            output["arrays"] = [arrays | {name: nominal[name] for name in self.export if name in nominal}]
        return output

    def _filled(self, survivors: Survivors) -> Histograms:
        own, declared = dict(self.fill(survivors)), fill_declared(self.histograms, self.parts, survivors)
        for name in own.keys() & declared.keys():
            raise JobError(
                f"histograms: the analysis fills {name} itself. Give yours another name, and its column under `axes`."
            )
        return own | declared

    def _names(self, survivors: Survivors) -> set[str]:
        """The columns that exist, and those of the branches asked for that do."""
        asked = [*(self.export or ()), *(axis.column for each in self.histograms for axis in each.axes)]
        return {*survivors.columns, *(name for name in asked if name in survivors)}


@dataclass(frozen=True)
class Skimmer(_Processor):
    """Returns `arrays`: a list with the uncorrected branches of the events that pass under any variation."""

    branches: tuple[str, ...]

    def _output(self, chunk: Chunk) -> dict[str, Any]:
        selected = chunk.nominal.selected
        kept = reduce(np.union1d, (outcome.selected.entries for _, outcome in chunk.shifted()), selected.entries)
        arrays = {
            name: ak.without_parameters(ak.to_packed(branch(chunk.events, name)[kept]))
            for name in self.branches
            if has_branch(chunk.events, name)
        }
        nominal = np.isin(kept, selected.entries)
        arrays[f"{DERIVED}selected"] = nominal
        for name, column in selected.columns.items():
            if isinstance(column, np.ndarray):
                arrays[DERIVED + name] = np.zeros((len(kept), *column.shape[1:]), column.dtype)
                arrays[DERIVED + name][nominal] = column
        return {"arrays": [arrays]}


@dataclass(frozen=True)
class Extractor(_Processor):
    """Returns `arrays`: a list with the chunk's training inputs."""

    extract: Extract

    def _output(self, chunk: Chunk) -> dict[str, Any]:
        return {"arrays": [self.extract(chunk.nominal.survivors)]}
