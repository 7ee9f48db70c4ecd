"""An event is counted once, and files are told apart by their content."""

import awkward as ak
import numpy as np
import other_tools
import pytest
import uproot
from numpy.testing import assert_array_equal

from demitasse.core.errors import InputError, JobError
from demitasse.processors.repeats import SAMPLE_SIZE, EventSample


@pytest.mark.parametrize("kind", ["data", "simulation"])
def test_a_merged_file_beside_its_parts(toy, kind):
    parts = [toy.folder / toy.write(f"d/{k}.root", simulated=True) for k in range(2)]
    other_tools.hadd(toy.folder / "d" / "merged.root", parts)
    with pytest.raises(InputError, match=r"Duplicate events in events: .*merged\.root"):
        toy.run({"events": {"kind": kind, "files": ["d"]}})


def test_a_glob_leaves_out_failed_jobs_unless_it_names_them(toy):
    name = toy.write("crab/0000/a.root")
    toy.write("crab/0000/failed/a.root", {key: array[:100] for key, array in toy.written[name].items()})
    assert_array_equal(toy.h_t(toy.run(["crab/**/*.root"])), toy.truth(name))
    with pytest.raises(InputError, match="Duplicate events"):
        toy.run([name, "crab/*/failed/*.root"])


@pytest.mark.parametrize("keys", [({"year": 2017}, {"year": 2018}), ({"triggers": "HLT_A"}, {"triggers": "HLT_B"})])
def test_data_that_two_datasets_share(toy, keys):
    name = toy.write("a.root")
    with pytest.raises(InputError, match=r"Duplicate events in one and two: .*veto_triggers"):
        toy.run(
            {label: {"kind": "data", "files": [name], **own} for label, own in zip(("one", "two"), keys, strict=True)}
        )


def test_skims_beside_their_originals_or_older_skims(toy):
    name = toy.write("d/a.root", simulated=True)
    datasets = {"events": {"kind": "simulation", "files": [name]}}
    toy.run(datasets, until="skim", out="d/first")
    toy.run(datasets, until="skim", out="second", chunk_size=70)
    for files in (["d"], ["d/first/skims", "second/skims"]):
        with pytest.raises(JobError, match="events of the same original file"):
            toy.run({"events": {"kind": "simulation", "files": files}})


def test_simulation_may_repeat_its_numbers_and_data_may_be_declared_to(toy):
    numbers = {name: toy.events()[name] for name in ("luminosityBlock", "event")}
    names = [toy.write(f"{k}.root", toy.events(seed=k, simulated=True) | numbers) for k in range(2)]
    assert_array_equal(toy.h_t(toy.run({"events": {"kind": "simulation", "files": names}})), toy.truth(*names))
    with pytest.raises(InputError, match="allow_repeats"):
        toy.run(names)
    assert toy.run({"events": {"kind": "data", "files": names, "allow_repeats": True}}).summary["complete"]


def test_simulated_events_with_the_same_numbers_and_rounded_pt_differ_by_their_angles():
    def sample(seed):
        rng, ones = np.random.default_rng(seed), np.ones(5000, np.uint32)
        jets = ak.zip({"pt": rng.integers(40, 140, (5000, 1)), "eta": rng.uniform(-2, 2, (5000, 1)).astype("f4")})
        events = ak.Array({"run": ones, "luminosityBlock": ones, "event": np.arange(5000), "Jet": jets})
        return EventSample.of(events, np.arange(5000), "Jet_pt")

    assert len((sample(0) + sample(1)).repeats(by_content=True)[0]) == 0
    assert len((sample(0) + sample(0)).repeats(by_content=True)[0]) == 5000


def test_different_files_with_one_uuid_are_all_read(toy):
    names = [toy.write(f"{k}.root") for k in range(3)]
    for path in (toy.folder / name for name in names):
        with uproot.open(path) as file:
            path.write_bytes(path.read_bytes().replace(file.file.uuid.bytes, bytes(16)))
    assert_array_equal(toy.h_t(toy.run(names)), toy.truth(*names))


def test_the_sample_stays_small_and_finds_one_repeated_file_in_a_hundred():
    def sample(first):
        ones = np.ones(10_000, np.uint32)
        events = ak.Array({"run": ones, "luminosityBlock": ones, "event": np.arange(first, first + 10_000)})
        return EventSample.of(events, np.arange(10_000), None)

    distinct = sum(map(sample, range(0, 1_000_000, 10_000)), EventSample())
    assert len(distinct.rows) == SAMPLE_SIZE
    assert len(distinct.repeats(by_content=False)[0]) == 0
    first, second = (distinct + sample(370_000)).repeats(by_content=False)
    assert len(first) == pytest.approx(SAMPLE_SIZE / 101, rel=0.2)
    assert_array_equal(first["event"], second["event"])
    assert (first["event"] // 10_000 == 37).all()
