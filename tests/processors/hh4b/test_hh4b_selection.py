"""The selection against a plain loop over events, and the pairing against the generator's truth."""

import math
from collections import Counter
from itertools import combinations

import awkward as ak
import numpy as np
import onnx
import pytest
import uproot
import vector
from pydantic import ValidationError

from demitasse.core.errors import InputError, JobError, ModelError, TrainingError
from demitasse.jobs.engine.events import nanoevents
from demitasse.models import Model
from demitasse.models.pairing import fold_of
from demitasse.processors.changed_events import with_branches
from demitasse.processors.columns import EVENT_ID
from demitasse.processors.hh4b.quantities import QUANTITIES
from demitasse.processors.hh4b.selection import HH4bSelection, LearnedPairing
from demitasse.processors.hh4b.settings import HH4bSettings
from demitasse.processors.hh4b.truth import PairingSample, pairing_examples, truth_source
from demitasse.processors.selection import Survivors
from demitasse.simulation import hh4b
from demitasse.training.hh4b_pairing import FOLDS, fit_pairing
from demitasse.training.stack_graph import Graph

JET = [f"Jet_{field}" for field in ("pt", "eta", "phi", "mass", "btagDeepFlavB")]


def settings(threshold=0.3, **keys):
    return HH4bSettings(btag={"branch": "btagDeepFlavB", "threshold": threshold}, **keys)


def read(path, *more):
    with uproot.open(path) as file:
        return file["Events"].arrays([*EVENT_ID, *JET, *more], how=dict)


def as_events(branches):
    return nanoevents({name: ak.Array(values) for name, values in branches.items()}, {})


def distance(*pairs):
    return math.hypot(*((mass - nominal) / (0.1 * mass) for mass, nominal in pairs))


def region_of(m1, m2, nonresonant):
    c1, c2 = (124, 117) if nonresonant else (120, 110)
    if distance((m1, c1), (m2, c2)) < 1.6:
        return "SR"
    if not nonresonant and math.dist((m1, m2), (1.03 * c1, 1.03 * c2)) < 30:
        return "VR"
    if math.dist((m1, m2), (1.05 * c1, 1.05 * c2)) < 45:
        north_or_south = 45 < abs(math.degrees(math.atan2(m2 - c2, m1 - c1))) < 135
        return "VR" if nonresonant and not north_or_south else "CR"
    return None


def one_event(rows, threshold, nonresonant, cutflow):
    """The event's columns, or None if it is cut."""
    rows = sorted((row for row in rows if row[0] > 40 and abs(row[1]) < 2.5), reverse=True)
    if len(rows) < 4:
        return None
    cutflow["four jets"] += 1
    jets = [vector.obj(pt=pt, eta=eta, phi=phi, mass=mass) for pt, eta, phi, mass, _ in rows]
    tagged = [k for k, row in enumerate(rows) if row[4] > threshold]
    if len(tagged) in (0, 1, 3):
        return None
    cutflow["2b or 4b"] += 1
    four = sorted((tagged + [k for k in range(len(jets)) if k not in tagged])[:4])
    splits = [([jets[k] for k in two], [jets[k] for k in four if k not in two]) for two in combinations(four, 2)]
    harder_first = [(one, other) for one, other in splits if (one[0] + one[1]).pt > (other[0] + other[1]).pt]
    (a, b), (c, d) = min(harder_first, key=lambda split: split[0][0].deltaR(split[0][1]))
    h1, h2 = a + b, c + d
    if abs(h1.eta - h2.eta) >= 1.5:
        return None
    cutflow["delta eta"] += 1
    x_wt = min(
        distance(((jets[i] + jets[j]).mass, 80.4), ((jets[i] + jets[j] + jets[k]).mass, 172.5))
        for i, j in combinations(range(len(jets)), 2)
        for k in four
        if k not in (i, j) and (k in tagged or not nonresonant)
    )
    if x_wt < 1.5:
        return None
    cutflow["top veto"] += 1
    if (region := region_of(h1.mass, h2.mass, nonresonant)) is None:
        return None
    cutflow["in a region"] += 1
    closest, others = min((one[0].deltaR(one[1]), other[0].deltaR(other[1])) for one, other in splits)
    chosen = [jets[k] for k in four]
    return {
        **{name: name == region for name in ("SR", "VR", "CR")},
        "two_tag": len(tagged) == 2,
        "four_tag": len(tagged) >= 4,
        "log_pt_2": math.log(chosen[1].pt),
        "log_pt_4": math.log(chosen[3].pt),
        "log_delta_r_closest": math.log(closest),
        "log_delta_r_others": math.log(others),
        "log_delta_r_13": math.log(chosen[0].deltaR(chosen[2])),
        "mean_abs_eta": sum(abs(jet.eta) for jet in chosen) / 4,
        "log_pt_hh": math.log((h1 + h2).pt),
        "delta_r_hh": h1.deltaR(h2),
        "delta_phi_h1": abs(a.deltaphi(b)),
        "delta_phi_h2": abs(c.deltaphi(d)),
        "log_x_wt": math.log(x_wt),
        "n_jets": len(jets),
        "x_hh": distance(*zip((h1.mass, h2.mass), (124, 117) if nonresonant else (120, 110), strict=True)),
        "delta_eta_hh": abs(h1.eta - h2.eta),
        "pt_hh": (h1 + h2).pt,
        "h_t": sum(jet.pt for jet in chosen),
        "m_h1": h1.mass,
        "m_h2": h2.mass,
        "m_hh": (h1 + h2 if nonresonant else h1 * (125 / h1.mass) + h2 * (125 / h2.mass)).mass,
    }


def compare_with_loop(branches, threshold, preset):
    cutflow = Counter()
    jets = ak.zip([branches[name] for name in JET]).tolist()
    looped = {
        k: row for k, rows in enumerate(jets) if (row := one_event(rows, threshold, preset != "resonant", cutflow))
    }
    selected = HH4bSelection(settings(threshold, preset=preset))(as_events(branches))
    assert Counter(selected.cutflow) == cutflow
    assert selected.entries.tolist() == list(looped)
    assert set(selected.columns) == {*QUANTITIES, "SR", "VR", "CR", "two_tag", "four_tag"}
    for name, column in selected.columns.items():
        np.testing.assert_allclose(column, [row[name] for row in looped.values()], rtol=1e-8, err_msg=name)
    return selected.cutflow


@pytest.mark.parametrize("preset", ["resonant", "nonresonant"])
def test_simulated_events_with_unordered_jets_match_the_loop(preset):
    parts = hh4b.multijet(300, seed=1), hh4b.signal(1200, mass=600, seed=1)
    branches = {name: ak.concatenate([part[name] for part in parts]) for name in (*EVENT_ID, *JET)}
    branches |= {name: branches[name][:, ::-1] for name in JET}
    assert compare_with_loop(branches, 0.3, preset)["in a region"] > 100


@pytest.mark.parametrize(("version", "four_jets"), [("v12", 135), ("v15", 97)])
@pytest.mark.parametrize("threshold", [0.3, 0.02])
def test_real_files_match_the_loop(reference_data, version, four_jets, threshold):
    branches = read(reference_data / "nanoaod" / f"nano_tt_{version}.root")
    assert compare_with_loop(branches, threshold, "resonant")["four jets"] == four_jets


@pytest.mark.parametrize(
    ("file", "after_delta_eta", "two_tag", "four_tag"),
    [
        ("multijet", 39_728 + 9869, (578, 879, 1721), (133, 207, 406)),
        ("signal", 2567 + 1973, (427, 217, 179), (987, 391, 231)),
        ("signal_m500", 517 + 336, (64, 32, 42), (142, 71, 51)),
    ],
)
def test_pythia_samples_have_their_stated_yields(reference_data, file, after_delta_eta, two_tag, four_tag):
    selected = HH4bSelection(settings(top_veto=False))(as_events(read(reference_data / "pythia" / f"hh4b_{file}.root")))
    columns = selected.columns
    found = [[np.sum(columns[tag] & columns[r]) for r in ("SR", "VR", "CR")] for tag in ("two_tag", "four_tag")]
    np.testing.assert_allclose(found, [two_tag, four_tag], atol=1)
    assert selected.cutflow["delta eta"] == pytest.approx(after_delta_eta, abs=1)


@pytest.fixture(scope="module")
def multijet():
    return hh4b.multijet(30_000, seed=2)


def test_the_simulations_tags_follow_its_rule_and_the_rule_follows_the_inputs(multijet):
    selected = HH4bSelection(settings())(as_events(multijet))
    columns, odds = selected.columns, multijet["Truth_tagOdds"][selected.entries]
    chance = odds / (1 + odds)
    for part in np.array_split(np.argsort(odds), 4):
        assert abs(columns["four_tag"][part].sum() - chance[part].sum()) < 4 * np.sqrt(chance[part].sum())
    second, closest = columns["log_pt_2"], np.exp(columns["log_delta_r_closest"])
    terms = [second**0, second, second**2, columns["log_pt_4"], columns["mean_abs_eta"] ** 2, np.exp(-closest / 0.6)]
    basis = np.stack([*terms, columns["n_jets"]], axis=1)
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, np.log(odds))[0], np.log(odds), atol=1e-4)


def test_working_points_by_year_jet_quality_and_branch_inputs(multijet):
    by_year = settings({2017: 0.3, 2018: 2.0}, inputs=["h_t", "Truth_tagOdds"])
    selected = HH4bSelection(by_year, "2017")(as_events(multijet))
    np.testing.assert_array_equal(selected.columns["Truth_tagOdds"], multijet["Truth_tagOdds"][selected.entries])
    assert HH4bSelection(by_year, "2018")(as_events(multijet)).cutflow["2b or 4b"] == 0
    with pytest.raises(JobError, match="no value for the year 2016"):
        _ = HH4bSelection(by_year, "2016").branches
    with pytest.raises(InputError, match="several values per event"):
        HH4bSelection(settings(inputs=["Jet_pt"]))(as_events(multijet))
    with_id = as_events(multijet | {"Jet_jetId": 2 * (multijet["Jet_pt"] > 60)})
    cutflow = HH4bSelection(settings(jets={"at_least": {"jetId": 2}}))(with_id).cutflow
    assert cutflow == HH4bSelection(settings(jets={"min_pt": 60}))(with_id).cutflow


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"inputs": ["log_pt2"]}, "Did you mean log_pt_2"),
        ({"inputs": "paper"}, "paper_text"),
        ({"inputs": ["h_t", "h_t"]}, "twice"),
        ({"regions": {"control_radius": 20}}, "must exceed"),
    ],
)
def test_mistakes_in_the_settings_are_named(keys, message):
    with pytest.raises(ValidationError, match=message):
        settings(**keys)


def examples_of(branches, truth="branch"):
    events = as_events(branches)
    selected = PairingSample(settings(), None, truth)(events)
    return pairing_examples(Survivors(events, selected.entries, selected.columns, np.ones(len(selected.entries))))


@pytest.fixture(scope="module")
def signal():
    parts = [hh4b.signal(4000, mass=mass, seed=3) for mass in (300, 400, 500, 700)]
    return {name: ak.concatenate([part[name] for part in parts]) for name in parts[0]}


@pytest.fixture(scope="module")
def pairing(signal):
    return fit_pairing(examples_of(signal))


def test_gen_part_and_the_truth_branch_agree(signal):
    by_branch, by_quarks = examples_of(signal), examples_of(signal, "GenPart")
    np.testing.assert_array_equal(by_quarks["key"], by_branch["key"])
    np.testing.assert_array_equal(by_quarks["right"], by_branch["right"])
    assert truth_source(settings(), set(signal) - {"Jet_truthHiggs"}) == "GenPart"
    with pytest.raises(InputError, match="Jet_truthHiggs"):
        truth_source(settings(), JET)
    with pytest.raises(TrainingError, match="Only 50 signal events"):
        fit_pairing({name: column[:50] for name, column in by_branch.items()})


def test_no_event_is_paired_by_a_network_that_trained_on_it(signal):
    """Only one fold is given its true labels. Every network but its own learns from those."""
    examples = examples_of(signal)
    truthful = fold_of(examples["key"], FOLDS) == 0
    labels = np.where(truthful, examples["right"], np.random.default_rng(0).integers(3, size=len(truthful)))
    model = fit_pairing(examples | {"right": labels, "four_tag": truthful})
    assert model.card.merit["accuracy_4b"]["learned"] < 0.7 < model.card.merit["accuracy_4b"]["delta_r"]


def test_the_learned_pairing_beats_delta_r_on_pythia_signal_that_it_has_not_seen(reference_data):
    examples = examples_of(read(reference_data / "pythia" / "hh4b_signal.root", "Jet_truthHiggs"))
    accuracy = fit_pairing(examples).card.merit["accuracy"]
    assert accuracy["learned"] > accuracy["delta_r"] > 0.9


def paired_by(model, cuts):
    def select(events):
        choice = LearnedPairing(cuts)(model, Survivors(events, np.arange(len(events)), {}, np.ones(len(events))))
        return HH4bSelection(cuts)(with_branches(events, choice))

    return select


def test_a_learned_pairing_keeps_its_events_again_with_an_unbiased_share(multijet, pairing):
    selection = paired_by(pairing, settings(pairing="learned"))
    selected = selection(as_events(multijet))
    columns, tags = selected.columns, ak.sum(multijet["Jet_btagDeepFlavB"] > 0.3, axis=1)
    assert columns["unbiased"].sum() == pytest.approx(0.1 * ak.sum(tags == 2), rel=0.08)
    assert not (columns["unbiased"] & columns["four_tag"]).any()
    assert np.sum(columns["SR"] | columns["VR"] | columns["CR"]) == selected.cutflow["in a region"]
    assert 0.5 < np.mean(columns["m_h1"] == columns["m_h1_delta_r"]) < 1
    again = selection(as_events({name: values[selected.entries] for name, values in multijet.items()}))
    np.testing.assert_array_equal(again.columns["m_hh"], columns["m_hh"])
    empty = selection(as_events({name: values[:0] for name, values in multijet.items()}))
    assert empty.columns.keys() == columns.keys() and empty.cutflow.keys() == selected.cutflow.keys()


def test_any_onnx_model_can_pair(multijet, tmp_path):
    """This one is a two-class classifier that prefers the smallest Delta R in H1."""
    graph = Graph("features", 1)
    graph.add("MatMul", "features", np.float32([[1, -1]]))
    onnx.save(graph.finished("probabilities", 2), tmp_path / "own.onnx")
    model, events = Model.load(tmp_path / "own.onnx"), as_events(multijet)
    own = settings(pairing={"model": tmp_path / "own.onnx", "inputs": ["delta_r_h1"]})
    assert paired_by(model, own)(events).cutflow == HH4bSelection(settings())(events).cutflow
    with pytest.raises(ModelError, match=r"shape \(any number, 7\)"):
        paired_by(model, settings(pairing="learned"))(events)


@pytest.mark.parametrize("mass", [350, 1000])
def test_simulated_signal_conserves_its_mass_and_peaks_there(mass):
    branches = hh4b.signal(4000, mass=mass)
    quarks = vector.zip({name: branches[f"GenPart_{name}"][:, 2:] for name in ("pt", "eta", "phi", "mass")})
    np.testing.assert_allclose((quarks[:, 0] + quarks[:, 1] + quarks[:, 2] + quarks[:, 3]).mass, mass, rtol=1e-4)
    columns = HH4bSelection(settings(top_veto=False))(as_events(branches)).columns
    assert np.median(columns["m_hh"][columns["SR"]]) == pytest.approx(mass, rel=0.05)
