"""Generated candidates to reconstructed events, and those to NanoAOD branches."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import awkward as ak
import numpy as np

from ...core import ecal, kinematics
from ...core.arrays import Array, Columns
from ...core.ecal import SEED, SIZE, Images
from ...core.nanoaod import write_nanoaod
from ..decays import decay
from .calorimeter import TUNED, Shower, detect
from .reconstruction import reconstruct
from .tracker import ELECTRON, HADRON, PHOTON, Particles

MIN_R9, MIN_PT = 0.5, 15.0
VERTICES_PER_INTERACTION = 0.75
_NEIGHBOUR_PT, _NEIGHBOUR_ANGLE, _CHARGED_SHARE = 1.2, 0.1, 0.6
"""The particles beside a meson in a jet: their mean pT in GeV, their spread in eta and phi, and the charged share."""


@dataclass(frozen=True)
class Generated:
    """Candidates before the detector, event after event. All arrays are (candidates,)."""

    pt: Array
    eta: Array
    phi: Array
    mass: Array
    """A candidate with a mass decays to two photons."""
    charge: Array | None = None
    """For electrons."""
    neighbours: Array | None = None
    """The number of particles of a jet beside each."""


@dataclass(frozen=True)
class Events:
    """Events that all have the same number of candidates."""

    images: Images
    photons: Columns
    """One value per candidate, by branch name without `Photon_`, and the truth that is not written."""
    scalars: Columns
    """One value per event, by branch name."""

    def __len__(self) -> int:
        return len(self.scalars["Pileup_nTrueInt"])

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        tables = zip(*((part.images.columns(), part.photons, part.scalars) for part in parts), strict=True)
        images, photons, scalars = (
            {k: np.concatenate([one[k] for one in table]) for k in table[0]} for table in tables
        )
        return cls(Images.from_columns(images), photons, scalars)

    def take(self, events: Array) -> Self:
        """Those events, with their candidates in order of falling pT."""
        order = np.argsort(-self.photons["pt"].reshape(len(self), -1)[events], axis=1)
        candidates = (events[:, None] * order.shape[1] + order).ravel()
        photons = {name: values[candidates] for name, values in self.photons.items()}
        return type(self)(self.images.take(candidates), photons, {k: v[events] for k, v in self.scalars.items()})

    def reconstructed(self) -> Array:
        """Whether all of an event's candidates are good enough to be photons."""
        good = (self.photons["r9"] > MIN_R9) & (self.photons["pt"] > MIN_PT)
        return np.asarray(good.reshape(len(self), -1).all(axis=1))


def simulate(
    generated: Generated,
    pileup: Array,
    noise: Array,
    rng: np.random.Generator,
    shower: Shower = TUNED,
    *,
    selective_readout: bool = False,
) -> Events:
    """`pileup` and `noise` have one value per event."""
    count, each = len(generated.pt), len(generated.pt) // len(pileup)
    charge = np.zeros(count, int) if generated.charge is None else generated.charge
    particles, separation = _decay(generated, charge, rng)
    jet = _neighbours(generated, rng)
    conditions = np.repeat(pileup, each), np.repeat(noise, each)
    images = detect(Particles.join(particles, jet), *conditions, rng, shower, selective_readout=selective_readout)

    photons = reconstruct(images)
    charged = np.abs(jet.kind) == HADRON
    distance = kinematics.delta_r(jet.eta, jet.phi, generated.eta[jet.candidate], generated.phi[jet.candidate])
    isolation, behind = (np.bincount(jet.candidate, jet.pt * charged * (distance < cone), count) for cone in (0.3, 0.1))
    photons |= dict.fromkeys(("pfChargedIso", "pfChargedIsoWorstVtx", "trkSumPtHollowConeDR03"), isolation)
    photons |= dict.fromkeys(("hoe", "hoe_Tower"), 0.5 * behind / photons["pt"])
    photons |= {"mvaID": np.ones(count), "genMass": generated.mass, "genPt": generated.pt}
    photons |= {"genEta": generated.eta, "genPhi": generated.phi, "genSeparation": separation, "genCharge": charge}
    scalars = {"Pileup_nTrueInt": pileup, "PV_npvs": rng.poisson(VERTICES_PER_INTERACTION * pileup)}
    return Events(images, {name: values.astype(np.float32) for name, values in photons.items()}, scalars)


def _decay(generated: Generated, charge: Array, rng: np.random.Generator) -> tuple[Particles, Array]:
    """The stable particles, and for each candidate the Delta R between its two photons."""
    g = generated
    # Below 0.1 MeV the two photons are within a thousandth of a crystal, and rounding would spoil the boost.
    parents, single = np.flatnonzero(g.mass > 0), np.flatnonzero(g.mass == 0)
    parent = kinematics.four_vector(g.pt[parents], g.eta[parents], g.phi[parents], np.maximum(g.mass[parents], 1e-4))
    first, second = (
        Particles(parents, np.full(len(parents), PHOTON), kinematics.pt(p), kinematics.eta(p), kinematics.phi(p))
        for p in decay(parent, 0.0, 0.0, rng)
    )
    separation = np.zeros(len(g.pt))
    separation[parents] = kinematics.delta_r(first.eta, first.phi, second.eta, second.phi)
    stable = Particles(single, ELECTRON * charge[single], g.pt[single], g.eta[single], g.phi[single])
    return Particles.join(first, second, stable), separation


def _neighbours(generated: Generated, rng: np.random.Generator) -> Particles:
    owner = np.repeat(np.arange(len(generated.pt)), 0 if generated.neighbours is None else generated.neighbours)
    count = len(owner)
    kind = np.where(rng.random(count) < _CHARGED_SHARE, HADRON * rng.choice([-1, 1], count), PHOTON)
    eta, phi = np.stack([generated.eta[owner], generated.phi[owner]]) + rng.normal(0, _NEIGHBOUR_ANGLE, (2, count))
    return Particles(owner, kind, 0.2 + rng.exponential(_NEIGHBOUR_PT, count), eta, phi)


def write(path: Path, events: Events, ids: Columns, *, data: bool) -> None:
    """`ids` are the run, block and event numbers. Data have no truth, weights or `Runs` tree."""
    count, images = len(events), events.images
    each = len(images) // count
    photons = {name: values for name, values in events.photons.items() if not name.startswith("gen")}
    if not data:
        photons |= {name: events.photons[name] for name in ("genMass", "genPt")}
    charge, position = events.photons["genCharge"].astype(np.int32), np.tile(np.arange(each, dtype=np.int16), count)
    photons |= {
        "seediEtaOriX": images.ieta,
        "seediPhiOriY": images.iphi,
        "pixelSeed": charge != 0,
        "electronVeto": charge == 0,
        "electronIdx": np.where(charge != 0, position, np.int16(-1)),
    }
    objects = {f"Photon_{name}": values for name, values in photons.items()}
    if charge.any():
        objects |= {
            "Electron_pt": photons["pt"],
            "Electron_eta": events.photons["genEta"],
            "Electron_phi": events.photons["genPhi"],
            "Electron_mass": np.zeros(len(images), np.float32),
            "Electron_charge": charge,
            "Electron_photonIdx": position,
            "Electron_cutBased": np.where(photons["sieie"] < 0.0095, 4, 2).astype(np.uint8),
        }
    owner, (row, column) = images.owners(), np.divmod(images.cells.astype(np.int64), SIZE)
    hits = {
        "EcalRecHit_ieta": ecal.ieta_of(ecal.row_of(images.ieta)[owner] + row - SEED).astype(np.int16),
        "EcalRecHit_iphi": ((images.iphi[owner] - 1 + column - SEED) % ecal.COLUMNS + 1).astype(np.int16),
        "EcalRecHit_energy": images.energies,
    }
    branches: dict[str, Any] = {
        **ids,
        **dict.fromkeys(("PV_npvs", "PV_npvsGood"), np.minimum(events.scalars["PV_npvs"], 255).astype(np.uint8)),
        **dict.fromkeys(("PV_x", "PV_y", "PV_z"), np.zeros(count, np.float32)),
        **{name: ak.unflatten(values, np.full(count, each)) for name, values in objects.items()},
        **{name: ak.unflatten(values, np.diff(images.offsets[::each])) for name, values in hits.items()},
    }
    if not data:
        branches["genWeight"] = np.ones(count, np.float32)
        branches["Pileup_nTrueInt"] = events.scalars["Pileup_nTrueInt"].astype(np.float32)
    write_nanoaod(Path(path), branches, runs=None if data else {"genEventSumw": float(count), "genEventCount": count})
