"""ONNX inference, model cards and the bundled models."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports
from .card import Card, Input
from .model import Model

if TYPE_CHECKING:
    from .merged_photon import MassRegressor

# Lazy, because it loads numba.
__getattr__ = lazy_exports(__name__, {"MassRegressor": ".merged_photon"})
__all__ = ["Card", "Input", "MassRegressor", "Model"]
