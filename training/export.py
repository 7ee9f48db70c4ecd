"""torch modules and ONNX graphs to model files with their cards."""

import io
import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch

from ..models.card import CARD_KEY, Card
from ..models.model import Model


def export(module: torch.nn.Module, examples: Mapping[str, torch.Tensor], outputs: Sequence[str], card: Card) -> Model:
    """Trace `module` on `examples`. The first axis of every input and output is the batch."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes 0.1 s where the default one takes 6 to 9 s.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            module.cpu().eval(),
            tuple(examples.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=list(outputs),
            dynamic_axes={name: {0: "n"} for name in (*examples, *outputs)},
            dynamo=False,
            do_constant_folding=False,  # The weights keep their names, so a later training can start from them.
        )
    return with_card(onnx.load_from_string(buffer.getvalue()), card)


def with_card(graph: onnx.ModelProto, card: Card) -> Model:
    """The model file for `graph`. A card that it already has is replaced."""
    onnx.helper.set_model_props(graph, {CARD_KEY: card.model_dump_json()})
    return Model.from_bytes(graph.SerializeToString())
