"""A `BinnedModel` as the files that pyhf and Combine read."""

import json

from ..model import BinnedModel
from .combine import SHAPES_FILE, datacard, shapes_file
from .histfactory import workspace

__all__ = ["datacard", "fit_inputs", "shapes_file", "workspace"]


def fit_inputs(model: BinnedModel, folder: str = "") -> dict[str, bytes]:
    """Make `workspace.json`, `datacard.txt` and `shapes.root`, as bytes by their paths under `folder`."""
    files = {
        "workspace.json": json.dumps(workspace(model), allow_nan=False).encode(),
        "datacard.txt": datacard(model).encode(),
        SHAPES_FILE: shapes_file(model),
    }
    return {f"{folder}/{name}" if folder else name: content for name, content in files.items()}
