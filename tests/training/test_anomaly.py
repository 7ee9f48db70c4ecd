import awkward as ak
import numpy as np
import pytest
import torch

from demitasse.core.errors import TrainingError
from demitasse.processors.yxh.alignment import aligned_sequences
from demitasse.processors.yxh.constituents import Constituents
from demitasse.simulation import yxh
from demitasse.training.anomaly.fit import fit_anomaly_score
from demitasse.training.anomaly.readers import ProngReader
from demitasse.training.anomaly.settings import AnomalyTraining

QUICK = AnomalyTraining(max_steps=20, max_jets=400, batch_size=64)


def leading_jets(branches, jet=0):
    own = branches["FatJetPFCand_jetIdx"] == jet
    columns = [branches[f"PFCand_{name}"][own] for name in ("pt", "eta", "phi")]
    offsets = np.r_[0, np.cumsum(ak.num(columns[0]))]
    return aligned_sequences(Constituents(offsets, *(ak.to_numpy(ak.flatten(c)) for c in columns)), length=20)


@pytest.fixture(scope="module")
def jets():
    sequences = leading_jets(yxh.multijet(3000))
    sequences = sequences[sequences[:, 2, 0] > 0]
    return {"sequences": sequences, "draw": np.random.default_rng(0).random(len(sequences))}


def test_the_model_follows_from_the_jets_and_the_seed_alone(jets):
    pieces = [{name: column[k : k + 170] for name, column in jets.items()} for k in range(0, 3000, 170)]
    whole, streamed = (fit_anomaly_score(batches, settings=QUICK).model for batches in ([jets], pieces[::-1]))
    assert whole.sha256 == streamed.sha256 != fit_anomaly_score([jets], settings=QUICK, seed=1).model.sha256
    assert whole.card.training["jets_seen"] == len(jets["draw"]) > 2900
    assert whole.card.training["jets"] == 360


@pytest.mark.parametrize("sequence", ["prongs", "constituents"])
def test_the_exported_score_is_deterministic_and_centred(jets, sequence):
    network = fit_anomaly_score([jets], settings=QUICK.model_copy(update={"sequence": sequence}))
    training = jets["sequences"][np.argsort(jets["draw"])[40:400]]
    scores = network.predict(training)
    # The normalisation was measured in torch, and these scores come from ONNX Runtime.
    assert scores.mean() == pytest.approx(0.5, abs=1e-4)
    assert scores.std() > 0.001
    np.testing.assert_array_equal(scores, network.predict(training))
    np.testing.assert_allclose(scores[7:8], network.predict(training[7:8]), atol=1e-5)
    sparse = training[:2].copy()
    sparse[0, 2:] = sparse[1, 3:] = 0
    assert np.isnan(network.predict(sparse)).tolist() == [True, False]
    assert network.predict(training[:0]).shape == (0,)


def test_training_learns_what_ordinary_jets_look_like(jets):
    network = fit_anomaly_score([jets], settings=AnomalyTraining(max_steps=150))
    assert network.model.card.merit["held_out_squared_error"] < 0.1  # of inputs with unit variance
    signal = yxh.signal(300, m_y=3000, m_x=300, prongs=4)
    scores = network.predict(leading_jets(signal, ak.Array(signal["Truth_xJetIdx"])))
    assert np.nanmedian(scores) > np.nanpercentile(network.predict(jets["sequences"]), 70)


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
