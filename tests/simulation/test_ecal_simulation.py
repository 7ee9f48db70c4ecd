import awkward as ak
import numpy as np
import pytest
import uproot
import vector

from demitasse.core.errors import InputError
from demitasse.simulation import merged_photon as simulation
from demitasse.simulation.merged_photon import Conditions, gun
from demitasse.simulation.merged_photon.events import Events
from demitasse.simulation.merged_photon.tracker import ELECTRON, HADRON, PHOTON, Particles, propagate


def beam(kind, pt, count):
    return Particles(np.arange(count), np.full(count, kind), np.full(count, pt), np.zeros(count), np.zeros(count))


def read(path):
    with uproot.open(path) as file:
        return file["Events"].arrays()


def test_conversions_and_bremsstrahlung_follow_the_material():
    rng, count, material = np.random.default_rng(0), 5000, (0.6, 0.6, 1.0)
    _, kind, energy, *_ = propagate(beam(PHOTON, 50.0, count), material, rng).T
    assert (energy == 50).sum() / count == pytest.approx(np.exp(-7 / 9 * 0.6), abs=0.025)
    assert energy.sum() / count == pytest.approx(50, rel=0.01)
    _, kind, energy, *_ = propagate(beam(-ELECTRON, 50.0, count), (0.1, 0.1, 1.0), rng).T
    assert energy[kind == -ELECTRON].sum() / count == pytest.approx(50 * np.exp(-0.1), rel=0.015)


@pytest.mark.parametrize("charge", [-1, 1])
def test_charged_particles_follow_a_circle(charge):
    ((*_, phi, _),) = propagate(beam(charge * HADRON, 3.0, 1), (0.4, 2.0, 2.0), np.random.default_rng(0))
    radius = 3.0 / (0.3 * 3.8)
    assert phi == pytest.approx(charge * np.arcsin(1.29 / (2 * radius)), rel=1e-3)


def test_decays_are_flat_after_selection_and_seeded():
    events = Events.join(gun(8000, seed=0))
    counts = np.histogram2d(events.photons["genMass"], events.photons["genPt"], 3, [(0, 1.6), (20, 100)])[0]
    assert ((counts - 8000 / 9) ** 2 / (8000 / 9)).sum() < 26  # 99.9 % for 8 degrees of freedom
    first, again, other = (Events.join(gun(50, seed=seed)).images.dense() for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_noise_and_pileup_add_hits_far_from_the_photon():
    def far_hits(**conditions):
        photons = Events.join(gun(1000, seed=0, mass=(0, 0), conditions=Conditions(**conditions)))
        far = photons.images.dense()[np.abs(photons.images.ieta) < 60, :8]
        return far[far > 0], far.size

    hits, crystals = far_hits(pileup=0, noise=0.1)
    assert len(hits) / crystals == pytest.approx(0.00135, rel=0.2)
    assert hits.min() > 0.3
    assert len(far_hits(pileup=60, noise=0.1)[0]) > 2 * len(hits)


@pytest.mark.parametrize(("name", "mass"), [("train_photons", 0), ("train_decays", 1.6)])
def test_shower_shapes_match_geant4(reference_data, name, mass):
    ours = Events.join(gun(8000, seed=0, mass=(0, mass))).photons
    with uproot.open(reference_data / "geant4" / f"{name}.root") as file:
        for shape in ("r9", "s4", "sieie", "etaWidth", "phiWidth"):
            geant4 = np.quantile(ak.flatten(file["Events"][f"Photon_{shape}"].array()).to_numpy(), [0.1, 0.5, 0.9])
            np.testing.assert_allclose(np.quantile(ours[shape], [0.1, 0.5, 0.9]), geant4, atol=0.15 * np.ptp(geant4))


@pytest.mark.parametrize(
    ("write", "options", "mass"),
    [
        (simulation.write_haa, {"mass": 0.1}, 125),
        (simulation.write_hgg, {}, 125),
        (simulation.write_zee, {"data": True}, 91),
    ],
)
def test_pairs_peak_at_their_parents_mass(tmp_path, write, options, mass):
    write(tmp_path / "pairs.root", 300, seed=0, **options)
    events = read(tmp_path / "pairs.root")
    photons = vector.zip({name: events[f"Photon_{name}"] for name in ("pt", "eta", "phi")} | {"m": 0})
    assert len(events) == 300
    assert ak.all(photons.pt[:, 0] >= photons.pt[:, 1])
    assert np.median((photons[:, 0] + photons[:, 1]).mass.to_numpy()) == pytest.approx(mass, rel=0.05)
    assert ("genWeight" in events.fields) == ("data" not in options)
    at_seed = (events.EcalRecHit_ieta == events.Photon_seediEtaOriX[:, 1]) & (
        events.EcalRecHit_iphi == events.Photon_seediPhiOriY[:, 1]
    )
    assert ak.all(ak.sum(events.EcalRecHit_energy[at_seed], axis=1) > 0.1 * events.Photon_energyRaw[:, 1])


def test_diphoton_data_have_runs_and_hadrons_but_no_truth(tmp_path):
    simulation.write_diphoton_data(tmp_path / "data.root", 600, seed=0, year=2018)
    events = read(tmp_path / "data.root")
    assert len(set(events.run.tolist())) == 30
    assert 0.15 < ak.mean(events.Photon_pfChargedIso[:, 1] > 0) < 0.5
    assert not [name for name in events.fields if "gen" in name]


def test_impossible_samples_are_refused(tmp_path):
    with pytest.raises(InputError, match="Lower the mass"):
        simulation.write_decays(tmp_path / "heavy.root", 10, seed=0, mass=(50, 60))
    with pytest.raises(InputError, match="2016"):
        simulation.write_diphoton_data(tmp_path / "data.root", 10, seed=0, year=2016)
