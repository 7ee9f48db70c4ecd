"""The sum of weights describes the same events, with the same weight, as the histogram that it normalises."""

import numpy as np
import other_tools
import pytest
from numpy.testing import assert_allclose

from demitasse.core.errors import InputError, JobError


def run(toy, files, *, out="out", skim=None, **keys):
    dataset = {"kind": "simulation", "files": list(map(str, files)), "cross_section_pb": 1.0, **keys}
    return toy.run({"events": dataset}, luminosity_fb=1, out=out, skim=skim)


def total(result):
    return result.summary["datasets"]["events"]["sum_of_weights"]


def whole(toy, name, branches=None, **changes):
    """A file with every generated event, and a `Runs` tree that says so."""
    branches = branches or toy.events(seed=len(toy.written), simulated=True)
    runs = {"genEventCount": len(branches["event"]), "genEventSumw": float(branches["genWeight"].sum())}
    return toy.write(name, branches, runs=runs | changes)


def test_a_file_without_runs_cannot_prove_its_sum(toy):
    name = toy.write("a.root", simulated=True)
    with pytest.raises(JobError, match=r"sum_of_weights: .* no `Runs` tree"):
        run(toy, [name])
    assert total(run(toy, [name], sum_of_weights="events")) == toy.written[name]["genWeight"].sum()
    rescaled = toy.write("b.root", toy.written[name] | {"skimRescaleGenWeight": np.full(300, 2.0)})
    with pytest.raises(JobError, match="skimRescaleGenWeight"):
        run(toy, [rescaled], sum_of_weights="events")


def test_a_converted_skim_has_lost_its_sum(toy):
    first = run(toy, [whole(toy, "a.root")], out="first", skim={})
    parts = [
        other_tools.to_parquet(path, toy.folder / f"{path.stem}.parquet") for path in first.folder.glob("skims/*/*")
    ]
    for setting in (None, "events"):
        with pytest.raises(JobError, match="converted from a skim"):
            run(toy, parts, sum_of_weights=setting)
    assert_allclose(toy.h_t(run(toy, parts, sum_of_weights=total(first))), toy.h_t(first))


def test_runs_sums_one_weight_alone(toy):
    branches = toy.events(simulated=True) | {"genWeight": np.full(300, 300.0), "other": np.full(300, 0.01)}
    name = toy.write("a.root", branches, runs={"genEventCount": 1000, "genEventSumw": 300_000.0})
    first = run(toy, [name], sum_of_weights="runs", out="first", skim={"branches": ["other"]})
    assert_allclose(toy.h_t(run(toy, [name], sum_of_weights="runs", generator_weight=None)), toy.h_t(first))
    for files, keys in (
        ([name], {"sum_of_weights": "runs", "generator_weight": "other"}),
        ([name], {"sum_of_weights": "runs", "aliases": {"genWeight": "other"}}),
        (["first/skims"], {"generator_weight": None}),
        (["first/skims"], {"generator_weight": "other"}),
    ):
        with pytest.raises(JobError, match="generator_weight"):
            run(toy, files, **keys)
    assert_allclose(toy.h_t(run(toy, ["first/skims"], generator_weight="other", sum_of_weights=10)), toy.h_t(first))


def test_the_parts_of_a_split_file_do_not_each_bring_its_sum(toy):
    parts = other_tools.split(toy.folder / whole(toy, "a.root"), [toy.folder / f"part{k}.root" for k in range(2)])
    for files in (parts, [other_tools.hadd(toy.folder / "merged.root", parts)]):
        with pytest.raises(JobError, match="the same row"):
            run(toy, files, sum_of_weights="runs")
    assert total(run(toy, parts, sum_of_weights="events")) == toy.written["a.root"]["genWeight"].sum()


def test_equal_runs_of_other_luminosity_blocks_are_independent(toy):
    runs = {"genEventCount": np.array([1000]), "genEventSumw": np.array([1500.0])}
    files = [
        other_tools.write(
            toy.folder / f"{block}.root",
            {
                "Events": toy.events(seed=block, simulated=True),
                "Runs": runs,
                "LuminosityBlocks": {"run": np.array([1]), "luminosityBlock": np.array([block])},
            },
        )
        for block in (1, 2)
    ]
    assert total(run(toy, files, sum_of_weights="runs")) == 3000


@pytest.mark.parametrize(
    ("runs", "setting", "message"),
    [
        ({"genEventSumw": 9000.0}, None, "but its sum of 9000 is not theirs"),
        ({"genEventCount": 100}, "runs", "its sum lacks some"),
        ({"genEventCount": 1000, "genEventSumw": 1e6}, "runs", "mean weight of 1000"),
        ({"genEventCount": 1000, "genEventSumw": float("nan")}, "runs", "a finite genEventSumw"),
    ],
)
def test_a_runs_tree_that_does_not_fit_the_events_is_refused(toy, runs, setting, message):
    with pytest.raises(JobError, match=message):
        run(toy, [whole(toy, "a.root", **runs)], sum_of_weights=setting)


@pytest.mark.parametrize("setting", [None, "runs", "number"])
def test_an_absurd_weight_is_named_and_can_be_dropped_from_both_sums(toy, setting):
    branches = toy.events(simulated=True)
    toy.written["rest"] = {name: array[np.arange(300) != 17] for name, array in branches.items()}
    branches["genWeight"][17] = 2.0**16
    name = whole(toy, "a.root", branches)
    setting = float(branches["genWeight"].sum()) if setting == "number" else setting
    with pytest.raises(InputError, match=r"the event 1:\d+:17 of .*a\.root has a genWeight of 65536"):
        run(toy, [name], sum_of_weights=setting)
    expected = 1000 * toy.truth("rest") / toy.written["rest"]["genWeight"].sum()
    assert_allclose(toy.h_t(run(toy, [name], sum_of_weights=setting, max_weight=100, out="first", skim={})), expected)
    assert_allclose(toy.h_t(run(toy, ["first/skims"], sum_of_weights=setting, max_weight=100)), expected)


def test_a_wide_spectrum_of_weights_is_not_absurd(toy):
    weights = 10 ** np.random.default_rng(1).uniform(-6, 0, 300)
    name = whole(toy, "a.root", toy.events(simulated=True) | {"genWeight": weights})
    assert total(run(toy, [name])) == pytest.approx(weights.sum())


def test_a_weight_is_one_number_per_event_of_simulation(toy):
    name = toy.write("a.root", simulated=True)
    with pytest.raises(InputError, match="several values per event"):
        run(toy, [name], generator_weight="Jet_pt", sum_of_weights="events")
    with pytest.raises(JobError, match="data have no generator weight"):
        toy.run({"events": {"kind": "data", "files": [name], "generator_weight": "genWeight"}})


def test_a_scan_whose_files_hold_different_points(toy):
    for name, point in (("a.root", "M1"), ("b.root", "M2")):
        branches = toy.events(seed=len(toy.written), simulated=True) | {f"GenModel_{point}": np.ones(300, bool)}
        toy.write(name, branches, runs={f"genEventCount_{point}": 900, f"genEventSumw_{point}": 1400.0})
    result = run(toy, toy.written, subset={"branch": "GenModel_M2"}, sum_of_weights="runs", skim={})
    assert_allclose(toy.h_t(result), toy.truth("b.root") * 1000 / 1400)
    with pytest.raises(JobError, match="none of 600 events has PV_npvs = 99"):
        run(toy, toy.written, subset={"branch": "PV_npvs", "value": 99}, sum_of_weights=5)


def test_an_empty_file_without_objects_still_adds_its_sum(toy):
    numbers = {name: array[:0] for name, array in toy.events().items() if name in ("run", "luminosityBlock", "event")}
    toy.write("d/a.root", numbers, runs={"genEventCount": 100, "genEventSumw": 150.0})
    name = toy.write("d/b.root", simulated=True, runs={"genEventCount": 900, "genEventSumw": 1350.0})
    first = run(toy, ["d"], sum_of_weights="runs", skim={"event_list": True}, out="first")
    for result in (first, run(toy, ["first/skims"])):
        assert_allclose(toy.h_t(result), toy.truth(name) * 1000 / 1500)
