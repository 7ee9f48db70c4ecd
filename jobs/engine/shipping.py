"""Pickles what workers run, with the user's code by value, since workers need not have it."""

import io
import pickle
from functools import cache, lru_cache
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from ...models.model import Model
from ..job_file.user_code import is_users

_CACHED_FUNCTION = type(cache(len))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # functools pickles a cached function by its name, and workers do not have the user's modules.
        if isinstance(value, _CACHED_FUNCTION) and is_users(value.__wrapped__):
            return _cached, (value.__wrapped__, value.cache_parameters()["maxsize"])
        return super().reducer_override(value)


def _cached(function: Any, size: int | None) -> Any:
    return lru_cache(size)(function)


def by_value(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def by_name_if_possible(value: Any) -> bytes:
    """For what is read back here, where a class should be the one that is imported and not a copy of it."""
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return by_value(value)


class Copier:
    """Makes copies of a processor, as coffea's Runner does for each chunk.

    Many a processor fills a histogram that it holds, and returns that. Without a fresh copy it would count each chunk
    again with every later one. What a worker would get by importing a module is not copied, so its caches last.
    """

    def __init__(self, value: Any) -> None:
        shared: list[Any] = []

        class Pickler(_Pickler):
            def persistent_id(self, part: Any) -> int | None:
                if not _outlives_a_chunk(part):
                    return None
                shared.append(part)
                return len(shared) - 1

        buffer = io.BytesIO()
        Pickler(buffer).dump(value)
        self._own = buffer.getvalue()
        try:
            self._pickled_shared = by_value(shared)
        except (pickle.PicklingError, TypeError):
            # A module holds something that cannot travel, such as an open file. The workers must import it.
            self._pickled_shared = pickle.dumps(shared)
        self._shared: list[Any] | None = None

    def copy(self) -> Any:
        if self._shared is None:
            self._shared = pickle.loads(self._pickled_shared)
        shared = self._shared

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: Any) -> Any:
                return shared[index]

        return Unpickler(io.BytesIO(self._own)).load()


def _outlives_a_chunk(part: Any) -> bool:
    if isinstance(part, Model | _CACHED_FUNCTION):
        return True
    if isinstance(part, ModuleType):
        return is_users(part) and part.__name__ != "__main__"
    if isinstance(part, FunctionType | type):
        return is_users(part) and part.__module__ != "__main__" and "<" not in part.__qualname__
    return False
