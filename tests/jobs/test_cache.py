import os

import awkward as ak
from numpy.testing import assert_array_equal

from demitasse.jobs import run_processor


def pieces(toy):
    return sorted((toy.folder / "columns").glob("*/*.npz"))


def spoil_baskets(path):
    """Leave the file's size, time and metadata, and make its jets' pT unreadable."""
    import uproot

    with uproot.open(path) as file:
        branch = file["Events"]["Jet_pt"]
        start, length = branch.member("fBasketSeek")[0], branch.member("fBasketBytes")[0]
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * length)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_rerun_with_other_cuts_and_chunks_reads_no_event_from_the_inputs(toy):
    names = [toy.write(f"{k}.root") for k in range(2)]
    assert_array_equal(toy.h_t(toy.run(names, cache="columns", chunk_size=70)), toy.truth(*names))
    for name in names:
        spoil_baskets(toy.folder / name)
    # The trigger is a branch that the cache lacks.
    again = toy.run(names, cache="columns", chunk_size=110, triggers=["HLT_A"])
    assert_array_equal(toy.h_t(again), toy.truth(*names, weight=lambda event: event["HLT_A"]))


def test_damaged_pieces_and_changed_files_are_read_anew(toy):
    name = toy.write("a.root")
    toy.run([name], cache="columns", chunk_size=100)
    first, second, third = (path for path in pieces(toy) if path.name.startswith("Jet_pt"))
    content = bytearray(first.read_bytes())
    content[-600] ^= 1
    first.write_bytes(content)
    second.write_bytes(second.read_bytes()[:300])
    third.write_bytes(b"")
    assert_array_equal(toy.h_t(toy.run([name], cache="columns", out="second")), toy.truth(name))
    toy.write(name, seed=7)
    assert_array_equal(toy.h_t(toy.run([name], cache="columns", out="third")), toy.truth(name))


def test_the_limit_holds_and_only_pieces_are_deleted(toy):
    (toy.folder / "columns/notes").mkdir(parents=True)
    (toy.folder / "columns/notes/mine.0-1.npz").write_bytes(bytes(100_000))
    for turn in range(2):
        names = [toy.write(f"{turn}_{k}.root") for k in range(4)]
        result = toy.run(names, cache={"url": "columns", "max_gb": 60e-6}, out=f"out_{turn}")
        assert_array_equal(toy.h_t(result), toy.truth(*names))
        assert 20_000 < sum(path.stat().st_size for path in pieces(toy) if path.parent.name != "notes") <= 60_000
    assert (toy.folder / "columns/notes/mine.0-1.npz").exists()


def test_a_processor_shares_the_cache_of_a_job_over_xrootd(toy, xrootd):
    store, url = xrootd
    name = toy.write("a.root")
    toy.run([name], cache=f"{url}/columns")
    stored = {path: path.stat().st_mtime_ns for path in store.glob("columns/*/Jet_pt*")}
    output = run_processor(
        {"jets": [str(toy.folder / name)]},
        lambda events: {"hard": int(ak.sum(events.Jet.pt > 50))},
        client=toy.client,
        cache=f"{url}/columns",
    )
    assert output == {"hard": ak.sum(toy.written[name]["Jet_pt"] > 50)}
    assert len(stored) == 1
    assert stored == {path: path.stat().st_mtime_ns for path in store.glob("columns/*/Jet_pt*")}
