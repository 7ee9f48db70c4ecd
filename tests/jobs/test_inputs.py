import json
import shutil

import pytest
from numpy.testing import assert_array_equal

from demitasse.core.errors import InputError, JobError

QUICK = {"backoff_seconds": 0.01}


def test_every_way_of_listing_files_finds_each_once(toy):
    names = [toy.write(name) for name in ("run [1]/a b.root", "run [1]/deep/c:d.root")]
    toy.write("run [1]/failed/a b.root")
    shutil.copy(toy.folder / names[0], toy.folder / "copy.root")
    text = f"# my files\r\n\r\n{names[0]}  # the first\r\n  {toy.folder / names[1]}\r\n"
    (toy.folder / "LIST.TXT").write_bytes(text.encode("utf-8-sig"))
    fileset = {"/JetHT/Run": {"files": {names[0]: "Events", names[1]: {"object_path": "Events", "steps": None}}}}
    (toy.folder / "fileset.json").write_text(json.dumps(fileset))
    for files in (
        ["run [1]"],
        ["LIST.TXT"],
        ["fileset.json"],
        ["run [1]/*.root", "run [1]/d*/*"],
        [*names, "copy.root", *names],
    ):
        result = toy.run(files)
        assert_array_equal(toy.h_t(result), toy.truth(*names))
    assert len(toy.run([*names, "copy.root", *names], out="fresh").summary["datasets"]["events"]["repeated"]) == 3
    with pytest.raises(JobError, match="matches no file"):
        toy.run(["elsewhere/*.root"])


def test_a_trial_is_marked_and_the_full_run_completes_it(toy):
    names = [toy.write(f"{k}.root") for k in range(4)]
    trial = toy.run(names, limit_files=1, luminosity_fb=40, until="fit")
    assert (trial.summary["trial"], trial.summary["luminosity_fb"]) == (True, 10)
    assert "Trial run" in (toy.out / "report.html").read_text()
    full = toy.run(names, luminosity_fb=40)
    assert full.summary["complete"]
    assert_array_equal(toy.h_t(full), toy.truth(*names))


def test_passing_errors_are_retried(toy, web):
    name = toy.write("a.root")
    web.refused = (1, 2, 3, 12, 20)
    assert_array_equal(toy.h_t(toy.run([f"{web.url}/{name}"], chunk_size=20, reading=QUICK)), toy.truth(name))
    assert web.requests > max(web.refused)


def test_replicas_are_tried_in_turn(toy, web):
    name = toy.write("a.root")
    assert_array_equal(toy.h_t(toy.run([f"{web.url}/gone.root | {web.url}/{name}"], reading=QUICK)), toy.truth(name))
    with pytest.raises(InputError, match=r"gone\.root is missing.*its replica .*lost\.root is missing"):
        toy.run([f"{web.url}/gone.root | {web.url}/lost.root"], reading=QUICK)


def test_files_and_skims_over_xrootd(toy, xrootd):
    store, url = xrootd
    names = [toy.write(f"{k}.root") for k in range(2)]
    for name in names:
        shutil.copy(toy.folder / name, store)
    result = toy.run([f"{url}/*.root"], skim={"url": f"{url}/skims"}, chunk_size=200, reading=QUICK)
    assert_array_equal(toy.h_t(result), toy.truth(*names))
    assert len(list(store.glob("skims/*/*.root"))) >= 2
    with pytest.raises(InputError, match=r"gone\.root is missing"):
        toy.run([f"{url}/gone.root"], reading=QUICK)
