"""The particles of large jets, from NanoAOD v15 or PFNano."""

from collections.abc import Collection
from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.errors import InputError
from ...core.settings import Settings
from ..columns import branch, offsets, values

CHARGED_IDS = (11, 13, 211)


@dataclass(frozen=True)
class Constituents:
    """Jet i owns rows `offsets[i] : offsets[i + 1]`. `pt` is in GeV, with the pileup weight applied."""

    offsets: Array
    pt: Array
    eta: Array
    phi: Array


class ConstituentBranches(Settings):
    """A table of particles, and a table that links them to large jets."""

    particles: str
    """The collection's name, as in `PFCand_pt`."""
    jet_index: str
    particle_index: str | None = None
    """Left out where the table of links holds the particles' momenta itself."""
    pileup_weight: str | None = None
    """For files whose particles' pT does not carry it yet."""

    @property
    def _links(self) -> list[str]:
        return [name for name in (self.jet_index, self.particle_index, self.pileup_weight) if name]

    @property
    def for_momenta(self) -> list[str]:
        return [*self._links, *(f"{self.particles}_{name}" for name in ("pt", "eta", "phi"))]

    @property
    def for_tracks(self) -> list[str]:
        return [*self._links, f"{self.particles}_pdgId"]

    def momenta(self, events: ak.Array, entries: Array, jets: Array) -> Constituents:
        """The constituents of large jet number `jets[i]` of event `entries[i]`."""
        bounds, rows = self._rows(events, entries, jets, "pt")
        pt, eta, phi = (values(events, f"{self.particles}_{name}")[rows] for name in ("pt", "eta", "phi"))
        return Constituents(bounds, pt * self._weights(events, rows), eta, phi)

    def track_count(self, events: ak.Array, entries: Array, jets: Array) -> Array:
        bounds, rows = self._rows(events, entries, jets, "pdgId")
        charged = np.isin(np.abs(values(events, f"{self.particles}_pdgId")[rows]), CHARGED_IDS)
        so_far = np.concatenate([[0], np.cumsum(charged & (self._weights(events, rows) > 0))])
        return np.diff(so_far[bounds])

    def _weights(self, events: ak.Array, rows: Array) -> Array:
        return values(events, self.pileup_weight)[rows] if self.pileup_weight else np.ones(len(rows), np.float32)

    def _rows(self, events: ak.Array, entries: Array, jets: Array, field: str) -> tuple[Array, Array]:
        if self.particle_index:
            particles = values(events, self.particle_index)
        else:
            particles = ak.to_numpy(ak.flatten(ak.local_index(branch(events, self.jet_index))))
        bounds, rows, dangling = _linked_rows(
            entries.astype(np.int64),
            jets.astype(np.int64),
            offsets(events, self.jet_index),
            values(events, self.jet_index).astype(np.int32),
            particles.astype(np.int32),
            offsets(events, f"{self.particles}_{field}"),
        )
        if dangling:
            raise InputError(
                f"{self.particle_index} points past the end of {self.particles} {dangling} times. Particles were "
                "probably removed from these files without renumbering the links. Use files with both tables whole."
            )
        return bounds, rows


_PFNANO = {"particles": "PFCands", "jet_index": "FatJetPFCands_jetIdx", "particle_index": "FatJetPFCands_pFCandsIdx"}
_OWN_MOMENTA = {"particles": "FatJetPFCands", "jet_index": "FatJetPFCands_jetIdx"}
KNOWN_LAYOUTS = (
    ConstituentBranches(particles="PFCand", jet_index="FatJetPFCand_jetIdx", particle_index="FatJetPFCand_pfCandIdx"),
    ConstituentBranches(**_PFNANO, pileup_weight="PFCands_puppiWeight"),
    ConstituentBranches(**_PFNANO),
    ConstituentBranches(**_OWN_MOMENTA, pileup_weight="FatJetPFCands_puppiWeight"),
    ConstituentBranches(**_OWN_MOMENTA),
)


def constituents_in(branches: Collection[str]) -> ConstituentBranches | None:
    return next((layout for layout in KNOWN_LAYOUTS if all(name in branches for name in layout.for_momenta)), None)


@kernel
def _linked_rows(
    entries: Array, jets: Array, link_offsets: Array, link_jet: Array, link_particle: Array, particle_offsets: Array
) -> tuple[Array, Array, int]:
    """Offsets by jet, the rows of its particles in the flat table, and the number of links that lead nowhere."""
    most = 0
    for event in entries:
        most += link_offsets[event + 1] - link_offsets[event]
    bounds, rows = np.empty(len(entries) + 1, np.int64), np.empty(most, np.int64)
    bounds[0] = found = dangling = 0
    for i in range(len(entries)):
        event = entries[i]
        for link in range(link_offsets[event], link_offsets[event + 1]):
            if link_jet[link] == jets[i] and link_particle[link] >= 0:
                row = particle_offsets[event] + link_particle[link]
                if row < particle_offsets[event + 1]:
                    rows[found] = row
                    found += 1
                else:
                    dangling += 1
        bounds[i + 1] = found
    return bounds, rows[:found], dangling
