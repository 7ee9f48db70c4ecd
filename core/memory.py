"""Keeps what a chunk's variations have in common, so that it is computed once."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
_KEPT_CALLS = 2
"""Small and large jets may take turns."""


class _Calls(threading.local):
    def __init__(self) -> None:
        self.results: dict[Any, dict[Any, Any]] | None = None


_calls = _Calls()


def new_chunk() -> None:
    """Forget the last chunk's results. Until this is first called, nothing is kept."""
    _calls.results = {}


def once_per_chunk(function: Function) -> Function:
    """Give the earlier result where the arrays are the very same ones, and the other arguments are equal.

    Neither the arrays nor the result may be changed afterwards.
    """

    @wraps(function)
    def remembering(*arguments: Any) -> Any:
        if _calls.results is None:
            return function(*arguments)
        known, key = _calls.results.setdefault(function, {}), tuple(map(_identity, arguments))
        if key not in known:
            if len(known) >= _KEPT_CALLS:
                del known[next(reversed(known))]  # The first is the nominal's, which comes back most often.
            # Holding the arrays keeps their addresses from being used again.
            known[key] = function(*arguments), arguments
        return known[key][0]

    return cast(Function, remembering)


def _identity(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data, argument.shape, argument.strides, argument.dtype
    return argument
