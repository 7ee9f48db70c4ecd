"""Writes the parts of skims and exports on a worker."""

import io
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import awkward as ak
import numpy as np

from ...core.errors import OutputError
from ...core.formats import VERSIONS
from ...core.names import safe_name
from ...core.nanoaod import RootBuffer, write_nanoaod
from . import checksum
from .files import EventFile
from .skim_records import MARKER, NOTE, RECORDS, History, Origin, SkimRecord, Sums
from .storage import connect
from .tally import FilePart, Tally, Totals
from .weight_sums import fractions, records_of

PART_BYTES = 10_000_000
"""Survivors are written out when this much has gathered, which bounds a worker's memory."""
_NO_EVENTS = {"run": np.uint32, "luminosityBlock": np.uint32, "event": np.uint64}


@dataclass(frozen=True)
class Gathered:
    """What survived of a file's entries from `start` to `stop`."""

    file: EventFile
    start: int
    stop: int
    chunks: Sequence[dict[str, Any]]
    sums: Sums | None

    def arrays(self) -> dict[str, ak.Array]:
        chunks = self.chunks or [{name: np.empty(0, kind) for name, kind in _NO_EVENTS.items()}]
        return {name: ak.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def part(self, suffix: str, entries: int) -> FilePart:
        stem = safe_name(PurePosixPath(self.file.source.name).stem)[:40]
        name = f"{stem}_{self.file.identity[:10]}_{self.start:010d}{suffix}"
        return FilePart(name=name, origin=self.file.identity, start=self.start, entries=entries)


@dataclass(frozen=True)
class SkimWriter:
    history: History
    marker: int
    url: str | None
    """The folder to write to; None to send the bytes back."""
    timeout: float = field(default=60, compare=False)

    def write(self, gathered: Gathered) -> Tally:
        """One skim file, also where nothing survived: it carries the sum of weights of what was read."""
        branches = gathered.arrays()
        part = gathered.part(".root", len(branches["event"]))
        record = SkimRecord(
            history=self.history, entries=part.entries, origins=self._origins(gathered), sums=gathered.sums
        )
        buffer = RootBuffer()
        write_nanoaod(
            buffer,
            branches | {MARKER: np.full(part.entries, self.marker, np.int64)},
            runs=_runs_row(gathered.sums),
            texts={NOTE: json.dumps({"format_version": VERSIONS["skim"]})},
            text_trees={RECORDS: record.model_dump_json()},
        )
        content = checksum.appended(buffer.getvalue())
        if self.url is None:
            return Tally(Totals(parts=[part]), written={part.name: content})
        put(f"{self.url}/{part.name}", content, self.timeout)
        return Tally(Totals(parts=[part]))

    def _origins(self, gathered: Gathered) -> tuple[Origin, ...]:
        file = gathered.file
        whole = origins_of(file, self.history.subset)
        return tuple(origin.share(*fractions(file.facts, gathered.start, gathered.stop)) for origin in whole)


@dataclass(frozen=True)
class ExportWriter:
    def write(self, gathered: Gathered) -> Tally:
        import pyarrow.parquet

        if not gathered.chunks:
            return Tally()
        table = ak.to_arrow_table(ak.Array(gathered.arrays()), extensionarray=False)
        buffer = io.BytesIO()
        pyarrow.parquet.write_table(table, buffer)
        part = gathered.part(".parquet", len(table))
        return Tally(Totals(parts=[part]), written={part.name: buffer.getvalue()})


def origins_of(file: EventFile, subset: tuple[str, float] | None) -> list[Origin]:
    """The original events that a file stands for. Where a skim's are not known, it stands for itself."""
    known = [origin for record in records_of(file.facts, subset) for origin in record.origins]
    return known or [Origin(file=f"{file.facts.content}:{file.source.tree}")]


def _runs_row(sums: Sums | None) -> dict[str, float] | None:
    """For other tools, which know no other place for the sum. It is left out rather than guessed."""
    if sums is None:
        return None
    from_events = sums.events is not None and sums.total == sums.events.weights
    counted = sums.events if from_events else sums.runs or sums.events
    if sums.total is not None:
        return {"genEventCount": counted.count if counted else 0, "genEventSumw": sums.total}
    return {"genEventCount": sums.runs.count, "genEventSumw": sums.runs.weights} if sums.runs else None


def put(url: str, content: bytes, timeout: float, key: str = "skim.url") -> None:
    try:
        filesystem, path = connect(url, timeout)
        filesystem.makedirs(str(PurePosixPath(path).parent), exist_ok=True)
        with filesystem.open(path, "wb") as file:
            file.write(content)
    except (OSError, ValueError, NotImplementedError) as error:
        raise OutputError(f"{key}: a worker cannot write {url}: {error}") from error


def probe(url: str, timeout: float, key: str) -> None:
    """Fail now, not after the first hour's work, if workers cannot write under `url`."""
    trial = f"{url.rstrip('/')}/.writable-{uuid.uuid4().hex}"
    put(trial, b"demitasse", timeout, key)
    filesystem, path = connect(trial, timeout)
    filesystem.rm_file(path)
