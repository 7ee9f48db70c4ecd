import math

import awkward as ak
import numpy as np
import pytest
import vector
from pydantic import ValidationError

from demitasse.core.errors import InputError
from demitasse.processors.yxh.constituents import constituents_in
from demitasse.processors.yxh.selection import YXHSelection
from demitasse.processors.yxh.settings import Cuts
from demitasse.processors.yxh.tagger import KNOWN_TAGGERS, Tagger, taggers_in
from demitasse.simulation import yxh

PAPER = Cuts(xbb={"threshold": 2.44})
LOOSE = Cuts(
    xbb={"threshold": -3},
    large_jets={"leading_pt": 200, "pt": 170, "abs_eta": 2.4, "pair_mass": 300, "heavier_mass": 0},
    higgs_mass={"low_sideband": [0, 75]},
    resolved={"drop_nearest": 1},
)
SELECTION = YXHSelection(PAPER, KNOWN_TAGGERS[0], "chMultiplicity")


def three_class(jet):
    top = jet["globalParT3_TopbWqq"] + jet["globalParT3_TopbWq"]
    return math.log(jet["globalParT3_Xbb"] / (0.25 * top + 0.75 * jet["globalParT3_QCD"]))


def two_class(jet):
    return math.log(jet["particleNetMD_Xbb"] / jet["particleNetMD_QCD"])


def p4(jet):
    return vector.obj(**{name: jet[name] for name in ("pt", "eta", "phi", "mass")})


def objects(event, collection):
    own = {name.partition("_")[2]: column for name, column in event.items() if name.startswith(collection + "_")}
    return [dict(zip(own, row, strict=True)) for row in zip(*own.values(), strict=True)]


def by_hand(event, cuts, d_xbb):
    """The columns of one event, or None if it is not kept."""
    large = [j | {"index": k} for k, j in enumerate(objects(event, "FatJet"))]
    large = [j for j in large if j["pt"] > cuts.large_jets.pt and abs(j["eta"]) < cuts.large_jets.abs_eta]
    large = sorted(large, key=lambda j: -j["pt"])[:2]
    if len(large) < 2 or large[0]["pt"] <= cuts.large_jets.leading_pt:
        return None
    h, x = sorted(large, key=lambda j: -d_xbb(j))
    m_y, m_h = (p4(h) + p4(x)).mass, h["msoftdrop"]
    if m_y <= cuts.large_jets.pair_mass or not cuts.higgs_mass.low_sideband[0] < m_h <= 200:
        return None
    row = {"m_y": m_y, "m_h": m_h, "m_x": x["msoftdrop"], "d_xbb": d_xbb(h), "x_jet": x["index"]}
    row |= {"tagged": d_xbb(h) > cuts.xbb.threshold, "SR": 75 < m_h <= 145, "LSB": m_h <= 75, "HSB": m_h > 145}
    row |= {"training": 145 < m_h <= 175, "alternative": m_h > 165, "merged": 0 <= x["n2b1"] < 0.25}
    row |= {"pt_h": h["pt"], "eta_h": h["eta"], "phi_h": h["phi"], "energy_h": p4(h).energy}
    if "chMultiplicity" in h:
        row["n_tracks"] = h["chMultiplicity"]
    else:
        links = [link["pFCandsIdx"] for link in objects(event, "FatJetPFCands") if link["jetIdx"] == h["index"]]
        row["n_tracks"] = sum(event["PFCands_charge"][k] != 0 and event["PFCands_puppiWeight"][k] > 0 for k in links)
    subjets = [objects(event, "SubJet")[k] for k in (h["subJetIdx1"], h["subJetIdx2"]) if k >= 0]
    row["two_subjets"] = len(subjets) == 2
    for k, subjet in enumerate(sorted(subjets, key=lambda j: -j["pt"]) if len(subjets) == 2 else [], 1):
        row |= {f"{name}_subjet{k}": subjet[name] for name in ("pt", "eta", "phi", "mass")}
    small = [p4(j) for j in objects(event, "Jet") if j["pt"] > 30 and abs(j["eta"]) < 2.5]
    small = sorted(small, key=p4(h).deltaR)[cuts.resolved.drop_nearest :]
    small = sorted((j for j in small if j.deltaR(p4(h)) >= 0.8), key=lambda j: -j.pt)
    row["resolved"] = False
    if len(small) >= 2 and not row["merged"]:
        a, b = small[:2]
        if abs(a.rapidity - b.rapidity) < 2.5 and (a.pt - b.pt) / (a.pt + b.pt) < 0.8:
            row |= {"resolved": True, "m_x_resolved": (a + b).mass, "m_y_resolved": (a + b + p4(h)).mass}
    return row


@pytest.mark.parametrize(
    ("file", "cuts", "d_xbb"),
    [
        (None, PAPER, three_class),
        ("pythia/yxh_multijet.root", PAPER, three_class),
        ("nanoaod/nano_tt_v15.root", LOOSE, three_class),
        ("nanoaod/pfnano_rntuple.root", LOOSE, two_class),
    ],
)
def test_columns_equal_a_per_event_loop(request, nano, file, cuts, d_xbb):
    read = request.getfixturevalue("jet_branches")(file) if file else yxh.multijet(400, seed=3)
    branches = {name: values[:400] for name, values in read.items()}
    tracks = "chMultiplicity" if "FatJet_chMultiplicity" in branches else constituents_in(branches)
    selection = YXHSelection(cuts, taggers_in(branches)[0], tracks)
    columns = {name: values.tolist() for name, values in branches.items()}
    events = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    rows = {k: row for k, event in enumerate(events) if (row := by_hand(event, cuts, d_xbb))}

    selected = selection(nano(branches))
    assert len(rows) >= 8
    assert any(row["resolved"] for row in rows.values())
    assert selected.entries.tolist() == list(rows)
    for k, row in enumerate(rows.values()):
        assert {name: selected.columns[name][k].item() for name in row} == pytest.approx(row, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "yields"),
    [
        ("multijet", [511, 290, 2674, 1562, 1223, 602, 736, 361]),
        ("signal_2prong", [4, 5, 253, 549, 29, 25, 2, 5]),
        ("signal_4prong", [7, 12, 265, 539, 7, 4, 2, 3]),
    ],
)
def test_yields_are_those_published_with_the_samples(jet_branches, nano, name, yields):
    columns = SELECTION(nano(jet_branches(f"pythia/yxh_{name}.root"))).columns
    regions = ("LSB", "SR", "HSB", "training")
    assert [(columns[region] & columns[tag]).sum() for region in regions for tag in ("untagged", "tagged")] == yields


def test_the_order_of_jets_does_not_matter(nano):
    branches = yxh.multijet(300)
    backwards = {name: b[:, ::-1] if name.startswith(("FatJet_", "Jet_")) else b for name, b in branches.items()}
    one, other = SELECTION(nano(branches)).columns, SELECTION(nano(backwards)).columns
    for name in one.keys() - {"h_jet", "x_jet"}:
        np.testing.assert_array_equal(one[name], other[name])


def test_kept_events_are_kept_again_and_none_are_fine(nano):
    events = nano(yxh.multijet(300))
    kept = SELECTION(events)
    assert len(SELECTION(events[kept.entries]).entries) == len(kept.entries) > 100
    nothing = SELECTION(events[:0])
    assert {name: c.dtype for name, c in nothing.columns.items()} == {name: c.dtype for name, c in kept.columns.items()}


def test_missing_substructure_is_not_taken_for_a_value(nano):
    branches = yxh.multijet(300)
    whole = SELECTION(nano(branches))
    gaps = {name: ak.full_like(branches[name], -1) for name in ("FatJet_subJetIdx2", "FatJet_n2b1")}
    groomed_away = SELECTION(nano(branches | gaps))
    np.testing.assert_array_equal(groomed_away.entries, whole.entries)
    for name in ("two_subjets", "merged", "pt_subjet1"):
        assert whole.columns[name].any()
        assert not groomed_away.columns[name].any()


def test_subjets_that_were_removed_are_an_error(nano):
    branches = yxh.multijet(50)
    with pytest.raises(InputError, match="past the end of SubJet"):
        SELECTION(nano({name: b[:, :1] if name.startswith("SubJet") else b for name, b in branches.items()}))


def test_a_jet_without_a_score_ranks_last(nano):
    ids = {name: values for name, values in yxh.multijet(1).items() if "_" not in name}
    scores = ak.Array([[0.9, 1.0, 0.0, -1.0, np.nan]])
    jets = {f"FatJet_{name}": scores for name in ("pt", "eta", "phi", "mass", "score")}
    likely, certain, never, *unscored = Tagger("score").discriminant(nano(ids | jets), 0.25)
    assert likely == pytest.approx(math.log(9))
    assert math.inf > certain > likely > never >= max(unscored) == min(unscored) > -math.inf


def test_a_sideband_cannot_reach_into_the_signal_band():
    with pytest.raises(ValidationError, match="`training` overlaps `signal`"):
        Cuts(xbb={"threshold": 0}, higgs_mass={"training": [140, 175]})
