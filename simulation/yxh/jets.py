"""Large jets (R = 0.8, soft drop with z_cut = 0.1) from their hard prongs, in the small-angle approximation."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array, Columns
from .shower import COLOUR, GLUON, GROOMED_AWAY, LEAST_KT, QUARK, REACH, SUBJET, X, Y, Z, coupling, n2, shower

RADIUS = 0.8
Z_CUT = 0.1
PRONGS = 4
STORED_CONSTITUENTS = 24
CHARGED_SHARE = 0.55
_B_MASS = 5.3
_REACH_OVER_OPENING = 1.6
"""Of the prongs of a coloured jet. Set so that they are as diffuse as those of Pythia's multijet events."""
_EMISSION_TRIALS, _UNDERLYING_PARTICLES, _BATCH = 16, 12, 2048


@dataclass(frozen=True)
class Seeds:
    """Jets before their shower. Every field has one row per jet; momenta are in GeV."""

    pt: Array
    eta: Array
    phi: Array
    mass: Array
    """After grooming."""
    colour: Array
    """The colour factor of the jet as a whole, which radiates outside its prongs. 0 for a decay."""
    prongs: Array
    """(jets, `PRONGS`, 6) partons, as the shower takes them."""


def parton_jets(pt: Array, eta: Array, phi: Array, mass: Array, colour: Array, rng: np.random.Generator) -> Seeds:
    """Quark or gluon jets, whose groomed `mass` (below 0.4 pT) comes from one gluon with a 1/z spectrum."""
    least = np.maximum(Z_CUT, 0.5 - np.sqrt(0.25 - (mass / (pt * RADIUS)) ** 2))
    z = least * (0.5 / least) ** rng.random(len(pt))
    opening, turn = mass / (pt * np.sqrt(z * (1 - z))), rng.uniform(0, 2 * np.pi, len(pt))
    prongs, reach = np.zeros((len(pt), PRONGS, REACH + 1)), np.minimum(_REACH_OVER_OPENING * opening, RADIUS)
    harder, softer = (1 - z, -z * opening, colour), (z, (1 - z) * opening, np.full(len(pt), GLUON))
    for subjet, (share, offset, charge) in enumerate([harder, softer]):
        row = np.broadcast_arrays(share, offset * np.cos(turn), offset * np.sin(turn), subjet, charge, reach)
        prongs[:, subjet] = np.stack(row, axis=1)
    return Seeds(pt, eta, phi, mass, colour, prongs)


def decay_prongs(share: Array, x: Array, y: Array) -> Array:
    """Prongs from (jets, 2 to 4) quarks. Neighbours are colour partners, and radiate only inside their own angle."""
    prongs = np.zeros((len(share), PRONGS, REACH + 1))
    quarks = prongs[:, : share.shape[1]]
    quarks[..., Z], quarks[..., X], quarks[..., Y], quarks[..., COLOUR] = share, x, y, QUARK
    rows, partner = np.arange(len(share)), np.arange(share.shape[1]) ^ 1
    partner[partner == share.shape[1]] = 0  # The third of three has none of its own.
    apart = np.hypot(x[:, :, None] - x[:, None], y[:, :, None] - y[:, None])
    quarks[..., REACH] = np.minimum(apart[:, np.arange(share.shape[1]), partner], RADIUS)
    to_first = apart[rows, share.argmax(axis=1)]
    quarks[..., SUBJET] = apart[rows, (share * to_first).argmax(axis=1)] < to_first
    return prongs


def with_b_decays(seeds: Seeds, rng: np.random.Generator) -> Seeds:
    """Each of two prongs gives part of its pT to a b hadron's decay, which adds particles at a small angle."""
    prongs, turn = seeds.prongs.copy(), rng.uniform(0, 2 * np.pi, (len(seeds.pt), 2))
    quarks, decays = prongs[:, :2], prongs[:, 2:]
    quarks[..., Z] /= 2
    decays[:] = quarks
    angle = np.minimum(_B_MASS / np.maximum(quarks[..., Z] * seeds.pt[:, None], 1), 0.3)
    decays[..., X] += angle * np.cos(turn)
    decays[..., Y] += angle * np.sin(turn)
    decays[..., COLOUR] = 0
    return replace(seeds, prongs=prongs)


def develop(seeds: Seeds, rng: np.random.Generator) -> Columns:
    """Showers the jets. Gives their `FatJet_` columns, (jets, 2) `SubJet_` ones and (jets, 24) `PFCand_` ones."""
    parts = [
        _develop(Seeds(*(column[start : start + _BATCH] for column in vars(seeds).values())), rng)
        for start in range(0, len(seeds.pt), _BATCH)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _develop(seeds: Seeds, rng: np.random.Generator) -> Columns:
    particles = shower(np.concatenate([seeds.prongs, _soft_partons(seeds, rng)], axis=1), seeds.pt, rng)
    z, x, y, subjet = np.moveaxis(particles, 2, 0)
    z[np.hypot(x, y) > RADIUS] = 0
    z /= z.sum(axis=1, keepdims=True)
    pt, eta, phi = seeds.pt[:, None], seeds.eta[:, None], seeds.phi[:, None]
    # The shower conserves pT but adds mass. Shrinking the groomed jet gives it back the mass that it was meant to have.
    kept = subjet != GROOMED_AWAY
    shrink = np.where(kept, (seeds.mass / (seeds.pt * _moments(z * kept, x, y)[3]))[:, None], 1)
    x *= shrink
    y *= shrink
    subjets = np.stack([_moments(z * (subjet == k), x, y) for k in (0, 1)], axis=2)
    subjets = np.where(subjets[0, :, :1] >= subjets[0, :, 1:], subjets, subjets[..., ::-1])
    count, stored = (z > 0).sum(axis=1), np.s_[:, :STORED_CONSTITUENTS]
    return {
        "FatJet_pt": seeds.pt,
        "FatJet_eta": seeds.eta,
        "FatJet_phi": seeds.phi,
        "FatJet_mass": seeds.pt * _moments(z, x, y)[3],
        "FatJet_msoftdrop": seeds.mass,
        "FatJet_n2b1": n2(particles[stored]),
        "FatJet_nConstituents": count,
        "FatJet_chMultiplicity": rng.binomial(count, CHARGED_SHARE),
        "SubJet_pt": pt * subjets[0],
        "SubJet_eta": eta + subjets[1],
        "SubJet_phi": phi + subjets[2],
        "SubJet_mass": pt * subjets[3],
        "PFCand_pt": pt * z[stored],
        "PFCand_eta": eta + x[stored],
        "PFCand_phi": phi + y[stored],
    }


def _moments(z: Array, x: Array, y: Array) -> Array:
    """(4, jets): the particles' summed share, their centre in x and y, and their mass over the jet's pT."""
    total = z.sum(axis=1)
    mean_x, mean_y = (np.einsum("jk,jk->j", z, offset) / np.maximum(total, 1e-12) for offset in (x, y))
    spread = np.einsum("jk,jk->j", z, x**2 + y**2) - total * (mean_x**2 + mean_y**2)
    return np.stack([total, mean_x, mean_y, np.sqrt(np.maximum(total * spread, 0))])


def _soft_partons(seeds: Seeds, rng: np.random.Generator) -> Array:
    """What grooming removes: gluons radiated outside the prongs, and the underlying event."""
    pt, softest = seeds.pt[:, None], LEAST_KT / (RADIUS * seeds.pt[:, None])
    opening = np.clip(seeds.prongs[:, :1, REACH], 0.01, RADIUS)
    partons = np.zeros((len(pt), _EMISSION_TRIALS + _UNDERLYING_PARTICLES, REACH + 1))
    gluons, underlying = partons[:, :_EMISSION_TRIALS], partons[:, _EMISSION_TRIALS:]

    angle = opening * (RADIUS / opening) ** rng.random(gluons.shape[:2])
    z = softest * (Z_CUT / softest) ** rng.random(angle.shape)
    kt, area = z * pt * angle, np.log(RADIUS / opening) * np.log(Z_CUT / softest)
    density = 2 / np.pi * seeds.colour[:, None] * coupling(np.maximum(kt, LEAST_KT)) * (kt > LEAST_KT)
    gluons[..., Z] = z * (rng.random(angle.shape) * _EMISSION_TRIALS < density * area)
    gluons[..., COLOUR], gluons[..., REACH] = GLUON, angle
    underlying[..., Z] = rng.exponential(1.2, underlying.shape[:2]) / pt

    angle = np.concatenate([angle, RADIUS * np.sqrt(rng.random(underlying.shape[:2]))], axis=1)
    turn = rng.uniform(0, 2 * np.pi, angle.shape)
    partons[..., X], partons[..., Y], partons[..., SUBJET] = angle * np.cos(turn), angle * np.sin(turn), GROOMED_AWAY
    return partons
