import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from demitasse.core.errors import JobError
from demitasse.jobs import check
from demitasse.jobs.cli import app
from demitasse.models.model import BUNDLED
from demitasse.simulation import hh4b

DEMITASSE = Path(sys.executable).with_name("demitasse")


def output(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_help_loads_no_heavy_library():
    script = "import sys, demitasse.jobs.cli; print(sorted({'numpy', 'pydantic', 'dask'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_loading_an_analysis_needs_no_torch():
    script = (
        "import sys, demitasse.jobs.pipeline\nfrom demitasse.analyses import hh4b, merged_photon, yxh\n"
        "print(sorted({'torch', 'onnx', 'matplotlib', 'pyhf'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_a_mistake_ends_without_a_traceback(tmp_path):
    (tmp_path / "job.yaml").write_text("analysis: hh4b\ndatasets: {a: {kind: data, files: a.root}}\nbtags: {}\n")
    done = subprocess.run([DEMITASSE, "run", "job.yaml", "--out", "out"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "Error: job.yaml: btags: is not a known key. Did you mean `btag`?\n")


def test_init_leaves_the_working_point_to_the_user(tmp_path):
    hh4b.write_multijet(tmp_path / "2018: data.root", 200)
    job = tmp_path / "job.yaml"
    job.write_text(output("init", "hh4b", tmp_path / "2018: data.root"))
    with pytest.raises(JobError, match=r"btag\.threshold: is blank"):
        check(job)
    content = yaml.safe_load(job.read_text())
    assert content["btag"]["branch"] == "btagDeepFlavB"
    content["btag"]["threshold"] = 0.3
    job.write_text(yaml.safe_dump(content))
    assert "200 events" in output("check", job)


def test_init_writes_a_job_for_a_processor(tmp_path):
    hh4b.write_multijet(tmp_path / "data.root", 200)
    (tmp_path / "counter.py").write_text("def count(events):\n    return {'events': len(events)}\n")
    printed = output("init", "processor", tmp_path / "data.root")
    (tmp_path / "job.yaml").write_text(printed.replace("processor:  #", "processor: counter:count  #"))
    assert "is ready to run" in output("check", tmp_path / "job.yaml")


def test_the_version_is_that_of_the_installed_package():
    assert output("--version") == f"demitasse {version('demitasse')}\n"


def test_inspect_prints_the_card():
    card = yaml.safe_load(output("inspect", BUNDLED / "hh4b" / "reweighting.onnx"))
    assert (card["format_version"], card["kind"], len(card["inputs"])) == (1, "density_ratio", 11)


def test_the_schema_has_help_text():
    assert "no safe default" in json.loads(output("schema", "hh4b"))["properties"]["btag"]["description"]
