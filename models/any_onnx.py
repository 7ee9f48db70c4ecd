"""Runs an ONNX file from any framework on plain arrays."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import ModelError
from .model import Model

TYPES: dict[str, Any] = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool,
}
_BATCH = 1024


def load_whole(path: Path) -> Model:
    """Load a model together with the weights that torch's exporter leaves beside it, as `<file>.data`."""
    model = Model.load(path)
    if not any(b"location" in model.content and other.name.encode() in model.content for other in _beside(path)):
        return model
    try:
        import onnx
    except ImportError as error:
        raise ModelError(
            f"{path} keeps its weights in a second file, which takes `pip install onnx` to read. "
            "Or export it with `external_data=False`."
        ) from error
    return Model.from_bytes(onnx.load(path).SerializeToString(), str(path))


def _beside(path: Path) -> list[Path]:
    return list(path.parent.glob("*.data"))


def run_any(model: Model, feeds: Mapping[str, Array]) -> dict[str, Array]:
    """Every numeric output by its name, as (rows, values).

    The feeds are cast to the types that the graph takes, and padded where its batch size is fixed. A classifier's
    {class: probability} becomes a row, in the order of the classes.
    """
    inputs = model.session.get_inputs()
    rows = len(next(iter(feeds.values())))
    fixed = next((each.shape[0] for each in inputs if each.shape and isinstance(each.shape[0], int)), None)
    # Without any row, one of padding shows how many values each output has.
    padded = max(rows, 1) if fixed is None else fixed * max(math.ceil(rows / fixed), 1)
    cast = {}
    for each in inputs:
        if each.type not in TYPES:
            raise ModelError(f"{model.origin} takes {each.name} as {each.type}, and only numbers can be given to it.")
        cast[each.name] = np.zeros((padded, *feeds[each.name].shape[1:]), TYPES[each.type])
        cast[each.name][:rows] = feeds[each.name]
    try:
        outputs = model.run(cast, batch=fixed or _BATCH)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in cast.items())
        raise ModelError(f"{model.origin} cannot run on {shapes}: {' '.join(str(error).split())}") from error
    tables = {}
    for each, output in zip(model.session.get_outputs(), outputs, strict=True):
        if each.type.startswith("seq(map"):
            output = np.array([[row[label] for label in sorted(row)] for row in output], np.float32)
        if output.dtype.kind in "fiub" and len(output) == padded:
            tables[each.name] = output.reshape(padded, -1)[:rows]
    return tables


def predict(model: Model | str | Path, *arrays: Any, **named: Any) -> Any:
    """Run an ONNX model, which each process opens only once.

    `arrays` are its inputs in the graph's order, and `named` are inputs by name. Each has a row per event or object.
    Returns the output, or a dict by name where there are several. An output of one value per row is a flat array.
    A path must exist on the workers. A `Model` that a processor holds travels to them.
    """
    model = model if isinstance(model, Model) else load_whole(Path(model))
    names = [each.name for each in model.session.get_inputs()]
    feeds = dict(zip(names, arrays, strict=False)) | named
    if len(arrays) + len(named) != len(names) or feeds.keys() != set(names):
        raise ModelError(f"{model.origin} takes the inputs {', '.join(names)}. Give each of them once.")
    tables = run_any(model, {name: np.asarray(array) for name, array in feeds.items()})
    outputs = {name: table[:, 0] if table.shape[1] == 1 else table for name, table in tables.items()}
    return next(iter(outputs.values())) if len(outputs) == 1 else outputs
