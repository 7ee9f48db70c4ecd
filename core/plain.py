"""Records and arrays as JSON."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def plain(value: Any, convert: Callable[[Any], Any] = lambda value: value) -> Any:
    """`value` as lists, dicts and Python's own numbers, with null for NaN and infinity, which JSON lacks.

    `convert` is applied first to every value at any depth, and turns the caller's records into mappings.

    >>> plain({"limit": np.array([0.5, np.inf])})
    {'limit': [0.5, None]}
    """
    value = convert(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, convert) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
