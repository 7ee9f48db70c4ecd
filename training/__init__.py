"""torch: batches of arrays in; ONNX files with their cards out."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from .density_ratio import fit_density_ratio

# Lazy, because jobs read the settings in this room where torch is not installed.
__getattr__ = lazy_exports(__name__, {"fit_density_ratio": ".density_ratio"})
__all__ = ["fit_density_ratio"]
