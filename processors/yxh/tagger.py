"""D_Xbb from the scores that a file has."""

from collections.abc import Collection
from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ..columns import values

SMALLEST_SCORE = 1e-30
"""Stored scores round to 0 and to 1. This keeps their logarithms finite."""


@dataclass(frozen=True)
class Tagger:
    """`FatJet` branches, without the prefix."""

    higgs: str
    qcd: str | None = None
    top: tuple[str, ...] = ()

    @property
    def branches(self) -> list[str]:
        return [f"FatJet_{name}" for name in (self.higgs, self.qcd, *self.top) if name]

    def formula(self, top_fraction: float) -> str:
        if self.top:
            top = " + ".join(self.top)
            return f"ln({self.higgs} / ({top_fraction:g} ({top}) + {1 - top_fraction:g} {self.qcd}))"
        return f"ln({self.higgs} / {self.qcd or f'(1 - {self.higgs})'})"

    def discriminant(self, events: ak.Array, top_fraction: float) -> Array:
        """D_Xbb of every large jet in turn. It is lowest where the tagger did not run: a negative or NaN score."""
        scores = np.stack([values(events, name) for name in self.branches]).astype(np.float64)
        if self.top:
            other = top_fraction * scores[2:].sum(axis=0) + (1 - top_fraction) * scores[1]
        else:
            other = scores[1] if self.qcd else 1 - scores[0]
        ran = ((scores >= 0) & (scores < np.inf)).all(axis=0) & (scores.sum(axis=0) > 0)
        ratio = np.fmax(scores[0], SMALLEST_SCORE) / np.fmax(other, SMALLEST_SCORE)
        return np.asarray(np.log(ratio, where=ran, out=np.full(len(ran), np.log(SMALLEST_SCORE) - 1)))


KNOWN_TAGGERS = (
    Tagger("globalParT3_Xbb", "globalParT3_QCD", ("globalParT3_TopbWqq", "globalParT3_TopbWq")),
    Tagger("particleNet_XbbVsQCD"),
    Tagger("particleNetMD_Xbb", "particleNetMD_QCD"),
    Tagger("deepTagMD_HbbvsQCD"),
    Tagger("btagDDBvLV2"),
    Tagger("btagDDBvL"),
)
"""Newest first. All are decorrelated from the jet's mass, as the background estimate assumes."""


def taggers_in(branches: Collection[str]) -> list[Tagger]:
    return [tagger for tagger in KNOWN_TAGGERS if all(name in branches for name in tagger.branches)]
