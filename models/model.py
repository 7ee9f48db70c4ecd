"""An ONNX model as bytes: it pickles to any worker, and opens there once."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

# ONNX Runtime would report its use to Microsoft, from every worker. It reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort

from ..core.arrays import Array
from ..core.errors import ModelError
from ..core.formats import require_readable
from .card import CARD_KEY, Card

Device = Literal["auto", "cpu", "cuda"]
"""`auto` trains on a GPU where there is one, and infers on the CPU."""

BUNDLED = Path(__file__).parent / "bundled"
"""One folder an analysis, trained on the built-in simulation."""


@dataclass(frozen=True)
class Model:
    sha256: str
    content: bytes = field(repr=False, compare=False)
    origin: str = field(default="the model", compare=False)
    device: Device = "cpu"

    @classmethod
    def from_bytes(cls, content: bytes, origin: str = "the model") -> Self:
        return cls(hashlib.sha256(content).hexdigest(), content, origin)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            return cls.from_bytes(Path(path).read_bytes(), str(path))
        except OSError as error:
            raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.content)

    def on(self, device: Device) -> Self:
        return replace(self, device=device)

    @property
    def session(self) -> ort.InferenceSession:
        return _session(self)

    @property
    def has_card(self) -> bool:
        return CARD_KEY in self.session.get_modelmeta().custom_metadata_map

    @property
    def card(self) -> Card:
        return _card(self)

    def require(self, kind: str, inputs: Sequence[str] | None = None) -> None:
        """Check the card against what the caller will supply."""
        if self.card.kind != kind:
            raise ModelError(f"{self.origin} is a {self.card.kind} model, where a {kind} model is needed.")
        trained = [entry.name for entry in self.card.inputs]
        if inputs is not None and list(inputs) != trained:
            raise ModelError(
                f"{self.origin} was trained on the inputs {', '.join(trained)}, but the job supplies "
                f"{', '.join(inputs)}. Use the same inputs, or leave `models` out to train anew."
            )

    def run(self, feeds: Mapping[str, Array], *, batch: int = 1024) -> list[Array]:
        """Every output of the graph, `batch` rows at a time. Some operators refuse zero rows, so none are fed."""
        session, rows = self.session, len(next(iter(feeds.values())))
        if rows == 0:
            shapes = ([n if isinstance(n, int) else 0 for n in output.shape[1:]] for output in session.get_outputs())
            return [np.empty((0, *shape), np.float32) for shape in shapes]
        parts = [
            session.run(None, {name: values[start : start + batch] for name, values in feeds.items()})
            for start in range(0, rows, batch)
        ]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]


@lru_cache(maxsize=32)
def _session(model: Model) -> ort.InferenceSession:
    provider = "CUDAExecutionProvider" if model.device == "cuda" else "CPUExecutionProvider"
    if provider not in ort.get_available_providers():
        raise ModelError(
            "device: cuda needs a GPU and the onnxruntime-gpu package, and this machine's ONNX Runtime has no CUDA. "
            "Install it, or set `device: auto`."
        )
    options = ort.SessionOptions()
    # The default pool pins threads to cores that a batch job does not own.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    try:
        session = ort.InferenceSession(model.content, options, providers=[provider])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ModelError(f"{model.origin} is not a self-contained ONNX model: {error}") from error
    if provider not in session.get_providers():
        raise ModelError("device: cuda was asked for, but ONNX Runtime found no usable GPU. Set `device: auto`.")
    return session


@lru_cache(maxsize=32)
def _card(model: Model) -> Card:
    if not model.has_card:
        raise ModelError(f"{model.origin} has no model card, so it was not made by demitasse.")
    card = Card.model_validate_json(model.session.get_modelmeta().custom_metadata_map[CARD_KEY])
    require_readable("model", card.format_version, model.origin)
    return card
