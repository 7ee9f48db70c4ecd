"""A model that scores the ways to pair an event's jets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import ModelError
from ..core.random import uniform
from .model import Model

KIND = "pairing"
_FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64}


def fold_of(keys: Array, folds: int) -> Array:
    """The fold that each event belongs to. The network of that fold does not train on it."""
    return (uniform(keys, seed=0, purpose="pairing fold") * folds).astype(np.int64)


@dataclass(frozen=True)
class PairingModel:
    """One of ours, with an output column for each fold, or any ONNX model from (n, inputs) to a score.

    A foreign model's score is the last column of its last floating-point output, which for a classifier is the
    probability of the class 1.
    """

    model: Model

    def require(self, inputs: Sequence[str]) -> None:
        if self.model.has_card:
            self.model.require(KIND, inputs)
        feeds = self.model.session.get_inputs()
        shape = feeds[0].shape if len(feeds) == 1 and feeds[0].type in _FLOATS else []
        if len(shape) != 2 or isinstance(shape[0], int) or (isinstance(shape[1], int) and shape[1] != len(inputs)):
            found = ", ".join(f"{feed.type} {feed.shape}" for feed in feeds)
            raise ModelError(
                f"{self.model.origin} must take one float array of shape (any number, {len(inputs)}), with the columns "
                f"{', '.join(inputs)}, but it takes {found}. List its inputs under `pairing.inputs`."
            )
        self._score_output()

    def choose(self, features: Array, keys: Array) -> Array:
        """The best pairing of each event, from (events, pairings, inputs) `features` and the events' keys."""
        events, pairings, inputs = features.shape
        if events == 0:
            return np.zeros(0, np.int64)
        feed = self.model.session.get_inputs()[0]
        rows = features.reshape(-1, inputs).astype(_FLOATS[feed.type], copy=False)
        output = self.model.run({feed.name: rows})[self._score_output()]
        if output.dtype == object:  # the converters of tree libraries return {class: probability} for each row
            output = np.array([row[max(row)] for row in output])
        columns = output.reshape(events, pairings, -1)
        scores = columns[np.arange(events), :, fold_of(keys, columns.shape[2]) if self.model.has_card else -1]
        if np.isnan(scores).any():
            raise ModelError(f"{self.model.origin} gave a pairing a score of NaN.")
        return np.asarray(scores.argmax(axis=1))

    def _score_output(self) -> int:
        types = [output.type for output in self.model.session.get_outputs()]
        if usable := [k for k, name in enumerate(types) if any(kind in name for kind in _FLOATS)]:
            return usable[-1]
        raise ModelError(f"{self.model.origin} has no floating-point output to score a pairing with, only {types}.")
