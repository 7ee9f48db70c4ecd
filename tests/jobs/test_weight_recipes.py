"""Each recipe for a weight against a loop over the events of real CMS files, with real correction files."""

import math
from collections import Counter

import awkward as ak
import correctionlib
import numpy as np
import other_tools
import pytest
import uproot
from numpy.testing import assert_allclose

from demitasse.core.errors import InputError, JobError
from demitasse.jobs import check

CENTRAL = {"Jet_pt": [30, None], "abs(Jet_eta)": [0, 2.4]}
SCORE, MEDIUM = "Jet_btagDeepFlavB", 0.2783
JET = ["Jet_pt", "Jet_eta", "Jet_hadronFlavour", SCORE]


@pytest.fixture(params=["v12", "v15"])
def real(request, toy, reference_data):
    """Runs the toy analysis on a real file, whose events are the toy's truth."""
    folder = reference_data / "nanoaod"
    path = folder / f"nano_tt_{request.param}.root"
    with uproot.open({path: "Events"}) as tree:
        toy.written["tt"] = tree.arrays([*JET, "genWeight", "LHEScaleWeight", "LHEPdfWeight", "PSWeight"], how=dict)
    toy.events_of_tt = ak.zip(toy.written["tt"], depth_limit=1).tolist()
    toy.btag_file = str(folder / "BTV_2018_UL_btagging.json.gz")
    toy.tt = {"events": {"kind": "simulation", "files": [str(path)], "sum_of_weights": "events"}}
    return toy


def central_jets(event):
    jets = zip(*(event[name] for name in JET), strict=True)
    return [(flavour, abs(eta), pt, score) for pt, eta, flavour, score in jets if pt >= 30 and abs(eta) < 2.4]


def varied(toy, result, name):
    return toy.h_t(result, name="h_t" if name is None else f"variations/{name}/h_t")


def test_b_tag_shape_factors_keep_the_yield_before_tagging(real):
    sources = {"lf": ["up_lf", "down_lf"], "cferr1": ["up_cferr1", "down_cferr1"]}
    entry = {"file": real.btag_file, "correction": "deepJet_shape", "inputs": {"discriminant": SCORE}}
    result = real.run(real.tt, weights={"btag": entry | {"objects": CENTRAL, "variations": sources}}, chunk_size=70)
    evaluate = correctionlib.CorrectionSet.from_file(real.btag_file)["deepJet_shape"].evaluate
    for name, side, flavours in (
        (None, "", ()),
        ("btag_lf_up", "up_lf", (0, 5)),
        ("btag_cferr1_down", "down_cferr1", (4,)),
    ):

        def factor(event, side=side, flavours=flavours):
            return math.prod(evaluate(side if jet[0] in flavours else "central", *jet) for jet in central_jets(event))

        before, after = Counter(), Counter()
        for event in real.events_of_tt:
            before[len(central_jets(event))] += event["genWeight"]
            after[len(central_jets(event))] += event["genWeight"] * factor(event)
        ratio = {jets: before[jets] / after[jets] for jets in before}
        expected = real.truth("tt", weight=lambda event, ratio=ratio: factor(event) * ratio[len(central_jets(event))])
        assert_allclose(varied(real, result, name), expected, rtol=1e-6)


def test_fixed_working_point_factors_use_the_samples_own_efficiencies(real):
    point = {"name": "M", "branch": SCORE, "threshold": MEDIUM, "pt_edges": [30, 70, 1000], "abs_eta_edges": [0, 2.4]}
    entry = {"file": real.btag_file, "correction": "deepJet_wp", "fixed_point": point, "objects": CENTRAL}
    result = real.run(real.tt, weights={"btag": entry}, chunk_size=70)
    evaluate = correctionlib.CorrectionSet.from_file(real.btag_file)["deepJet_wp"].evaluate
    jets = [jet for event in real.events_of_tt for jet in central_jets(event)]

    def efficiency(flavour, pt):
        alike = [jet for jet in jets if jet[0] == flavour]
        in_bin = [jet for jet in alike if (jet[2] < 70) == (pt < 70)]
        return np.mean([jet[3] > MEDIUM for jet in (in_bin if len(in_bin) >= 20 else alike)])

    def factor(event, heavy, light):
        product = 1
        for flavour, eta, pt, score in central_jets(event):
            scale = evaluate(heavy if flavour else light, "comb" if flavour else "incl", "M", flavour, eta, pt)
            share = efficiency(flavour, pt)
            product *= scale if score > MEDIUM else (1 - scale * share) / (1 - share)
        return product

    for name, *sides in (
        (None, "central", "central"),
        ("btag_bc_up", "up", "central"),
        ("btag_light_down", "central", "down"),
    ):
        expected = real.truth("tt", weight=lambda event, sides=sides: factor(event, *sides))
        assert_allclose(varied(real, result, name), expected, rtol=1e-6)


def test_the_generators_weights_change_the_acceptance_alone(real):
    weights = {"scale": {"theory": "scales"}, "ps": {"theory": "parton_shower"}, "pdf": {"theory": "pdf_hessian"}}
    result = real.run(real.tt, weights=weights, jet_pt=80, chunk_size=70)

    def with_weight(branch, position):
        mean = np.average(
            [event[branch][position] for event in real.events_of_tt], weights=real.written["tt"]["genWeight"]
        )
        return real.truth("tt", weight=lambda event: event[branch][position] / mean, jet_pt=80)

    nominal, central = real.truth("tt", jet_pt=80), with_weight("LHEPdfWeight", 0)
    close = {"rtol": 1e-4, "atol": 1e-6 * nominal.max()}
    assert_allclose(varied(real, result, None), nominal)
    assert_allclose(varied(real, result, "scale_muR_up"), with_weight("LHEScaleWeight", 7), **close)
    assert_allclose(varied(real, result, "scale_muF_down"), with_weight("LHEScaleWeight", 3), **close)
    assert_allclose(varied(real, result, "ps_fsr_up"), with_weight("PSWeight", 1), **close)
    assert_allclose(
        varied(real, result, "pdf_alpha_s_up"), nominal + with_weight("LHEPdfWeight", 102) - central, **close
    )
    spread = np.sqrt(sum((with_weight("LHEPdfWeight", member) - central) ** 2 for member in range(1, 101)))
    assert_allclose(varied(real, result, "pdf_up") - nominal, spread, **close)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"variations": {"x": ["up_nothing", "down_nothing"]}}, "has no factor for systematic = up_nothing"),
        ({"correction": "deepJet_wp", "inputs": {"working_point": "M"}}, "would be applied to all jets"),
    ],
)
def test_a_b_tag_recipe_that_cannot_be_right_is_refused(real, change, message):
    entry = {"file": real.btag_file, "correction": "deepJet_shape", "inputs": {"discriminant": SCORE}}
    with pytest.raises(JobError, match=message):
        check(real.job(real.tt, weights={"btag": entry | change}))


def test_inputs_go_by_year_and_take_the_type_that_the_correction_declares(toy, reference_data):
    path = str(reference_data / "nanoaod" / "EGM_2018_UL_photon.json.gz")
    inputs = {"year": {2018: 2018}, "WorkingPoint": "Medium", "eta": "Jet_eta", "pt": "Jet_pt"}
    entry = {
        "file": path,
        "correction": "UL-Photon-ID-SF",
        "inputs": inputs,
        "nominal": "sf",
        "up": "sfup",
        "down": "sfdown",
    }
    name = toy.write("a.root", simulated=True)
    result = toy.run({"events": {"kind": "simulation", "files": [name], "year": 2018}}, weights={"id": entry})
    evaluate = correctionlib.CorrectionSet.from_file(path)["UL-Photon-ID-SF"].evaluate

    def factor(event):
        return math.prod(
            evaluate("2018", "sfup", "Medium", *jet) for jet in zip(event["Jet_eta"], event["Jet_pt"], strict=True)
        )

    assert_allclose(varied(toy, result, "id_up"), toy.truth(name, weight=factor))


def test_sums_for_the_generators_weights_come_from_runs_and_go_through_skims(toy):
    branches = toy.events(simulated=True)
    scales = np.random.default_rng(0).uniform(0.5, 1.5, (300, 8))
    toy.written["a"] = branches = branches | {"LHEScaleWeight": ak.from_regular(scales)}
    means = np.array([np.linspace(0.8, 1.2, 8), np.linspace(1.0, 1.4, 8)])
    runs = {"genEventCount": np.array([400, 800]), "genEventSumw": np.array([500.0, 1500.0])}
    other_tools.write(
        toy.folder / "a.root", {"Events": branches, "Runs": runs | {"LHEScaleSumw": ak.from_regular(means)}}
    )
    other_tools.write(toy.folder / "bare.root", {"Events": branches, "Runs": runs})

    def run(files, out, **entry):
        datasets = {"events": {"kind": "simulation", "files": files, "sum_of_weights": "runs"}}
        return toy.run(datasets, weights={"scale": {"theory": "scales", **entry}}, out=out, skim={}, chunk_size=110)

    plain = toy.truth("a", weight=lambda event: event["LHEScaleWeight"][6])
    mean = np.average(means[:, 6], weights=runs["genEventSumw"])
    assert_allclose(varied(toy, run(["a.root"], "first"), "scale_muR_up"), plain / mean)
    other_tools.hadd(toy.folder / "merged.root", sorted(toy.folder.glob("first/skims/*/*")))
    assert_allclose(varied(toy, run(["merged.root"], "second"), "scale_muR_up"), plain / mean)
    assert_allclose(varied(toy, run(["second/skims"], "third"), "scale_muR_up"), plain / mean)
    with pytest.raises(JobError, match="has no LHEScaleSumw in `Runs`"):
        run(["bare.root"], "bare")
    assert_allclose(varied(toy, run(["bare.root"], "bare", normalise=False), "scale_muR_up"), plain)
    with pytest.raises(JobError, match="was not made with this entry"):
        run(["bare/skims"], "late")


OWN = """
import numpy as np
from demitasse.jobs import Correction

def turn_on(events, variation):
    return 1 - np.exp(-events.h_t / {"nominal": 100, "up": 90, "down": 110}[variation])

def prescale(events):
    return np.where(events.HLT.A, 1, 4)

def harder(events, variation):
    return {"Jet_pt": events.Jet.pt + {None: 8, "up": 16, "down": 0}[variation and variation.direction]}

HARDER = Correction("harder", harder, gives="branches", reads=["Jet_pt"], nuisances=["offset"])
"""


def test_weights_from_branches_and_functions_for_chosen_datasets(toy):
    (toy.folder / "own.py").write_text(OWN)
    branches = toy.events(simulated=True)
    stored = {f"Prefiring_{side}": np.full(300, factor) for side, factor in (("Nom", 0.9), ("Up", 0.8), ("Dn", 0.95))}
    name, data = toy.write("a.root", branches | stored), toy.write("data.root")
    datasets = {each: {"kind": "simulation", "files": [name]} for each in ("tt_1", "w")} | {
        "data": {"kind": "data", "files": [data]}
    }
    weights = {
        "prefiring": {"nominal": "Prefiring_Nom", "up": "Prefiring_Up", "down": "Prefiring_Dn", "nuisance": "CMS_l1"},
        "trigger": {"function": "own:turn_on", "reads": "h_t", "datasets": "tt_*"},
        "prescale": {"function": "own:prescale", "reads": "HLT_A", "datasets": "data"},
    }
    result = toy.run(datasets, weights=weights)

    def turn_on(event, width):
        return 1 - math.exp(-sum(pt for pt in event["Jet_pt"] if pt > 40) / width)

    assert_allclose(toy.h_t(result, "w", "variations/CMS_l1_up/h_t"), 0.8 * toy.truth(name))
    assert_allclose(
        toy.h_t(result, "tt_1", "variations/trigger_up/h_t"), 0.9 * toy.truth(name, weight=lambda e: turn_on(e, 90))
    )
    assert_allclose(toy.h_t(result, "data"), toy.truth(data, weight=lambda event: 1 if event["HLT_A"] else 4))
    assert list(result.histograms["data"]) == ["h_t"]
    flow = result.summary["datasets"]["w"]["weighted_cutflow"]
    assert flow == pytest.approx({"all": branches["genWeight"].sum(), "with all weights": 0.9 * toy.truth(name).sum()})


def test_a_users_own_correction_is_applied_once_also_from_skims(toy):
    (toy.folder / "own.py").write_text(OWN)
    name = toy.write("a.root", simulated=True)
    for files, out in (([name], "first"), (["first/skims"], "second")):
        datasets = {"events": {"kind": "simulation", "files": files}}
        result = toy.run(datasets, corrections={"harder": "own:HARDER"}, skim={}, out=out)
        for variation, offset in ((None, 8), ("offset_up", 16), ("offset_down", 0)):
            assert_allclose(
                varied(toy, result, variation), toy.truth(name, vary=lambda pt, eta, offset=offset: pt + offset)
            )
    with pytest.raises(JobError, match=r"corrections\.harder differs"):
        toy.run(datasets)


def test_a_weight_is_not_applied_twice_and_a_sentinel_is_no_weight(toy):
    name = toy.write("a.root", toy.events(simulated=True) | {"sf": np.where(np.arange(300) % 9, 1.0, -999.0)})
    datasets = {"events": {"kind": "simulation", "files": [name]}}
    with pytest.raises(JobError, match=r"weights\.a and weights\.b multiply the same factor in twice.*variations"):
        check(toy.job(datasets, weights={"a": {"nominal": "sf"}, "b": {"nominal": "sf"}}))
    with pytest.raises(InputError, match=r"weights\.a: sf is -999"):
        check(toy.job(datasets, weights={"a": {"nominal": "sf"}}))


def test_an_alternative_sample_is_a_variation_and_one_alone_is_mirrored(toy):
    names = [toy.write(f"{k}.root", simulated=True) for k in range(2)]
    scaled = {"cross_section_pb": 1, "sum_of_weights": 1000}
    other = {"kind": "alternative", "files": names[1:], "varies": {"dataset": "events", "nuisance": "tune"}}
    result = toy.run(
        {"events": {"kind": "simulation", "files": names[:1], **scaled}, "other": other | scaled}, luminosity_fb=1
    )
    nominal, up = map(toy.truth, names)
    assert_allclose(varied(toy, result, "tune_up"), up)
    assert_allclose(varied(toy, result, "tune_down"), np.maximum(2 * nominal - up, 0))
