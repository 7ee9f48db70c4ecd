"""The jets that the anomaly network trains on, and the score of X candidates. Both get their inputs from one place."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array, Columns
from ...core.random import uniform
from ...models.anomaly import AnomalyScore
from ...models.model import Model
from ..columns import identity_keys
from ..selection import Survivors
from .alignment import aligned_sequences
from .constituents import ConstituentBranches

SCORED = "x_is_heavy"


def jet_sequences(events: ak.Array, entries: Array, jets: Array, *, layout: ConstituentBranches, length: int) -> Array:
    """(n, length, 3) inputs for large jet number `jets[i]` of event `entries[i]`."""
    return aligned_sequences(layout.momenta(events, entries, jets), length=length)


@dataclass(frozen=True)
class UntaggedJets:
    """Extracts both large jets of untagged events, which a blind and an unblinded job have alike."""

    layout: ConstituentBranches
    length: int
    least_mass: float
    seed: int

    def __call__(self, survivors: Survivors) -> Columns:
        columns = survivors.columns
        heavy = np.stack([columns["m_h"], columns["m_x"]], axis=1) > self.least_mass
        rows, which = np.nonzero(heavy & columns["untagged"][:, None])
        entries, jets = survivors.entries[rows], np.where(which, columns["x_jet"][rows], columns["h_jet"][rows])
        return {
            "sequences": jet_sequences(survivors.events, entries, jets, layout=self.layout, length=self.length),
            "draw": uniform(identity_keys(survivors.events)[entries], seed=self.seed, purpose="anomaly", index=which),
        }


@dataclass(frozen=True)
class AnomalyTag:
    """The columns `anomaly_score`, NaN for an X candidate that is not `SCORED` or too sparse, and `anomaly`."""

    layout: ConstituentBranches
    threshold: float

    def __call__(self, model: Model, survivors: Survivors) -> Columns:
        network = AnomalyScore(model)
        heavy = survivors.columns[SCORED]
        entries, jets = survivors.entries[heavy], survivors.columns["x_jet"][heavy]
        score = np.full(len(heavy), np.nan)
        sequences = jet_sequences(survivors.events, entries, jets, layout=self.layout, length=network.length)
        score[heavy] = network.predict(sequences)
        return {"anomaly_score": score, "anomaly": score > self.threshold}
