"""Opens a TTree without parsing its branches, which takes uproot half a second for NanoAOD.

ROOT stores each object behind its length. So the branches can be listed by stepping over them, and uproot parses one
only when it is asked for. A tree with anything but plain `TBranch`es is left to uproot whole.
"""

import struct
from bisect import bisect_right
from typing import Any, NamedTuple

import uproot
from uproot.deserialization import read_object_any
from uproot.source.cursor import Cursor

_WORD, _VERSION, _LEAF = struct.Struct(">I"), struct.Struct(">h"), struct.Struct(">iii??I")
_HAS_LENGTH, _IS_CLASS, _NEW_CLASS = 0x40000000, 0x80000000, 0xFFFFFFFF
_TAG_OFFSET = 2
"""A reference is its target's position plus this."""
_HEADER = 6
"""An object's length and version."""
_TOBJECT, _IS_REFERENCED = 10, 0x10
_INTEGERS = {"TLeafB": "int8", "TLeafS": "int16", "TLeafI": "int32", "TLeafL": "int64", "TLeafG": "int64"}
_OTHER_NUMBERS = {"TLeafO": "bool", "TLeafF": "float32", "TLeafD": "float64"}


class Listed(NamedTuple):
    """What is known of a branch before it is parsed."""

    title: str
    primitive: str | None
    """None unless it has one number for each event or object."""
    is_jagged: bool


class _UnknownLayoutError(Exception):
    pass


class _Scanner:
    """Reads a tree's bytes at given positions."""

    def __init__(self, raw: bytes, origin: int) -> None:
        self.raw, self.origin = raw, origin
        self._classes: dict[int, str] = {}

    def word(self, at: int) -> int:
        return int(_WORD.unpack_from(self.raw, at)[0])

    def after(self, at: int) -> int:
        """The end of the object that starts here."""
        length = self.word(at)
        if length & (_HAS_LENGTH | _IS_CLASS) != _HAS_LENGTH:
            raise _UnknownLayoutError
        return at + 4 + (length ^ _HAS_LENGTH)

    def class_name(self, at: int) -> str:
        if at not in self._classes:
            self._classes[at] = self.raw[at + 4 : self.raw.index(b"\0", at + 4)].decode()
        return self._classes[at]

    def pointer(self, at: int) -> tuple[str, int]:
        """The class of the object that is stored here by pointer, and where its content starts."""
        tag = self.word(at + 4)
        if tag == _NEW_CLASS:
            name = self.class_name(at + 4)
            return name, at + 9 + len(name)
        if not tag & _IS_CLASS:
            raise _UnknownLayoutError
        return self.class_name(self.origin + (tag ^ _IS_CLASS) - _TAG_OFFSET), at + 8

    def text(self, at: int) -> tuple[str, int]:
        length, start = self.raw[at], at + 1
        if length == 255:
            length, start = self.word(start), start + 4
        return self.raw[start : start + length].decode(errors="surrogateescape"), start + length

    def after_tobject(self, at: int) -> int:
        return at + _TOBJECT + (2 if self.raw[at + _TOBJECT - 1] & _IS_REFERENCED else 0)

    def name_and_title(self, at: int) -> tuple[str, str]:
        name, at = self.text(self.after_tobject(at + _HEADER))
        return name, self.text(at)[0]

    def array(self, at: int) -> tuple[int, int]:
        """The number of items of the TObjArray whose content starts here, and where the first is."""
        at = self.text(self.after_tobject(at))[1]
        return self.word(at), at + 8

    def branch(self, at: int) -> tuple[str, Listed]:
        kind, start = self.pointer(at)
        version = _VERSION.unpack_from(self.raw, start + 4)[0]
        if kind != "TBranch" or version not in (12, 13):
            raise _UnknownLayoutError
        name, title = self.name_and_title(start + _HEADER)
        numbers = self.after(self.after(start + _HEADER))  # Past TNamed and TAttFill.
        # Two runs of counters and sizes follow. Version 13 has TIOFeatures between them.
        subbranches = (self.after(numbers + 24) if version == 13 else numbers + 24) + 44
        if self.array(subbranches + _HEADER)[0]:
            raise _UnknownLayoutError
        leaves, leaf = self.array(self.after(subbranches) + _HEADER)
        return name, Listed(title, *self._leaf(leaf)) if leaves == 1 else Listed(title, None, False)

    def _leaf(self, at: int) -> tuple[str | None, bool]:
        kind, start = self.pointer(at)
        named = start + 2 * _HEADER
        length, _, _, _, is_unsigned, counter = _LEAF.unpack_from(self.raw, self.after(named))
        dimensions = self.name_and_title(named)[1].count("[")
        if length != 1 or dimensions != bool(counter):
            return None, False
        if kind in _INTEGERS:
            return ("u" if is_unsigned else "") + _INTEGERS[kind], bool(counter)
        return _OTHER_NUMBERS.get(kind), bool(counter)


class _References(dict[int, Any]):
    """uproot's table of what it has parsed, which here parses a class or a counter when a branch points at it."""

    def __init__(self, known: dict[int, Any], branches: "Model_TObjArray") -> None:
        super().__init__(known)
        self._branches = branches

    def __contains__(self, tag: Any) -> bool:
        if not super().__contains__(tag):
            self._branches.resolve(tag)
        return super().__contains__(tag)


class Model_TObjArray(uproot.models.TObjArray.Model_TObjArray):  # type: ignore[misc]
    """As a tree's list of branches, it holds only those that have been asked for."""

    listed: dict[str, Listed] | None = None

    def read_members(self, chunk: Any, cursor: Any, context: Any, file: Any) -> None:
        of_tree = getattr(self._parent, "classname", None) == "TTree"
        if of_tree and not self._parent.has_member("fBranches"):
            is_lazy = self._scan(chunk, cursor, context, file)
        else:  # The tree's list of leaves only points into its branches.
            is_lazy = of_tree and self._parent.member("fBranches").listed is not None
        if is_lazy:
            self._data: list[Any] = []
            cursor.skip_after(self)
        else:
            super().read_members(chunk, cursor, context, file)

    def _scan(self, chunk: Any, cursor: Any, context: Any, file: Any) -> bool:
        self._scanner = scanner = _Scanner(chunk.raw_data.tobytes(), cursor.origin)
        listed: dict[str, Listed] = {}
        self._starts: list[int] = []
        try:
            count, at = scanner.array(cursor.index)
            for _ in range(count):
                name, branch = scanner.branch(at)
                listed[name] = branch
                self._starts.append(at)
                at = scanner.after(at)
        except (_UnknownLayoutError, struct.error, ValueError, IndexError):
            return False
        if len(listed) != count or at != self._cursor.index + self._num_bytes:
            return False
        self.listed, self._positions = listed, {name: index for index, name in enumerate(listed)}
        self._parsed: dict[int, Any] = {}
        self._reading = chunk, dict(context), file
        self._references = cursor._refs = _References(cursor.refs, self)
        return True

    def named(self, name: str) -> Any:
        return self._branch(self._positions[name])

    def resolve(self, tag: int) -> None:
        at = self._scanner.origin + tag - _TAG_OFFSET
        if self._scanner.word(at) == _NEW_CLASS:
            self._references[tag] = self._reading[2].class_named(self._scanner.class_name(at))
        elif self._starts and at >= self._starts[0]:
            self._branch(bisect_right(self._starts, at) - 1)

    def _branch(self, index: int) -> Any:
        if index not in self._parsed:
            self._parsed[index] = None  # A branch may point at itself.
            chunk, context, file = self._reading
            cursor = Cursor(self._starts[index], self._scanner.origin, self._references)
            branch = read_object_any(chunk, cursor, dict(context), file, self._file, self._parent)
            branch._index, self._parsed[index] = index, branch
            self._data.append(branch)
            self._parent._lookup[branch.name] = branch
        return self._parsed[index]


LAZY_CLASSES = uproot.classes | {"TObjArray": Model_TObjArray}
"""For `uproot.open`'s `custom_classes`."""


def listed_branches(tree: Any) -> dict[str, Listed] | None:
    """None for a tree that uproot has parsed whole, and for an RNTuple."""
    return tree.member("fBranches").listed if isinstance(tree, uproot.TTree) else None


def branch_names(tree: Any) -> list[str]:
    return list(listed_branches(tree) or tree.keys(recursive=False))


def branch_of(tree: Any, name: str) -> Any:
    return tree.member("fBranches").named(name) if listed_branches(tree) else tree[name]
