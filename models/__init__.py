"""ONNX inference, model cards and the bundled models."""

from .card import Card, Input
from .model import Model

__all__ = ["Card", "Input", "Model"]
