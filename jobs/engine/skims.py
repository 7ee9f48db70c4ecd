"""Writes skim files on a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import awkward as ak
import fsspec

from ...core.errors import OutputError
from ...core.names import safe_name
from ...core.nanoaod import RootBuffer, write_nanoaod
from .files import SKIM_KEY, EventFile, SkimNote
from .tally import Counts, SkimPart, Tally
from .weight_sums import Sums

PART_BYTES = 25_000_000
"""Survivors are written out when this much has gathered, which bounds a worker's memory."""


@dataclass(frozen=True)
class SkimTarget:
    blinded: bool
    selection: Mapping[str, str]
    url: str | None
    """The folder to write to; None to send the bytes back."""

    def write(self, file: EventFile, start: int, chunks: Sequence[dict[str, Any]], sums: Sums | None) -> Tally:
        """One skim file, also where nothing survived: it carries the sum of weights of what was read."""
        branches = {name: ak.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        blinded = self.blinded or bool(file.facts.skim and file.facts.skim.blinded)
        note, runs = SkimNote(blinded=blinded, selection=self.selection), None
        if sums:
            note = note.model_copy(update={"events": sums.events, "runs": sums.runs, "chosen": sums.chosen})
            counted = sums.runs if sums.runs and sums.chosen != sums.events.weights else sums.events
            weights = counted.weights if sums.chosen is None else sums.chosen
            runs = {"genEventCount": counted.count, "genEventSumw": weights}
        buffer = RootBuffer()
        write_nanoaod(buffer, branches, runs=runs, texts={SKIM_KEY: note.model_dump_json()})
        stem = safe_name(PurePosixPath(file.source.name).stem)[:40]
        name = f"{stem}_{file.identity[:10]}_{start:010d}.root"
        part = SkimPart(name=name, origin=file.identity, start=start, entries=len(branches["event"]))
        if self.url is None:
            return Tally(Counts(parts=[part]), skims={name: buffer.getvalue()})
        put(f"{self.url}/{name}", buffer.getvalue())
        return Tally(Counts(parts=[part]))


def put(url: str, content: bytes) -> None:
    try:
        filesystem, path = fsspec.url_to_fs(url)
        filesystem.makedirs(str(PurePosixPath(path).parent), exist_ok=True)
        with filesystem.open(path, "wb") as file:
            file.write(content)
    except (OSError, ValueError, NotImplementedError) as error:
        raise OutputError(f"skim.url: a worker cannot write {url}: {error}") from error


def probe(url: str) -> None:
    """Fail now, not after the first hour's work, if workers cannot write under `url`."""
    put(f"{url}/.writable", b"demitasse")
    filesystem, path = fsspec.url_to_fs(f"{url}/.writable")
    filesystem.rm_file(path)
