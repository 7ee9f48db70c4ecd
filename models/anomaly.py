"""The anomaly score of jets."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .model import Model

KIND = "anomaly_score"
INPUTS = ("pt_fraction", "eta", "phi")
FEWEST_CONSTITUENTS = 3


def can_be_scored(sequences: Array) -> Array:
    has_enough: Array = sequences[:, FEWEST_CONSTITUENTS - 1, 0] > 0
    return has_enough


@dataclass(frozen=True)
class AnomalyScore:
    """A variational recurrent network. Its training jets have a mean score of 0.5, and a high score is anomalous."""

    model: Model

    def __post_init__(self) -> None:
        self.model.require(KIND, INPUTS)

    @property
    def length(self) -> int:
        """The most constituents that it reads of a jet."""
        return int(self.model.session.get_inputs()[0].shape[1])

    def predict(self, sequences: Array) -> Array:
        """(jets,) scores of (jets, length, 3) aligned sequences. NaN for a jet with under three constituents."""
        scores = np.full(len(sequences), np.nan, np.float32)
        usable = can_be_scored(sequences)
        scores[usable] = self.model.run({"sequences": sequences[usable].astype(np.float32)}, batch=256)[0]
        return scores
