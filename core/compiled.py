"""numba kernels, compiled once and cached on disk."""

import tempfile
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on first call. Division by zero gives inf or NaN, as in numpy."""
    compile_cached = numba.njit(cache=True, nogil=True, error_model="numpy")
    try:
        return cast(Function, compile_cached(function))
    except RuntimeError:
        # Neither the install nor the home folder is writable, as on many batch nodes.
        # The cache holds pickles, so it goes where no other user can write.
        numba.config.CACHE_DIR = tempfile.mkdtemp(prefix="demitasse-numba-")
        return cast(Function, compile_cached(function))
