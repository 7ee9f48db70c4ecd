import awkward as ak
import numpy as np
import pytest
import uproot

from demitasse.jobs.engine.branch_scan import scan
from demitasse.jobs.engine.lazy_tree import LAZY_CLASSES, branch_names, branch_of, listing_of


def listed_branches(tree):
    return listing_of(tree) and listing_of(tree).branches


def assert_as_stock_uproot(path, every=1):
    with uproot.open(path) as stock, uproot.open(path, custom_classes=LAZY_CLASSES) as lazy:
        for name in stock.keys(filter_classname="TTree", cycle=False):
            theirs, ours = stock[name], lazy[name]
            assert branch_names(ours) == theirs.keys(recursive=False)
            # From the end, so that counters and classes are met before the records that define them.
            for position, (branch, listed) in enumerate(reversed((listed_branches(ours) or {}).items())):
                assert listed.title == theirs[branch].title
                if listed.primitive:
                    form = theirs[branch].interpretation.awkward_form(None)
                    assert (form.is_list, (form.content if form.is_list else form).primitive) == listed[:0:-1]
                if position % every == 0:
                    assert ak.array_equal(branch_of(ours, branch).array(), theirs[branch].array(), equal_nan=True)


def test_every_real_file_reads_as_with_stock_uproot(reference_data):
    paths = sorted((reference_data / "nanoaod").glob("*.root"))
    assert len(paths) > 5
    for path in paths:
        assert_as_stock_uproot(path, every=7)


def test_real_nanoaod_is_stepped_over(reference_data):
    with uproot.open(reference_data / "nanoaod" / "nano_tt_v15.root", custom_classes=LAZY_CLASSES) as file:
        assert len(listed_branches(file["Events"])) > 1000
        assert len(file["Events"].branches) == 0


@pytest.mark.parametrize("entries", [0, 5])
def test_every_kind_of_branch_that_uproot_writes(tmp_path, entries):
    kinds = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
    flat = {kind: np.arange(5).astype(kind) for kind in kinds}
    columns = flat | {f"list_{kind}": ak.unflatten(values, [2, 0, 1, 2, 0]) for kind, values in flat.items()}
    columns |= {"fixed": np.ones((5, 3, 2)), "text": ak.Array(list("abcde")), "long" * 70: np.arange(5)}
    with uproot.recreate(tmp_path / "a.root") as file:
        tree = file.mktree("Events", {name: ak.Array(values).type.content for name, values in columns.items()})
        if entries:
            tree.extend(columns)
    assert_as_stock_uproot(tmp_path / "a.root")
    with uproot.open(tmp_path / "a.root", custom_classes=LAZY_CLASSES) as file:
        assert [name for name, each in listed_branches(file["Events"]).items() if not each.primitive] == [
            "fixed",
            "text",
        ]


def test_damaged_bytes_are_refused_or_listed_but_never_followed_outside_the_tree(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("Events", {"a": "float32", "b": "var * int32"})
    with uproot.open(tmp_path / "a.root", custom_classes=LAZY_CLASSES) as file:
        branches = file["Events"].member("fBranches")
    start, stop = branches._cursor.index + 6, branches._cursor.index + branches._num_bytes
    assert list(scan(branches._raw, branches._origin, start, stop)[0].branches) == ["a", "nb", "b"]
    refused = 0
    for position in range(start, stop):
        damaged = branches._raw.copy()
        damaged[position] ^= 0xFF
        try:
            assert len(scan(damaged, branches._origin, start, stop)[1]) == 3
        except ValueError:
            refused += 1
    assert refused > 100
