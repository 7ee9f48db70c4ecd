"""NanoAOD branches, by name, as the plain arrays that kernels take."""

import awkward as ak
import numpy as np

from ..core.arrays import Array
from ..core.random import event_keys

EVENT_ID = ("run", "luminosityBlock", "event")


def branch(events: ak.Array, name: str) -> ak.Array:
    """The branch called `name` in the file, such as `Jet_pt` or `genWeight`."""
    collection, _, field = name.partition("_")
    return events[name] if name in events.fields else events[collection][field]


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
