"""Simulated signal events whose right pairing is known, for training a pairing model."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import awkward as ak
import numpy as np

from ...core import kinematics
from ...core.arrays import Array, Columns
from ...core.errors import InputError
from ..columns import identity_keys, offsets, values
from ..selection import Selected, Survivors
from .jets import Jets, choose_jets, jet_branches
from .pairing import PAIRINGS, Pairings
from .settings import HH4bSettings

Truth = Literal["branch", "GenPart"]
GEN_PART = ("GenPart_pdgId", "GenPart_genPartIdxMother", "GenPart_eta", "GenPart_phi")
_B_QUARK, _HIGGS = 5, 25


def truth_source(settings: HH4bSettings, branches: Collection[str]) -> Truth:
    """Where files with these branches say which Higgs boson a jet comes from."""
    truth_branch = settings.jets.branch(settings.pairing.truth_branch)
    if truth_branch in branches:
        return "branch"
    if all(name in branches for name in GEN_PART):
        return "GenPart"
    raise InputError(
        f"Training the pairing needs signal files with {truth_branch}, or with {', '.join(GEN_PART)}. "
        "Set `pairing.truth_branch`, give a `pairing.model`, or use `pairing: delta_r`."
    )


@dataclass(frozen=True)
class PairingSample:
    """Selects the 2b and 4b events whose four chosen jets are those of the two Higgs bosons."""

    settings: HH4bSettings
    year: str | None
    truth: Truth

    @property
    def branches(self) -> list[str]:
        truth = GEN_PART if self.truth == "GenPart" else [self._truth_branch]
        return [*jet_branches(self.settings, self.year), *truth]

    def __call__(self, events: ak.Array) -> Selected:
        jets = choose_jets(events, self.settings, self.year)
        if self.truth == "GenPart":
            parents = _matched_parents(events, jets, self.settings.pairing.match_radius)
        else:
            parents = values(events, self._truth_branch)[jets.good[jets.chosen]]
        a, b, c, d = parents[PAIRINGS.T]
        right = (a == b) & (c == d) & (a != c) & (a >= 0) & (c >= 0)
        rows = np.flatnonzero(right.any(axis=0))
        pairings, names = Pairings(jets), self.settings.pairing.inputs
        features = pairings.features(names)
        columns = {
            "right": right.argmax(axis=0),
            "by_delta_r": pairings.smallest_delta_r(),
            "four_tag": jets.four_tag,
            "m_4j": pairings.options[0].m_hh(None),
            **{f"pairing{k}_{name}": features[:, k, i] for k in range(3) for i, name in enumerate(names)},
        }
        cutflow = jets.cutflow(self.settings)
        cutflow.cut("matched", right.any(axis=0))
        return Selected(jets.entries[rows], {name: column[rows] for name, column in columns.items()}, cutflow)

    @property
    def _truth_branch(self) -> str:
        return self.settings.jets.branch(self.settings.pairing.truth_branch)


def pairing_examples(survivors: Survivors) -> Columns:
    """What `training.hh4b_pairing.fit_pairing` takes, from the events of a `PairingSample`."""
    return {**survivors.columns, "key": identity_keys(survivors.events)[survivors.entries]}


def _matched_parents(events: ak.Array, jets: Jets, radius: float) -> Array:
    """The GenPart index of each chosen jet's Higgs boson, or -1. A b quark takes its nearest jet. (4, events)"""
    pdg_id, mother, eta, phi = (values(events, name) for name in GEN_PART)
    starts = offsets(events, GEN_PART[0])
    entry = np.repeat(np.arange(len(events)), np.diff(starts))
    row_of_entry = np.full(len(events), -1)
    row_of_entry[jets.entries] = np.arange(len(jets.entries))
    has_mother = (mother >= 0) & (mother < np.diff(starts)[entry])
    quarks = np.flatnonzero((np.abs(pdg_id) == _B_QUARK) & has_mother & (row_of_entry[entry] >= 0))
    quarks = quarks[pdg_id[starts[entry[quarks]] + mother[quarks]] == _HIGGS]
    rows = row_of_entry[entry[quarks]]
    nearby = jets.chosen[:, rows]
    distance = kinematics.delta_r(jets.eta[nearby], jets.phi[nearby], eta[quarks], phi[quarks])
    matched = distance.min(axis=0) < radius
    parents = np.full(jets.chosen.shape, -1)
    parents[distance.argmin(axis=0)[matched], rows[matched]] = mother[quarks[matched]]
    return parents
