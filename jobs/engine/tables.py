"""TTree, RNTuple and Parquet files behind one interface, with flat NanoAOD branch names."""

import hashlib
import io
import queue
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Any

import awkward as ak
import fsspec
import numpy as np
import uproot

from ...core.arrays import Columns
from . import checksum
from .files import Fault, Lost, Source, UnreadableError, is_remote
from .skim_records import NOTE, RECORDS

Branches = dict[str, ak.Array]
_SAMPLES, _SAMPLE_BYTES = 12, 2048
CHUNK_BYTES = 32_000_000
"""A processor's temporary arrays take about ten times what it is given."""


class Table(ABC):
    uuid: str
    entries: int
    has_checksum = False
    paths: dict[str, tuple[str, ...]]
    """For each branch name, where it is: `("Jet_pt",)`, or `("Jet", "pt")` in a file with nested records."""

    def __init__(self) -> None:
        self.resources = ExitStack()

    def content(self) -> str:
        """A digest that copies of the file share, and no other file does."""
        return self.uuid

    def side_tree(self, tree: str, prefixes: tuple[str, ...]) -> Columns:
        """The branches with these prefixes of a small tree beside the events, if the file has it."""
        return {}

    def skim_texts(self) -> tuple[list[str], list[str]]:
        """A skim's notes, and its records."""
        return [], []

    def verify(self) -> None:
        """Raise if the file has a checksum that does not fit."""
        return

    def chunks(self, names: Sequence[str], start: int, stop: int, size: int) -> Iterator[Branches]:
        """The branches that the file has, for entries `start` to `stop`. An empty range gives one empty chunk."""
        self.verify()
        paths = {name: self.paths[name] for name in names if name in self.paths}
        wanted = sorted(set(paths.values()))
        size = max(1, min(size, int(CHUNK_BYTES * self.entries / max(self._bytes(wanted), 1))))
        for arrays in self._chunks(wanted, start, stop, size):
            yield {name: arrays[path] for name, path in paths.items()}

    def _chunks(
        self, paths: Sequence[tuple[str, ...]], start: int, stop: int, size: int
    ) -> Iterator[dict[tuple[str, ...], ak.Array]]:
        for first in range(start, stop, size) or [start]:
            yield dict(zip(paths, self._read(paths, first, min(first + size, stop)), strict=True))

    def _read(self, paths: Sequence[tuple[str, ...]], start: int, stop: int) -> Sequence[ak.Array]:
        raise NotImplementedError

    @abstractmethod
    def _bytes(self, paths: Sequence[tuple[str, ...]]) -> float:
        """Roughly what these branches take in memory, over the whole file."""


class _RootTable(Table):
    def __init__(self, directory: Any, events: Any) -> None:
        super().__init__()
        self._directory, self._events = directory, events
        self.uuid, self.entries = str(directory.file.uuid), int(events.num_entries)

    def content(self) -> str:
        file = self._directory.file
        chunks = file.source.chunks(_spread(file.fEND), notifications=queue.Queue())
        return hashlib.sha256(b"".join(bytes(chunk.raw_data) for chunk in chunks)).hexdigest()[:24]

    def side_tree(self, tree: str, prefixes: tuple[str, ...]) -> Columns:
        if tree not in self._directory:
            return {}
        side = self._directory[tree]
        return {
            name: side[name].array(library="np") for name in side.keys(recursive=False) if name.startswith(prefixes)
        }

    def skim_texts(self) -> tuple[list[str], list[str]]:
        cycles = self._directory.keys(filter_name=NOTE, recursive=False)
        notes = [str(self._directory[cycle]) for cycle in cycles]
        records = self.side_tree(RECORDS, ("text",))
        return notes, records["text"].tobytes().decode().splitlines() if records else []

    def verify(self) -> None:
        if self.has_checksum:
            file = self._directory.file
            checksum.verify(bytes(file.source.chunk(0, file.fEND + checksum.LENGTH).raw_data))
            self.has_checksum = False


class _Tree(_RootTable):
    def __init__(self, directory: Any, events: Any) -> None:
        super().__init__(directory, events)
        self.paths = {branch.name: (branch.name,) for branch in events.branches}

    def _read(self, paths: Sequence[tuple[str, ...]], start: int, stop: int) -> Sequence[ak.Array]:
        names = [name for (name,) in paths]
        entries = {"entry_start": start, "entry_stop": stop, "array_cache": None}
        if not is_remote(str(self._directory.file.file_path)):
            return [self._events[name].array(**entries) for name in names]
        # One vector read, which is worth the walk over all branches that this call makes.
        arrays = self._events.arrays(names, how=dict, **entries)
        return [arrays[name] for name in names]

    def _bytes(self, paths: Sequence[tuple[str, ...]]) -> float:
        return float(sum(self._events[name].member("fTotBytes") for (name,) in paths))


class _RNTuple(_RootTable):
    def __init__(self, directory: Any, events: Any) -> None:
        super().__init__(directory, events)
        # From the records, because uproot's own listing takes seconds on NanoAOD.
        records = events.field_records
        self.paths = {}
        for index, record in enumerate(records):
            parts = [record.field_name]
            while record.parent_field_id != index:
                index, record = record.parent_field_id, records[record.parent_field_id]
                parts.insert(0, record.field_name)
            named = tuple(part for part in parts if part != "_0")
            if not parts[0].startswith("_collection") and len(named) <= 2:
                self.paths["_".join(named)] = named
        for path in [path for path in self.paths.values() if len(path) == 2]:
            self.paths.pop(path[0], None)

    def _read(self, paths: Sequence[tuple[str, ...]], start: int, stop: int) -> Sequence[ak.Array]:
        return [self._events[".".join(path)].array(entry_start=start, entry_stop=stop) for path in paths]

    def _bytes(self, paths: Sequence[tuple[str, ...]]) -> float:
        sample = self._read(paths, 0, min(self.entries, 100))
        return float(sum(ak.to_packed(array).nbytes for array in sample) * self.entries / max(len(sample[0]), 1))


class _Parquet(Table):
    def __init__(self, file: IO[bytes]) -> None:
        import pyarrow.parquet

        super().__init__()
        self._file = pyarrow.parquet.ParquetFile(file)
        # Parquet has no UUID. Its footer and some of its pages stand in for one.
        sample = io.BytesIO()
        for start, stop in _spread(file.seek(0, io.SEEK_END)):
            file.seek(start)
            sample.write(file.read(stop - start))
        self._file.metadata.write_metadata_file(sample)
        self.uuid, self.entries = hashlib.sha256(sample.getvalue()).hexdigest(), self._file.metadata.num_rows
        self._columns = {
            tuple(part for part in column.path.split(".") if part not in ("list", "item", "element")): (k, column.path)
            for k, column in enumerate(self._file.schema)
        }
        self.paths = {"_".join(path): path for path in self._columns}
        self._groups = [self._file.metadata.row_group(k) for k in range(self._file.num_row_groups)]

    def _chunks(
        self, paths: Sequence[tuple[str, ...]], start: int, stop: int, size: int
    ) -> Iterator[dict[tuple[str, ...], ak.Array]]:
        def convert(batch: Any) -> dict[tuple[str, ...], ak.Array]:
            return {path: ak.from_arrow(batch.column(path[0]))[(slice(None), *path[1:])] for path in paths}

        columns = [self._columns[path][1] for path in paths]
        if start == stop:
            yield convert(self._file.read_row_groups([], columns=columns))
            return
        edges = np.cumsum([0, *(group.num_rows for group in self._groups)])
        groups = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop)).tolist()
        position = int(edges[groups[0]])
        for batch in self._file.iter_batches(size, groups, columns, use_threads=False):
            first, last = max(start - position, 0), min(stop - position, batch.num_rows)
            if first < last:
                yield convert(batch[first:last])
            position += batch.num_rows
            if position >= stop:
                return

    def _bytes(self, paths: Sequence[tuple[str, ...]]) -> float:
        return 4.0 * sum(group.column(self._columns[path][0]).num_values for group in self._groups for path in paths)


def _spread(size: int) -> list[tuple[int, int]]:
    """Byte ranges from the start of a file to its end."""
    length = min(_SAMPLE_BYTES, size)
    starts = np.unique(np.linspace(0, size - length, _SAMPLES).astype(np.int64)).tolist()
    return [(start, start + length) for start in starts]


def open_table(source: Source, url: str, timeout: float) -> Table:
    """Open one replica of `source`."""

    def unreadable(fault: Fault, detail: str) -> UnreadableError:
        return UnreadableError(Lost(file=url, fault=fault, detail=detail))

    with ExitStack() as resources:
        table: Table
        if url.partition("?")[0].lower().endswith((".parquet", ".parq", ".pq")):
            table = _Parquet(resources.enter_context(fsspec.open(url, expand=False)))
        else:
            # A mapping keeps uproot from reading a colon in the name as the start of an object's path.
            target = {url: None} if source.content is None else io.BytesIO(source.content)
            options = {"timeout": timeout} if url.startswith("root") else {}
            directory = resources.enter_context(uproot.open(target, object_cache=None, **options))
            size = directory.file.source.num_bytes if source.content is None else len(source.content)
            expected = directory.file.fEND
            if size < expected:
                raise unreadable("truncated", f"it has {size} bytes of the {expected} that its header gives")
            kinds = {"TTree": _Tree, "ROOT::RNTuple": _RNTuple}
            kind = kinds.get(directory.classname_of(source.tree)) if source.tree in directory else None
            if kind is None:
                held = ", ".join(directory.keys(cycle=False)[:10]) or "nothing"
                raise unreadable("treeless", f"it has no tree `{source.tree}`, only {held}. Set `tree` if one is right")
            table = kind(directory, directory[source.tree])
            table.has_checksum = size == expected + checksum.LENGTH
        table.paths |= {ours: table.paths[theirs] for ours, theirs in source.aliases if theirs in table.paths}
        table.resources = resources.pop_all()
        return table
