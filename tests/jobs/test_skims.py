import csv

import numpy as np
import other_tools
import pytest
import uproot
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import JobError, OutputError


def simulation(files, **keys):
    return {"events": {"kind": "simulation", "files": files, "cross_section_pb": 2.0, **keys}}


@pytest.mark.parametrize(("setting", "total"), [("runs", 9000.0), ("events", None), (1234.5, 1234.5)])
def test_a_skim_of_a_skim_has_the_originals_yield(toy, setting, total):
    barren = toy.events(50, seed=7, simulated=True)
    names = [
        toy.write("a.root", simulated=True, runs={"genEventCount": 4000, "genEventSumw": 6000.0}),
        toy.write(
            "b.root", barren | {"Jet_pt": barren["Jet_pt"] / 10}, runs={"genEventCount": 99, "genEventSumw": 3e3}
        ),
    ]
    total = total or sum(toy.written[name]["genWeight"].sum() for name in names)
    expected = toy.truth(*names) * 2.0 * 10_000 / total
    common = {"luminosity_fb": 10, "chunk_size": 20}
    first = toy.run(simulation(names, sum_of_weights=setting), out="first", skim={}, **common)
    second = toy.run(simulation(["first/skims/events"]), out="second", skim={}, **common)
    third = toy.run(simulation(["second/skims/events/*.root"], sum_of_weights=setting), out="third", **common)
    for result in (first, second, third):
        assert_allclose(toy.h_t(result), expected)


def test_a_runs_count_that_differs_from_the_entries_needs_a_decision(toy):
    name = toy.write("a.root", simulated=True, runs={"genEventCount_": 4000, "genEventSumw_": 6000.0})
    with pytest.raises(JobError, match=r"sum_of_weights: .* has 300 events, but its `Runs` tree counts 4000"):
        toy.run(simulation([name]), luminosity_fb=1)
    toy.run(simulation([name], cross_section_pb=None), until="skim", out="undecided")
    with pytest.raises(JobError, match="was skimmed from files whose `Runs` count differs"):
        toy.run(simulation(["undecided/skims/events"]), luminosity_fb=1)
    result = toy.run(simulation(["undecided/skims/events"], sum_of_weights="runs"), luminosity_fb=1)
    assert result.summary["datasets"]["events"]["sum_of_weights"] == pytest.approx(6000)


def test_each_signal_point_of_a_mixed_file_has_its_own_sum(toy):
    light = np.arange(300) % 3 == 0
    branches = toy.events(simulated=True) | {"GenModel_M1": light, "GenModel_M2": ~light}
    runs = {"genEventCount_M1": 200, "genEventSumw_M1": 500.0, "genEventCount_M2": 900, "genEventSumw_M2": 2000.0}
    name = toy.write("a.root", branches, runs=runs)
    with pytest.raises(JobError, match="mixes the signal points M1, M2"):
        toy.run(simulation([name], sum_of_weights="runs"), luminosity_fb=1)
    result = toy.run(simulation([name], sum_of_weights="runs", subset={"branch": "GenModel_M1"}), luminosity_fb=1)
    assert_allclose(toy.h_t(result), toy.truth(name, weight=lambda event: event["GenModel_M1"]) * 2000 / 500)


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_coffea_reads_a_skim_with_its_derived_and_further_branches(toy):
    vertex = {f"PV_{axis}": np.zeros(300, np.float32) for axis in "xyz"}
    name = toy.write("a.root", toy.events() | vertex)
    toy.run([name], until="skim", skim={"branches": ["PV_npvs", "HLT_*"], "event_list": True})
    (path,) = (toy.out / "skims" / "events").iterdir()
    with uproot.open(path) as file:
        assert file.classname_of("Events") == "TTree"
    events = NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=NanoAODSchema).events()
    kept = events.event.to_numpy()
    assert len(kept) == toy.truth(name).sum()
    assert_array_equal(events.PV.npvs, toy.written[name]["PV_npvs"][kept])
    assert_array_equal(events.HLT.B, toy.written[name]["HLT_B"][kept])
    assert events.Jet.pt.tolist() == toy.written[name]["Jet_pt"][kept].tolist()
    rows = list(csv.DictReader((toy.out / "event_lists" / "events.csv").read_text().splitlines()))
    assert [int(row["event"]) for row in rows] == kept.tolist()
    assert_allclose([float(row["h_t"]) for row in rows], events.Derived.h_t)


def test_skims_can_go_to_a_url(toy):
    name = toy.write("a.root")
    result = toy.run([name], skim={"url": f"file://{toy.folder}/store"})
    assert_array_equal(toy.h_t(result), toy.truth(name))
    assert_array_equal(toy.h_t(toy.run(["out/skims/events/files.txt"], out="again")), toy.truth(name))
    with pytest.raises(OutputError, match=r"skim\.url: a worker cannot write"):
        toy.run([name], skim={"url": f"file://{toy.folder}/a.root/store"})


def test_a_run_never_replaces_the_skims_that_it_reads(toy):
    toy.run([toy.write("a.root")], until="skim")
    with pytest.raises(OutputError, match="this run would replace"):
        toy.run(["out/skims/events"], until="skim")


def test_skims_keep_their_yield_when_merged_as_hadd_merges_them(toy):
    names = [
        toy.write(f"{k}.root", simulated=True, runs={"genEventCount": 4000 + k, "genEventSumw": 6000.0})
        for k in range(2)
    ]
    direct = toy.run(simulation(names, sum_of_weights="runs"), luminosity_fb=1, skim={}, out="first")
    other_tools.hadd(toy.folder / "merged.root", sorted(toy.folder.glob("first/skims/events/*")))
    assert_allclose(toy.h_t(toy.run(simulation(["merged.root"]), luminosity_fb=1)), toy.h_t(direct))
