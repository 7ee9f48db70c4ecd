import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import awkward as ak
import numpy as np
import pytest
import yaml
from coffea import processor
from coffea.nanoevents import NanoAODSchema

from demitasse.analyses.yxh import ANALYSIS
from demitasse.core.errors import DemitasseError
from demitasse.jobs import check, processors, run
from demitasse.jobs.job_file.starter import starter_job
from demitasse.models import Model
from demitasse.models.anomaly import AnomalyScore
from demitasse.simulation import yxh

BENCHMARK = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "anomaly_auc.py")))


def without(branches, *prefixes):
    return {name: values for name, values in branches.items() if not name.startswith(prefixes)}


@pytest.fixture(scope="module")
def built_in(samples):
    multijet = yxh.multijet(16_000, seed=21)
    datasets = {"multijet": samples.dataset("yxh_multijet", multijet)}
    for name, m_x in {"light": 120, "heavy": 550}.items():
        keys = {"kind": "signal", "m_y": 2000, "m_x": m_x, "cross_section_pb": 0.001, "sum_of_weights": 800}
        datasets[name] = samples.dataset(f"yxh_{name}", yxh.signal(800, m_y=2000, m_x=m_x, seed=21), **keys)

    def job(**settings):
        small = {"ensemble": {"members": 12}, "bump_hunt": {"toys": 1000}}
        common = {"analysis": "yxh", "luminosity_fb": 50, "xbb": {"threshold": yxh.TAG_THRESHOLD}}
        return common | small | {"datasets": datasets} | settings

    kept = BENCHMARK.SELECTION(BENCHMARK.simulated(multijet))
    blind = samples.fit(job(), "yxh_blind")
    models = str(blind.run.folder / "models")
    return SimpleNamespace(multijet=multijet, datasets=datasets, job=job, kept=kept, blind=blind, models=models)


def test_each_signal_gets_its_limit_from_its_own_region(built_in):
    results = built_in.blind.results
    assert [*results["limit_windows"]["heavy"]] == ["resolved"]
    assert [*results["limit_windows"]["light"]] in (["merged"], ["anomaly"])
    for name, windows in results["limit_windows"].items():
        ((region, (low, high)),) = windows.items()
        assert low < built_in.datasets[name]["m_x"] < high
        (channel,) = json.loads(built_in.blind.files[f"fit_inputs/{name}/workspace.json"])["channels"]
        assert region in channel["name"]
        background = [sample for sample in channel["samples"] if sample["name"].startswith("reweighted")]
        modifiers = {entry["name"]: entry["type"] for sample in background for entry in sample["modifiers"]}
        assert {"shape", "bootstrap_1"} <= modifiers.keys()
        assert "normfactor" in modifiers.values()
        assert f"fit_inputs/{name}/datacard.txt" in built_in.blind.files
    # 50 signal events are generated. No limit can be below three of them.
    for point in built_in.blind.search.points:
        assert 3 / 50 < point.inference.limit.median * point.scale / 0.001 < 10


def test_the_ensemble_learns_the_tagging_rule(built_in):
    columns = built_in.kept.columns
    share = columns["pt_subjet2"] / (columns["pt_subjet1"] + columns["pt_subjet2"])
    truth = yxh.tag_odds(columns["pt_h"], columns["n_tracks"], share)[columns["SR"] & columns["untagged"]].sum()
    assert built_in.blind.results["yields"]["all"]["SR"]["predicted"] == pytest.approx(truth, rel=0.3)
    (tracks,) = (
        test
        for test in built_in.blind.results["closure"]
        if (test["region"], test["category"], test["variable"]) == ("LSB", "all", "n_tracks")
    )
    assert tracks["constant_weight"]["p_value"] < 0.001 < tracks["ensemble"]["p_value"]


def test_a_blind_job_is_the_same_without_its_signal_region_data(samples, built_in):
    hidden = built_in.kept.entries[built_in.kept.columns["SR"] & built_in.kept.columns["tagged"]]
    rest = np.setdiff1d(np.arange(16_000), hidden)
    data = samples.dataset("yxh_deleted", {name: values[rest] for name, values in built_in.multijet.items()})
    job = built_in.job(datasets=built_in.datasets | {"multijet": data}, models=built_in.models)
    deleted, blind = samples.fit(job, "yxh_deleted"), built_in.blind
    assert len(hidden) > 1000
    assert blind.results["regions"]["SR"] is blind.results["bump_hunt"] is None
    for name, histogram in blind.run.histograms["multijet"].items():
        np.testing.assert_allclose(deleted.run.histograms["multijet"][name].values(), histogram.values(), rtol=1e-5)
    assert deleted.results["regions"] == blind.results["regions"]


def test_unblinding_changes_no_model_and_finds_an_injected_signal(samples, built_in, client):
    signal = without(yxh.signal(120, m_y=2400, m_x=220, prongs=4, seed=21), "genWeight", "Truth")
    kept = BENCHMARK.SELECTION(BENCHMARK.simulated(signal))
    in_sr = kept.entries[kept.columns["SR"] & kept.columns["tagged"]]
    injected = samples.dataset("yxh_injected", {name: values[in_sr] for name, values in signal.items()})
    data = injected | {"files": built_in.datasets["multijet"]["files"] + injected["files"]}
    result = run(built_in.job(datasets={"data": data}, unblind=True), out=samples.folder / "yxh_open", client=client)

    for path in Path(built_in.models).glob("*.onnx"):
        assert (result.folder / "models" / path.name).read_bytes() == path.read_bytes()
    hunt = result.results["bump_hunt"]
    assert hunt["best"]["window"][0] < 220 < hunt["best"]["window"][1]
    assert hunt["best"]["bump"][0] < 2400 < hunt["best"]["bump"][1]
    assert hunt["global_p"] < 0.01
    assert [75.5, 95.5] in [scan["window"] for scan in hunt["windows"]]
    assert {"tag_efficiency", "closure_LSB", "anomaly_share", "bump_hunt_windows"} <= {*result.summary["plots"]}
    assert (result.folder / "workspace.json").is_file()


def test_any_column_can_be_the_score_and_its_cut_is_flat(samples, built_in):
    branches = without(built_in.multijet, "PFCand", "FatJetPFCand")
    branches["FatJet_mine"] = np.log(branches["FatJet_msoftdrop"]) - branches["FatJet_nConstituents"] / 20
    models = dict.fromkeys(("reweighting", "alternative"), built_in.models)
    job = built_in.job(
        datasets={"data": samples.dataset("yxh_own", branches)}, models=models, export={"columns": ["m_x", "anomaly"]}
    )
    fitted = samples.fit(job | {"anomaly": {"score": "FatJet_mine", "share": 0.3}}, "yxh_own")
    events = ak.from_parquet(fitted.run.folder / "exports" / "data")
    for chosen in (events.m_x < 80, events.m_x > 160):
        assert ak.mean(events.anomaly[chosen]) == pytest.approx(0.3, abs=0.04)


def test_the_bump_hunt_adds_up_the_years(samples, built_in):
    halves = {"2017": slice(8000), "2018": slice(8000, None)}
    datasets = {
        year: samples.dataset(f"yxh_{year}", {name: b[half] for name, b in built_in.multijet.items()}, year=year)
        for year, half in halves.items()
    }
    job = built_in.job(datasets=datasets, models="builtin", unblind=True, luminosity_fb=None)
    both = samples.fit(job | {"windows": {"large_jet": [[80, 120], [100, 140]]}}, "yxh_years")
    observed = sum(both.run.histograms[year]["anomaly/SR/target"].values().sum(axis=1) for year in halves)
    assert [scan["events"] for scan in both.results["bump_hunt"]["windows"]] == [observed[:2].sum(), observed[1:].sum()]
    assert both.results["bump_hunt"]["global_p"] > 0.001


def test_without_constituents_the_rest_runs(samples, built_in):
    data = samples.dataset("yxh_bare", without(built_in.multijet, "PFCand", "FatJetPFCand"))
    bare = samples.fit(
        built_in.job(datasets=built_in.datasets | {"multijet": data}, models=built_in.models), "yxh_bare"
    )
    assert "anomaly region is off" in bare.results["anomaly_region"]
    assert bare.results["anomaly_region"] in bare.run.summary["notices"]
    assert bare.checks["Anomaly region"].passed is None
    ours, whole = (fitted.results["limits"]["heavy"]["limit"]["expected"] for fitted in (bare, built_in.blind))
    assert ours == pytest.approx(whole, rel=1e-3)


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_the_stock_runner_fills_the_same_anomaly_region(built_in):
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=300)
    fileset = {"light": {"files": {built_in.datasets["light"]["files"][0]: "Events"}}}
    theirs = runner(fileset, processors(built_in.job(models=built_in.models))["light"])["histograms"]
    ours = built_in.blind.run.histograms["light"]["anomaly/SR/target"].values()
    assert ours.sum() > 1
    np.testing.assert_allclose(theirs["anomaly/SR/target"].values() * 50 / 800, ours)


@pytest.mark.parametrize(("prongs", "m_x"), [(2, 200), (4, 300)])
def test_the_bundled_score_separates_at_equal_mass_and_pt(prongs, m_x):
    network = AnomalyScore(Model.load(ANALYSIS.builtin_models / "anomaly.onnx"))
    multijet = BENCHMARK.simulated(yxh.multijet(2000, least_mass=2400, seed=22))
    signal = BENCHMARK.simulated(yxh.signal(600, m_y=3000, m_x=m_x, prongs=prongs, seed=22))
    jets = BENCHMARK.x_jets(network, signal), BENCHMARK.multijet_jets(network, multijet, trained_on=False)
    auc, error, *_ = BENCHMARK.matched_auc(*jets, "score", replicas=30)
    assert error < 0.02
    assert auc > 0.70 - 3 * error


def test_init_names_the_tagger_and_leaves_its_working_point_open(samples, built_in):
    three_class = built_in.datasets["multijet"]["files"]
    job = yaml.safe_load(starter_job("yxh", three_class))
    assert job["xbb"]["top"] == ["globalParT3_TopbWqq", "globalParT3_TopbWq"]
    with pytest.raises(DemitasseError, match=r"xbb\.threshold"):
        check(job)
    job["xbb"]["threshold"] = 2.44
    check(job)

    few = {name: values[:20] for name, values in built_in.multijet.items()}
    old = without(few, "FatJet_globalParT3") | {"FatJet_btagDDBvL": ak.ones_like(few["FatJet_pt"]) / 2}
    two_class = samples.dataset("yxh_old", old)
    assert yaml.safe_load(starter_job("yxh", two_class["files"]))["xbb"] == {"higgs": "btagDDBvL", "threshold": None}
    with pytest.raises(DemitasseError, match="the same one wherever one threshold applies"):
        check(built_in.job(datasets=built_in.datasets | {"multijet": two_class}))


def test_the_papers_recipe_splits_its_events_once(built_in):
    job = check(built_in.job(ensemble={"preset": "yxh_paper"})).context.job
    assert (job.background.held_out, job.ensemble.test_share, job.ensemble.validation_share) == (0.3, 0, 0.2)
    assert (job.ensemble.hidden, job.ensemble.epochs, job.ensemble.members) == ((20, 20, 20), 1600, 100)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"m_x": None}, "needs `m_x`"), ({"m_y": 3}, "must be larger"), ({"m_x": 20}, "no window holds 20 GeV")],
)
def test_signal_masses_are_checked(built_in, keys, message):
    with pytest.raises(DemitasseError, match=message):
        check(built_in.job(datasets=built_in.datasets | {"light": built_in.datasets["light"] | keys}))
