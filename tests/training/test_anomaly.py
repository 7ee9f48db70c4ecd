import numpy as np
import pytest
import torch
from anomaly_auc import score_inputs, simulated

from demitasse.core.errors import TrainingError
from demitasse.simulation import yxh
from demitasse.training.anomaly.fit import fit_anomaly_score
from demitasse.training.anomaly.readers import ProngReader
from demitasse.training.anomaly.settings import AnomalyTraining

QUICK = AnomalyTraining(sequence="prongs", max_steps=20, max_jets=400, batch_size=64)


def inputs_of(branches, jets=0):
    count = len(branches["event"])
    return score_inputs(simulated(branches), np.arange(count), np.broadcast_to(jets, count))


def rows(jets, picked):
    return {name: column[picked] for name, column in jets.items()}


@pytest.fixture(scope="module")
def jets():
    inputs = inputs_of(yxh.multijet(3000))
    return inputs | {"draw": np.random.default_rng(0).random(3000), "is_reference": np.ones(3000, bool)}


def test_the_model_follows_from_the_jets_and_the_seed_alone(jets):
    pieces = [{name: column[k : k + 170] for name, column in jets.items()} for k in range(0, 3000, 170)]
    whole, streamed = (fit_anomaly_score(batches, settings=QUICK).model for batches in ([jets], pieces[::-1]))
    assert whole.sha256 == streamed.sha256 != fit_anomaly_score([jets], settings=QUICK, seed=1).model.sha256
    assert whole.card.training["jets_seen"] > 2900
    assert whole.card.training["jets"] == 400


@pytest.mark.parametrize("sequence", ["prongs", "constituents"])
def test_the_exported_score_is_deterministic_and_centred(jets, sequence):
    network = fit_anomaly_score([jets], settings=QUICK.model_copy(update={"sequence": sequence}))
    training = rows(jets, np.argsort(jets["draw"])[40:400])
    scores, ranks = network.predict(training)
    # The normalisation was measured in torch, and these scores come from ONNX Runtime.
    assert scores.mean() == pytest.approx(0.5, abs=1e-4)
    assert scores.std() > 0.001
    assert np.mean(ranks > 0.8) == pytest.approx(0.2, abs=0.03)
    np.testing.assert_allclose(scores[7:8], network.predict(rows(training, [7]))[0], atol=1e-5)
    sparse = rows(training, [0, 1])
    sparse["sequences"][0, 2:] = sparse["sequences"][1, 3:] = 0
    assert np.isnan(network.predict(sparse)[0]).tolist() == [True, False]
    assert network.predict(rows(training, slice(0)))[0].shape == (0,)


def test_the_recurrent_network_learns_what_ordinary_jets_look_like(jets):
    network = fit_anomaly_score([jets], settings=AnomalyTraining(sequence="prongs", max_steps=150))
    assert network.model.card.merit["held_out_squared_error"] < 0.1  # of inputs with unit variance
    signal = yxh.signal(300, m_y=3000, m_x=300, prongs=4)
    scores = network.predict(inputs_of(signal, np.asarray(signal["Truth_xJetIdx"])))[0]
    assert np.nanmedian(scores) > np.nanpercentile(network.predict(jets)[0], 70)


def test_the_default_cut_is_flat_on_other_jets_and_keeps_each_kind_of_decay(jets):
    network, others = fit_anomaly_score([jets]), inputs_of(yxh.multijet(12_000, seed=1))
    kept, (mass, pt, _) = network.predict(others)[1] > 0.85, others["jets"].T
    for chosen in (mass < 75, (mass > 100) & (mass < 150), mass > 200, pt < 550, pt > 1000):
        assert 0.15 / 1.5 < kept[chosen].mean() < 0.15 * 1.5
    for prongs, heavy_flavour in ((2, False), (2, True), (3, False), (4, False)):
        signal = yxh.signal(600, m_y=3200, m_x=260, prongs=prongs, heavy_flavour=heavy_flavour, seed=1)
        inputs = inputs_of(signal, np.asarray(signal["Truth_xJetIdx"]))
        whole = np.abs(inputs["jets"][:, 0] / 260 - 1) < 0.1
        assert np.mean(network.predict(inputs)[1][whole] > 0.85) > 2 * 0.15


def test_prongs_are_the_constituents_that_explain_most():
    # Two prongs 0.4 apart, and two soft particles at 0.1 and 0.2 from them.
    jet = torch.tensor([[[0.5, 0, 0.2], [0.4, 0, -0.2], [0.06, 0.1, 0.2], [0.04, 0, -0.4], [0, 0, 0]]])
    gains, present = ProngReader(jet, prongs=4)._gains(jet)
    tau_1, tau_2, tau_3 = 0.16 + 0.006 + 0.024, 0.006 + 0.008, 0.006
    np.testing.assert_allclose(gains[0, :2], np.sqrt([tau_1 / tau_2, tau_1 / tau_3]), rtol=1e-5)
    assert present.tolist() == [[1, 1, 0]]


def test_too_few_jets_are_refused(jets):
    with pytest.raises(TrainingError, match="has 30 jets to train on"):
        fit_anomaly_score([{name: column[:30] for name, column in jets.items()}])
