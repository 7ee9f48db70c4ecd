import pickle

import awkward as ak
import numpy as np
import pytest
import torch
import uproot
import vector

from demitasse.core.ecal import Images
from demitasse.core.errors import InputError, ModelError
from demitasse.models import MassRegressor, Model
from demitasse.models.merged_photon import NO_PAIR, SHOWER_VARIABLES, ForeignRegressor, PhotonNN, ThreeByThree
from demitasse.models.merged_photon.clustering import Clustering, clustered
from demitasse.models.merged_photon.features import sparse_inputs
from demitasse.simulation.merged_photon import gun
from demitasse.simulation.merged_photon.events import Events


@pytest.fixture(scope="module")
def decays():
    return Events.join(gun(6000, seed=1))


@pytest.fixture(scope="module")
def builtin():
    return MassRegressor.load("builtin")


def image(crystals, ieta=40):
    dense = np.zeros((1, 32, 32))
    for (row, column), energy in crystals.items():
        dense[0, 15 + row, 15 + column] = energy
    return Images.from_dense(dense, np.array([ieta]), np.array([100]))


def test_the_bundled_regressor_finds_the_mass_and_knows_its_error(builtin, decays):
    estimate, true = builtin.estimate(decays.images), decays.photons["genMass"]
    error = np.abs(estimate.mass - true)
    assert error[true < 1.2].mean() < 0.19
    for third in np.array_split(np.argsort(estimate.uncertainty), 3):
        assert 0.63 < (error < estimate.uncertainty)[third].mean() < 0.73
    assert estimate.outside.mean() < 0.01


def test_predict_takes_dense_images_and_never_clips(builtin):
    photons = Events.join(gun(700, seed=2, mass=(0, 0))).images
    masses = pickle.loads(pickle.dumps(builtin)).predict(photons.dense().astype(float), photons.ieta, photons.iphi)
    np.testing.assert_array_equal(masses, builtin.estimate(photons).mass)
    np.testing.assert_allclose(builtin.estimate(photons.take(np.array([600]))).mass, masses[[600]], atol=1e-5)
    assert (masses < 0).mean() > 0.3


def test_no_photons_an_empty_image_and_a_full_one(builtin):
    assert builtin.predict(np.zeros((0, 32, 32)), np.zeros(0, int), np.zeros(0, int)).shape == (0,)
    estimate = builtin.estimate(Images.from_dense(np.stack([np.zeros((32, 32)), np.ones((32, 32))]), [1, -1], [1, 1]))
    assert np.isfinite(estimate.mass).all()
    assert estimate.outside.all()


def test_the_network_reads_the_hottest_hits():
    dense = np.random.default_rng(0).permutation(1024).reshape(1, 32, 32) + 1.0
    roots = sparse_inputs(Images.from_dense(dense, [1], [1]))["hits"][0, :, 11] / 3
    np.testing.assert_allclose(np.sort(roots**2) * dense.sum(), np.arange(993, 1025), rtol=1e-4)


def test_models_of_another_kind_are_refused(builtin):
    with pytest.raises(ModelError, match="photon_nn"):
        MassRegressor(PhotonNN.load("builtin").model)
    with pytest.raises(ModelError, match="mass_regressor"):
        PhotonNN(builtin.model)


def test_the_photon_nn_is_worse_than_images_and_better_than_a_guess(builtin, decays):
    network, true = PhotonNN.load("builtin"), decays.photons["genMass"]
    error = np.abs(network.estimate(decays.photons).mass - true).mean()
    assert np.abs(builtin.estimate(decays.images).mass - true).mean() < error < 0.3
    assert network.dropped == ("pfChargedIso", "pfChargedIsoWorstVtx")
    with pytest.raises(InputError, match="sieie"):
        network.estimate({"r9": np.ones(1)})


@pytest.mark.parametrize("name", ["ggH_M125_amcatnlo_v13.root", "nano_tt_v15.root"])
def test_the_photon_nn_runs_on_standard_nanoaod(reference_data, name):
    with uproot.open(reference_data / "nanoaod" / name) as file:
        variables = {key: ak.to_numpy(ak.flatten(file["Events"][b].array())) for key, b in SHOWER_VARIABLES.items()}
    estimate = PhotonNN.load("builtin").estimate(variables)
    assert np.isfinite(estimate.mass).all()
    assert estimate.outside[np.abs(variables["superclusterEta"]) > 1.5].all()
    assert not estimate.outside.all()


def test_three_by_three_is_the_invariant_mass_of_two_clusters():
    def photon(energy, ieta, iphi):
        return vector.obj(
            pt=energy / np.cosh((ieta - 0.5) * 0.0174), eta=(ieta - 0.5) * 0.0174, phi=np.radians(iphi), m=0
        )

    # Equal neighbours either side keep a cluster's position. A crystal of 0.5 GeV seeds nothing.
    crystals = {(0, 0): 16, (0, -1): 2, (0, 1): 2, (3, -2): 6, (-4, 0): 0.5}
    expected = (photon(20, 40, 100) + photon(6, 43, 98)).mass
    assert ThreeByThree().estimate(image(crystals)).mass == pytest.approx([expected], rel=1e-4)


@pytest.mark.parametrize(
    "crystals",
    [{}, {(0, 0): 20, (1, 1): 10}, {(0, 0): 20, (0, 9): 20}, {(0, 0): 20, (0, 3): 1.05}, {(8, 0): 5, (8, 3): 5}],
    ids=["empty", "merged", "heavy", "soft", "far from the photon"],
)
def test_three_by_three_finds_no_pair(crystals):
    assert ThreeByThree().estimate(image(crystals)).mass.tolist() == [NO_PAIR]


def test_clustering_keeps_what_touches_a_cluster_in_the_band():
    kept = {(0, 0): 20, (1, 1): 0.5, (2, 2): 0.1, (3, 2): 0.1, (-2, 12): 0.3}
    lost = {(0, -1): 0.05, (6, 0): 5, (0, -8): 0.2}
    np.testing.assert_array_equal(clustered(image(kept | lost), Clustering()).dense(), image(kept).dense())


class Probe(torch.nn.Module):
    """Returns a weighted sum of its inputs, so that any misplaced or misscaled value shows."""

    def __init__(self, shape):
        super().__init__()
        self.weights = torch.rand(shape, generator=torch.Generator().manual_seed(0))

    def forward(self, image, seed=None):
        total = (image * self.weights).flatten(1).sum(1, keepdim=True)
        return torch.cat([-total, total], 1) if seed is None else total + seed[:, :1] + 2 * seed[:, 1:]


def export_probe(path, shape, *, seed, free_batch=True):
    probe, names = Probe(shape), ["x", "s"][: 1 + seed]
    examples = (torch.zeros(1, *shape), torch.zeros(1, 2))[: 1 + seed]
    axes = {name: {0: "n"} for name in names} if free_batch else None
    with pytest.warns(DeprecationWarning):
        torch.onnx.export(probe, examples, path, input_names=names, dynamic_axes=axes, dynamo=False)
    return probe.weights.numpy()


def test_a_foreign_network_gets_the_papers_inputs_by_default(tmp_path, decays):
    path, images = tmp_path / "paper.onnx", decays.images.take(np.arange(70))
    weights = export_probe(path, (2, 32, 32), seed=True)
    row = images.ieta + np.where(images.ieta > 0, 84, 85)
    eta = (row[:, None, None] + np.arange(-15, 17)[:, None] - 84.5) * 0.0174
    summed = images.dense() / 25 * (weights[0] / np.cosh(eta) + weights[1] * np.abs(np.tanh(eta)))
    expected = 1.6 * (summed.sum(axis=(1, 2)) + (images.iphi - 1) / 360 + 2 * row / 170)
    regressor = MassRegressor(Model.load(path), ForeignRegressor(file=path))
    np.testing.assert_allclose(regressor.estimate(images).mass, expected, rtol=1e-4)
    assert len(regressor.estimate(images.take(np.arange(0))).mass) == 0
    for wrong in ({"size": 16}, {"channels": ["energy"]}, {"seed_inputs": {}}, {"image_input": "y"}, {"output": "y"}):
        with pytest.raises(ModelError, match=r"paper\.onnx"):
            MassRegressor(Model.load(path), ForeignRegressor(file=path, **wrong))


def test_a_foreign_network_with_other_conventions(tmp_path, decays):
    path, images = tmp_path / "other.onnx", decays.images.take(np.arange(5))
    weights = export_probe(path, (8, 8, 1), seed=False, free_batch=False)
    description = {"file": path, "size": 8, "seed_index": 4, "channels": ["energy"], "axes": "channels_last"}
    description |= {"rows": "phi", "normalise": "sum", "energy_scale": 1, "transform": "sqrt", "seed_inputs": {}}
    with pytest.raises(ModelError, match="output_index"):
        MassRegressor(Model.load(path), ForeignRegressor(**description))
    foreign = ForeignRegressor(**description, output_index=1, output_scale=2, output_offset=-0.3)
    window = images.dense()[:, 11:19, 11:19]
    expected = 2 * (np.sqrt(window / window.sum(axis=(1, 2), keepdims=True)) * weights[..., 0].T).sum(axis=(1, 2)) - 0.3
    np.testing.assert_allclose(MassRegressor(Model.load(path), foreign).estimate(images).mass, expected, rtol=1e-4)


def test_a_foreign_network_with_an_input_for_each_number_that_gives_mass_over_energy(tmp_path, decays):
    class Probe(torch.nn.Module):
        def forward(self, image, column, eta):
            return image[:, 0, 15, 15] + column[:, 0] + 10 * eta

    path, images = tmp_path / "three.onnx", decays.images.take(np.arange(9))
    with pytest.warns(DeprecationWarning):
        torch.onnx.export(Probe(), (torch.zeros(1, 1, 32, 32), torch.zeros(1, 1), torch.zeros(1)), path, dynamo=False)
    description = {"channels": ["energy"], "energy_scale": 1, "seed_inputs": {"column": 360, "eta": 1}}
    foreign = ForeignRegressor(file=path, output_scale=1, output_is="mass_over_energy", **description)
    dense, row = images.dense(), images.ieta + np.where(images.ieta > 0, 84, 85)
    energy = dense.sum(axis=(1, 2))
    eta = (row + dense.sum(axis=2) @ np.arange(-15, 17) / energy - 84.5) * 0.0174
    expected = (dense[:, 15, 15] + (images.iphi - 1) / 360 + 10 * eta) * energy
    np.testing.assert_allclose(MassRegressor(Model.load(path), foreign).estimate(images).mass, expected, rtol=1e-4)
