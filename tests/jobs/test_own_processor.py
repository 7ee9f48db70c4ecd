import json
import shutil
import warnings
from collections.abc import Mapping
from functools import partial

import awkward as ak
import coffea_processors
import hist
import numpy as np
import onnx_graphs
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema, NanoAODSchema, PFNanoAODSchema
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import InputError, JobError
from demitasse.core.nanoaod import grouped, write_nanoaod
from demitasse.jobs import check, run, run_processor
from demitasse.models import Model, predict

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference", "ignore:List indexing")


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, Mapping):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_same(ours[key], theirs[key])
    elif isinstance(ours, hist.Hist):
        in_order = {k: sorted(axis) for k, axis in enumerate(ours.axes) if isinstance(axis, hist.axis.StrCategory)}
        assert_allclose(ours[in_order].values(flow=True), theirs[in_order].values(flow=True), rtol=1e-12)
    elif isinstance(ours, processor.column_accumulator):
        assert_array_equal(np.sort(ours.value), np.sort(theirs.value))
    else:
        assert ours == theirs


def stock(fileset, given, schema=NanoAODSchema, **options):
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=schema, chunksize=120)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return runner(fileset, given, **options)


@pytest.fixture(scope="module")
def real(reference_data):
    folder = reference_data / "nanoaod"
    return {
        "top": {"files": {str(folder / "opendata_2015_ttbar.root"): "Events"}, "metadata": {"year": 2015}},
        "muons": {"files": [str(folder / "nano_dimuon.root")], "treename": "Events"},
        "new": {"files": {str(folder / "nano_tt_v15.root"): "Events"}},
    }


class AllAtOnce(processor.ProcessorABC):
    """So that the stock Runner parses each tree once, and not once for each processor."""

    def process(self, events):
        copies = coffea_processors.PROCESSORS | {"keeps_its_histogram": coffea_processors.KeepsItsHistogram()}
        return {name: getattr(each, "process", each)(events) for name, each in copies.items()}

    def postprocess(self, output):
        coffea_processors.Weighted().postprocess(output["weighted"])


@pytest.fixture(scope="module")
def from_runner(real):
    return stock(real, AllAtOnce())


@pytest.mark.parametrize("name", coffea_processors.PROCESSORS)
def test_a_processor_gives_what_it_gives_under_coffeas_runner(real, from_runner, client, name):
    ours = run_processor(real, coffea_processors.PROCESSORS[name], client=client, chunk_size=120)
    assert_same(ours, from_runner[name])
    if isinstance(ours, hist.Hist):
        assert ours.sum() > 0


def candidates(events):
    return {"pt": float(ak.sum(events.FatJetPFCands.pf.pt))}


def test_the_schema_of_pfnano_links_jets_to_their_candidates(reference_data, client):
    path = reference_data / "nanoaod" / "pfnano_rntuple.root"
    with uproot.open(path) as file:
        pt, index = (file["Events"][name].array() for name in ("PFCands_pt", "FatJetPFCands_pFCandsIdx"))
    output = run_processor({"a": [path]}, candidates, client=client, schema=PFNanoAODSchema)
    assert output["pt"] == pytest.approx(ak.sum(pt[index]), rel=1e-5)


@pytest.mark.parametrize(
    ("file", "schema", "function"),
    [
        ("nano_dy.root", BaseSchema, lambda events: coffea_processors.spectrum(events.Jet_pt)),
        ("nano_dy_empty.root", NanoAODSchema, coffea_processors.jet_momenta),
    ],
)
def test_other_schemas_and_empty_files(reference_data, client, file, schema, function):
    fileset = {"a": [str(reference_data / "nanoaod" / file)]}
    theirs = stock(fileset, function, schema, treename="Events")
    assert_same(run_processor(fileset, function, client=client, schema=schema), theirs)


def test_an_rntuple_gives_what_its_tree_gives(reference_data, client):
    paths = [reference_data / "nanoaod" / name for name in ("nano_dy_rntuple.root", "nano_dy.root")]
    assert_same(*(run_processor({"a": [path]}, coffea_processors.cross_references, client=client) for path in paths))


def write(path, seed, events=300):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(3, events)
    branches = {name: np.arange(events) for name in ("run", "luminosityBlock", "event")}
    for name in ("pt", "eta", "phi", "mass"):
        branches[f"Jet_{name}"] = ak.unflatten(rng.exponential(50, counts.sum()).astype(np.float32), counts)
    if path.suffix == ".parquet":
        ak.to_parquet(ak.zip(grouped(branches), depth_limit=1), path, row_group_size=70)
    else:
        write_nanoaod(path, branches)
    return branches


def count_jets(events):
    return {"jets": int(ak.sum(events.Jet.pt > 40)), "files": [events.metadata["filename"]]}


@pytest.mark.parametrize("name", ["a.root", "a.parquet"])
def test_a_file_counts_as_often_as_it_is_listed(tmp_path, client, monkeypatch, name):
    jets = int(ak.sum(write(tmp_path / name, 0)["Jet_pt"] > 40))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set.json").write_text(json.dumps({"one": [name, name], "two": [name], "none": []}))
    output = run_processor("set.json", count_jets, client=client, chunk_size=100)
    assert output == {"jets": 3 * jets, "files": [name] * 9}


MODULE = """
import awkward as ak, hist, pathlib
from coffea.processor import ProcessorABC

class Counter(ProcessorABC):
    def __init__(self, least):
        self.least = least

    def process(self, events):
        name = pathlib.Path(events.metadata["filename"])
        with (name.parent / "log" / name.stem).open("a") as log:
            log.write("x")
        jets = events.Jet.pt[events.Jet.pt > self.least + 0]
        return {events.metadata["dataset"]: {"pt": hist.Hist.new.Reg(5, 0, 1000).Weight().fill(ak.flatten(jets))},
                "colour": {events.metadata["colour"]}}
"""


def test_a_job_file_resumes_and_goes_stale_with_its_code(tmp_path, client):
    (tmp_path / "log").mkdir()
    (tmp_path / "counting.py").write_text(MODULE)
    (tmp_path / "job.yaml").write_text(
        "analysis: processor\nprocessor: counting:Counter\noptions: {least: 40}\n"
        "datasets:\n  top: {files: '*.root', metadata: {colour: red}}\n"
    )

    def jets_and_passes():
        result = run(tmp_path / "job.yaml", out=tmp_path / "out", client=client)
        assert result.output["colour"] == {"red"}
        assert result.histograms["top"]["pt"].sum().value == result.output["top"]["pt"].sum().value
        return result.output["top"]["pt"].sum().value, [len(log.read_text()) for log in sorted(tmp_path.glob("log/*"))]

    first = write(tmp_path / "a.root", 0)["Jet_pt"]
    assert jets_and_passes() == (ak.sum(first > 40), [1])
    both = ak.concatenate([first, write(tmp_path / "b.root", 1)["Jet_pt"]])
    assert jets_and_passes() == (ak.sum(both > 40), [1, 1])
    (tmp_path / "counting.py").write_text(MODULE.replace("+ 0", "+ 9"))
    assert jets_and_passes() == (ak.sum(both > 49), [2, 2])
    check(tmp_path / "job.yaml")
    (tmp_path / "counting.py").write_text(MODULE.replace("events.Jet.pt[", "events.Jet.pT["))
    with pytest.raises(AttributeError, match="pT"):
        check(tmp_path / "job.yaml")


def forgiving(events):
    try:
        return {"jets": int(ak.sum(events.Jet.pt > 40))}
    except Exception:
        return {"jets": 0}


def test_a_read_error_is_never_the_processors_own(tmp_path, client):
    jets = int(ak.sum(write(tmp_path / "good.root", 0, 5000)["Jet_pt"] > 40))
    shutil.copy(tmp_path / "good.root", tmp_path / "bad.root")
    with uproot.open(tmp_path / "bad.root") as file:
        start = int(file["Events"]["Jet_pt"].member("fBasketSeek")[0])
    with (tmp_path / "bad.root").open("r+b") as file:
        file.seek(start + 60)
        file.write(bytes(200))
    fileset = {"a": [tmp_path / "good.root", tmp_path / "bad.root"]}
    with pytest.raises(InputError, match=r"bad\.root is corrupt"):
        run_processor(fileset, forgiving, client=client)
    assert run_processor(fileset, forgiving, client=client, skip_bad_files=True) == {"jets": jets}
    with pytest.raises(ZeroDivisionError):
        run_processor(fileset, lambda events: 1 / 0, client=client, skip_bad_files=True)


@pytest.mark.parametrize(
    ("fileset", "given", "message"),
    [
        ({"a": "a.root"}, count_jets, "needs a list of files"),
        ({"a": {"files": ["a.root"], "metadata": {"dataset": "b"}}}, count_jets, "has the key|have the key"),
        ({"a": {"files": {"a.root": {"object_path": "Events", "steps": [[0, 10]]}}}}, count_jets, "leave events out"),
        ({"a": ["a.root"]}, AllAtOnce, "an instance"),
        ({"a": ["a.root"]}, lambda events: None, "returned None"),
    ],
)
def test_mistakes_are_named(tmp_path, client, monkeypatch, fileset, given, message):
    write(tmp_path / "a.root", 0)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(JobError, match=message):
        run_processor(fileset, given, client=client)


def scored(model, events):
    inputs = np.stack([ak.num(events.Jet), ak.sum(events.Jet.pt, axis=1)], axis=1)
    return {"score": float(predict(model, inputs).sum(dtype=float)), "sessions": {id(model.session)}}


def test_a_network_is_opened_once_in_each_worker(tmp_path, client):
    jets = write(tmp_path / "a.root", 0)["Jet_pt"]
    onnx_graphs.linear(tmp_path / "score.onnx", [2, 0.5])
    scoring = partial(scored, Model.load(tmp_path / "score.onnx"))
    output = run_processor({"a": [tmp_path / "a.root"]}, scoring, client=client, chunk_size=20)
    assert output["score"] == pytest.approx(2 * ak.count(jets) + 0.5 * ak.sum(jets), rel=1e-5)
    assert len(output["sessions"]) <= 2
    assert_allclose(predict(tmp_path / "score.onnx", x=[[1, 2]]), [3])
