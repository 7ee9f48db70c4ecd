import numpy as np
import pytest
from photon_samples import simulated

from demitasse.core.ecal import IS_CENTRAL, Images
from demitasse.models import MassRegressor
from demitasse.models.merged_photon.readout import differences, hit_counts
from demitasse.simulation.merged_photon import CMS_LIKE, Conditions


@pytest.fixture(scope="module")
def regressor():
    return MassRegressor.load("builtin")


@pytest.mark.parametrize(("mass", "pt"), [(0, (20, 100)), (0.135, (20, 35))])
def test_the_median_mass_holds_from_one_readout_to_the_other(regressor, mass, pt):
    samples = (simulated(8000, seed=2, mass=(mass, mass), pt=pt, conditions=each) for each in (Conditions(), CMS_LIKE))
    first, second = (np.median(regressor.estimate(sample.images).mass) for sample in samples)
    assert abs(first - second) < 0.015


def test_cms_photons_do_not_look_like_pions(regressor, reference_data):
    with np.load(reference_data / "cms_photons/showers.npz") as file:
        masses = regressor.predict(file["images"], file["ieta"], file["iphi"])[file["is_photon"].astype(bool)]
    assert np.median(masses) < 0.045
    # Half of them should be below zero. With 44 photons, that is tested to three standard deviations.
    assert np.mean(masses < 0) > 0.5 - 3 * np.sqrt(0.25 / len(masses))


def test_decays_above_the_range_are_flagged(regressor):
    light, heavy = (regressor.estimate(simulated(1000, seed=2, mass=(m, m), pt=(60, 100)).images) for m in (0.6, 3))
    assert light.heavy.mean() < 0.02
    assert heavy.heavy.mean() > 0.85
    assert heavy.heavy[heavy.mass < 1.2].mean() > 0.3


def test_hits_unlike_the_trainings_are_named(regressor):
    def found(images: Images):
        return differences(hit_counts(images) / len(images), regressor.model.card)

    usual = simulated(1000, seed=2).images
    assert found(usual) == []
    assert found(simulated(1000, seed=2, conditions=CMS_LIKE).images) == []
    assert "outside the central" in found(simulated(1000, seed=2, conditions=Conditions(pileup=200)).images)[0]
    assert "in the central" in found(usual.keep((usual.energies > 0.3) | ~IS_CENTRAL[usual.cells]))[0]
