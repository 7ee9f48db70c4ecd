"""Writes NanoAOD-style TTrees."""

import io
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import IO, Any

import awkward as ak
import numpy as np
import uproot

BASKET_EVENTS = 50_000


class RootBuffer(io.BytesIO):
    """A ROOT file in memory."""

    def close(self) -> None:
        """uproot closes what it has written to, which would discard it."""


def write_nanoaod(
    target: Path | IO[bytes],
    branches: Mapping[str, Any],
    *,
    runs: Mapping[str, float] | None = None,
    texts: Mapping[str, str] | None = None,
    text_trees: Mapping[str, str] | None = None,
) -> None:
    """Write flat and jagged `branches` (`"event"`, `"Jet_pt"`) as the `Events` tree, with one `nJet` per collection.

    `runs` is the one row of a `Runs` tree, and `texts` are strings stored beside the trees. Each of
    `text_trees` becomes a tree with a row for each byte of one line of text. `hadd` joins those, while it keeps only
    some of the strings, and can crash on a branch of strings.
    """
    columns = grouped(branches)
    with uproot.recreate(target, compression=uproot.ZSTD(3)) as file:
        # uproot cannot write lists of lists, such as image crops, to a TTree.
        create = file.mkrntuple if any(_nested(array) for array in columns.values()) else file.mktree
        tree = create("Events", {name: array.type.content for name, array in columns.items()})
        for start in range(0, len(next(iter(columns.values()))), BASKET_EVENTS):
            tree.extend({name: array[start : start + BASKET_EVENTS] for name, array in columns.items()})
        if runs is not None:
            row = {name: np.array([value]) for name, value in runs.items()}
            file.mktree("Runs", {name: value.dtype for name, value in row.items()}).extend(row)
        for name, text in (texts or {}).items():
            file[name] = text
        for name, text in (text_trees or {}).items():
            file.mktree(name, {"text": np.uint8}).extend({"text": np.frombuffer(f"{text}\n".encode(), np.uint8)})


def counters(names: Collection[str]) -> set[str]:
    """The branches among `names` that count a collection's objects, as `nJet` does."""
    collections = {name.partition("_")[0] for name in names}
    return {name for name in names if name.startswith("n") and name[1:] in collections}


def is_counter(name: str, branches: Collection[str]) -> bool:
    """Whether `name` counts a collection of `branches`. Parquet and RNTuple files may leave `nJet` implied."""
    return name.startswith("n") and any(branch.startswith(f"{name[1:]}_") for branch in branches)


def grouped(branches: Mapping[str, Any]) -> dict[str, ak.Array]:
    """Flat branch names as uproot writes them: one record per collection."""
    columns: dict[str, ak.Array] = {}
    collections: dict[str, dict[str, ak.Array]] = {}
    generated = counters(branches)
    for name, values in branches.items():
        array = ak.Array(values)
        collection, _, field = name.partition("_")
        if array.ndim > 1 and field:
            collections.setdefault(collection, {})[field] = ak.from_regular(array)
        elif name not in generated:
            columns[name] = array
    return columns | {name: ak.zip(fields, depth_limit=2) for name, fields in collections.items()}


def _nested(array: ak.Array) -> bool:
    return bool(array.layout.minmax_depth[1] > 2)
