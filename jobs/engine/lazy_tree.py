"""Opens a TTree without parsing its branches, which takes uproot half a second for NanoAOD.

The branches are only listed, and uproot parses one when it is asked for. A tree with anything but plain `TBranch`es is
left to uproot whole.
"""

from typing import Any

import numpy as np
import uproot
from uproot.deserialization import read_object_any
from uproot.source.cursor import Cursor

from .branch_scan import TAG_OFFSET, Listing, new_class_at, scan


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

    listing: Listing | None = None

    def read_members(self, chunk: Any, cursor: Any, context: Any, file: Any) -> None:
        of_tree = getattr(self._parent, "classname", None) == "TTree"
        if of_tree and not self._parent.has_member("fBranches"):
            is_lazy = self._scan(chunk, cursor, context, file)
        else:  # The tree's list of leaves only points into its branches.
            is_lazy = of_tree and self._parent.member("fBranches").listing is not None
        if is_lazy:
            self._data: list[Any] = []
            cursor.skip_after(self)
        else:
            super().read_members(chunk, cursor, context, file)

    def _scan(self, chunk: Any, cursor: Any, context: Any, file: Any) -> bool:
        self._raw, self._origin = np.array(chunk.raw_data), cursor.origin
        try:
            end = self._cursor.index + self._num_bytes
            self.listing, self._starts = scan(self._raw, self._origin, cursor.index, end)
        except ValueError:
            return False
        self._parsed: dict[int, Any] = {}
        self._reading = chunk, dict(context), file
        self._references = cursor._refs = _References(cursor.refs, self)
        return True

    def named(self, name: str) -> Any:
        assert self.listing
        return self._branch(self.listing.positions[name])

    def resolve(self, tag: int) -> None:
        at = self._origin + tag - TAG_OFFSET
        if name := new_class_at(self._raw, at):
            self._references[tag] = self._reading[2].class_named(name)
        elif len(self._starts) and at >= self._starts[0]:
            self._branch(int(np.searchsorted(self._starts, at, side="right")) - 1)

    def _branch(self, index: int) -> Any:
        if index not in self._parsed:
            self._parsed[index] = None  # A branch may point at itself.
            chunk, context, file = self._reading
            cursor = Cursor(int(self._starts[index]), self._origin, self._references)
            branch = read_object_any(chunk, cursor, dict(context), file, self._file, self._parent)
            branch._index, self._parsed[index] = index, branch
            self._data.append(branch)
            self._parent._lookup[branch.name] = branch
        return self._parsed[index]


LAZY_CLASSES = uproot.classes | {"TObjArray": Model_TObjArray}
"""For `uproot.open`'s `custom_classes`."""


def listing_of(tree: Any) -> Listing | None:
    """None for a tree that uproot has parsed whole, and for an RNTuple."""
    return tree.member("fBranches").listing if isinstance(tree, uproot.TTree) else None


def branch_names(tree: Any) -> list[str]:
    listing = listing_of(tree)
    return list(listing.branches if listing else tree.keys(recursive=False))


def branch_of(tree: Any, name: str) -> Any:
    return tree.member("fBranches").named(name) if listing_of(tree) else tree[name]
