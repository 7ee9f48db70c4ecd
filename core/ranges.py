"""Ranges and bin edges as settings, and the cut that a range stands for."""

from itertools import pairwise
from typing import Annotated, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from .arrays import Array

Numbers = TypeVar("Numbers", bound=tuple[float | None, ...])


def _ascending(numbers: Numbers) -> Numbers:
    if any(low >= high for low, high in pairwise(number for number in numbers if number is not None)):
        raise ValueError("each number must be larger than the one before it")
    return numbers


Ascending = AfterValidator(_ascending)
Range = Annotated[tuple[float, float], Ascending]
"""[low, high]."""
OpenRange = Annotated[tuple[float, float | None], Ascending]
"""[low, high], where a `null` high means no upper limit."""
Slices = Annotated[tuple[float, ...], Ascending, Field(min_length=2, max_length=41)]
"""The edges of up to 40 slices."""


def inside(values: Array, bounds: tuple[float, float | None]) -> Array:
    """Strictly between the bounds."""
    return (values > bounds[0]) & (values < (np.inf if bounds[1] is None else bounds[1]))
