"""Multijet and Y -> XH events as NanoAOD v15 branches, for `core.nanoaod.write_nanoaod`. Units are GeV."""

import itertools
from dataclasses import replace
from typing import Any, Literal

import awkward as ak
import numpy as np

from ...core import kinematics
from ...core.arrays import Array, Columns
from ...core.errors import InputError
from ..decays import decay, event_ids, resonance
from .jets import RADIUS, Z_CUT, Seeds, decay_prongs, develop, parton_jets, with_b_decays
from .shower import GLUON, QUARK, X, Y, Z

TAG_THRESHOLD = 2.44
"""The D_Xbb at which `tag_odds` holds, and at which 60 % of Higgs jets are tagged."""
HIGGS_MASS, W_MASS = 125.0, 80.4
SMALL_RADIUS = 0.4
LEAST_LARGE_PT, LEAST_SMALL_PT = 170.0, 30.0
PT_RESOLUTION, MASS_RESOLUTION = 0.05, 0.07

Branches = dict[str, Any]


def tag_odds(pt: Array, tracks: Array, softer_share: Array) -> Array:
    """The true tagged/untagged ratio of multijet Higgs candidates. It has no dependence of its own on mass.

    `softer_share` is the softer subjet's part of the two subjets' pT.
    """
    return np.asarray(0.35 * (pt / 700) ** -1.5 * np.exp(-0.06 * (tracks - 25) + 2.5 * (softer_share - 0.25)))


def multijet(events: int, *, least_mass: float = 1300, seed: int = 0) -> Branches:
    """Dijet events above `least_mass`, to stand in for data. As after a filter, all jets are heavier than 50 GeV."""
    rng = np.random.default_rng([seed, 0])
    pair_mass = least_mass * rng.uniform(1e-3, 1, events) ** -0.22
    half_gap = np.minimum(np.arccosh(1.3 * pair_mass / least_mass), 1.5) * rng.uniform(-1, 1, events)
    boost, azimuth = rng.normal(0, 0.3, events), rng.uniform(-np.pi, np.pi, events)
    jets = []
    for side in (1, -1):
        pt = pair_mass / (2 * np.cosh(half_gap)) * rng.lognormal(0, PT_RESOLUTION, events)
        mass = 50 * (0.38 * pt / 50) ** rng.beta(1.1, 1.4, events)
        phi = azimuth + (side < 0) * rng.normal(np.pi, 0.1, events)
        jets.append(
            parton_jets(pt, boost + side * half_gap, phi, mass, rng.choice([QUARK, GLUON], events, p=[0.35, 0.65]), rng)
        )
    candidate, other = (develop(jet, rng) for jet in jets)
    # The first jet is made the Higgs candidate, so that the rule holds for candidates exactly.
    d_xbb = _multijet_discriminant(candidate, rng)
    candidate |= _scores(d_xbb, rng)
    other |= _scores(d_xbb - 0.05 - rng.exponential(1.5, events), rng)
    partons = [
        (jet.pt * prong[:, Z], jet.eta + prong[:, X], jet.phi + prong[:, Y])
        for jet in jets
        for prong in (jet.prongs[:, 0], jet.prongs[:, 1])
    ]
    return _branches(candidate, other, partons, rng)


def signal(
    events: int, *, m_y: float, m_x: float, prongs: Literal[2, 3, 4] = 2, heavy_flavour: bool = False, seed: int = 0
) -> Branches:
    """A narrow Y -> XH with H -> bb. X decays to qq, to qW or to WW, and each W to qq. All decays are isotropic.

    `events` are generated, and those with two large jets returned. X is resolved where its quarks lie far apart.
    With `heavy_flavour`, its two prongs are b quarks.
    """
    if m_y <= m_x + HIGGS_MASS or m_x <= (prongs - 2) * W_MASS or (heavy_flavour and prongs > 2):
        raise InputError(f"Y({m_y:g}) cannot decay to H and such an X({m_x:g}) with {prongs} prongs.")
    rng = np.random.default_rng([seed, prongs, round(m_y), round(m_x)])
    parent = resonance(np.full(events, float(m_y)), np.zeros(events), rng.normal(0, 0.3, events), rng)
    x, higgs = decay(parent, m_x, HIGGS_MASS, rng)
    x_quarks = [*decay(x, 0, 0, rng)]
    if prongs == 3:
        w, quark = decay(x, W_MASS, 0, rng)
        x_quarks = [*decay(w, 0, 0, rng), quark]
    if prongs == 4:
        x_quarks = [quark for w in decay(x, W_MASS, W_MASS, rng) for quark in decay(w, 0, 0, rng)]
    if heavy_flavour:  # Neutrinos carry off some of the momentum.
        x_quarks = [quark * (1 - 0.4 * rng.random(events) ** 4) for quark in x_quarks]
    b_quarks = [*decay(higgs, 0, 0, rng)]
    higgs_seeds, x_seeds = _large_jets(b_quarks, rng), _large_jets(x_quarks, rng)
    if heavy_flavour:
        x_seeds = with_b_decays(x_seeds, rng)
    higgs_jet, x_jet = develop(higgs_seeds, rng), develop(x_seeds, rng)
    true_tag = TAG_THRESHOLD + np.log(0.6 / 0.4) + rng.logistic(size=events)
    higgs_jet |= _scores(np.where(higgs_seeds.colour == 0, true_tag, _multijet_discriminant(higgs_jet, rng)), rng)
    x_jet |= _scores(_multijet_discriminant(x_jet, rng) - 1.5, rng)

    partons = [_direction(quark) for quark in (*b_quarks, *x_quarks)]
    branches = _branches(higgs_jet, x_jet, partons, rng)
    branches |= {"genWeight": np.ones(events, np.float32), "Truth_xJetIdx": np.int16(x_seeds.pt <= higgs_seeds.pt)}
    kept = np.minimum(higgs_seeds.pt, x_seeds.pt) > LEAST_LARGE_PT
    return {name: values[kept] for name, values in branches.items()}


def _direction(p: Array) -> tuple[Array, Array, Array]:
    return kinematics.pt(p), kinematics.eta(p), kinematics.phi(p)


def _large_jets(quarks: list[Array], rng: np.random.Generator) -> Seeds:
    """The jet around the hardest quark. Where grooming would leave one prong, it is an ordinary quark jet."""
    momenta = np.stack(quarks, axis=2)
    pt, eta, phi = _direction(momenta)
    hardest = pt.argmax(axis=1, keepdims=True)
    inside = (
        kinematics.delta_r(eta, phi, np.take_along_axis(eta, hardest, 1), np.take_along_axis(phi, hardest, 1)) < RADIUS
    )
    jet = (momenta * inside).sum(axis=2)
    jet_pt, jet_eta, jet_phi = _direction(jet)
    share = pt * inside / (pt * inside).sum(axis=1, keepdims=True)
    prongs = decay_prongs(share, eta - jet_eta[:, None], _wrapped(phi - jet_phi[:, None]))
    lone, count = share.max(axis=1) > 1 - Z_CUT, len(pt)
    jet_pt = np.maximum(jet_pt * rng.lognormal(0, PT_RESOLUTION, count), 50)
    lone_mass = jet_pt * 0.01 * 15 ** rng.random(count)
    ordinary = parton_jets(jet_pt, jet_eta, jet_phi, lone_mass, np.full(count, QUARK), rng)
    return replace(
        ordinary,
        mass=np.where(lone, lone_mass, kinematics.mass(jet) * rng.lognormal(0, MASS_RESOLUTION, count)),
        colour=np.where(lone, QUARK, 0),
        prongs=np.where(lone[:, None, None], ordinary.prongs, prongs),
    )


def _wrapped(phi: Array) -> Array:
    return (phi + np.pi) % (2 * np.pi) - np.pi


def _multijet_discriminant(jets: Columns, rng: np.random.Generator) -> Array:
    subjet_pt = jets["SubJet_pt"]
    odds = tag_odds(jets["FatJet_pt"], jets["FatJet_chMultiplicity"], subjet_pt[:, 1] / subjet_pt.sum(axis=1))
    return np.asarray(TAG_THRESHOLD + np.log(odds) + rng.logistic(size=len(odds)))


def _scores(d_xbb: Array, rng: np.random.Generator) -> Columns:
    """Class scores that add up to one and give this D_Xbb."""
    top = rng.uniform(0, 0.3, len(d_xbb))
    scores = {"Xbb": np.exp(d_xbb) * (0.25 * top + 0.75 * (1 - top)), "QCD": 1 - top}
    scores |= {"TopbWqq": 0.6 * top, "TopbWq": 0.4 * top}
    return {f"FatJet_globalParT3_{name}": score / (1 + scores["Xbb"]) for name, score in scores.items()}


def _small_jets(partons: list[tuple[Array, Array, Array]], rng: np.random.Generator) -> Branches:
    """Partons (pt, eta, phi) and initial-state radiation, merged within the small radius."""
    count = len(partons[0][0])
    radiation = [
        (22 * (1 + rng.pareto(1.8, count)).clip(max=20), rng.uniform(-2.5, 2.5, count), rng.uniform(0, 7, count))
        for _ in range(3)
    ]
    pt, eta, phi = np.array([*partons, *radiation]).transpose(1, 0, 2).copy()
    mass_squared = (0.08 * pt) ** 2
    for a, b in itertools.combinations(range(len(pt)), 2):
        distance = kinematics.delta_r(eta[a], phi[a], eta[b], phi[b])
        taken = np.where((distance < SMALL_RADIUS) & (pt[a] > 0), pt[b], 0)
        pull = taken / np.maximum(pt[a] + taken, 1e-9)
        mass_squared[a] += pt[a] * taken * distance**2
        eta[a], phi[a] = eta[a] + pull * (eta[b] - eta[a]), phi[a] + pull * _wrapped(phi[b] - phi[a])
        pt[a], pt[b] = pt[a] + taken, pt[b] - taken
    pt *= rng.lognormal(0, PT_RESOLUTION, pt.shape)
    order = np.argsort(-pt.T, axis=1)
    columns = {"Jet_pt": pt, "Jet_eta": eta, "Jet_phi": phi, "Jet_mass": np.sqrt(mass_squared)}
    columns = {name: np.take_along_axis(values.T, order, axis=1) for name, values in columns.items()}
    return _jagged(columns, columns["Jet_pt"] > LEAST_SMALL_PT)


def _jagged(columns: Columns, present: Array) -> Branches:
    """(events, ...) columns as lists of the entries that are `present`, in NanoAOD's types."""
    counts = present.reshape(len(present), -1).sum(axis=1)
    branches = {}
    for name, values in columns.items():
        flat = np.broadcast_to(values, present.shape)[present]
        flat = _wrapped(flat) if name.endswith("_phi") else flat
        branches[name] = ak.unflatten(flat.astype(np.float32 if flat.dtype.kind == "f" else np.int16), counts)
    return branches


def _branches(
    first: Columns, second: Columns, partons: list[tuple[Array, Array, Array]], rng: np.random.Generator
) -> Branches:
    count, in_order = len(first["FatJet_pt"]), first["FatJet_pt"] >= second["FatJet_pt"]
    rows, order = np.arange(count)[:, None], np.where(in_order[:, None], [0, 1], [1, 0])
    tables: dict[str, Columns] = {"FatJet": {}, "SubJet": {}, "PFCand": {}}
    for name in first:
        tables[name.partition("_")[0]][name] = np.stack([first[name], second[name]], axis=1)[rows, order]
    tables["FatJet"] |= {"FatJet_subJetIdx1": np.array([0, 2]), "FatJet_subJetIdx2": np.array([1, 3])}
    stored = tables["PFCand"]["PFCand_pt"] > 0
    tables["PFCand"] |= {
        "PFCand_mass": np.zeros(1),
        "FatJetPFCand_jetIdx": np.array([[0], [1]]),
        "FatJetPFCand_pfCandIdx": stored.reshape(count, -1).cumsum(axis=1).reshape(stored.shape) - 1,
    }
    return {
        **event_ids(count, rng),
        **_jagged(tables["FatJet"], np.ones((count, 2), bool)),
        **_jagged(tables["SubJet"], np.ones((count, 2, 2), bool)),
        **_jagged(tables["PFCand"], stored),
        **_small_jets(partons, rng),
    }
