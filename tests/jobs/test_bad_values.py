"""Values and keys that would be silently misread are refused, and ordinary ones are read."""

import json

import awkward as ak
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from demitasse.core.errors import InputError, JobError
from demitasse.jobs import check


def with_nan(branches, entries):
    hit = np.isin(np.arange(len(branches["event"])), entries) & (ak.local_index(branches["Jet_pt"]) == 0)
    return branches | {"Jet_pt": ak.where(hit, np.float32("nan"), branches["Jet_pt"])}


@pytest.mark.parametrize("skim", [None, {}])
def test_a_rare_nan_drops_its_event(toy, skim):
    branches = toy.events()
    entry = int(np.flatnonzero(ak.sum(branches["Jet_pt"] > 40, axis=1) > 3)[0])
    toy.written["rest"] = {name: array[np.arange(300) != entry] for name, array in branches.items()}
    result = toy.run([toy.write("a.root", with_nan(branches, [entry]))], skim=skim)
    assert_array_equal(toy.h_t(result), toy.truth("rest"))
    assert result.summary["datasets"]["events"]["cutflow"]["finite values"] == 299
    assert "Jet_pt (1)" in result.summary["notices"][0]


def test_many_nans_stop_the_job_unless_they_are_expected(toy):
    name = toy.write("a.root", with_nan(toy.events(), range(100)))
    with pytest.raises(InputError, match=r"NaN or an infinity in Jet_pt.*values\.may_be_nan"):
        toy.run([name], chunk_size=7)
    with pytest.raises(InputError, match="NaN or an infinity in Jet_pt"):
        check(toy.job([name]))
    assert_array_equal(toy.h_t(toy.run([name], values={"may_be_nan": "Jet_pt"})), toy.truth(name))


def test_momenta_in_mev_are_refused_by_check(toy):
    branches = toy.events()
    name = toy.write("a.root", branches | {"Jet_pt": 1000 * branches["Jet_pt"]})
    with pytest.raises(InputError, match="so it is in MeV"):
        check(toy.job([name]))
    assert toy.run([name], jet_pt=40_000, values={"large_momenta": True}).summary["complete"]


@pytest.mark.parametrize(
    ("listed", "entry"),
    [
        ({"tt": {"nominal": {"nevts_total": 300, "files": [{"path": "a.root", "nevts": 300}]}, "up": {}}}, "list.json"),
        ({"tt": {"nominal": {"files": []}, "up": {"files": [{"path": "a.root"}]}}}, "list.json#tt/up"),
        ({"tt": {"files": {"a.root": {"object_path": "Events", "steps": [[0, 99], [99, 300]]}}}}, "list.json"),
        ({"tt": {"files": ["a.root:Events"], "metadata": {"xsec": 1}, "comment": "ours"}}, "list.json"),
        ({}, "a.root:Events"),
    ],
)
def test_other_tools_lists_are_read(toy, listed, entry):
    name = toy.write("a.root")
    (toy.folder / "list.json").write_text(json.dumps(listed))
    assert_array_equal(toy.h_t(toy.run([entry])), toy.truth(name))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"files": {"a.root": {"object_path": "Events", "steps": [[0, 100]]}}}, "end at entry 100"),
        ({"files": {"a.root": {"object_path": "Events", "steps": [[100, 300]]}}}, "leave events out"),
        ({"files": {"a.root": {"object_path": "Events", "entry_stop": 5}}}, "`entry_stop`"),
        ({"files": ["a.root"], "weight": 2}, "`weight`"),
    ],
)
def test_a_filesets_key_that_would_change_the_events_is_refused(toy, content, message):
    toy.write("a.root")
    (toy.folder / "list.json").write_text(json.dumps({"events": content}))
    with pytest.raises(JobError, match=message):
        check(toy.job(["list.json"]))


@pytest.mark.parametrize("text", ['{"1": [[1, Infinity]]}', '{"1": [[9, 3]]}', '{"1": [[1.5, 3]]}', "[" * 5000])
def test_a_bad_luminosity_file_is_refused(toy, text):
    (toy.folder / "golden.json").write_text(text)
    with pytest.raises(JobError, match="certified_luminosity"):
        check(toy.job([toy.write("a.root")], certified_luminosity="golden.json"))


def test_a_run_that_a_luminosity_file_has_twice_keeps_both_entries(toy):
    (toy.folder / "golden.json").write_text('{"1": [[1, 5]], "1": [[11, 15]]}')
    name = toy.write("a.root")
    expected = toy.truth(name, weight=lambda event: (event["luminosityBlock"] - 1) % 10 < 5)
    assert_array_equal(toy.h_t(toy.run([name], certified_luminosity="golden.json")), expected)


def test_an_alias_that_matches_nothing_is_refused(toy):
    with pytest.raises(JobError, match=r"aliases\.Jet_pt: no file has Jet_pt_nom"):
        check(
            toy.job({"events": {"kind": "data", "files": [toy.write("a.root")], "aliases": {"Jet_pt": "Jet_pt_nom"}}})
        )


def test_a_dataset_may_be_named_like_a_key_of_the_histogram_file(toy):
    name = toy.write("a.root")
    result = toy.run({"format_version": {"kind": "data", "files": [name]}})
    assert_array_equal(toy.h_t(result, "format_version"), toy.truth(name))


@pytest.mark.parametrize(
    "text",
    [
        "triggers: " + "[" * 5000 + "]" * 5000,
        "triggers: &loop [*loop]",
        "triggers:\n- &a0 [x, x]\n" + "".join(f"- &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(12)),
    ],
)
def test_a_job_file_that_is_too_deep_or_too_large_is_refused(toy, text):
    path = toy.job(["a.root"])
    path.write_text(path.read_text() + text)
    with pytest.raises(JobError, match="which is the limit"):
        check(path)
