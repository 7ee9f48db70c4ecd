"""NanoEvents with every branch of a file, each of which is read when it is first touched."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoEventsFactory
from coffea.nanoevents.mapping.base import BaseSourceMapping
from coffea.nanoevents.mapping.uproot import _lazify_form
from coffea.nanoevents.util import tuple_to_key

from ...core.arrays import Array
from .events import schema_for
from .files import EventFile, Reading, UnreadableError
from .reading import read_whole, with_table
from .tables import Branches, plain

_KEPT_LAYOUTS = 8
_FLAG = {"class": "NumpyArray", "primitive": "bool"}
_COUNTER = {"class": "NumpyArray", "primitive": "int64"}


@dataclass(frozen=True)
class _Layout:
    """A schema as applied to a file's branches. That takes longer than many a chunk, and many files share one."""

    form: Any
    behavior: Callable[[], Any]
    counted: dict[str, str]
    """For each counter that the file leaves implied, a branch of its collection."""


_layouts: OrderedDict[Any, _Layout] = OrderedDict()


def _layout(file: EventFile, reading: Reading, schema: Any, flags: tuple[str, ...]) -> _Layout:
    key = with_table(file, reading, lambda table: table.layout_key()), schema, flags
    if key not in _layouts:
        # The schema is applied outside `with_table`, since its errors are not the file's.
        forms, implies_counters = with_table(file, reading, lambda table: (table.forms(), table.implies_counters))
        forms = {name: _lazify_form(dict(_FLAG), f"{name},!load") for name in flags} | forms
        lists = [name for name, form in forms.items() if form["class"].startswith("List") and "_" in name]
        counted = {f"n{name.partition('_')[0]}": name for name in lists if implies_counters}
        counted = {counter: name for counter, name in counted.items() if counter not in forms}
        forms |= {counter: _lazify_form(dict(_COUNTER), f"{counter},!load", counter) for counter in counted}
        base = {"class": "RecordArray", "fields": list(forms), "contents": list(forms.values()), "form_key": None}
        with warnings.catch_warnings():
            # Nearly every file lacks some, and code that follows a missing one gets an error.
            warnings.filterwarnings("ignore", "Missing cross-reference")
            applied = (schema or schema_for(frozenset(forms)))(base | {"parameters": {"metadata": {}}})
        _layouts[key] = _Layout(ak.forms.from_dict(applied.form), applied.behavior, counted)
        if len(_layouts) > _KEPT_LAYOUTS:
            _layouts.popitem(last=False)
    return _layouts[key]


class LazyChunk:
    """Entries `start` to `stop` of a file."""

    def __init__(self, file: EventFile, start: int, stop: int, reading: Reading, held: Branches | None = None) -> None:
        self._file, self._start, self._stop, self._reading = file, start, stop, reading
        self._held = dict(held or {})
        self.touched: set[str] = set()
        self.error: UnreadableError | None = None
        """Kept, since the code that touched the branch may catch it or raise another in its place."""

    def events(
        self, metadata: dict[str, Any], schema: Any = None, flags: tuple[str, ...] = (), entries: Array | None = None
    ) -> ak.Array:
        """Left out, `schema` is the one that analyses get. `entries` picks events without touching any branch."""
        layout = _layout(self._file, self._reading, schema, flags)
        length = self._stop - self._start if entries is None else len(entries)
        columns: Branches = {}

        def column(name: str) -> ak.Array:
            if name in layout.counted:
                return ak.num(column(layout.counted[name]), axis=1)
            if name not in columns:
                whole = self._column(name)
                columns[name] = plain(name, whole if length == len(whole) else whole[np.asarray(entries)])
            return columns[name]

        parameters = layout.form.parameters | {"metadata": metadata | layout.form.parameters["metadata"]}
        applied = _Layout(layout.form.copy(parameters=parameters), layout.behavior, layout.counted)
        partition = tuple_to_key(("chunk", "events", f"0-{length}"))
        return NanoEventsFactory(applied, _Columns(column, length), partition, mode="virtual").events()

    def fetch(self, names: Collection[str]) -> None:
        """Read these together, which for a remote file is one request."""
        try:
            self._held |= read_whole(self._file, sorted(names), self._start, self._stop, self._reading)
        except UnreadableError as error:
            self.error = error
            raise

    def _column(self, name: str) -> ak.Array:
        self.touched.add(name)
        if name not in self._held:
            self.fetch([name])
        return self._held[name]


class _Columns(BaseSourceMapping):  # type: ignore[misc]
    """What coffea asks for the buffers of an array."""

    def __init__(self, column: Callable[[str], ak.Array], length: int) -> None:
        super().__init__(None, 0, length, cache={}, virtual=True)
        self._column = column

    @classmethod
    def _extract_base_form(cls, source: Any) -> Any:
        raise NotImplementedError

    def _column_source(self, uuid: str, path_in_source: str) -> None:
        return None

    def get_column_handle(self, columnsource: None, name: str, allow_missing: bool) -> str:
        return name

    def extract_column(self, columnhandle: str, *arguments: Any, **options: Any) -> ak.Array:
        return self._column(columnhandle)

    def __len__(self) -> int:
        return int(self._stop)

    def __iter__(self) -> Iterator[str]:
        raise NotImplementedError
