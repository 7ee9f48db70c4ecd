"""`analysis: templates`, on the worked example and on selections whose yields a plain loop gives."""

import json
import warnings

import awkward as ak
import cabinetry
import hist
import numpy as np
import onnxruntime
import pyhf
import pytest
import yaml
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from numpy.testing import assert_allclose

from demitasse.core.errors import FitError, JobError, OutputError
from demitasse.core.nanoaod import write_nanoaod
from demitasse.jobs import check, run
from demitasse.jobs.example_jobs import write_example

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")
AXES = {"h_t": (25, 50, 550), "m_bjj": (25, 50, 550), "score": (20, 0, 1)}


class PlainTopPairs(processor.ProcessorABC):
    """The example, as a loop over variations that shares no code with it."""

    def __init__(self, network):
        self.network = str(network)

    def process(self, events):
        out = {}
        leptons = sum(
            ak.num(c[(c.pt > 25) & (abs(c.eta) < 2.1) & (c.sip3d < 4)]) for c in (events.Electron, events.Muon)
        )
        for variation in ("", "jet_scale_up", "jet_scale_down", "tagging_up", "tagging_down"):
            jets, scale = events.Jet, {"jet_scale_up": 1.03, "jet_scale_down": 0.97}.get(variation, 1.0)
            jets = ak.with_field(ak.with_field(jets, jets.pt * scale, "pt"), jets.mass * scale, "mass")
            size = 0.075 * np.minimum(ak.fill_none(ak.max(jets.pt, axis=1), 0) / 200, 2)
            weight = events.genWeight * (1 + {"tagging_up": 1, "tagging_down": -1}.get(variation, 0) * size)
            jets = jets[(jets.pt > 25) & (abs(jets.eta) < 2.4) & (jets.jetId >= 4)]
            tags = ak.num(jets[jets.btagCSVV2 > 0.5])
            for region, tagged in (("one_tag", tags == 1), ("two_tags", tags > 1)):
                keep = tagged & (leptons == 1) & (ak.num(jets) > 3)
                three = ak.combinations(jets[keep], 3, fields=list("abc"))
                three = three[(three.a.btagCSVV2 > 0.5) | (three.b.btagCSVV2 > 0.5) | (three.c.btagCSVV2 > 0.5)]
                sums = three.a + three.b + three.c
                values = {"h_t": ak.sum(jets[keep].pt, axis=1), "m_bjj": sums.mass[ak.argsort(sums.pt)][:, -1]}
                inputs = np.stack([ak.to_numpy(each) for each in values.values()], axis=1).astype(np.float32)
                values["score"] = onnxruntime.InferenceSession(self.network).run(None, {"x": inputs})[0].ravel()
                for name, axis in AXES.items():
                    path = f"variations/{variation}/{name}/{region}" if variation else f"{name}/{region}"
                    out[path] = hist.Hist.new.Reg(*axis).Weight().fill(values[name], weight=weight[keep])
        return out | {"sum of weights": float(np.sum(ak.to_numpy(events.genWeight), dtype=float))}

    def postprocess(self, accumulator):
        pass


def assert_as_plain_coffea(result, path, network, events_expected):
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        plain = runner({"ttbar": {"files": {str(path): "Events"}}}, PlainTopPairs(network))
    scale = events_expected / plain.pop("sum of weights")
    assert len(plain) == 30
    assert plain["variations/jet_scale_up/h_t/one_tag"].sum().value != 0
    for name, theirs in plain.items():
        assert_allclose(
            result.histograms["ttbar"][name].values(flow=True),
            scale * theirs.values(flow=True),
            rtol=1e-5,
            err_msg=name,
        )


def strength_in_cabinetry(folder):
    try:
        workspace = json.loads((folder / "workspace.json").read_text())
        fit = cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(workspace))
    finally:
        pyhf.set_backend("numpy", "scipy")
    return fit.bestfit[fit.labels.index("mu")], fit.uncertainty[fit.labels.index("mu")]


def test_the_example_equals_plain_coffea_and_measures_its_cross_section(tmp_path, client):
    result = run(write_example("ttbar", tmp_path), out=tmp_path / "out", client=client, chunk_size=25_000)
    assert_as_plain_coffea(result, tmp_path / "ttbar.root", tmp_path / "ttbar_score.onnx", 6 * 3378)
    ours = result.results["limits"]["ttbar"]["best_fit"]
    assert abs(ours["value"] - 1) < ours["up"] < 0.1
    assert strength_in_cabinetry(result.folder) == pytest.approx(
        (ours["value"], (ours["up"] + ours["down"]) / 2), abs=0.003
    )
    assert [each.name for each in result.checks if each.passed is False] == []
    assert {"stack_score", "postfit_ttbar", "pulls_ttbar", "impacts_ttbar"} <= set(result.summary["plots"])
    with pytest.raises(OutputError, match="exists already"):
        write_example("ttbar", tmp_path)


def test_the_example_runs_on_cms_open_data_alone(tmp_path, client, reference_data):
    path, job = reference_data / "nanoaod" / "opendata_2015_ttbar.root", write_example("ttbar", tmp_path)
    content = yaml.safe_load(job.read_text())
    content["datasets"] = {"ttbar": content["datasets"]["ttbar"] | {"files": str(path), "cross_section_pb": 729.84}}
    del content["rates"], content["processes"]["wjets"], content["measure"]
    job.write_text(yaml.safe_dump(content))
    result = run(job, out=tmp_path / "out", client=client)
    assert_as_plain_coffea(result, path, tmp_path / "ttbar_score.onnx", 729.84 * 3378)
    # Of the file's 200 events one passes, and its weight is negative.
    assert "No region can be fitted" in result.results["failure"]

    job.write_text(yaml.safe_dump(content | {"options": {"least_pt": 10, "working_point": 0.5}}))
    result = run(job, out=tmp_path / "out", client=client)
    assert result.results["asimov"]
    assert any("are merged" in note for note in result.results["notes"])
    assert strength_in_cabinetry(result.folder)[0] == pytest.approx(1, abs=0.01)


SELECTION = """
import awkward as ak
from demitasse.jobs import selected

def select(events, year, is_data, least=0):
    columns = {"x": events.x, "low": events.y < 1, "high": events.y >= 1, "wide": events.y < 1.5}
    if len(events) and events.event[-1] > 1500:
        columns["x"] = events.x + 0 * events.late
    return selected(cuts={"x": events.x >= least}, columns=columns)
"""


@pytest.fixture
def lab(tmp_path, client):
    """A flat background in x from 0 to 8, and a signal at x = 2.5 in the region `high` alone."""
    (tmp_path / "mine.py").write_text(SELECTION)
    events = {}

    def dataset(name, count, *, peak=False, **keys):
        rng = np.random.default_rng(len(events))
        x, y = (np.full(count, 2.5), np.full(count, 2.0)) if peak else rng.uniform(0, (8, 2), (count, 2)).T
        numbers = {
            "run": np.full(count, len(events) + 1),
            "luminosityBlock": np.ones(count, int),
            "event": np.arange(count),
        }
        events[name] = numbers | {"x": x, "y": y, "late": x, "genWeight": np.ones(count)}
        write_nanoaod(tmp_path / f"{name}.root", events[name])
        return {"files": f"{name}.root", **keys} | ({} if keys["kind"] == "data" else {"sum_of_weights": "events"})

    datasets = {
        "data": dataset("data", 2000, kind="data"),
        "top_a": dataset("top_a", 3000, kind="simulation", cross_section_pb=1.5, cross_section_uncertainty=0.1),
        "top_b": dataset("top_b", 3000, kind="simulation", cross_section_pb=0.5),
        "new": dataset("new", 500, peak=True, kind="signal", cross_section_pb=0.02),
    }

    def job(**changes):
        content = {"analysis": "templates", "selection": "mine:select", "luminosity_fb": 1, "datasets": datasets}
        content |= {"regions": ["low", "high"], "histograms": {"x": {"bins": 10, "range": [0, 10]}}}
        content |= {"processes": {"top": {"datasets": ["top_*"]}}, "fit": {"low": "x", "high": "x"}}
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(content | changes, sort_keys=False))
        return tmp_path / "job.yaml"

    job.events, job.datasets, job.dataset = events, datasets, dataset
    job.run = lambda out="out", until="fit", **changes: run(
        job(**changes), out=tmp_path / out, client=client, chunk_size=1000, until=until
    )
    return job


def test_a_blind_search_hides_its_region_and_sets_a_limit_from_asimov_data(lab):
    result = lab.run(blind=["high"], export={"columns": ["y"]})
    assert "x/high" not in result.histograms["data"]
    assert ak.max(ak.from_parquet(result.folder / "exports" / "data").y) < 1
    low, high = (result.results["yields"][region] for region in ("low", "high"))
    assert (low["data"], high["data"]) == (np.sum(lab.events["data"]["y"] < 1), None)
    a, b = (np.sum(lab.events[name]["y"] < 1) for name in ("top_a", "top_b"))
    rate = (1.1 - 1 / 1.1) / 2 * a / 2
    assert low["predicted"] == pytest.approx({"value": a / 2 + b / 6, "error": np.sqrt(a / 4 + b / 36 + rate**2)})

    workspace = json.loads((result.folder / "workspace.json").read_text())
    with_signal = [any(sample["name"] == "new" for sample in each["samples"]) for each in workspace["channels"]]
    assert with_signal == [False, True]
    assert workspace["measurements"][0]["name"] == "asimov_background_only"
    assert "low: The bins from 7 to 10 are merged, because some have no background." in result.results["notes"]
    # 20 events of signal, on 125 of background that are known to 7.
    assert result.results["limits"]["new"]["limit"]["expected"] == pytest.approx(
        2 * np.hypot(125**0.5, 8) / 20, rel=0.15
    )
    assert lab.run(blind=["high"], unblind=True).results["limits"]["new"]["limit"]["observed"] > 0


def test_a_floating_background_is_measured_in_each_year_together(lab):
    datasets = {}
    for year, count in ((2017, 1300), (2018, 2600)):
        datasets[f"data_{year}"] = lab.dataset(f"data_{year}", count, kind="data", year=year)
        datasets[f"top_{year}"] = lab.dataset(f"top_{year}", 9000, kind="simulation", cross_section_pb=1, year=year)
    changes = {"luminosity_fb": {2017: 1, 2018: 2}, "processes": {"top": {"normalisation": "floating"}}}
    result = lab.run(datasets=datasets, regions=[], fit={"all": "x"}, **changes)
    fit = result.results["background_fit"]
    assert list(fit["postfit"]) == ["all_2017", "all_2018"]
    assert fit["normalisations"]["normalisation_top"]["value"] == pytest.approx(1.3, abs=0.01)


def test_a_branch_that_only_late_chunks_touch_is_read_and_skimmed(lab):
    direct, skimmed = lab.run(until="fill"), lab.run("skimmed", until="fill", skim={})
    datasets = {name: keys | {"files": str(skimmed.folder / "skims" / name)} for name, keys in lab.datasets.items()}
    datasets = {
        name: {key: value for key, value in keys.items() if key != "sum_of_weights"} for name, keys in datasets.items()
    }
    events = lab.events["top_a"]
    for result in (direct, skimmed, lab.run("again", until="fill", datasets=datasets)):
        assert_allclose(
            result.histograms["top_a"]["x/low"].values(), np.histogram(events["x"][events["y"] < 1], 10, (0, 10))[0] / 2
        )
    with pytest.raises(JobError, match="another selection"):
        lab.run("looser", until="fill", datasets=datasets, options={"least": -1})


def test_a_failed_fit_keeps_the_workspace_and_the_report(lab):
    datasets = {name: lab.datasets[name] for name in ("data", "top_a")}
    datasets["top_a"] = datasets["top_a"] | {"cross_section_pb": 0.001, "cross_section_uncertainty": 0}
    result = lab.run(datasets=datasets, processes={"top_a": {"normalisation": "floating"}})
    assert "above 100" in result.results["failure"]
    assert all((result.folder / name).is_file() for name in ("workspace.json", "datacard.txt", "report.html"))


def test_what_would_mislead_is_refused(lab):
    assert "share events" in lab.run(regions=["low", "wide"], fit={"low": "x", "wide": "x"}).results["failure"]
    with pytest.raises(JobError, match="also in the blind region high"):
        check(lab(regions=["wide", "high"], blind=["high"], fit={}))
    with pytest.raises(FitError, match=r"top_b\.cross_section_pb"):
        lab.run(datasets=lab.datasets | {"top_b": lab.datasets["top_b"] | {"cross_section_pb": None}})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fit": {"lwo": "x"}}, "Did you mean `low`"),
        ({"fit": {"low": "y"}}, "not one of `histograms`"),
        ({"regions": ["low", "high", "x"]}, "must be boolean"),
        ({"options": {"most": 3}}, "do not fit mine:select"),
        ({"processes": {"a": {"datasets": ["top_*"]}, "b": {"datasets": ["top_a"]}}}, "is in a too"),
        ({"processes": {"a": {"datasets": ["top_a", "new"]}}}, "both signal and background"),
        ({"processes": {"new": {"colour": "blurple"}}}, "no colour"),
    ],
)
def test_mistakes_are_named(lab, change, message):
    with pytest.raises(JobError, match=message):
        check(lab(**change))
