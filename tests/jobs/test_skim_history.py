"""A skim serves a job only if it has all the events that the job would select."""

import other_tools
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import InputError, JobError


def skims(toy, out):
    return sorted((toy.folder / out).glob("skims/*/*.root"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"jet_pt": 30}, "jet_pt was 40.0 and is 30.0"),
        ({"jet_pt": 50}, r"tighter_than_skims: \[jet_pt\]"),
        ({"triggers": ["HLT_B", "HLT_A"]}, "triggers was"),
    ],
)
def test_a_changed_selection_is_refused_by_name(toy, settings, message):
    toy.run([toy.write("a.root")], until="skim", out="first", triggers="HLT_A", skim={"branches": "HLT_B"})
    with pytest.raises(JobError, match=message):
        toy.run(["first/skims"], **{"triggers": "HLT_A"} | settings)


def test_a_declared_tightening_is_carried_through_further_skims(toy):
    name = toy.write("a.root")
    toy.run([name], until="skim", out="first")
    toy.run(["first/skims"], until="skim", out="second", jet_pt=60, tighter_than_skims="jet_pt")
    result = toy.run(["second/skims"], jet_pt=60.0)
    assert_array_equal(toy.h_t(result), toy.truth(name, jet_pt=60))
    assert "declared tighter in jet_pt" in result.summary["notices"][0]
    merged = other_tools.hadd(toy.folder / "merged.root", skims(toy, "second"))
    converted = other_tools.to_parquet(merged, toy.folder / "converted.parquet")
    assert_array_equal(toy.h_t(toy.run([converted.name], jet_pt=60)), toy.truth(name, jet_pt=60))
    for files in ("second/skims", merged.name, converted.name):
        with pytest.raises(JobError, match="another selection"):
            toy.run([files])


def test_an_edit_to_the_selection_counts_and_one_to_the_fit_does_not(toy):
    name, module = toy.write("a.root"), toy.folder / "toy_analysis.py"
    toy.run([name], until="skim", out="first")
    module.write_text(module.read_text().replace("hist.loc(context.job.threshold)", "hist.loc(100)"))
    assert_array_equal(toy.h_t(toy.run(["first/skims"], bins=40, seed=3)), toy.truth(name))
    module.write_text(module.read_text().replace("ak.num(pt) >= 2", "ak.num(pt) >= 1"))
    with pytest.raises(JobError, match="code differs"):
        toy.run(["first/skims"])


def test_one_tighter_part_spoils_a_merged_skim(toy):
    toy.run([toy.write("a.root")], until="skim", out="loose")
    toy.run([toy.write("b.root")], until="skim", out="tight", jet_pt=60)
    other_tools.hadd(toy.folder / "merged.root", skims(toy, "loose") + skims(toy, "tight"))
    with pytest.raises(JobError, match=r"jet_pt was 60\.0"):
        toy.run(["merged.root"])


def test_skims_of_other_subsets_are_passed_over_also_after_merging(toy):
    branches = toy.events(simulated=True)
    name = toy.write("a.root", branches | {"point": branches["event"] % 3})

    def point(value, files, **keys):
        subset = {"branch": "point", "value": value}
        return {"kind": "signal", "files": files, "subset": subset, "cross_section_pb": 1, **keys}

    first = toy.run(
        {f"p{k}": point(k, [name], sum_of_weights="events") for k in (0, 1)}, luminosity_fb=1, skim={}, out="first"
    )
    other_tools.hadd(toy.folder / "merged.root", skims(toy, "first"))
    for files in (["first/skims"], ["merged.root"]):
        again = toy.run({"p1": point(1, files)}, luminosity_fb=1)
        assert_allclose(toy.h_t(again, "p1"), toy.h_t(first, "p1"))
        with pytest.raises(JobError, match="the skims hold only the subsets point = 0, point = 1"):
            toy.run({"p2": point(2, files)}, luminosity_fb=1)


def test_a_damaged_skim_is_found_by_its_checksum(toy):
    toy.run([toy.write("a.root", count=20_000)], until="skim", out="first")
    path = skims(toy, "first")[0]
    with uproot.open(path) as file:
        start = int(file["Events/Jet_eta"].member("fBasketSeek")[0]) + 3000
    content = bytearray(path.read_bytes())
    content[start : start + 1024] = bytes(1024)
    path.write_bytes(content)
    with pytest.raises(InputError, match="corrupt: its bytes do not fit the checksum"):
        toy.run(["first/skims"])
