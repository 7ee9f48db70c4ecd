"""A search with a user's networks, histograms, observable and export, from the job file alone."""

import awkward as ak
import numpy as np
import onnx_graphs
import onnxruntime
import pyarrow.parquet
import pytest
import yaml
from numpy.testing import assert_allclose

from demitasse.core.errors import InputError, JobError
from demitasse.jobs import check, run
from demitasse.jobs.job_file.starter import starter_job
from demitasse.simulation import hh4b

INPUTS = ["m_hh", "delta_eta_hh", "x_hh"]


def with_classifier(job, folder):
    path = folder / onnx_graphs.linear(folder / "classifier.onnx", [0.004, -1.5, -0.1], -1, last="Sigmoid")
    return job | {
        "networks": {"score": {"file": str(path), "inputs": INPUTS}},
        "histograms": {"score": {"bins": 20, "range": [0, 1]}, "h_t": {"edges": [200, 300, 500, 1000]}},
        "observable": "score",
        "export": {"columns": [*INPUTS, "score", "h_t", "background_weight", "SR", "VR", "four_tag"]},
    }


def exported(result, dataset):
    return ak.from_arrow(pyarrow.parquet.read_table(result.folder / "exports" / dataset))


def assert_classifier_is_fitted(result, folder, signal):
    assert 0 < result.results["limits"][signal]["limit"]["expected"] < 1
    edges = result.results["templates"]["SR"]["edges"]
    assert (edges[0], edges[-1]) == (0, 1)
    assert {test["variable"] for test in result.results["closure"]} >= {"score"}
    assert {"closure_VR", "closure_h_t", "closure_m_h1", "map_mass_plane"} <= set(result.summary["plots"])
    session = onnxruntime.InferenceSession(folder / "classifier.onnx")
    for dataset in ("multijet", signal):
        events = exported(result, dataset)
        inputs = np.stack([np.float32(events[name]) for name in INPUTS], axis=1)
        assert_allclose(events.score, session.run(None, {"x": inputs})[0][:, 0], rtol=1e-6)
    assert result.summary["models"].keys() == {"reweighting", "alternative", "score"}


def test_a_classifier_is_plotted_fitted_and_exported(samples, trained, client, tmp_path):
    job = with_classifier(samples.job(models=str(trained.run.folder / "models")), tmp_path)
    result = run(job, out=tmp_path / "out", client=client)
    assert_classifier_is_fitted(result, tmp_path, "x500")
    events, histograms = exported(result, "multijet"), result.histograms["multijet"]
    assert not ak.any(events.SR & events.four_tag)
    assert "h_t/SR/target" not in histograms
    source = events[events.VR & ~events.four_tag]
    predicted = np.histogram(
        np.asarray(source.h_t), [200, 300, 500, 1000], weights=np.asarray(source.background_weight)
    )[0]
    assert_allclose(histograms["h_t/VR/predicted"].values(), predicted)
    assert_allclose(histograms["h_t/VR/predicted_members"].values().mean(axis=1), predicted, rtol=1e-5)
    signal = exported(result, "x500")
    in_fit = result.histograms["x500"]["score/SR/target"].sum().value
    assert ak.sum(signal.weight[signal.SR & signal.four_tag]) == pytest.approx(in_fit)
    assert min(test["p_value"] for test in result.results["declared_closure"]) > 1e-3


def test_the_same_on_pythia_events(reference_data, samples, client, tmp_path):
    signal = {"kind": "signal", "mass": 500, "cross_section_pb": 0.1, "sum_of_weights": "runs"}
    datasets = {
        "multijet": {"kind": "data", "files": [str(reference_data / "pythia/hh4b_multijet.root")]},
        "x500": signal | {"files": [str(reference_data / "pythia/hh4b_signal_m500.root")]},
    }
    job = with_classifier(samples.job(datasets=datasets, btag={"branch": "btagDeepFlavB", "threshold": 0.3}), tmp_path)
    assert_classifier_is_fitted(run(job, out=tmp_path / "out", client=client), tmp_path, "x500")


def test_three_tags_as_the_source_and_a_signal_without_a_mass(samples, client, tmp_path):
    events = samples.multijet
    tags = ak.sum(events[f"Jet_{hh4b.TAGGER}"] > hh4b.WORKING_POINT, axis=1)
    # The simulation has two or four tags, so the hardest untagged jet of each event with two gets a third.
    score = events[f"Jet_{hh4b.TAGGER}"]
    third = (tags == 2) & (ak.local_index(score) == ak.fill_none(ak.argmax(score <= hh4b.WORKING_POINT, axis=1), -1))
    data = samples.dataset("three_tags", events | {f"Jet_{hh4b.TAGGER}": ak.where(third, np.float32(0.9), score)})
    signal = {key: value for key, value in samples.signal.items() if key != "mass"}
    job = samples.job(datasets={"multijet": data, "hh": signal, "x500": samples.signal}, source_tags=3, top_veto=False)
    result = run(job | {"export": {"columns": ["three_tag"]}}, out=tmp_path, client=client)
    limits = result.results["limits"]
    assert limits["hh"]["limit"]["expected"] == pytest.approx(limits["x500"]["limit"]["expected"])
    kept = exported(result, "multijet")
    with_three = np.asarray(events["event"])[np.asarray(ak.any(third, axis=1) | (tags == 3))]
    assert ak.sum(kept.three_tag) > 1000
    assert np.isin(np.asarray(kept.event[kept.three_tag]), with_three).all()


def test_a_learned_pairing_is_trained_kept_and_named_again_on_its_skims(samples, client, tmp_path):
    job = samples.job(pairing="learned", background={"shape": "residuals"})
    first = run(job, out=tmp_path / "first", client=client)
    assert first.results["pairing"]["accuracy"]["learned"] > 0.7
    assert "pairing_sculpting" in first.summary["plots"]
    datasets = {
        name: entry | {"files": [str(first.folder / "skims" / name)]} for name, entry in job["datasets"].items()
    }
    with pytest.raises(JobError, match="cannot be trained on the skim"):
        check(job | {"datasets": datasets})
    with pytest.raises(JobError, match=r"models\.pairing differs"):
        check(job | {"datasets": datasets, "models": {"pairing": "builtin"}})
    named = {"datasets": datasets, "models": {"pairing": str(first.folder / "models" / "pairing.onnx")}}
    again = run(job | named, out=tmp_path / "again", client=client, until="fill")
    assert again.summary["models"]["reweighting"] == first.summary["models"]["reweighting"]
    assert_allclose(*(each.histograms["x500"]["m_hh/SR/target"].values() for each in (first, again)))

    trained = (first.folder / "models" / "reweighting.onnx").read_bytes()
    run(job | {"models": "builtin"}, out=first.folder, client=client, until="fill")
    assert [path.read_bytes() for path in first.folder.glob("earlier/*/models/reweighting.onnx")] == [trained]


def test_what_retrains_and_what_does_not(samples, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loss = "import torch\nPAIR = (lambda u: torch.exp({0} * u) / {0}, lambda u: torch.exp(({0} - 1) * u) / (1 - {0}))"
    job = samples.job(ensemble={"members": 2, "steps": 20, "loss": "my_loss:PAIR"}, background={"shape": "none"})

    def trainings(power, **settings):
        (tmp_path / "my_loss.py").write_text(loss.format(power))
        run(job | settings, out="out", client=client, until="train")
        return len(list(tmp_path.glob("out/.demitasse/train/*/*.onnx")))

    assert trainings(0.5) == 1
    assert trainings(0.5, datasets={"multijet": samples.data}, histograms={"n_jets": {"edges": [4, 5, 9]}}) == 1
    assert trainings(0.4) == 2
    assert trainings(0.5) == 2


def test_a_tagger_that_was_never_filled_is_refused_and_not_offered(samples):
    events = {name: array[:500] for name, array in samples.multijet.items()}
    dead = samples.dataset("dead", events | {"Jet_btagPNetB": ak.full_like(events["Jet_pt"], -1)})
    with pytest.raises(InputError, match="Jet_btagPNetB is -1 for all"):
        check(samples.job(datasets={"d": dead}, btag={"branch": "btagPNetB", "threshold": 0.3}))
    assert f"branch: {hh4b.TAGGER} " in starter_job("hh4b", dead["files"])


def test_init_finds_the_tree_and_the_jets_and_its_job_passes_check(samples, tmp_path):
    import other_tools

    names = {"run": "runNumber", "luminosityBlock": "lumiBlock", "event": "eventNumber"}
    events = {names.get(name, name.replace("Jet_", "ak4Jet_")): array[:500] for name, array in samples.multijet.items()}
    path = other_tools.write(tmp_path / "a.root", {"meta": {"version": np.ones(1)}, "ntuple": events})
    text = starter_job("hh4b", [str(path)]).replace("threshold:  # FILL IN", "threshold: 0.3 #")
    (tmp_path / "job.yaml").write_text(text)
    assert check(tmp_path / "job.yaml").job.jets.collection == "ak4Jet"


SHIFT = """
from demitasse.jobs import Correction

def shift(events, variation):
    return {"Jet_pt": events.Jet.pt * 1.0625} if variation and variation.direction == "up" else {}

SHIFT = Correction("shift", shift, gives="branches", reads=["Jet_pt"], nuisances=["shift"])
"""


@pytest.mark.parametrize("histograms", [{}, {"h_t": {"edges": [200, 300, 500, 1000]}}])
def test_a_variation_equals_the_nominal_of_shifted_events(samples, trained, client, tmp_path, histograms):
    """Without varied histograms, only the signal region's events are followed through a variation."""
    events = hh4b.multijet(20_000, seed=12)
    simulation = {"kind": "simulation", "generator_weight": None, "sum_of_weights": "events", "cross_section_pb": 1}
    datasets = {
        "plain": samples.dataset("plain", events, **simulation),
        "shifted": samples.dataset("shifted", events | {"Jet_pt": events["Jet_pt"] * 1.0625}, **simulation),
    }
    (tmp_path / "shifts.py").write_text(SHIFT)
    job = samples.job(models=str(trained.run.folder / "models"), corrections={"shift": "shifts:SHIFT"})
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job | {"datasets": datasets, "histograms": histograms}))
    filled = run(tmp_path / "job.yaml", out=tmp_path / "out", client=client, until="fill").histograms
    varied = {name.removeprefix("variations/shift_up/") for name in filled["plain"] if "shift_up" in name}
    assert varied >= {"m_hh/SR/target", *(f"{name}/CR/predicted" for name in histograms)}
    for name in varied:
        assert filled["shifted"][name].values().any()
        assert_allclose(filled["plain"][f"variations/shift_up/{name}"].values(), filled["shifted"][name].values(), 1e-5)
