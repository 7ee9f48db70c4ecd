"""Repeats a sample, and pads it to the branch count of real NanoAOD."""

import uuid

import awkward as ak
import numpy as np
import uproot

from demitasse.core.nanoaod import grouped

UNUSED_BRANCHES = 2000
BASKET_EVENTS = 25_000
FORMATS = {"zstd": uproot.ZSTD(5), "lzma": uproot.LZMA(4), "rntuple": uproot.ZSTD(5)}


def wide_files(sample, folder, *, events, files, form="zstd"):
    """Files that exist already are kept."""
    paths = [folder / f"{sample.stem}_{form}_{events}_{k}.root" for k in range(files)]
    if not paths[0].exists():
        _widen(sample, folder / "partial", events, form)
        (folder / "partial").rename(paths[0])
    return copies(paths)


def copies(paths):
    """Of the first, each with its own UUID: a plain copy would be recognised, and read once."""
    with uproot.open(paths[0]) as file:
        original = file.file.uuid.bytes
    for path in paths[1:]:
        if not path.exists():
            path.write_bytes(paths[0].read_bytes().replace(original, uuid.uuid4().bytes))
    return paths


def _widen(sample, target, events, form):
    with uproot.open(sample) as file:
        branches = file["Events"].arrays(how=dict)
    # NanoAOD's RNTuples keep the flat names.
    columns = branches if form == "rntuple" else grouped(branches)
    columns |= {f"HLT_Padding{k}": ak.Array(np.zeros(len(columns["event"]), bool)) for k in range(UNUSED_BRANCHES)}
    with uproot.recreate(target, compression=FORMATS[form]) as file:
        create = file.mkrntuple if form == "rntuple" else file.mktree
        tree = create("Events", {name: array.type.content for name, array in columns.items()})
        for start in range(0, events, BASKET_EVENTS):
            numbers = np.arange(start, min(start + BASKET_EVENTS, events))
            rows, nothing = numbers % len(columns["event"]), np.zeros(len(numbers), bool)
            basket = {name: nothing if name.startswith("HLT_Padding") else columns[name][rows] for name in columns}
            tree.extend(basket | {"event": (numbers + 1).astype(columns["event"].type.content.primitive)})
