"""The running total of a pass over a dataset, which is also its checkpoint."""

import io
import pickle
import zipfile
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import hist
import numpy as np
import uhi.io.zip
from coffea.processor.accumulator import iadd
from pydantic import BaseModel

from ...core.histograms import Histograms
from ...processors.intake import FINITE
from ...processors.repeats import EventSample
from .files import EventFile, Lost
from .shipping import by_name_if_possible
from .skim_records import Sums

Key = TypeVar("Key")


class FilePart(BaseModel, frozen=True):
    """One file of a skim or an export."""

    name: str
    origin: str
    """The identity of the file that it came from."""
    start: int
    entries: int


class Totals(BaseModel):
    files: set[str] = set()
    """The identities of the files that are in the totals, whole."""
    events: int = 0
    selected: int = 0
    sums: Sums | None = None
    """Of simulation."""
    weight_octaves: dict[int, int] = {}
    """How many generator weights lie below each power of two, and above the one before."""
    heaviest: tuple[float, str] = (0.0, "")
    """The largest generator weight, and where it is."""
    cutflow: dict[str, int] = {}
    weighted_cutflow: dict[str, float] = {}
    non_finite: dict[str, int] = {}
    """Events that were dropped, by the branch that had a NaN or an infinity."""
    column_sums: dict[str, float] = {}
    names: set[str] = set()
    """The columns that the events had."""
    parts: list[FilePart] = []

    @property
    def sum_of_weights(self) -> float | None:
        return self.sums.total if self.sums else None

    @property
    def dropped(self) -> tuple[int, int]:
        """Events with a NaN or an infinity, and the events that they were among."""
        rows = list(self.cutflow)
        if FINITE not in rows:
            return 0, 0
        judged = self.cutflow[rows[rows.index(FINITE) - 1]]
        return judged - self.cutflow[FINITE], judged


@dataclass
class Tally:
    totals: Totals = field(default_factory=Totals)
    histograms: Histograms = field(default_factory=dict)
    sample: EventSample = field(default_factory=EventSample)
    lost: dict[str, Lost] = field(default_factory=dict)
    """By file identity. Not saved, so that the next run tries them again."""
    written: dict[str, bytes] = field(default_factory=dict)
    """Parts of a skim or an export on their way to the driver."""
    output: Any = None
    """What a user's own processor has returned, added up."""

    @classmethod
    def of_chunk(cls, output: dict[str, Any], file: EventFile) -> Self:
        if "output" in output:
            return cls(Totals(events=output["events"]), output=output["output"])
        kept = ("events", "selected", "cutflow", "weighted_cutflow", "non_finite", "weight_octaves")
        totals = Totals(**{name: output[name] for name in (*kept, "names", "column_sums") if name in output})
        for weight, event in output.get("heaviest", ()):
            totals.heaviest = weight, f"the event {event} of {file.source.name}"
        return cls(totals, output.get("histograms", {}), output["sample"].from_file(int(file.identity, 16)))

    def add(self, other: "Tally") -> None:
        """`other` is left as it is: Dask may hand it to a retry."""
        mine, theirs = self.totals, other.totals
        mine.files |= theirs.files
        mine.names |= theirs.names
        mine.events += theirs.events
        mine.selected += theirs.selected
        mine.parts += theirs.parts
        mine.sums = mine.sums + theirs.sums if mine.sums and theirs.sums else mine.sums or theirs.sums
        mine.heaviest = max(mine.heaviest, theirs.heaviest)
        _add_counts(mine.cutflow, theirs.cutflow)
        _add_counts(mine.weighted_cutflow, theirs.weighted_cutflow)
        _add_counts(mine.column_sums, theirs.column_sums)
        _add_counts(mine.non_finite, theirs.non_finite)
        _add_counts(mine.weight_octaves, theirs.weight_octaves)
        for name, histogram in other.histograms.items():
            if name in self.histograms:
                self.histograms[name] += histogram
            else:
                self.histograms[name] = histogram.copy()
        self.sample += other.sample
        self.lost |= other.lost
        self.written |= other.written
        if other.output is not None:
            self.output = deepcopy(other.output) if self.output is None else iadd(self.output, other.output)

    def to_bytes(self, key: str) -> bytes:
        """A UHI zip file, with the totals beside the histograms."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("key", key)
            archive.writestr("totals", self.totals.model_dump_json())
            with archive.open("sample", "w") as member:
                np.save(member, self.sample.rows)
            if self.output is not None:
                archive.writestr("output", by_name_if_possible(self.output))
            for name, histogram in self.histograms.items():
                uhi.io.zip.write(archive, name, histogram)
        return buffer.getvalue()

    @classmethod
    def load(cls, path: Path, key: str) -> Self:
        """The checkpoint at `path` if it was made under `key`, and otherwise an empty tally."""
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.read("key").decode() != key:
                    return cls()
                names = [name.removesuffix(".json") for name in archive.namelist() if name.endswith(".json")]
                histograms = {name: hist.Hist(uhi.io.zip.read(archive, name)) for name in names}
                sample = EventSample(np.load(io.BytesIO(archive.read("sample"))))
                output = pickle.loads(archive.read("output")) if "output" in archive.namelist() else None
                return cls(Totals.model_validate_json(archive.read("totals")), histograms, sample, output=output)
        except (FileNotFoundError, zipfile.BadZipFile):
            return cls()


def _add_counts(counts: dict[Key, Any], more: dict[Key, Any]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count
