import gzip
import json

import correctionlib
import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import JobError
from demitasse.jobs import Job


def binned(name, edges, content):
    return {"nodetype": "binning", "input": name, "edges": list(map(float, edges)), "content": content, "flow": "clamp"}


def correction(name, inputs, data):
    inputs = [{"name": key, "type": kind} for key, kind in inputs.items()]
    return {"name": name, "version": 1, "inputs": inputs, "output": {"name": "w", "type": "real"}, "data": data}


@pytest.fixture
def corrections(toy):
    pileup = [
        {"key": key, "value": binned("mu", [0, 30, 100], values)}
        for key, values in {"nominal": [1.2, 0.7], "up": [1.0, 0.9], "down": [1.4, 0.5]}.items()
    ]
    content = [
        correction(
            "pu", {"mu": "real", "kind": "string"}, {"nodetype": "category", "input": "kind", "content": pileup}
        ),
        correction("sf", {"eta": "real"}, binned("eta", [0, 1, 3], [0.9, 1.1])),
        correction("jes", {"JetEta": "real", "JetPt": "real"}, binned("JetEta", [-3, 0, 3], [0.0625, 0.125])),
    ]
    (toy.folder / "c.json.gz").write_bytes(gzip.compress(json.dumps({"corrections": content}).encode()))
    return "c.json.gz"


def test_certified_blocks_triggers_and_filters(toy):
    (toy.folder / "golden.json").write_text('{"1": [[3, 9], [5, 6], [15, 15]], "2": [[1, 20]]}', encoding="utf-8-sig")
    name = toy.write("a.root")
    result = toy.run([name], certified_luminosity="golden.json", triggers=["HLT_A", "HLT_B"], filters="Flag_good")

    def passes(event):
        return (
            event["luminosityBlock"] in (*range(3, 10), 15)
            and (event["HLT_A"] or event["HLT_B"])
            and event["Flag_good"]
        )

    assert_array_equal(toy.h_t(result), toy.truth(name, weight=passes))
    cutflow = result.summary["datasets"]["events"]["cutflow"]
    assert list(cutflow) == ["all", "certified luminosity", "trigger", "event filters", "two jets"]


def test_a_path_missing_from_some_files_has_not_fired(toy):
    early = {key: value for key, value in toy.events(seed=5).items() if key != "HLT_B"}
    names = [toy.write("early.root", early), toy.write("late.root")]
    result = toy.run(names, triggers=["HLT_A", "HLT_B"], skim={})
    assert_array_equal(toy.h_t(result), toy.truth(*names, weight=lambda e: e["HLT_A"] or e.get("HLT_B", False)))
    assert result.summary["datasets"]["events"]["absent_triggers"] == {"HLT_B": 1}
    with pytest.raises(JobError, match="no file of events has HLT_B"):
        toy.run(names[:1], triggers=["HLT_A", "HLT_B"])


def test_trigger_priority_counts_a_shared_event_once(toy):
    toy.written["all"] = branches = toy.events()
    datasets = {
        path: {"kind": "data", "files": toy.write(f"{path}.root", {k: v[branches[path]] for k, v in branches.items()})}
        for path in ("HLT_A", "HLT_B")
    }
    datasets["HLT_B"]["veto_triggers"] = "HLT_A"
    result = toy.run(datasets, triggers=["HLT_A", "HLT_B"])
    total = toy.h_t(result, "HLT_A") + toy.h_t(result, "HLT_B")
    assert_array_equal(total, toy.truth("all", weight=lambda event: event["HLT_A"] or event["HLT_B"]))


@pytest.mark.parametrize("skim", [None, {}])
def test_weights_and_jet_energy_with_their_variations(toy, corrections, skim):
    name = toy.write("a.root", simulated=True)
    result = toy.run(
        {"events": {"kind": "signal", "files": [name], "year": 2018}},
        weights={
            "pileup": {"file": corrections, "correction": "pu", "inputs": {"mu": "Pileup_nTrueInt"}},
            "tag": {
                "file": corrections,
                "correction": "sf",
                "inputs": {"eta": "abs(Jet_eta)"},
                "objects": {"Jet_phi": [-1, None]},
            },
        },
        jet_energy={"jes": {"file": {2018: corrections}, "correction": "jes", "correlated": False}},
        skim=skim,
        chunk_size=150,
    )

    def weight(low, high):
        return lambda event: (
            (low if event["Pileup_nTrueInt"] < 30 else high)
            * np.prod(
                [
                    0.9 if abs(eta) < 1 else 1.1
                    for eta, phi in zip(event["Jet_eta"], event["Jet_phi"], strict=True)
                    if phi >= -1
                ]
            )
        )

    assert_allclose(toy.h_t(result), toy.truth(name, weight=weight(1.2, 0.7)))
    assert_allclose(toy.h_t(result, name="variations/pileup_down/h_t"), toy.truth(name, weight=weight(1.4, 0.5)))
    for direction, sign in (("up", 1), ("down", -1)):
        varied = toy.truth(
            name,
            weight=weight(1.2, 0.7),
            vary=lambda pt, eta, sign=sign: pt * (1 + sign * (0.0625 if eta < 0 else 0.125)),
        )
        assert_allclose(toy.h_t(result, name=f"variations/jes_2018_{direction}/h_t"), varied)


def test_real_correction_files(toy, reference_data):
    folder = reference_data / "nanoaod"
    pileup, pileup_name = folder / "LUM_2018_UL_puWeights.json", "Collisions18_UltraLegacy_goldenJSON"
    jets, jets_name = folder / "jet_jerc_Summer22_V3.json.gz", "Summer22_22Sep2023_V3_MC_Total_AK4PFPuppi"
    datasets = {
        "tt": {"kind": "signal", "files": [str(folder / "nano_tt_v12.root")]},
        "egamma": {"kind": "data", "files": [str(folder / "EGamma_2022E_v13.root")]},
    }
    result = toy.run(
        datasets,
        certified_luminosity=str(folder / "Cert_Collisions2022_355100_362760_Golden.json"),
        weights={
            "pu": {"file": str(pileup), "correction": pileup_name, "inputs": {"NumTrueInteractions": "Pileup_nTrueInt"}}
        },
        jet_energy={"jes": {"file": str(jets), "correction": jets_name}},
    )
    with uproot.open(folder / "nano_tt_v12.root") as file:
        toy.written["tt"] = file["Events"].arrays(["Jet_pt", "Jet_eta", "genWeight", "Pileup_nTrueInt"], how=dict)
    weight = correctionlib.CorrectionSet.from_file(str(pileup))[pileup_name].evaluate
    shift = correctionlib.CorrectionSet.from_file(str(jets))[jets_name].evaluate
    expected = toy.truth(
        "tt", weight=lambda e: weight(e["Pileup_nTrueInt"], "nominal"), vary=lambda pt, eta: pt * (1 + shift(eta, pt))
    )
    assert_allclose(toy.h_t(result, "tt", "variations/jes_up/h_t"), expected)
    assert result.summary["datasets"]["egamma"]["cutflow"]["certified luminosity"] == 100


def test_luminosity_nuisances_give_the_stated_correlation():
    job = Job(
        analysis="any",
        datasets={"a": {"kind": "data", "files": "a.root"}},
        luminosity_uncertainty={2017: 0.02, 2018: 0.03},
        luminosity_correlation=0.3,
    )
    first, second = job.normalisation_uncertainties("2017"), job.normalisation_uncertainties("2018")
    assert np.hypot(*first.values()) == pytest.approx(0.02)
    assert sum(first[name] * second.get(name, 0) for name in first) == pytest.approx(0.3 * 0.02 * 0.03)
