"""What every mass algorithm returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ..card import Input
from ..model import BUNDLED, Model


@dataclass(frozen=True)
class MassEstimate:
    mass: Array
    """GeV, one per photon, never clipped. Single photons tend to get negative masses."""
    uncertainty: Array | None
    """GeV: 68 % of decays have their true mass within this of `mass`. Only the sparse network gives one."""
    outside: Array
    """Whether a photon has an input beyond the range that training saw."""
    heavy: Array | None = None
    """Whether it may well be a decay above the training range. Only our networks on crystals say."""


def outside_training(inputs: Iterable[Input], values: Mapping[str, Array]) -> Array:
    """Whether any of a photon's `values` is beyond its input's range, or is NaN."""
    inside = [(values[one.name] >= one.low) & (values[one.name] <= one.high) for one in inputs if one.name in values]
    return np.asarray(~np.all(inside, axis=0))


def load_model(path: str | Path, *, builtin: str) -> Model:
    return Model.load(BUNDLED / "merged_photon" / f"{builtin}.onnx" if path == "builtin" else path)
