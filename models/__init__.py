"""ONNX inference, model cards and the bundled models."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports
from .any_onnx import predict
from .card import Card, Input
from .model import Model

if TYPE_CHECKING:
    from .ensemble import RatioEnsemble
    from .merged_photon import MassRegressor

# Lazy, so that reading a card does not load numba.
__getattr__ = lazy_exports(__name__, {"MassRegressor": ".merged_photon", "RatioEnsemble": ".ensemble"})
__all__ = ["Card", "Input", "MassRegressor", "Model", "RatioEnsemble", "predict"]
