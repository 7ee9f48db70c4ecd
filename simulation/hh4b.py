"""Stand-in samples for HH -> 4b: multijet events with a known tagging rule, and resonances of any mass.

These are toys with the right shapes, not the output of an event generator. Units are GeV.
"""

from dataclasses import dataclass, fields, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from ..core import kinematics
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.nanoaod import write_nanoaod
from .decays import decay, event_ids, resonance

TAGGER, WORKING_POINT = "btagDeepFlavB", 0.3
HIGGS_MASS, B_MASS = 125.0, 4.8
_EXTRA_JETS = 3
_GOOD_PT, _GOOD_ETA, _JET_RADIUS = 40, 2.5, 0.4


@dataclass(frozen=True)
class _Jets:
    """Arrays of shape (events, slots), hardest first. An empty slot has a pT of 0."""

    pt: Array
    eta: Array
    phi: Array
    mass: Array
    parent: Array
    """0 or 1 for the two dijet systems, and -1 for radiation."""

    def __getitem__(self, index: Any) -> "_Jets":
        return _Jets(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def good(self) -> Array:
        return np.asarray((self.pt > _GOOD_PT) & (np.abs(self.eta) < _GOOD_ETA))


def tag_odds(pt: Array, eta: Array, phi: Array, jets: Array, *, interactions: bool = False) -> Array:
    """The true ratio of 4b to 2b events, given the (events, 4) hardest good jets and the number of good jets.

    4b events are softer and more central, and have closer and more jets. The rule depends only on the default inputs
    of the reweighting, so the same one holds in every region. With `interactions`, the effect of each input also
    depends on another.
    """
    pairs = combinations(range(4), 2)
    closest = np.min([kinematics.delta_r(eta[:, i], phi[:, i], eta[:, j], phi[:, j]) for i, j in pairs], axis=0)
    second, fourth = np.log(pt[:, 1] / 110), np.log(pt[:, 3] / 55)
    mean_eta = np.abs(eta).mean(axis=1)
    mixed = 0.8 * second * (mean_eta - 0.9) + 0.5 * fourth * (jets - 4) + 0.6 * fourth * (closest - 1.1)
    return np.asarray(
        np.exp(
            (mixed if interactions else 0)
            - 1.35
            - 0.9 * second
            - 0.25 * second**2
            + 0.3 * fourth
            - 0.3 * mean_eta**2
            + 0.5 * np.exp(-(closest - _JET_RADIUS) / 0.6)
            + 0.15 * (jets - 4)
        )
    )


def multijet(events: int, *, seed: int = 0, interactions: bool = False) -> dict[str, Any]:
    """Branches of events that all have four good jets. `Truth_tagOdds` is each one's true 4b/2b ratio.

    Tags fall on the four hardest good jets: on two, three or all of them, with odds of 1 : 0.2 : `tag_odds`.
    """
    rng = np.random.default_rng([seed, 0])
    parts: list[_Jets] = []
    while not parts or sum(len(part.pt) for part in parts) < events:
        parts.append(_four_good_jets(min(4 * events + 100, 50_000), rng))
    jets = _Jets(*(np.concatenate([getattr(part, field.name) for part in parts])[:events] for field in fields(_Jets)))

    hardest = np.arange(events)[:, None], np.argsort(~jets.good, axis=1, kind="stable")[:, :4]
    odds = tag_odds(
        jets.pt[hardest], jets.eta[hardest], jets.phi[hardest], jets.good.sum(axis=1), interactions=interactions
    )
    draw = rng.uniform(0, 1.2 + odds)
    tags = 2 + (draw > 1) + (draw > 1.2)
    tagged = np.zeros(jets.pt.shape, bool)
    tagged[hardest] = rng.permuted(np.arange(4) < tags[:, None], axis=1)
    return _branches(jets, tagged, rng) | {"Truth_tagOdds": odds.astype(np.float32)}


def signal(events: int, *, mass: float, seed: int = 0) -> dict[str, Any]:
    """Branches of a narrow scalar that decays to HH -> 4b, before any cut, with `GenPart` and `Jet_truthHiggs`."""
    if not mass > 2 * HIGGS_MASS:
        raise InputError(f"A resonance of {mass:g} GeV cannot decay to two Higgs bosons: it needs more than 250 GeV.")
    rng = np.random.default_rng([seed, round(1000 * mass)])
    radiation = _radiation(events, rng)
    scalar = _recoiling(np.full(events, float(mass)), radiation, rng)
    one, other = decay(scalar, HIGGS_MASS, HIGGS_MASS, rng)
    bosons = np.where(kinematics.pt(one) > kinematics.pt(other), [one, other], [other, one])
    quarks = [quark for boson in bosons for quark in decay(boson, B_MASS, B_MASS, rng)]
    # Neutrinos and wide-angle radiation carry off part of a b jet, which spreads signal into the VR and the CR.
    visible = [quark * (1 - 0.6 * rng.random(events) ** 4) for quark in quarks]
    jets = _reconstructed(visible, radiation, rng)
    jets = replace(jets, mass=np.minimum(jets.mass, 15))  # or the candidates of a boosted Higgs boson outweigh it
    tagged = rng.random(jets.pt.shape) < np.where(jets.parent >= 0, 0.8, 0.02)

    particles = np.stack([*bosons, *quarks], axis=2)
    generated = {
        **{name: getattr(kinematics, name)(particles).astype(np.float32) for name in ("pt", "eta", "phi", "mass")},
        "pdgId": np.tile(np.array([25, 25, 5, -5, 5, -5], np.int32), (events, 1)),
        "genPartIdxMother": np.tile(np.array([-1, -1, 0, 0, 1, 1], np.int16), (events, 1)),
    }
    return (
        _branches(jets, tagged, rng, truthHiggs=jets.parent)
        | {f"GenPart_{name}": ak.from_regular(values) for name, values in generated.items()}
        | {"genWeight": np.ones(events, np.float32), "Truth_mX": np.full(events, mass, np.float32)}
    )


def write_multijet(path: Path, events: int, *, seed: int = 0) -> None:
    """Write a NanoAOD file of simulated multijet events, to stand in for data."""
    write_nanoaod(path, multijet(events, seed=seed))


def write_signal(path: Path, events: int, *, mass: float, seed: int = 0) -> None:
    """Write a NanoAOD file of a simulated resonance that decays to HH -> 4b. `mass` is in GeV."""
    runs = {"genEventCount": events, "genEventSumw": float(events), "genEventSumw2": float(events)}
    write_nanoaod(path, signal(events, mass=mass, seed=seed), runs=runs)


def _four_good_jets(attempts: int, rng: np.random.Generator) -> _Jets:
    """Two dijet systems, from a falling spectrum. Their masses spread around the regions, to fill those cheaply."""
    masses = 25 + rng.gamma(6, 15, (2, attempts))
    total = (
        masses.sum(axis=0) + 10 + 450 * (rng.uniform(1e-3, 1, attempts) ** -0.25 - 1) + rng.exponential(50, attempts)
    )
    radiation = _radiation(attempts, rng)
    systems = decay(_recoiling(total, radiation, rng), masses[0], masses[1], rng, np.tanh(rng.normal(0, 0.5, attempts)))
    jets = _reconstructed([parton for system in systems for parton in decay(system, 0, 0, rng)], radiation, rng)
    return jets[jets.good.sum(axis=1) >= 4]


def _radiation(events: int, rng: np.random.Generator) -> Array:
    """Four-vectors of further jets, (4, slots, events). Empty slots are zero."""
    shape = _EXTRA_JETS, events
    present = rng.random(shape) < 0.2
    pt, eta, phi = (draw[present] for draw in (rng.random(shape), rng.random(shape), rng.random(shape)))
    radiation = np.zeros((4, *shape))
    radiation[:, present] = kinematics.four_vector(25 - 35 * np.log1p(-pt), 7 * (eta - 0.5), 2 * np.pi * phi, 0)
    return radiation


def _recoiling(mass: Array, radiation: Array, rng: np.random.Generator) -> Array:
    """A system that balances the radiation, up to what is too soft to make a jet."""
    px, py = rng.normal(0, 15, (2, len(mass))) - radiation[:2].sum(axis=1)
    system = resonance(mass, np.hypot(px, py), rng.normal(0, 0.7, len(mass)), rng)
    system[0], system[1] = px, py
    return system


def _reconstructed(partons: list[Array], radiation: Array, rng: np.random.Generator) -> _Jets:
    """Smeared jets. Of two that overlap, the first takes the momentum of the second."""
    p4 = np.concatenate([np.stack(partons, axis=1), radiation], axis=1)
    pt, eta, phi = kinematics.pt(p4), kinematics.eta(p4).astype(np.float32), kinematics.phi(p4).astype(np.float32)
    for i, j in combinations(range(len(pt)), 2):
        overlap = np.flatnonzero((kinematics.delta_r(eta[i], phi[i], eta[j], phi[j]) < _JET_RADIUS) & (pt[i] > 0))
        pt[i, overlap] += pt[j, overlap]
        pt[j, overlap] = 0
    width = np.sqrt(0.04**2 + 0.8**2 / np.maximum(pt, 10))
    pt = (pt * np.exp(width * rng.standard_normal(pt.shape, np.float32))).astype(np.float32)
    pt[(pt < 25) | (np.abs(eta) > 4.7)] = 0
    mass = pt * (0.08 + 0.1 * rng.random(pt.shape, np.float32))
    parent = np.broadcast_to(np.array([0, 0, 1, 1] + [-1] * _EXTRA_JETS, np.int8)[:, None], pt.shape)
    return _Jets(pt.T, eta.T, phi.T, mass.T, parent.T)[np.arange(pt.shape[1])[:, None], np.argsort(-pt.T, axis=1)]


def _branches(jets: _Jets, tagged: Array, rng: np.random.Generator, **more: Array) -> dict[str, Any]:
    draw = rng.random(tagged.shape, np.float32) ** 3
    score = np.where(tagged, 1 - (0.99 - WORKING_POINT) * draw, (WORKING_POINT - 0.01) * draw)
    columns = {"pt": jets.pt, "eta": jets.eta, "phi": jets.phi, "mass": jets.mass, TAGGER: score, **more}
    present = jets.pt > 0
    counts = present.sum(axis=1)
    return event_ids(len(counts), rng) | {
        f"Jet_{name}": ak.unflatten(x[present], counts) for name, x in columns.items()
    }
