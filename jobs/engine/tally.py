"""The running total of a pass over a dataset, which is also its checkpoint."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import hist
import uhi.io.zip
from pydantic import BaseModel

from ...core.histograms import Histograms
from .files import Lost


class SkimPart(BaseModel, frozen=True):
    name: str
    origin: str
    """The identity of the file that it came from."""
    start: int
    entries: int


class Counts(BaseModel):
    files: set[str] = set()
    """The identities of the files that are in the totals, whole."""
    events: int = 0
    selected: int = 0
    sum_of_weights: float | None = 0.0
    cutflow: dict[str, int] = {}
    parts: list[SkimPart] = []


@dataclass
class Tally:
    counts: Counts = field(default_factory=Counts)
    histograms: Histograms = field(default_factory=dict)
    lost: dict[str, Lost] = field(default_factory=dict)
    """By file identity. Not saved, so that the next run tries them again."""
    skims: dict[str, bytes] = field(default_factory=dict)
    """Skim files on their way to the driver."""

    @classmethod
    def of_chunk(cls, output: dict[str, Any]) -> Self:
        counts = Counts(events=output["events"], selected=output["selected"], cutflow=output["cutflow"])
        return cls(counts, output.get("histograms", {}))

    def add(self, other: "Tally") -> None:
        """`other` is left as it is: Dask may hand it to a retry."""
        mine, theirs = self.counts, other.counts
        mine.files |= theirs.files
        mine.events += theirs.events
        mine.selected += theirs.selected
        mine.parts += theirs.parts
        if mine.sum_of_weights is None or theirs.sum_of_weights is None:
            mine.sum_of_weights = None
        else:
            mine.sum_of_weights += theirs.sum_of_weights
        for name, count in theirs.cutflow.items():
            mine.cutflow[name] = mine.cutflow.get(name, 0) + count
        for name, histogram in other.histograms.items():
            if name in self.histograms:
                self.histograms[name] += histogram
            else:
                self.histograms[name] = histogram.copy()
        self.lost |= other.lost
        self.skims |= other.skims

    def to_bytes(self, key: str) -> bytes:
        """A UHI zip file, with the counts beside the histograms."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("key", key)
            archive.writestr("counts", self.counts.model_dump_json())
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
                return cls(Counts.model_validate_json(archive.read("counts")), histograms)
        except (FileNotFoundError, zipfile.BadZipFile):
            return cls()
