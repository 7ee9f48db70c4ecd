import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import InputError, OutputError
from demitasse.jobs import Result
from demitasse.jobs.folder import locked_folder

SKIP = {"skip_bad_files": True}


def spoil_last_basket(path):
    """The file still opens, and its first chunks still read."""
    with uproot.open(path) as file:
        branch = file["Events"]["Jet_pt"]
        position = int(branch.member("fBasketSeek")[branch.num_baskets - 1])
    with path.open("r+b") as file:
        file.seek(position)
        file.write(b"\xff" * 200)


def drop_tree(path):
    with uproot.recreate(path) as file:
        file["note"] = "no events"


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("missing", Path.unlink),
        ("truncated", lambda path: os.truncate(path, path.stat().st_size - 100)),
        ("truncated", lambda path: os.truncate(path, 900)),
        ("corrupt", lambda path: path.write_text("<html>Please log in first</html>" * 20)),
        ("corrupt", spoil_last_basket),
        ("treeless", drop_tree),
    ],
)
def test_a_bad_file_is_named_and_skipped_only_on_request(toy, fault, spoil):
    names = [toy.write("good.root"), toy.write("bad.root")]
    spoil(toy.folder / "bad.root")
    with pytest.raises(InputError, match=rf"bad\.root is {fault}"):
        toy.run(names)
    assert not (toy.out / "summary.json").exists()
    result = toy.run(names, reading=SKIP, luminosity_fb=10)
    assert_array_equal(toy.h_t(result), toy.truth("good.root"))
    assert [lost["fault"] for lost in result.summary["datasets"]["events"]["lost"]] == [fault]
    assert result.summary["luminosity_fb"] == pytest.approx(5)
    assert not result.summary["complete"]


def test_a_file_that_fails_halfway_leaves_the_normalisation_whole(toy):
    good = toy.write("good.root", simulated=True, runs={"genEventCount": 900, "genEventSumw": 700.0})
    bad = toy.write("bad.root", count=60_000, simulated=True, runs={"genEventCount": 10**5, "genEventSumw": 9e4})
    spoil_last_basket(toy.folder / bad)
    dataset = {"kind": "signal", "files": [good, bad], "cross_section_pb": 1, "sum_of_weights": "runs"}
    options = {"reading": SKIP, "luminosity_fb": 1, "chunk_size": 10_000}
    result = toy.run({"events": dataset}, until="fit", **options)
    assert_allclose(toy.h_t(result), toy.truth(good) * 1000 / 700)
    page = (toy.out / "report.html").read_text()
    assert page.index("bad.root is corrupt") < page.index('class="answer"')
    with pytest.raises(InputError, match="cannot be skipped"):
        toy.run({"events": dataset | {"sum_of_weights": 90_700}}, **options)


def test_small_files_that_share_a_task_are_lost_one_by_one(toy):
    names = [toy.write(f"{k}.root") for k in range(32)]
    spoil_last_basket(toy.folder / names[5])
    result = toy.run(names, reading=SKIP, skim={})
    assert_array_equal(toy.h_t(result), toy.truth(*names[:5], *names[6:]))
    assert [Path(lost["file"]).name for lost in result.summary["datasets"]["events"]["lost"]] == [names[5]]


def test_mending_a_file_keeps_the_work_on_the_others(toy):
    names = [toy.write("good.root"), toy.write("bad.root")]
    spoil_last_basket(toy.folder / "bad.root")
    toy.run(names, reading=SKIP, skim={})
    (skim,) = (toy.out / "skims" / "events").iterdir()
    written = skim.stat().st_mtime_ns
    toy.write("bad.root")
    assert_array_equal(toy.h_t(toy.run(names, skim={})), toy.truth(*names))
    assert skim.stat().st_mtime_ns == written


def test_an_error_in_a_processor_is_never_skipped(toy):
    with pytest.raises(FileNotFoundError, match=r"model\.onnx"):
        toy.run(
            [toy.write("a.root"), toy.write("b.root")], reading=SKIP, hazard=["read", str(toy.folder / "model.onnx")]
        )


def test_a_killed_worker_loses_no_event(toy):
    names = [toy.write(f"{k}.root") for k in range(4)]
    result = toy.run(names, hazard=["die", str(toy.folder / "died")], chunk_size=100)
    assert (toy.folder / "died").exists()
    assert_array_equal(toy.h_t(result), toy.truth(*names))
    toy.client.wait_for_workers(2)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_driver_resumes(toy, stop):
    names = [toy.write(f"{k}.root", count=100) for k in range(40)]
    job = toy.job(names, hazard=["slow", ""], reading={"chunk_size": 10})
    command = [Path(sys.executable).with_name("demitasse"), "run", job, "--out", toy.out, "--until", "fill"]
    checkpoint = toy.out / ".demitasse" / "fill" / "events.zip"
    with subprocess.Popen([*command, "--scheduler", toy.client.scheduler.address], stderr=subprocess.PIPE) as driver:
        while driver.poll() is None and not checkpoint.exists():
            time.sleep(0.02)
        driver.send_signal(stop)
        assert b"Traceback" not in driver.communicate()[1]
    assert driver.returncode != 0
    assert not (toy.out / "summary.json").exists()
    result = toy.run(names)
    assert_array_equal(toy.h_t(result), toy.truth(*names))


def test_a_full_disk_is_named_and_the_run_resumes(toy):
    names = [toy.write("small.root", count=20), toy.write("large.root", count=8000)]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OutputError, match="disk is full"):
            toy.run(names, skim={})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not (toy.out / "skims").exists()
    assert_array_equal(toy.h_t(toy.run(names, skim={})), toy.truth(*names))


def test_a_change_redoes_exactly_the_stages_that_it_affects(toy):
    names, settings = [toy.write("a.root")], {"skim": {}}

    def redone(**change):
        settings.update(change)
        state = [toy.out / ".demitasse" / stage / "events.zip" for stage in ("skim", "fill")]
        paths = {"skim": state[0], "fill": state[1], "fit": toy.out / "summary.json"}
        before = {stage: path.exists() and path.stat().st_mtime_ns for stage, path in paths.items()}
        toy.run(names, until="fit", **settings)
        return [stage for stage, path in paths.items() if path.stat().st_mtime_ns != before[stage]]

    everything = ["skim", "fill", "fit"]
    assert redone() == everything
    assert redone(chunk_size=77) == []
    assert redone(threshold=300) == ["fit"]
    assert redone(bins=20) == ["fill", "fit"]
    assert redone(jet_pt=30, bins=40) == everything
    toy.write("a.root", seed=9)
    assert redone() == everything
    code = toy.folder / "toy_analysis.py"
    code.write_text(code.read_text().replace("pt > jet_pt", "pt>jet_pt+5"))
    assert redone() == everything
    assert_array_equal(toy.h_t(Result.load(toy.out)), toy.truth("a.root", jet_pt=35))
    next((toy.out / "skims" / "events").iterdir()).unlink()
    assert "skim" in redone()


def test_the_output_folder_is_neither_shared_nor_trampled(toy):
    names = [toy.write("a.root")]
    with locked_folder(toy.out), pytest.raises(OutputError, match="Another run is using"):
        toy.run(names)
    (toy.out / "summary.json").write_text("mine")
    with pytest.raises(OutputError, match="demitasse did not write it"):
        toy.run(names)
    assert (toy.out / "summary.json").read_text() == "mine"
    (toy.out / "summary.json").unlink()
    toy.run(names, skim={})
    (toy.out / "skims" / "events" / "notes.txt").write_text("mine")
    toy.run(names, skim={}, jet_pt=50)
    assert (toy.out / "skims" / "events" / "notes.txt").read_text() == "mine"


def test_a_datasets_name_stays_text(toy):
    name = "../../<script>alert(1)</script> $x"
    result = toy.run({name: {"kind": "data", "files": [toy.write("a.root")]}}, until="fit", skim={}, out="deep/er/out")
    assert_array_equal(toy.h_t(result, name), toy.truth("a.root"))
    page = (result.folder / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert all(path.is_relative_to(result.folder) for path in (toy.folder / "deep").rglob("*") if path.is_file())
