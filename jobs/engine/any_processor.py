"""Runs a user's coffea processor on chunks, as coffea's Runner would."""

import gc
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from coffea.processor import ProcessorABC

from ...core.errors import JobError
from .files import EventFile, Reading
from .lazy_events import LazyChunk
from .shipping import Copier
from .storage import is_remote


@dataclass(frozen=True)
class AnyProcessor:
    processor: Copier
    schema: Copier
    metadata: Mapping[str, Any]
    """The dataset's name, and what the fileset says of it."""
    touched: set[str] = field(default_factory=set)
    """By the chunks that this worker has seen."""

    def outputs(self, file: EventFile, start: int, stop: int, reading: Reading) -> Iterator[dict[str, Any]]:
        """For each chunk that begins in this range. Files are cut where Runner cuts them."""
        entries = file.facts.entries
        chunks = max(round(entries / reading.chunk_size), 1)
        length = math.ceil(entries / chunks)
        firsts = [first for first in range(0, entries, length) if start <= first < stop] if entries else [0]
        for first in firsts:
            last = min(first + length, entries)
            yield {"events": last - first, "output": self._process(file, first, last, reading)}
            gc.collect(1)  # NanoEvents refer to themselves.

    @cached_property
    def _schema(self) -> Any:
        return self.schema.copy()

    def _process(self, file: EventFile, start: int, stop: int, reading: Reading) -> Any:
        source, chunk = file.source, LazyChunk(file, start, stop, reading)
        name = file.listing[0] if file.listing else source.name
        of_chunk = {"filename": name, "treename": source.tree, "fileuuid": file.facts.uuid}
        events = chunk.events({**self.metadata, **of_chunk, "entrystart": start, "entrystop": stop}, self._schema)
        if is_remote(source.name) and self.touched:
            chunk.fetch(self.touched)
        processor = self.processor.copy()
        try:
            output = processor.process(events) if isinstance(processor, ProcessorABC) else processor(events)
        except Exception as error:
            if chunk.error is None:
                error.add_note(f"In dataset {self.metadata['dataset']}, file {source.name}, from entry {start}.")
                raise
        if chunk.error:
            raise chunk.error
        if output is None:
            raise JobError("The processor returned None. Return what is to be added up, such as a dict of histograms.")
        self.touched.update(chunk.touched)
        return output
