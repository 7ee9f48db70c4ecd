"""TTree, RNTuple and Parquet files behind one interface, with flat NanoAOD branch names."""

import hashlib
import io
import json
import queue
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import IO, Any

import awkward as ak
import fsspec
import numpy as np
import uproot
from coffea.nanoevents.mapping.uproot import CannotBeNanoEvents, UprootSourceMapping, _lazify_form

from ...core.arrays import Columns
from ...core.errors import InputError
from . import checksum
from .files import Fault, Lost, Source, UnreadableError
from .lazy_tree import LAZY_CLASSES, branch_names, branch_of, listing_of
from .skim_records import NOTE, RECORDS
from .storage import access, is_remote

Branches = dict[str, ak.Array]
_SAMPLES, _SAMPLE_BYTES = 12, 2048
_BRANCH_BYTES = 8000
"""Of a branch that uproot has parsed."""
CHUNK_BYTES = 18_000_000
"""A processor's temporary arrays take about ten times what it is given."""


class EventTable(ABC):
    uuid: str
    entries: int
    has_checksum = False
    implies_counters = True
    """Whether the file may have `Jet_pt` without `nJet`."""
    aliases: tuple[tuple[str, str], ...] = ()
    paths: dict[str, tuple[str, ...]]
    """For each branch name, where it is: `("Jet_pt",)`, or `("Jet", "pt")` in a file with nested records."""

    def __init__(self) -> None:
        self.resources = ExitStack()
        self._opening = object()

    @property
    def held_bytes(self) -> int:
        """Roughly the memory that the open table holds."""
        return _BRANCH_BYTES * len(self.paths)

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

    def forms(self) -> dict[str, Any]:
        """The type of each branch that NanoEvents can hold, in the form that coffea's schemas take."""
        forms = {}
        for name, path in self.paths.items():
            with suppress(CannotBeNanoEvents):
                if (described := self._form(path)) and not {",", "!"}.intersection(name):
                    forms[name] = _lazify_form(described[0], f"{name},!load", described[1] or "")
        return forms

    def layout_key(self) -> Hashable:
        """The same for files whose `forms` are the same."""
        return self._opening

    def _form(self, path: tuple[str, ...]) -> tuple[Any, str | None] | None:
        """A branch's awkward form, and its description."""
        without_events = self._without_events[path[0]][(slice(None), *path[1:])]
        return _form_of(without_events), None

    @cached_property
    def _without_events(self) -> ak.Array:
        raise NotImplementedError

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


class _RootTable(EventTable):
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
        names = [name for name in branch_names(side) if name.startswith(prefixes)]
        return {name: branch_of(side, name).array(library="np") for name in names}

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
    implies_counters = False

    def __init__(self, directory: Any, events: Any) -> None:
        super().__init__(directory, events)
        self._listing = listing_of(events)
        self.paths = {name: (name,) for name in (self._listing.branches if self._listing else events.keys())}

    @property
    def held_bytes(self) -> int:
        if self._listing is None:
            return super().held_bytes
        branches = self._events.member("fBranches")
        return int(2 * branches.num_bytes + _BRANCH_BYTES * len(branches))  # uproot's bytes, and the scan's copy.

    def layout_key(self) -> Hashable:
        if self._listing and self._listing.plain_description:
            return self._listing.plain_description, self.aliases
        return super().layout_key()

    def forms(self) -> dict[str, Any]:
        if self._listing:
            return super().forms()
        whole = UprootSourceMapping._extract_base_form(self._events)
        forms = dict(zip(whole["fields"], whole["contents"], strict=True))
        return forms | {name: forms[theirs] for name, (theirs,) in self.paths.items() if theirs in forms}

    def _form(self, path: tuple[str, ...]) -> tuple[Any, str | None] | None:
        assert self._listing
        listed = self._listing.branches[path[0]]
        if listed.primitive is None:
            branch = branch_of(self._events, path[0])
            return _form_of(branch.array(entry_stop=0)), listed.title
        form: Any = {"class": "NumpyArray", "primitive": listed.primitive}
        if listed.is_jagged:
            form = {"class": "ListOffsetArray", "offsets": "i64", "content": form}
        return form, listed.title

    def _read(self, paths: Sequence[tuple[str, ...]], start: int, stop: int) -> Sequence[ak.Array]:
        branches = [branch_of(self._events, name) for (name,) in paths]
        entries = {"entry_start": start, "entry_stop": stop, "array_cache": None}
        if len(paths) < 2 or not is_remote(str(self._directory.file.file_path)):
            return [branch.array(**entries) for branch in branches]
        # One vector read.
        arrays = self._events.arrays([name for (name,) in paths], how=dict, **entries)
        return [arrays[name] for (name,) in paths]

    def _bytes(self, paths: Sequence[tuple[str, ...]]) -> float:
        return float(sum(branch_of(self._events, name).member("fTotBytes") for (name,) in paths))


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

    @cached_property
    def _without_events(self) -> ak.Array:
        return ak.Array(self._events.to_akform()[0].length_zero_array())


class _Parquet(EventTable):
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

    @cached_property
    def _without_events(self) -> ak.Array:
        return ak.from_arrow(self._file.read_row_groups([]))


def plain(name: str, array: ak.Array) -> ak.Array:
    """Without the option types and fixed sizes that Parquet and RNTuple may add, and with offsets from zero."""
    layout = array.layout
    if layout.is_numpy and array.ndim == 1:
        return array
    if not (isinstance(layout, ak.contents.ListOffsetArray) and layout.content.is_numpy and array.ndim == 2):
        if "?" in (kind := str(array.type.content)) or "option" in kind:
            if any(ak.any(ak.is_none(array, axis)) for axis in range(array.ndim)):
                raise InputError(f"{name} has null values, which NanoAOD cannot have.")
            array = ak.drop_none(array)
        if array.ndim > 1 and "*" in kind.replace("var *", ""):
            array = ak.from_regular(array, axis=None)
        array = ak.to_packed(array)
    return ak.Array(array.layout.to_ListOffsetArray64(True)) if array.ndim > 1 else array


def _form_of(array: ak.Array) -> dict[str, Any]:
    """Without the keys that are None, which coffea's schemas do not expect."""
    text = plain("", array).layout.form.to_json()
    return dict(
        json.loads(text, object_hook=lambda part: {key: each for key, each in part.items() if each is not None})
    )


def _spread(size: int) -> list[tuple[int, int]]:
    """Byte ranges from the start of a file to its end."""
    length = min(_SAMPLE_BYTES, size)
    starts = np.unique(np.linspace(0, size - length, _SAMPLES).astype(np.int64)).tolist()
    return [(start, start + length) for start in starts]


def open_table(source: Source, url: str, timeout: float) -> EventTable:
    """Open one replica of `source`."""

    def unreadable(fault: Fault, detail: str) -> UnreadableError:
        return UnreadableError(Lost(file=url, fault=fault, detail=detail))

    with ExitStack() as resources:
        table: EventTable
        known, options = access(url, timeout)
        if url.partition("?")[0].lower().endswith((".parquet", ".parq", ".pq")):
            table = _Parquet(resources.enter_context(fsspec.open(known, expand=False, **options)))
        else:
            # A mapping keeps uproot from reading a colon in the name as the start of an object's path.
            target = {known: None} if source.content is None else io.BytesIO(source.content)
            directory = resources.enter_context(
                uproot.open(target, object_cache=None, custom_classes=LAZY_CLASSES, **options)
            )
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
        table.aliases, table.resources = source.aliases, resources.pop_all()
        return table
