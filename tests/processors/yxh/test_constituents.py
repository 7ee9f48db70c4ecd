import awkward as ak
import numpy as np
import pytest
import vector
from hypothesis import given, settings
from hypothesis import strategies as st

from demitasse.core.errors import InputError
from demitasse.processors.columns import offsets, values
from demitasse.processors.yxh.alignment import aligned_sequences
from demitasse.processors.yxh.constituents import KNOWN_LAYOUTS, Constituents, constituents_in
from demitasse.simulation import yxh


def random_jet(seed, count):
    rng = np.random.default_rng(seed)
    spread = rng.choice([0.05, 0.3], count, p=[0.8, 0.2])
    return rng.exponential(3, count) ** 2 / spread, 0.7 + rng.normal(0, spread), 3.1 + rng.normal(0, spread)


def sequence(pt, eta, phi):
    return aligned_sequences(Constituents(np.array([0, len(pt)]), pt, eta, phi), length=20)[0]


def with_the_vector_package(pt, eta, phi):
    lab = vector.array({"pt": pt, "eta": eta, "phi": phi, "mass": 0 * pt}).to_xyzt()
    while True:
        p = lab.rotateZ(-lab.sum().phi)
        p = p.boostZ(beta=-p.sum().pz / p.sum().E)
        p = p * (0.25 / p.sum().mass)
        p = p.boostX(beta=-p.sum().px / p.sum().E).boostX(gamma=4)
        distance = np.hypot(p.eta, p.phi)
        if distance.max() < 1 and len(p) <= 20:
            break
        lab = lab[np.arange(len(p)) != (distance.argmax() if distance.max() >= 1 else (p.pt * distance).argmin())]
    assert (p.sum().E, p.sum().mass) == pytest.approx((1, 0.25))
    order = [p.E.argmax()]
    p = p.rotateX(-np.arctan2(p.pz[order[0]], p.py[order[0]]))
    while left := [k for k in range(len(p)) if k not in order]:
        order.append(left[(p.pt * p.deltaR(p[order[-1]]))[left].argmax()])
    return np.stack([p.pt / p.pt.sum(), p.eta * np.sign(p.eta[order[1]]), p.phi], axis=1)[order]


@pytest.mark.parametrize("count", [8, 20, 45])
def test_sequences_equal_those_of_explicit_lorentz_transformations(count):
    jet = random_jet(count, count)
    found, expected = sequence(*jet), with_the_vector_package(*jet)
    np.testing.assert_allclose(found[: len(expected)], expected, atol=1e-6)
    assert not found[len(expected) :].any()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(10, 60), st.floats(0.1, 10), st.floats(-2, 2), st.floats(-3, 3))
def test_a_sequence_knows_nothing_of_the_jets_momentum_or_storage_order(seed, count, scale, boost, turn):
    pt, eta, phi = random_jet(seed, count)
    order = np.random.default_rng(seed).permutation(count)
    moved = sequence(scale * pt[order], boost - eta[order], phi[order] + turn)
    np.testing.assert_allclose(moved, sequence(pt, eta, phi), atol=1e-4)


@pytest.mark.parametrize("pt", [[], [50.0], [50.0, 20.0, 10.0], [0.0, np.nan]])
def test_a_jet_without_mass_has_no_sequence(pt):
    assert not sequence(np.array(pt), np.ones(len(pt)), np.ones(len(pt))).any()


@pytest.mark.parametrize("file", ["nano_tt_v15.root", "pfnano_rntuple.root"])
def test_real_constituents_add_up_to_the_uncorrected_jet(jet_branches, nano, file):
    branches = jet_branches(f"nanoaod/{file}")
    layout, events = constituents_in(branches), nano(branches)
    first_row = offsets(events, "FatJet_pt")
    entries, jets = np.nonzero(np.arange(5) < np.diff(first_row)[:, None])
    central = np.abs(values(events, "FatJet_eta")) < 2.4
    found = layout.momenta(events, entries[central], jets[central])
    pt = np.abs(np.add.reduceat(found.pt * np.exp(1j * found.phi), found.offsets[:-1]))
    raw = values(events, "FatJet_pt") * (1 - values(events, "FatJet_rawFactor"))
    assert len(pt) > 20
    np.testing.assert_allclose(pt, raw[central], rtol=0.01)


def test_particles_that_were_removed_are_an_error(nano):
    branches = yxh.multijet(20)
    events = nano({name: b[:, :5] if name.startswith("PFCand") else b for name, b in branches.items()})
    assert ak.max(events.FatJetPFCand.pfCandIdx) > 5
    with pytest.raises(InputError, match="past the end of PFCand"):
        KNOWN_LAYOUTS[0].momenta(events, np.arange(20), np.zeros(20))
