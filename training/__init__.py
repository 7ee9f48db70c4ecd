"""torch: batches of arrays in; ONNX files with their cards out."""

from typing import TYPE_CHECKING

from ..core.lazy import export_lazily

if TYPE_CHECKING:
    from .density_ratio import fit_density_ratio as fit_density_ratio

# Jobs read the settings in this room where torch is not installed.
export_lazily(__name__)
