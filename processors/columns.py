"""NanoAOD branches, by name, as the plain arrays that kernels take."""

import awkward as ak
import numpy as np
from awkward.contents import IndexedArray, ListOffsetArray, NumpyArray, RecordArray

from ..core.arrays import Array
from ..core.random import event_keys

EVENT_ID = ("run", "luminosityBlock", "event")
# NanoAODSchema renames these, to keep `energy` for the four-vector.
_RENAMED = {"Electron_energy": "Electron_regrEnergy", "Photon_energy": "Photon_regrEnergy"}


def branch(events: ak.Array, name: str) -> ak.Array:
    """The branch called `name` in the file, such as `Jet_pt` or `genWeight`."""
    if name in events.fields:
        return events[name]
    if name.startswith("n") and name[1:] in events.fields:
        return ak.num(events[name[1:]], axis=1)
    collection, _, field = _RENAMED.get(name, name).partition("_")
    return events[collection][field]


def has_branch(events: ak.Array, name: str) -> bool:
    collection, _, field = _RENAMED.get(name, name).partition("_")
    if name.startswith("n") and name[1:] in events.fields:
        return bool(events[name[1:]].ndim > 1)
    return name in events.fields or (collection in events.fields and field in events[collection].fields)


def values(events: ak.Array, name: str) -> Array:
    """All values of a branch in one flat array: one per event, or the objects of each event in turn."""
    if stored := _stored(events, name):
        bounds, flat = stored
        return flat if bounds is None else flat[bounds[0] : bounds[-1]]
    array = branch(events, name)
    while array.ndim > 1:
        array = ak.flatten(array)
    return np.asarray(ak.to_numpy(array, allow_missing=False))


def offsets(events: ak.Array, name: str) -> Array:
    """Event i owns `values(events, name)[offsets[i] : offsets[i + 1]]`. Shape (events + 1,), int64."""
    if (stored := _stored(events, name)) and stored[0] is not None and stored[0][0] == 0:
        return np.asarray(stored[0], np.int64)
    bounds = np.zeros(len(events) + 1, np.int64)
    np.cumsum(ak.to_numpy(ak.num(branch(events, name), axis=1)), out=bounds[1:])
    return bounds


def _stored(events: ak.Array, name: str) -> tuple[Array | None, Array] | None:
    """A branch's own offsets and values, where they are plain arrays. That is far faster than awkward's way."""
    layout, bounds = events.layout, None
    picked = layout.index.data if isinstance(layout, IndexedArray) else None
    layout = layout if picked is None else layout.content
    if not isinstance(layout, RecordArray):
        return None
    length, (prefix, _, field) = layout.length, _RENAMED.get(name, name).partition("_")
    if layout.has_field(name) or not layout.has_field(prefix):
        prefix, field = name, ""
    layout = layout.contents[layout.field_to_index(prefix)] if layout.has_field(prefix) else None
    if isinstance(layout, ListOffsetArray) and isinstance(layout.offsets.data, np.ndarray):
        bounds, layout = layout.offsets.data[: length + 1], layout.content
    if field:
        is_there = isinstance(layout, RecordArray) and layout.has_field(field)
        layout = layout.contents[layout.field_to_index(field)] if is_there else None
    if not (isinstance(layout, NumpyArray) and isinstance(layout.data, np.ndarray) and layout.data.ndim == 1):
        return None
    if picked is not None:
        return (None, layout.data[picked]) if bounds is None else None
    return bounds, layout.data[:length] if bounds is None else layout.data


def identity_keys(events: ak.Array) -> Array:
    """Keys for `core.random`, one per event."""
    return event_keys(*(values(events, name) for name in EVENT_ID))


def block_keys(run: Array, block: Array) -> Array:
    """A run and a luminosity block as one int64, which sorts by the run and then by the block."""
    return np.asarray((run.astype(np.int64) << 32) + block.astype(np.int64))
