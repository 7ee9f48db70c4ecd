"""The anomaly score of jets."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Columns
from .model import Model

KIND = "anomaly_score"
INPUTS = ("pt_fraction", "eta", "phi")
FEWEST_CONSTITUENTS = 3
MASS, PT, COUNT = range(3)
"""The columns of `jets`: the groomed mass and the pT in GeV, and the number of constituents."""


def can_be_scored(inputs: Columns) -> Array:
    if "value" in inputs:
        return np.asarray(np.isfinite(inputs["value"]))
    return np.asarray(inputs["sequences"][:, FEWEST_CONSTITUENTS - 1, 0] > 0)


@dataclass(frozen=True)
class AnomalyScore:
    """Gives a jet a score, which is high if it is anomalous, and its rank among multijet jets of its mass and pT."""

    model: Model
    column: str | None = None
    """The user's own score, of which the model gives only the rank."""

    def __post_init__(self) -> None:
        self.model.require(KIND, [self.column] if self.column else INPUTS)

    @property
    def length(self) -> int:
        """The most constituents that it reads of a jet."""
        return int(self.model.session.get_inputs()[0].shape[1])

    @property
    def gives_ranks(self) -> bool:
        """A stored model of format 1 has only a score, whose mean is 0.5."""
        return len(self.model.session.get_outputs()) > 1

    def predict(self, inputs: Columns) -> tuple[Array, Array]:
        """The scores, and the ranks from 0 to 1. Both are NaN for a jet that cannot be scored.

        `inputs` has `jets`, (n, 3), and either the aligned `sequences`, (n, length, 3), or the user's `value`.
        """
        usable = can_be_scored(inputs)
        feeds = {each.name: inputs[each.name][usable].astype(np.float32) for each in self.model.session.get_inputs()}
        outputs = self.model.run(feeds, batch=256)
        scores, ranks = np.full((2, len(usable)), np.nan, np.float32)
        scores[usable], ranks[usable] = outputs[0], outputs[-1]
        return scores, ranks
