import awkward as ak
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import InputError
from demitasse.jobs import processors


def nested(branches):
    jets = ak.zip({name[4:]: array for name, array in branches.items() if name.startswith("Jet_")})
    return {name: array for name, array in branches.items() if not name.startswith("Jet_")} | {"Jet": jets}


def write_rntuple(path, branches):
    with uproot.recreate(path) as file:
        file.mkrntuple("Events", branches)


def write_parquet(path, branches):
    ak.to_parquet(ak.zip(branches, depth_limit=1), path, row_group_size=70)


def write_plain_parquet(path, branches):
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({name: ak.to_list(array) for name, array in branches.items()}), path)


@pytest.mark.parametrize(
    ("name", "write", "layout"),
    [
        ("flat.root", write_rntuple, dict),
        ("nested.root", write_rntuple, nested),
        ("flat.parquet", write_parquet, dict),
        ("nested.parquet", write_parquet, nested),
        ("nullable.parquet", write_plain_parquet, dict),
    ],
)
def test_every_format_gives_the_plain_loops_histogram(toy, name, write, layout):
    toy.written["truth"] = branches = toy.events()
    write(toy.folder / name, layout(branches))
    assert_array_equal(toy.h_t(toy.run([name], chunk_size=45, skim={})), toy.truth("truth"))


@settings(max_examples=6, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sizes=st.lists(st.integers(0, 60), min_size=1, max_size=3), chunk=st.integers(3, 80), skim=st.booleans())
def test_no_chunking_changes_the_histogram(toy, sizes, chunk, skim):
    names = [toy.write(f"{len(toy.written)}.root", count=size, simulated=True) for size in [*sizes, 30]]
    datasets = {"events": {"kind": "simulation", "files": names}}
    result = toy.run(datasets, chunk_size=chunk, skim={} if skim else None)
    assert_allclose(toy.h_t(result), toy.truth(*names))
    assert result.summary["datasets"]["events"]["events"] == sum(sizes) + 30


@pytest.mark.filterwarnings("ignore:Missing cross-reference")
def test_the_stock_runner_gives_the_same_histogram(toy):
    name = toy.write("a.root", {key: value for key, value in toy.events().items() if key != "PV_npvs"})
    ours = toy.run([name], triggers=["HLT_A"])
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=70)
    fileset = {"events": {"files": {str(toy.folder / name): "Events"}}}
    theirs = runner(fileset, processors(toy.folder / "job.yaml")["events"])
    assert_array_equal(theirs["histograms"]["h_t"].values(flow=True)[1:], toy.h_t(ours))
    assert theirs["cutflow"].items() >= ours.summary["datasets"]["events"]["cutflow"].items()


def test_the_real_copies_of_one_sample_agree(toy, reference_data):
    names = ("nano_dy.root", "nano_dy_rntuple.root", "nano_dy.parquet", "nano_dy_empty.root")
    datasets = {name: {"kind": "simulation", "files": [str(reference_data / "nanoaod" / name)]} for name in names}
    result = toy.run(datasets, jet_pt=20, skim={"branches": ["PV_npvs", "MET_pt", "nMuon"]})
    with uproot.open(reference_data / "nanoaod" / names[0]) as file:
        toy.written["real"] = file["Events"].arrays(["Jet_pt", "Jet_eta", "genWeight"], how=dict)
    for name in names[:3]:
        assert_allclose(toy.h_t(result, name), toy.truth("real", jet_pt=20))
    assert result.summary["datasets"][names[3]]["events"] == 0


def test_branches_can_be_renamed(toy):
    toy.written["truth"] = branches = toy.events()
    renamed = {name.replace("Jet_", "ak4_").replace("run", "runId"): array for name, array in branches.items()}
    datasets = {"events": {"kind": "data", "files": [toy.write("a.root", renamed)]}}
    with pytest.raises(InputError, match="lacks the branches Jet_pt"):
        toy.run(datasets)
    datasets["events"]["aliases"] = {"run": "runId", "Jet_pt": "ak4_pt"}
    assert_array_equal(toy.h_t(toy.run(datasets, skim={})), toy.truth("truth"))


def test_a_ragged_collection_is_refused_rather_than_misaligned(toy):
    branches = toy.events()
    write_rntuple(toy.folder / "a.root", branches | {"Jet_eta": branches["Jet_eta"][np.arange(300)[::-1]]})
    with pytest.raises(InputError, match="differ in length"):
        toy.run(["a.root"])


def test_parquet_files_with_equal_footers_are_not_taken_for_copies(toy):
    branches = toy.events()
    for name, factor in (("a.parquet", 1), ("b.parquet", 2)):
        toy.written[name] = branches | {"Jet_pt": branches["Jet_pt"] * np.float32(factor)}
        toy.written[name]["run"] = branches["run"] * np.uint32(factor)
        plain = {"compression": None, "parquet_metadata_statistics": False}
        ak.to_parquet(ak.zip(toy.written[name], depth_limit=1), toy.folder / name, **plain)
    assert_array_equal(toy.h_t(toy.run(list(toy.written))), toy.truth(*toy.written))
