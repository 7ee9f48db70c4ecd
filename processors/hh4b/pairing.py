"""The three ways to make two Higgs candidates of four jets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core import kinematics
from ...core.arrays import Array
from .jets import Jets

PAIRINGS = np.array([[0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2]])
"""For each pairing, the two chosen jets of one candidate and then those of the other."""


@dataclass(frozen=True)
class Candidates:
    """The Higgs candidates of one pairing an event. Arrays of shape (2, events) hold H1 and H2."""

    jets: Jets
    members: Array
    """(4, events): the two jets of the harder candidate, H1, and then those of H2."""

    def __getitem__(self, rows: Array) -> "Candidates":
        return Candidates(self.jets, self.members[:, rows])

    @cached_property
    def p4(self) -> Array:
        """(4, 2, events)"""
        return np.asarray(self.jets.p4.take(self.members[::2], axis=1) + self.jets.p4.take(self.members[1::2], axis=1))

    @cached_property
    def mass(self) -> Array:
        """Never zero, so that it can divide."""
        return np.asarray(np.maximum(kinematics.mass(self.p4), 1e-3))

    @property
    def delta_eta(self) -> Array:
        """Between the jets of each candidate, like `delta_phi` and `delta_r`."""
        return np.asarray(np.abs(self.jets.eta[self.members[::2]] - self.jets.eta[self.members[1::2]]))

    @property
    def delta_phi(self) -> Array:
        return kinematics.delta_phi(self.jets.phi[self.members[::2]], self.jets.phi[self.members[1::2]])

    @property
    def delta_r(self) -> Array:
        return np.asarray(np.sqrt(self.delta_eta**2 + self.delta_phi**2))

    def m_hh(self, higgs_mass: float | None) -> Array:
        """The mass of both, after each has been scaled to `higgs_mass`, if that is given."""
        return kinematics.mass((self.p4 if higgs_mass is None else self.p4 * higgs_mass / self.mass).sum(axis=1))


@dataclass(frozen=True)
class Pairings:
    """All three pairings of each event."""

    options: Sequence[Candidates]

    @classmethod
    def of(cls, jets: Jets) -> "Pairings":
        px, py = jets.p4[0][jets.chosen], jets.p4[1][jets.chosen]
        options = []
        for a, b, c, d in PAIRINGS:
            first_is_harder = (px[a] + px[b]) ** 2 + (py[a] + py[b]) ** 2 >= (px[c] + px[d]) ** 2 + (py[c] + py[d]) ** 2
            members = np.where(first_is_harder, jets.chosen[[a, b, c, d]], jets.chosen[[c, d, a, b]])
            options.append(Candidates(jets, members))
        return cls(options)

    def smallest_delta_r(self) -> Array:
        """For each event, the pairing whose harder candidate has the closest jets."""
        return np.asarray(np.argmin([option.delta_r[0] for option in self.options], axis=0))

    def features(self, names: Sequence[str]) -> Array:
        """(events, 3, names), float32"""
        features = np.empty((self.options[0].members.shape[1], len(self.options), len(names)), np.float32)
        for k, option in enumerate(self.options):
            pairs = {
                "delta_eta": option.delta_eta,
                "delta_phi": option.delta_phi,
                "delta_r": option.delta_r,
                "pt": kinematics.pt(option.p4),
                "m": option.mass,
            }
            named = {f"{name}_h{h + 1}": pair[h] for name, pair in pairs.items() for h in range(2)}
            named["m_4j"] = option.m_hh(None)
            features[:, k] = np.stack([named[name] for name in names], axis=1)
        return features

    def take(self, choice: Array) -> Candidates:
        first, second, third = (option.members for option in self.options)
        return Candidates(self.options[0].jets, np.where(choice == 0, first, np.where(choice == 1, second, third)))
