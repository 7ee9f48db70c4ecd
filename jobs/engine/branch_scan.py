"""Lists a TTree's branches from its bytes. ROOT stores each object behind its length, so most can be stepped over.

In each kernel, `raw` is the tree's bytes and `at` a position in them. Anything unexpected raises a ValueError.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel

TAG_OFFSET = 2
"""A reference is its target's position plus this."""
_HAS_LENGTH, _IS_CLASS, _NEW_CLASS = 0x40000000, 0x80000000, 0xFFFFFFFF
_HEADER = 6
"""An object's length and version."""
_TOBJECT, _IS_REFERENCED = 10, 0x10
_TBRANCH, _BRACKET = tuple(b"TBranch"), ord("[")
_FIELDS = 5
"""In the description of a branch: its name, title and class of leaf, and whether it is unsigned and jagged."""
_INTEGERS = {"TLeafB": "int8", "TLeafS": "int16", "TLeafI": "int32", "TLeafL": "int64", "TLeafG": "int64"}
_OTHER_NUMBERS = {"TLeafO": "bool", "TLeafF": "float32", "TLeafD": "float64"}


class Listed(NamedTuple):
    """What is known of a branch before it is parsed."""

    title: str
    primitive: str | None
    """None unless it has one number for each event or object."""
    is_jagged: bool


@dataclass(frozen=True)
class Listing:
    """The files of a dataset have the same branches, and share one of these."""

    branches: Mapping[str, Listed]
    positions: Mapping[str, int]
    plain_description: bytes | None
    """Tells it from every other listing. None where only uproot knows the type of some branch."""


def scan(raw: Array, origin: int, start: int, stop: int) -> tuple[Listing, Array]:
    """The branches of the TObjArray whose content runs from `start` to `stop`, and where each of them starts.

    Raises a ValueError unless all are plain `TBranch`es. `origin` is the position from which references count.
    """
    description, starts = _describe(raw, origin, start, stop)
    return _listing(description.tobytes(), len(starts)), starts


def new_class_at(raw: Array, at: int) -> str | None:
    """The name of the class that is defined here, if one is."""
    return _class_name(raw, at).tobytes().decode() if _number(raw, at, 4) == _NEW_CLASS else None


@lru_cache(maxsize=8)
def _listing(description: bytes, count: int) -> Listing:
    fields = description.decode(errors="surrogateescape").split("\0")[:-1]
    branches = {}
    for first in range(0, len(fields), _FIELDS):
        name, title, leaf, is_unsigned, is_jagged = fields[first : first + _FIELDS]
        primitive = ("u" if is_unsigned else "") + _INTEGERS[leaf] if leaf in _INTEGERS else _OTHER_NUMBERS.get(leaf)
        branches[name] = Listed(title, primitive, bool(is_jagged))
    if len(branches) != count or len(fields) != _FIELDS * count:
        raise ValueError("two branches have one name, or a text holds a zero")
    is_plain = all(each.primitive for each in branches.values())
    return Listing(branches, {name: k for k, name in enumerate(branches)}, description if is_plain else None)


@kernel
def _describe(raw: Array, origin: int, start: int, stop: int) -> tuple[Array, Array]:
    """The `_FIELDS` of each branch as texts that end in a zero, and where each branch starts."""
    count, at = _array(raw, start)
    if count > len(raw):
        raise ValueError("more branches than bytes")
    starts, description, used = np.empty(count, np.int64), np.zeros(len(raw), np.uint8), 0
    for branch in range(count):
        name, title, leaf = _branch(raw, origin, at)
        kind, is_unsigned, is_jagged = _leaf(raw, origin, leaf) if leaf else (raw[:0], 0, 0)
        for text in (name, title, kind, np.ones(is_unsigned, np.uint8), np.ones(is_jagged, np.uint8)):
            description[used : used + len(text)] = text
            used += len(text) + 1
        starts[branch], at = at, _after(raw, at)
    if at != stop:
        raise ValueError("the branches do not fill their list")
    return description[:used], starts


@kernel
def _branch(raw: Array, origin: int, at: int) -> tuple[Array, Array, int]:
    """Its name and title, and where its leaf is. That is 0 unless it has exactly one."""
    kind, start = _pointer(raw, origin, at)
    version = _number(raw, start + 4, 2)
    if not np.array_equal(kind, np.array(_TBRANCH)) or version not in (12, 13):
        raise ValueError("not a plain branch")
    name, title = _name_and_title(raw, start + _HEADER)
    numbers = _after(raw, _after(raw, start + _HEADER))  # Past TNamed and TAttFill.
    # Two runs of counters and sizes follow. Version 13 has TIOFeatures between them.
    subbranches = (_after(raw, numbers + 24) if version == 13 else numbers + 24) + 44
    if _array(raw, subbranches + _HEADER)[0]:
        raise ValueError("a branch has branches")
    leaves, leaf = _array(raw, _after(raw, subbranches) + _HEADER)
    return name, title, leaf if leaves == 1 else 0


@kernel
def _leaf(raw: Array, origin: int, at: int) -> tuple[Array, int, int]:
    """Its class, and whether it is unsigned and jagged. No class unless it has one number for each event or object."""
    kind, start = _pointer(raw, origin, at)
    named = start + 2 * _HEADER
    numbers = _after(raw, named)
    length, is_unsigned = _number(raw, numbers, 4), _number(raw, numbers + 13, 1)
    has_counter = int(_number(raw, numbers + 14, 4) != 0)
    dimensions = np.sum(_name_and_title(raw, named)[1] == _BRACKET)
    if length != 1 or dimensions != has_counter:
        return kind[:0], 0, 0
    return kind, is_unsigned, has_counter


@kernel
def _pointer(raw: Array, origin: int, at: int) -> tuple[Array, int]:
    """The class of the object that is stored here by pointer, and where its content starts."""
    tag = _number(raw, at + 4, 4)
    if tag == _NEW_CLASS:
        name = _class_name(raw, at + 4)
        return name, at + 9 + len(name)
    if not tag & _IS_CLASS:
        raise ValueError("the object is stored elsewhere")
    return _class_name(raw, origin + (tag ^ _IS_CLASS) - TAG_OFFSET), at + 8


@kernel
def _class_name(raw: Array, at: int) -> Array:
    end = at + 4
    while _number(raw, end, 1):
        end += 1
    return raw[at + 4 : end]


@kernel
def _array(raw: Array, at: int) -> tuple[int, int]:
    """The number of items of the TObjArray whose content starts here, and where the first is."""
    at = _text(raw, _after_tobject(raw, at))[1]
    return _number(raw, at, 4), at + 8


@kernel
def _name_and_title(raw: Array, at: int) -> tuple[Array, Array]:
    name, at = _text(raw, _after_tobject(raw, at + _HEADER))
    return name, _text(raw, at)[0]


@kernel
def _text(raw: Array, at: int) -> tuple[Array, int]:
    """The text that starts here, and its end."""
    length, start = _number(raw, at, 1), at + 1
    if length == 255:
        length, start = _number(raw, start, 4), start + 4
    return raw[start : start + length], start + length


@kernel
def _after_tobject(raw: Array, at: int) -> int:
    return at + _TOBJECT + (2 if _number(raw, at + _TOBJECT - 1, 1) & _IS_REFERENCED else 0)


@kernel
def _after(raw: Array, at: int) -> int:
    """The end of the object that starts here."""
    length = _number(raw, at, 4)
    if length & (_HAS_LENGTH | _IS_CLASS) != _HAS_LENGTH:
        raise ValueError("an object has no length")
    return at + 4 + (length ^ _HAS_LENGTH)


@kernel
def _number(raw: Array, at: int, size: int) -> int:
    """Big-endian. Every byte is read here or in a slice, so damage never leads outside `raw`."""
    if at < 0 or at + size > len(raw):
        raise ValueError("a position is outside the tree")
    number = 0
    for k in range(at, at + size):
        number = 256 * number + int(raw[k])
    return number
