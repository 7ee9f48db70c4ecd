import numpy as np
import pytest
import torch

from demitasse.core.errors import TrainingError
from demitasse.models.merged_photon import SHOWER_VARIABLES, MassRegressor, PhotonNN
from demitasse.models.merged_photon.clustering import Clustering, clustered
from demitasse.models.merged_photon.dense import resnet_inputs
from demitasse.models.merged_photon.features import sparse_inputs
from demitasse.simulation.merged_photon import gun
from demitasse.simulation.merged_photon.events import Events
from demitasse.training.merged_photon.continuation import low_mass_figures, plan
from demitasse.training.merged_photon.descent import tensors
from demitasse.training.merged_photon.networks import ResNet, SparseNetwork
from demitasse.training.merged_photon.settings import Continuation, MassTraining, PhotonNNTraining, RegressorTraining
from demitasse.training.merged_photon.store import stored
from demitasse.training.merged_photon.train import search_negative_range, train_photon_nn, train_regressor

QUICK = RegressorTraining(epochs=2)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def sample():
    events = Events.join([*gun(16_000, seed=1), *gun(3000, seed=1, mass=(0, 0))])
    return events.take(np.random.default_rng(0).permutation(len(events)))


def truth(events):
    return {"mass": events.photons["genMass"], "pt": events.photons["genPt"]}


def batches(events, count, pieces=1):
    for indices in np.array_split(np.arange(count), pieces):
        part = events.take(indices)
        yield part.images.columns() | truth(part)


def labels(mass, pt, **settings):
    rng = np.random.default_rng(0)
    indices, drawn = plan(mass, pt, MassTraining(**settings), seed=0).epoch(rng)
    return drawn, pt[indices]


@pytest.mark.parametrize(
    ("photons", "light_mass", "density"), [(40_000, 0, 1), (1000, 0, 1), (40_000, 1e-6, 1), (40_000, 0, 0.5)]
)
def test_negative_labels_have_the_density_of_the_decays(photons, light_mass, density):
    rng = np.random.default_rng(1)
    mass = np.r_[rng.uniform(0, 1.6, 40_000), np.full(photons, light_mass)]
    drawn, _ = labels(mass, rng.uniform(20, 100, len(mass)), continuation=Continuation(density=density))
    counts = np.histogram(drawn, np.linspace(-0.3, 1.6, 20))[0]
    assert counts.sum() == len(drawn)
    np.testing.assert_allclose(counts[:3], density * counts[3:].mean(), rtol=0.08)
    assert counts[:3].mean() == pytest.approx(density * counts[3:].mean(), rel=0.005)


def test_falling_spectra_are_flattened_and_heavy_decays_left_out():
    rng = np.random.default_rng(2)
    mass, pt = rng.exponential(0.8, 100_000), 20 + 80 * rng.beta(1, 1.5, 100_000)
    without = Continuation(negative_range=0)
    counts = np.histogram2d(*labels(mass, pt, continuation=without), bins=4)[0]
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.05)
    drawn, _ = labels(mass, pt, continuation=without, flatten=None)
    assert 0 < drawn.min() < drawn.max() <= 1.6
    assert (drawn < 0.4).sum() > 3 * (drawn > 1.2).sum()


def test_held_out_decays_are_never_drawn(sample):
    drawn = plan(*truth(sample).values(), MassTraining(), seed=0)
    assert len(drawn.held_out) == 800
    assert not np.isin(drawn.held_out, drawn.epoch(np.random.default_rng(0))[0]).any()


@pytest.mark.parametrize(
    ("mass", "message"),
    [
        (np.linspace(0.01, 1.6, 500), "single photons"),
        (np.zeros(500), "100 decays"),
        (np.r_[np.full(500, 0.4), np.zeros(100)], "span"),
        (np.r_[np.linspace(0, 1.6, 500), np.nan], "NaN"),
        (np.r_[np.linspace(0, 1.6, 500), -99], "negative"),
    ],
)
def test_unusable_samples_are_refused(mass, message):
    with pytest.raises(TrainingError, match=message):
        plan(mass, np.full(len(mass), 50.0), MassTraining(), seed=0)


def test_no_batches_and_uneven_ones_are_refused():
    with pytest.raises(TrainingError, match="no photons"):
        train_regressor([])
    with pytest.raises(TrainingError, match="differ in length"):
        train_photon_nn([{"r9": np.ones(3), "mass": np.ones(2), "pt": np.ones(3)}])


def test_photons_with_integer_masses_do_not_round_the_decays_that_follow():
    with stored([{"mass": np.zeros(1, int)}, {"mass": np.array([0.5])}], None) as sample:
        assert sample.columns["mass"].tolist() == [0, 0.5]


def test_continuation_closes_the_gap_and_the_search_finds_that(sample):
    settings = RegressorTraining(epochs=6, validation_share=0.1)
    model = search_negative_range(batches(sample, len(sample)), settings, ranges=(0.5, 0, 0.8))
    scan = model.card.merit["negative_range_scan"]
    assert [(trial["negative_range"], trial["closed"]) for trial in scan] == [(0, False), (0.5, True)]
    assert scan[0]["low_mass_bias"] > 0.1
    assert model.card.training["continuation"]["negative_range"] == 0.5
    unseen = Events.join(gun(2000, seed=2, mass=(0, 1.2)))
    assert np.abs(MassRegressor(model).estimate(unseen.images).mass - unseen.photons["genMass"]).mean() < 0.26


def test_the_gap_of_a_perfect_regressor_is_closed_and_of_a_floored_one_open():
    true = np.linspace(0, 1.6, 1000)
    assert low_mass_figures(true, true, width=0.1)["closed"]
    assert low_mass_figures(true, np.maximum(true, 0.2), width=0.1) == pytest.approx(
        {"closed": False, "gap": 1, "low_mass_bias": 0.15}, abs=0.002
    )


def test_the_model_depends_on_the_seed_and_not_on_batches_or_interruptions(sample, tmp_path):
    whole = train_regressor(batches(sample, 1000), QUICK)
    assert train_regressor(batches(sample, 1000, pieces=7), QUICK).sha256 == whole.sha256
    assert train_regressor(batches(sample, 1000), QUICK, seed=1).card.merit != whole.card.merit

    def interrupt(done, steps):
        if done == steps // 2 + 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_regressor(batches(sample, 1000), QUICK, checkpoint=tmp_path, progress=interrupt)
    seen = []
    resumed = train_regressor(batches(sample, 1000, 3), QUICK, checkpoint=tmp_path, progress=lambda *s: seen.append(s))
    assert resumed.sha256 == whole.sha256
    assert [done for done, _ in seen] == list(range(seen[0][1] // 2 + 1, seen[0][1] + 1))

    seen.clear()
    train_regressor(batches(sample, 900), QUICK, checkpoint=tmp_path, progress=lambda *s: seen.append(s))
    assert seen[0][0] == 1, "the checkpoint of another sample was resumed"


@pytest.mark.parametrize("name", ["sparse", "resnet"])
def test_onnx_matches_torch(sample, tmp_path, name):
    settings = RegressorTraining(network=name, epochs=1 if name == "resnet" else 3, batch_size=64)
    model = train_regressor(batches(sample, 200 if name == "resnet" else 2000), settings, checkpoint=tmp_path)
    images = sample.images.take(np.arange(5000, 5200))
    if name == "resnet":
        network, inputs = ResNet(max_mass=1.6), tensors(resnet_inputs(images))
        assert model.card.training["parameters"] == 85_459
    else:
        inputs = tensors(sparse_inputs(images))
        network = SparseNetwork(inputs["summary"], low=-0.3, high=1.6)
    with np.load(next(tmp_path.glob("*.npz")), allow_pickle=False) as saved:
        network.load_state_dict({key: torch.from_numpy(saved[f"network/{key}"]) for key in network.state_dict()})
    with torch.no_grad():
        expected = network.eval()(**inputs)
    estimate = MassRegressor(model).estimate(images)
    np.testing.assert_allclose(estimate.mass, expected[0], atol=1e-4)
    if name == "sparse":
        np.testing.assert_allclose(estimate.uncertainty, expected[1] * model.card.merit["uncertainty_scale"], atol=1e-4)


def test_a_model_trained_on_clustered_hits_sees_only_those(sample):
    regressor = MassRegressor(train_regressor(batches(sample, 600), RegressorTraining(epochs=1, hits="clustered")))
    images = sample.images.take(np.arange(100))
    fewer = clustered(images, Clustering())
    assert len(fewer.cells) < 0.8 * len(images.cells)
    np.testing.assert_array_equal(regressor.estimate(images).mass, regressor.estimate(fewer).mass)


def test_the_photon_nn_drops_constant_inputs_and_flags_extrapolation(sample):
    variables = {name: sample.photons[name] for name in SHOWER_VARIABLES}
    network = PhotonNN(train_photon_nn([variables | truth(sample)], PhotonNNTraining(epochs=4)))
    assert network.dropped == ("pfChargedIso", "pfChargedIsoWorstVtx")
    assert len(network.inputs) == 9
    assert network.model.card.merit["mae"] < 0.29
    assert network.estimate(variables).outside.mean() < 0.002
    assert network.estimate(variables | {"energyRaw": variables["energyRaw"] + 500}).outside.all()
    with pytest.raises(TrainingError, match="r9"):
        train_photon_nn([variables | truth(sample) | {"r9": np.full(len(sample), np.nan)}])
