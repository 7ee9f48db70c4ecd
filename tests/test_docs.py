"""The examples in the docs and docstrings work."""

import doctest
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import jsonschema
import pytest
import yaml

from demitasse.jobs.cluster_settings import ClusterSettings
from demitasse.jobs.job_file.loading import load_job
from demitasse.jobs.job_file.schema import job_schema
from demitasse.jobs.own_processor.job import ProcessorJob

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ROOMS = ("analyses", "core", "fits", "jobs", "models", "processors", "simulation", "training")


def blocks(language, start=""):
    return [
        pytest.param(text, id=f"{page.stem}-{k}")
        for page in PAGES
        if page.stem != "tutorial"
        for k, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))
        if text.startswith(start)
    ]


@pytest.mark.parametrize("text", blocks("yaml", "analysis:"))
def test_a_job_file_is_valid_and_fits_the_schema(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "jobs" / "examples")
    for name in re.findall(r"[\w/]+\.(?:json|csv|onnx)(?:\.gz)?", text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("job.yaml").write_text(text)
    content = yaml.safe_load(text)
    job = ProcessorJob(**content) if content["analysis"] == "processor" else load_job("job.yaml").job
    assert job.datasets
    jsonschema.validate(content, job_schema(content["analysis"]))


@pytest.mark.parametrize("text", blocks("python"))
def test_a_script_runs(text, tmp_path):
    (tmp_path / "example.py").write_text(text)
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_tutorial_runs_from_top_to_bottom(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    job, printed = tmp_path / "job.yaml", ""
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S):
        if language == "yaml":
            job.write_text(text if text.startswith("analysis:") else job.read_text() + text)
        elif module := re.match(r"# (\w+\.py)\n", text):
            (tmp_path / module[1]).write_text(text)
        else:
            command = [sys.executable, "-c", text] if language == "python" else ["bash", "-ec", text]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed = done.stdout
    assert 0 < float(printed.split()[0]) < 1
    assert "trigger" in (tmp_path / "out/datacard.txt").read_text()
    assert (tmp_path / "out/plots/closure_score.png").is_file()


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in import_module("demitasse.jobs").__all__ if f"`{name}" not in page] == []


def test_the_cluster_examples_cover_every_kind():
    examples = yaml.safe_load_all((ROOT / "jobs" / "examples" / "clusters.yaml").read_text())
    kinds = {ClusterSettings(**example["cluster"]).kind for example in examples}
    assert kinds == set(ClusterSettings.model_fields["kind"].annotation.__args__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for room in ROOMS
        for path in sorted((ROOT / room).rglob("*.py"))
        if ">>> " in path.read_text()
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(import_module(f"demitasse.{module}"))
    assert attempted
    assert not failed
