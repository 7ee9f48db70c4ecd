"""The three ways to make two Higgs candidates of four jets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core import kinematics
from ...core.arrays import Array
from ...core.compiled import kernel
from .jets import Jets

PAIRINGS = np.array([[0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2]])
"""For each pairing, the two chosen jets of one candidate and then those of the other."""
_ORDERS = np.stack([PAIRINGS, np.roll(PAIRINGS, 2, axis=1)], axis=1).astype(np.uint8)
"""(3, 2, 4): each pairing as it is, and with its candidates swapped."""


@dataclass(frozen=True)
class HiggsCandidates:
    """The Higgs candidates of one pairing per event. Arrays of shape (2, events) hold H1 and H2."""

    jets: Jets
    members: Array
    """(4, events): the two jets of the harder candidate, H1, and then those of H2."""

    def __getitem__(self, rows: Array) -> "HiggsCandidates":
        return HiggsCandidates(self.jets, self.members[:, rows])

    @cached_property
    def p4(self) -> Array:
        """(4, 2, events)"""
        p4 = self.jets.p4.take(self.members[::2], axis=0) + self.jets.p4.take(self.members[1::2], axis=0)
        return np.moveaxis(p4, -1, 0)

    @cached_property
    def mass(self) -> Array:
        """Never zero, so that it can divide."""
        return _masses(self.members, self.jets.p4)

    @property
    def separation(self) -> Array:
        """The difference in eta between the two candidates."""
        first, second = _slopes(self.members, self.jets.p4)
        return np.asarray(np.abs(np.arcsinh(first) - np.arcsinh(second)))

    @property
    def delta_eta(self) -> Array:
        """Between the jets of each candidate, like `delta_phi` and `delta_r`."""
        eta = self.jets.eta[self.members].astype(np.float64)
        return np.asarray(np.abs(eta[::2] - eta[1::2]))

    @property
    def delta_phi(self) -> Array:
        phi = self.jets.phi[self.members].astype(np.float64)
        return kinematics.delta_phi(phi[::2], phi[1::2])

    @property
    def delta_r(self) -> Array:
        return np.asarray(np.sqrt(self.delta_eta**2 + self.delta_phi**2))

    def m_hh(self, higgs_mass: float | None) -> Array:
        """The mass of both, after each has been scaled to `higgs_mass`, if that is given."""
        return kinematics.mass((self.p4 if higgs_mass is None else self.p4 * higgs_mass / self.mass).sum(axis=1))


@dataclass(frozen=True)
class Pairings:
    """All three pairings of each event."""

    jets: Jets

    @cached_property
    def options(self) -> Sequence[HiggsCandidates]:
        return [self.take(np.full(len(self.jets.entries), choice)) for choice in range(len(PAIRINGS))]

    def take(self, choice: Array) -> HiggsCandidates:
        """The candidates of one pairing for each event."""
        return HiggsCandidates(self.jets, _members(self.jets.chosen.T, self.jets.p4, choice).T)

    def smallest_delta_r(self) -> Array:
        """For each event, the pairing whose harder candidate has the closest jets."""
        return _smallest_delta_r(self.jets.chosen.T, self.jets.p4, self.jets.eta, self.jets.phi)

    def features(self, names: Sequence[str]) -> Array:
        """(events, 3, names), float32"""
        features = np.empty((len(self.jets.entries), len(self.options), len(names)), np.float32)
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


@kernel
def _is_swapped(chosen: Array, p4: Array, event: int, pairing: int) -> int:
    """1 if the second candidate is the harder. It serves as an index, since an `if` is often mispredicted."""
    a, b = chosen[event, _ORDERS[pairing, 0, 0]], chosen[event, _ORDERS[pairing, 0, 1]]
    c, d = chosen[event, _ORDERS[pairing, 0, 2]], chosen[event, _ORDERS[pairing, 0, 3]]
    first = (p4[a, 0] + p4[b, 0]) ** 2 + (p4[a, 1] + p4[b, 1]) ** 2
    second = (p4[c, 0] + p4[d, 0]) ** 2 + (p4[c, 1] + p4[d, 1]) ** 2
    return int(first < second)


@kernel
def _members(chosen: Array, p4: Array, choice: Array) -> Array:
    members = np.empty_like(chosen)
    for event in range(len(chosen)):
        pairing = choice[event]
        swapped = _is_swapped(chosen, p4, event, pairing)
        for slot in range(4):
            members[event, slot] = chosen[event, _ORDERS[pairing, swapped, slot]]
    return members


@kernel
def _smallest_delta_r(chosen: Array, p4: Array, eta: Array, phi: Array) -> Array:
    choice = np.empty(len(chosen), np.int64)
    for event in range(len(chosen)):
        best, least = 0, np.inf
        for pairing in range(3):
            swapped = _is_swapped(chosen, p4, event, pairing)
            a, b = chosen[event, _ORDERS[pairing, swapped, 0]], chosen[event, _ORDERS[pairing, swapped, 1]]
            around = np.float64(phi[a]) - np.float64(phi[b])
            around -= 2 * np.pi * np.rint(around / (2 * np.pi))
            squared = (np.float64(eta[a]) - np.float64(eta[b])) ** 2 + around**2
            best += (pairing - best) * (squared < least)  # `best = pairing` if it is closer, without an `if`.
            least = min(squared, least)
        choice[event] = best
    return choice


@kernel
def _masses(members: Array, p4: Array) -> Array:
    masses = np.empty((2, members.shape[1]))
    for event in range(members.shape[1]):
        for higgs in range(2):
            a, b = members[2 * higgs, event], members[2 * higgs + 1, event]
            x, y, z, energy = p4[a, 0] + p4[b, 0], p4[a, 1] + p4[b, 1], p4[a, 2] + p4[b, 2], p4[a, 3] + p4[b, 3]
            masses[higgs, event] = np.sqrt(max(energy**2 - x**2 - y**2 - z**2, 1e-6))
    return masses


@kernel
def _slopes(members: Array, p4: Array) -> Array:
    """Each candidate's pz over its pT."""
    slopes = np.empty((2, members.shape[1]))
    for event in range(members.shape[1]):
        for higgs in range(2):
            a, b = members[2 * higgs, event], members[2 * higgs + 1, event]
            pt = np.sqrt((p4[a, 0] + p4[b, 0]) ** 2 + (p4[a, 1] + p4[b, 1]) ** 2)
            slopes[higgs, event] = (p4[a, 2] + p4[b, 2]) / max(pt, 1e-9)
    return slopes
