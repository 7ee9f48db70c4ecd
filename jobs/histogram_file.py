"""`histograms.root`, with what ROOT's histograms cannot hold themselves: axes' names, and more than three axes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import hist
import numpy as np
import uproot
from boost_histogram.serialization import from_uhi, to_uhi

from ..core.formats import VERSIONS, require_readable
from ..core.histograms import Histograms
from ..core.names import safe_name
from ..core.nanoaod import RootBuffer
from ..core.plain import plain

FIT = "fit"
_VERSION, _AXES = "format_version", "_axes"
_MOST_ROOT_AXES = 3


def folder_of(dataset: str) -> str:
    return safe_name(f"{dataset} dataset" if dataset == _VERSION else dataset)


def to_root(histograms: Mapping[str, Histograms]) -> bytes:
    """`histograms` are by their top folders. One with more than three axes is stored as one row of all its cells."""
    stored, described = {}, {}
    for top, named in histograms.items():
        for name, histogram in named.items():
            path = f"{top}/{name}"
            described[path] = {"names": [getattr(axis, "name", "") for axis in histogram.axes]}
            if histogram.ndim > _MOST_ROOT_AXES:
                described[path]["axes"] = plain(to_uhi(histogram)["axes"])
                cells = histogram.values(flow=True).ravel(), histogram.variances(flow=True).ravel()
                histogram = hist.Hist(hist.axis.Integer(0, len(cells[0])), storage=hist.storage.Weight())
                histogram[...] = np.stack(cells, axis=-1)
            stored[path] = histogram
    buffer = RootBuffer()
    with uproot.recreate(buffer, compression=uproot.ZLIB(1)) as file:
        file[_VERSION] = str(VERSIONS["histograms"])
        file[_AXES] = json.dumps(described)
        file.update(stored)
    return buffer.getvalue()


def from_root(path: Path) -> dict[str, hist.Hist]:
    """By their paths in the file."""
    with uproot.open({path: None}) as file:
        require_readable("histograms", int(file[_VERSION]), str(path))
        described = json.loads(str(file[_AXES])) if _AXES in file else {}
        keys = file.keys(cycle=False, filter_classname="TH*")
        return {key: _restored(file[key].to_hist(), described.get(key, {})) for key in keys}


def _restored(histogram: hist.Hist, described: Mapping[str, Any]) -> hist.Hist:
    if "axes" in described:
        cells = histogram.view()
        empty = from_uhi({"uhi_schema": 1, "axes": described["axes"], "storage": {"type": "weighted"}})
        histogram = hist.Hist(empty)
        histogram.view(flow=True)[...] = cells.reshape(histogram.axes.extent)
    for axis, name in zip(histogram.axes, described.get("names", ()), strict=False):
        if name:
            axis.__dict__["name"] = name  # hist has no way to rename an axis.
    return histogram


def relabel(histogram: hist.Hist, labels: Mapping[str, str]) -> hist.Hist:
    """A copy whose axes have the labels that are given for their names."""
    copy = histogram.copy(deep=True)
    for axis in copy.axes:
        if getattr(axis, "name", None) in labels:
            axis.label = labels[axis.name]
    return copy
