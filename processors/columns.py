"""NanoAOD branches, by name, as the plain arrays that kernels take."""

import awkward as ak
import numpy as np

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
    """All values of a branch in one flat array: one an event, or the objects of each event in turn."""
    array = branch(events, name)
    while array.ndim > 1:
        array = ak.flatten(array)
    return np.asarray(ak.to_numpy(array, allow_missing=False))


def offsets(events: ak.Array, name: str) -> Array:
    """Event i owns `values(events, name)[offsets[i] : offsets[i + 1]]`. Shape (events + 1,), int64."""
    bounds = np.zeros(len(events) + 1, np.int64)
    np.cumsum(ak.to_numpy(ak.num(branch(events, name), axis=1)), out=bounds[1:])
    return bounds


def identity_keys(events: ak.Array) -> Array:
    """Keys for `core.random`, one an event."""
    return event_keys(*(values(events, name) for name in EVENT_ID))


def block_keys(run: Array, block: Array) -> Array:
    """A run and a luminosity block as one int64, which sorts by the run and then by the block."""
    return np.asarray((run.astype(np.int64) << 32) + block.astype(np.int64))
