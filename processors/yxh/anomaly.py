"""The jets that the anomaly network trains on, and the score of X candidates. Both get their inputs from one place."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Columns
from ...core.random import uniform
from ...models.anomaly import AnomalyScore
from ...models.model import Model
from ..columns import identity_keys, offsets, values
from ..selection import Survivors, finite
from .alignment import aligned_sequences
from .constituents import ConstituentBranches

SCORED = "x_is_heavy"
COUNT_BRANCH = "FatJet_nConstituents"


@dataclass(frozen=True)
class ScoreInputs:
    """What the score takes of a large jet: its constituents, or the user's own score."""

    layout: ConstituentBranches | None
    column: str | None = None
    """A column that is about the X candidate, or a branch of `FatJet`."""
    has_count: bool = False
    """Whether the files count each jet's constituents, of which they may store only the hardest."""

    @property
    def names(self) -> list[str]:
        """The columns and branches that it reads."""
        own = self.layout.for_momenta if self.layout else [str(self.column)]
        return ["x_jet", "m_x", "FatJet_pt", *own, *([COUNT_BRANCH] if self.has_count else [])]

    def of(self, survivors: Survivors, rows: Array, candidate: str, length: int) -> Columns:
        """The inputs for the `candidate`, `h` or `x`, of these rows of the survivors."""
        events, entries, jets = survivors.events, survivors.entries[rows], survivors.columns[f"{candidate}_jet"][rows]
        places = offsets(events, "FatJet_pt")[entries] + jets
        count = np.zeros(len(rows))
        if self.layout:
            constituents = self.layout.momenta(events, entries, jets)
            inputs = {"sequences": aligned_sequences(constituents, length=length)}
            count = values(events, COUNT_BRANCH)[places] if self.has_count else np.diff(constituents.offsets)
        elif str(self.column).startswith("FatJet_"):
            inputs = {"value": values(events, str(self.column))[places]}
        else:
            inputs = {
                "value": finite(survivors.columns_with([str(self.column)]), str(self.column), np.zeros(1, bool))[rows]
            }
        mass, pt = survivors.columns[f"m_{candidate}"][rows], values(events, "FatJet_pt")[places]
        return inputs | {"jets": np.stack([mass, pt, count], axis=1)}


@dataclass(frozen=True)
class UntaggedJets:
    """Extracts the large jets of untagged events, which a blind and an unblinded job have alike."""

    inputs: ScoreInputs
    length: int
    least_mass: float
    seed: int

    def __call__(self, survivors: Survivors) -> Columns:
        columns, parts = survivors.columns, []
        for index, candidate in enumerate("hx" if self.inputs.layout else "x"):
            rows = np.flatnonzero(columns["untagged"] & (columns[f"m_{candidate}"] > self.least_mass))
            keys = identity_keys(survivors.events)[survivors.entries[rows]]
            part = self.inputs.of(survivors, rows, candidate, self.length)
            part["draw"] = uniform(keys, seed=self.seed, purpose="anomaly", index=index)
            # A large signal fills the untagged events of the signal band, and would raise the cut against itself.
            part["is_reference"] = ~columns["SR"][rows] & (candidate == "x")
            parts.append(part)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class AnomalyTag:
    """The columns `anomaly_score` and `anomaly_rank`, NaN for an X candidate that is not scored, and `anomaly`."""

    inputs: ScoreInputs
    share: float
    threshold: float | None

    def __call__(self, model: Model, survivors: Survivors) -> Columns:
        network = AnomalyScore(model, self.inputs.column)
        rows = np.flatnonzero(survivors.columns[SCORED])
        score, rank = np.full((2, len(survivors.entries)), np.nan)
        length = network.length if self.inputs.layout else 0
        score[rows], rank[rows] = network.predict(self.inputs.of(survivors, rows, "x", length))
        if self.threshold is None and network.gives_ranks:
            passed = rank > 1 - self.share
        else:
            passed = score > (0.5 if self.threshold is None else self.threshold)
        return {"anomaly_score": score, "anomaly_rank": rank, "anomaly": passed}
