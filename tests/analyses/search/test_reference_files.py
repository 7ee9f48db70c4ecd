"""HH -> 4b jobs on real NanoAOD and on Pythia events."""

import json
import math
from collections import Counter
from itertools import combinations

import awkward as ak
import cabinetry
import numpy as np
import pyhf
import pytest
import uproot
import vector
import yaml
from coffea import processor
from coffea.nanoevents import NanoAODSchema

from demitasse.core.errors import InputError
from demitasse.jobs import processors, run

JET_FIELDS = ("pt", "eta", "phi", "mass", "btagDeepFlavB")


@pytest.fixture(scope="module")
def pythia_job(reference_data):
    folder = reference_data / "pythia"
    return yaml.safe_load(f"""
        analysis: hh4b
        luminosity_fb: 59.8
        datasets:
          multijet: {{kind: data, files: ["{folder}/hh4b_multijet.root"]}}
          x500: {{kind: signal, files: ["{folder}/hh4b_signal_m500.root"], mass: 500, cross_section_pb: 0.1,
                 sum_of_weights: runs}}
        btag: {{branch: btagDeepFlavB, threshold: 0.30}}
        top_veto: false
        unblind: false
    """)


@pytest.fixture(scope="module")
def pythia(pythia_job, tmp_path_factory, client):
    return run(pythia_job, out=tmp_path_factory.mktemp("pythia"), client=client)


def test_files_to_limit_with_the_samples_stated_yields(pythia):
    yields = {region: (row["source"], row["target"]) for region, row in pythia.results["yields"]["all"].items()}
    assert yields == {"SR": (578, None), "VR": (879, 207), "CR": (1721, 406)}
    per_event = 0.1 * 59_800 / 4200
    np.testing.assert_allclose(pythia.histograms["x500"]["yields/target"].values(), per_event * np.array([142, 71, 51]))
    # Some 30 background events lie under the peak, so about 2 sqrt(30) signal events are excluded without systematics.
    point = pythia.results["limits"]["x500"]
    excluded = point["limit_without_systematics"]["expected"] / 0.1 * 142 * per_event
    assert 10 < excluded < 30
    assert point["limit"]["expected"] > point["limit_without_systematics"]["expected"]


def test_pt_hh_closes_in_the_validation_region_only_with_the_ensemble(pythia):
    (test,) = (t for t in pythia.results["closure"] if (t["region"], t["variable"]) == ("VR", "log_pt_hh"))
    assert test["constant_weight"]["p_value"] < 0.001
    assert test["ensemble"]["p_value"] > 0.01
    assert pythia.results["yields"]["all"]["VR"]["predicted"] == pytest.approx(207, rel=0.25)


@pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")
def test_cabinetry_finds_no_signal_in_the_blind_workspace(pythia):
    workspace = json.loads((pythia.folder / "workspace.json").read_text())
    np.testing.assert_allclose(workspace["observations"][0]["data"], pythia.results["templates"]["SR"]["background"])
    try:
        fit = cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(workspace))
    finally:
        pyhf.set_backend("numpy", "scipy")
    place = fit.labels.index("mu")
    assert abs(fit.bestfit[place]) < 0.1 * fit.uncertainty[place]


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_the_stock_runner_in_other_chunks_fills_the_same_histograms(pythia, pythia_job):
    job = pythia_job | {"models": str(pythia.folder / "models")}
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=37_000)
    fileset = {"multijet": {"files": dict.fromkeys(job["datasets"]["multijet"]["files"], "Events")}}
    theirs, ours = runner(fileset, processors(job)["multijet"])["histograms"], pythia.histograms["multijet"]
    assert set(theirs) == set(ours)
    for name, histogram in ours.items():
        np.testing.assert_allclose(theirs[name].values(), histogram.values(), rtol=1e-5, err_msg=name)


def test_the_sample_of_mixed_masses_is_no_single_mass(pythia_job, reference_data, tmp_path, client):
    mixed = pythia_job["datasets"]["x500"] | {"files": [str(reference_data / "pythia" / "hh4b_signal.root")]}
    with pytest.raises(InputError, match="Truth_mX also takes other values"):
        run(pythia_job | {"datasets": {"x": mixed}, "models": "builtin"}, out=tmp_path, client=client, until="fill")


def test_a_jet_energy_variation_moves_the_signal_template(pythia, pythia_job, reference_data, samples):
    jes = {
        "file": str(reference_data / "nanoaod" / "jet_jerc_Summer22_V3.json.gz"),
        "correction": "Summer22_22Sep2023_V3_MC_Total_AK4PFPuppi",
    }
    fitted = samples.fit(
        pythia_job | {"models": str(pythia.folder / "models"), "jet_energy": {"jes": jes}, "smooth_variations": False},
        "jes",
    )
    _, signal, leaked, _ = fitted.search.model.channels[0].samples
    up, down = signal.shapes["jes"]
    assert up.sum() * 0.1 / fitted.search.leading.scale == pytest.approx(
        fitted.run.histograms["x500"]["variations/jes_up/m_hh/SR/target"].sum().value
    )
    assert 0 < np.abs(up - down).sum() < signal.yields.sum()
    assert "jes" in leaked.shapes


def passed_cuts(jets, threshold):
    """The selection, for one event's list of jets."""
    good = [jet for jet in sorted(jets, key=lambda jet: -jet["pt"]) if jet["pt"] > 40 and abs(jet["eta"]) < 2.5]
    if len(good) < 4:
        return
    yield "four jets"
    p4 = [vector.obj(pt=jet["pt"], eta=jet["eta"], phi=jet["phi"], mass=jet["mass"]) for jet in good]
    tagged = [k for k, jet in enumerate(good) if jet["btagDeepFlavB"] > threshold]
    if len(tagged) in (0, 1, 3):
        return
    yield "2b or 4b"
    four = [*tagged, *(k for k in range(len(good)) if k not in tagged)][:4]
    options = []
    for partner in four[1:]:
        pairs = [(four[0], partner), tuple(k for k in four[1:] if k != partner)]
        (a, b), (c, d) = sorted(pairs, key=lambda pair: -(p4[pair[0]] + p4[pair[1]]).pt)
        options.append((p4[a].deltaR(p4[b]), p4[a] + p4[b], p4[c] + p4[d]))
    _, h1, h2 = min(options, key=lambda option: option[0])
    if abs(h1.eta - h2.eta) >= 1.5:
        return
    yield "delta eta"
    for i, j in combinations(range(len(good)), 2):
        w = p4[i] + p4[j]
        if any(math.hypot(10 - 804 / w.mass, 10 - 1725 / (w + p4[k]).mass) < 1.5 for k in four if k not in (i, j)):
            return
    yield "top veto"
    if (
        math.hypot(10 - 1200 / h1.mass, 10 - 1100 / h2.mass) < 1.6
        or math.hypot(h1.mass - 123.6, h2.mass - 113.3) < 30
        or math.hypot(h1.mass - 126, h2.mass - 115.5) < 45
    ):
        yield "in a region"


@pytest.mark.parametrize(("version", "with_four_jets"), [("v12", 135), ("v15", 97)])
def test_real_files_skim_and_fill_with_a_plain_loops_cutflow(reference_data, tmp_path, client, version, with_four_jets):
    path = reference_data / "nanoaod" / f"nano_tt_{version}.root"
    names = ["run", "luminosityBlock", "event", "genWeight", *(f"Jet_{field}" for field in JET_FIELDS)]
    with uproot.open(path) as file:
        branches = file["Events"].arrays(names, how=dict)
    events = ak.zip({field: branches[f"Jet_{field}"] for field in JET_FIELDS}).tolist()
    expected = Counter(cut for jets in events for cut in passed_cuts(jets, 0.1))
    assert expected["four jets"] == with_four_jets
    assert expected["top veto"] > 0

    with uproot.recreate(tmp_path / "copy.root") as file:
        file.mkrntuple("Events", branches)
    ak.to_parquet(ak.zip(branches, depth_limit=1), tmp_path / "copy.parquet")
    copies = {"tree": path, "rntuple": tmp_path / "copy.root", "parquet": tmp_path / "copy.parquet"}
    job = {
        "analysis": "hh4b",
        "datasets": {name: {"kind": "simulation", "files": [str(copy)]} for name, copy in copies.items()},
        "btag": {"branch": "btagDeepFlavB", "threshold": 0.1},
        "models": "builtin",
        "skim": {},
    }
    result = run(job, out=tmp_path / "out", client=client, until="fill")
    for name in copies:
        assert Counter(result.summary["datasets"][name]["cutflow"]) == expected + Counter(all=200)
        for key, histogram in result.histograms["tree"].items():
            np.testing.assert_array_equal(result.histograms[name][key].values(), histogram.values())
