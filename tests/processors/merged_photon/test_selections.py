"""The selections against plain loops over events, on lazy NanoEvents."""

import math
from collections import Counter

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory

from demitasse.core.errors import InputError
from demitasse.core.nanoaod import write_nanoaod
from demitasse.processors.merged_photon import cuts, selections
from demitasse.processors.merged_photon.pileup import PileupTable
from demitasse.processors.selection import Survivors

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference")
EVENTS = 6000


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Events that straddle every cut, with photons in no order of pT."""
    random = np.random.default_rng(0)
    counts = random.choice(4, EVENTS, p=[0.03, 0.07, 0.7, 0.2])
    n, number = counts.sum(), ak.flatten(ak.local_index(ak.unflatten(np.zeros(counts.sum()), counts))).to_numpy()
    eta, phi = random.normal(0, 0.9, n), (random.normal(np.pi * number, 0.3) + np.pi) % (2 * np.pi) - np.pi
    ranges = {"pt": (8, 60), "r9": (0.45, 1.3), "sieie": (0.005, 0.016), "hoe": (0, 0.05), "mvaID": (-1, 0)}
    ranges |= {"pfPhoIso03": (0, 4.5), "pfChargedIso": (0, 8), "trkSumPtHollowConeDR03": (0, 6.5)}
    photons = {name: random.uniform(*bounds, n) for name, bounds in ranges.items()}
    photons |= {"eta": eta, "phi": phi, "superclusterEta": eta + random.normal(0, 0.05, n)}
    photons |= {"pixelSeed": random.random(n) < 0.05, "genMass": random.choice([-1, 0, 0.4], n)}
    branches = {f"Photon_{name}": ak.unflatten(column, counts) for name, column in photons.items()}
    electrons = {"eta": eta + random.normal(0, 0.015, n), "phi": phi + random.normal(0, 0.015, n)}
    electrons |= {"pt": photons["pt"], "mass": np.zeros(n), "charge": np.ones(n, int)}
    electrons |= {"cutBased": random.choice([3, 4], n)}
    branches |= {f"Electron_{name}": ak.unflatten(column, counts)[:, ::-1][:, :2] for name, column in electrons.items()}
    entry = np.arange(EVENTS)
    branches |= {"run": 297050 + entry // 3000, "luminosityBlock": 1 + entry % 3, "event": entry}
    path = tmp_path_factory.mktemp("photons") / "events.root"
    write_nanoaod(path, branches)
    with uproot.open(path) as file:
        rows = file["Events"].arrays().tolist()
    return NanoEventsFactory.from_root({path: "Events"}, schemaclass=NanoAODSchema, mode="virtual").events(), rows


def objects(row, collection):
    names = [name for name in row if name.startswith(f"{collection}_")]
    return [{name.partition("_")[2]: row[name][k] for name in names} | {"k": k} for k in range(row[f"n{collection}"])]


def preselected(p, hoe=0.08, isolation="trkSumPtHollowConeDR03"):
    narrow = p["r9"] > 0.85 or (p["sieie"] < 0.015 and p["pfPhoIso03"] < 4 and p[isolation] < 6)
    return p["pt"] >= 10 and p["r9"] > 0.5 and p["hoe"] < hoe and narrow


def pair_of(photons, low, high, thresholds):
    if len(photons) != 2:
        return None
    a, b = sorted(photons, key=lambda p: -p["pt"])
    vectors = [
        p["pt"] * np.array([math.cosh(p["eta"]), math.cos(p["phi"]), math.sin(p["phi"]), math.sinh(p["eta"])])
        for p in (a, b)
    ]
    energy, *momentum = sum(vectors)
    mass = math.sqrt(energy**2 - np.dot(momentum, momentum))
    hard = a["pt"] > max(thresholds[0], mass / 3) and b["pt"] > max(thresholds[1], mass / 4)
    return (a, b) if low < mass < high and hard else None


def barrel(row):
    return [
        p for p in objects(row, "Photon") if preselected(p) and abs(p["superclusterEta"]) < 1.442 and not p["pixelSeed"]
    ]


def plain_signal(row):
    return pair_of(barrel(row), 90, math.inf, (30, 18)) or ()


def plain_diphoton(row):
    _, probe = pair_of(barrel(row), 55, 100, (30, 18)) or (None, None)
    if probe is None or row["nPhoton"] != 2 or not 20 < probe["pt"] < 35:
        return ()
    return (
        (probe,)
        if probe["sieie"] < 0.013 and probe["mvaID"] > -0.92 and probe["pfChargedIso"] / probe["pt"] < 0.3
        else ()
    )


def plain_dielectron(row):
    found = []
    for p in objects(row, "Photon"):
        near = [
            e["cutBased"]
            for e in objects(row, "Electron")
            if math.hypot(p["eta"] - e["eta"], math.remainder(p["phi"] - e["phi"], 2 * math.pi)) < 0.04
        ]
        eta = abs(p["superclusterEta"])
        if near and preselected(p, 0.04596, "pfChargedIso") and eta <= 2.4 and not 1.442 < eta < 1.566:
            found.append(p | {"tight": 4 in near})
    pair = pair_of(found, 81, 101, (10, 10)) or ()
    return [p for p, tag in zip(pair, pair[::-1], strict=True) if tag["tight"] and abs(p["superclusterEta"]) < 1.44]


def plain_singles(row):
    photons = [p for p in objects(row, "Photon") if abs(p["superclusterEta"]) < 1.442 and not p["pixelSeed"]]
    return [p for p in photons if p["pt"] >= 15 and p["r9"] > 0.5 and p["genMass"] >= 0]


@pytest.mark.parametrize(
    ("kind", "settings", "plain"),
    [
        (selections.PairSelection, cuts.PairCuts(), plain_signal),
        (selections.DiphotonSelection, cuts.DiphotonCuts(), plain_diphoton),
        (selections.TagAndProbeSelection, cuts.DielectronCuts(), plain_dielectron),
        (selections.SinglesSelection, cuts.CandidateCuts(), plain_singles),
    ],
)
def test_selection_equals_a_plain_loop(sample, kind, settings, plain):
    events, rows = sample
    selection = kind(cuts.Branches().chosen(cuts.Branches.model_fields, rows[0]), settings)
    selected = selection(events)
    found = selection.candidates(Survivors(events, selected.entries, selected.columns, selected.entries + 0.5))
    expected = [(entry, photon["k"]) for entry, row in enumerate(rows) for photon in plain(row)]
    assert len(expected) > 50
    assert list(zip(found.entries.tolist(), found.numbers.tolist(), strict=True)) == expected
    assert (found.weight == found.entries + 0.5).all()
    assert list(selected.cutflow.values())[-1] == len(Counter(entry for entry, _ in expected))
    assert len(selection(events[selected.entries]).entries) == len(selected.entries)
    assert selection(events[:0]).cutflow == dict.fromkeys(selected.cutflow, 0)


def test_a_branch_that_the_job_names_is_required_and_a_default_one_is_not():
    roles, available = ("hoe", "mva", "pixel_seed"), {"Photon_hoe"}
    assert cuts.Branches().chosen(roles, available) == {"hoe": "Photon_hoe"}
    assert cuts.Branches(mva="Photon_bdt", hoe=[]).chosen(roles, available) == {"mva": "Photon_bdt"}


def test_pileup_table_gives_each_block_its_value_and_counts_those_it_lacks(sample, tmp_path):
    table = tmp_path / "lumi.csv"
    blocks = "".join(f"297050:5839,{block}:{block},x,{10.5 * block},HFET\n" for block in (3, 1, 2))
    table.write_text(f"#Data tag : v1\n#run:fill,ls,time,avgpu,source\n{blocks}#Summary:\n#nfill,nrun\n#1,1\n")
    pileup = PileupTable.read(table)
    assert pileup(sample[0], np.array([0, 1, 5])).tolist() == [10.5, 21, 31.5]
    with pytest.raises(InputError, match=r"lacks 3 luminosity blocks.*297051:1.*3000 of the 6000"):
        pileup(sample[0], np.arange(EVENTS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no luminosity blocks"),
        ("#run:fill,time,nls\n1:2,x,3\n", "no columns"),
        ("#run:fill,ls,avgpu\n1:2,x\n", "Line 2"),
    ],
)
def test_a_table_that_is_not_by_block_is_refused(tmp_path, text, message):
    (tmp_path / "lumi.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        PileupTable.read(tmp_path / "lumi.csv")


def test_a_real_brilcalc_table_is_read(reference_data):
    table = PileupTable.read(reference_data / "nanoaod" / "lumi_small.csv")
    assert (len(table.blocks), table.blocks[0], table.interactions[0]) == (998, 297050 << 32 | 12, 40.3)
