"""Random numbers that follow from the seed and an event's identity, never from the chunk it is in."""

import zlib

import numpy as np

from .arrays import Array


def _mix(state: Array, value: Array | int) -> Array:
    """One SplitMix64 step."""
    z = (state ^ np.asarray(value).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = z ^ (z >> np.uint64(31))
    return mixed


def event_keys(run: Array, block: Array, event: Array) -> Array:
    """One uint64 per event, from its run, luminosity block and event numbers."""
    return _mix(_mix(_mix(np.zeros(len(run), np.uint64), run), block), event)


def uniform(keys: Array, *, seed: int, purpose: str, index: Array | int = 0) -> Array:
    """A number in (0, 1) for each key. Another `purpose` or `index` gives independent numbers.

    `index` broadcasts against `keys`: `keys[:, None]` with `np.arange(k)` draws k numbers per event.
    """
    bits = _mix(_mix(_mix(keys, seed), zlib.crc32(purpose.encode())), index)
    return ((bits >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52
