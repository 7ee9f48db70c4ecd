"""ONNX inference, model cards and the bundled models."""

from typing import TYPE_CHECKING

from ..core.lazy import export_lazily

if TYPE_CHECKING:
    from .any_onnx import predict as predict
    from .card import Card as Card
    from .card import Input as Input
    from .ensemble import RatioEnsemble as RatioEnsemble
    from .merged_photon import MassRegressor as MassRegressor
    from .model import Model as Model

# Reading a card must not load numba.
export_lazily(__name__)
