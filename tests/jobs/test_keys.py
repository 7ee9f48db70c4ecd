"""After any edits a rerun equals a fresh folder, and an edit that changes no event reads none."""

import importlib
import json
import sys
import types

import numpy as np
import onnx_graphs
import pytest
from numpy.testing import assert_allclose

from demitasse.jobs import keys, run

SEARCH = """
import functools, json
from pathlib import Path
import awkward as ak, hist, numpy as np
from demitasse.jobs import *
from demitasse.models import Model
from onnx_graphs import linear
from typing import Annotated
from . import cuts

LEAST_JETS = json.loads((Path(__file__).parent / "at_import.json").read_text())

class MyJob(Job):
    stretch: Annotated[float, Affects.TRAIN] = 1.0

@functools.cache
def offset(year):
    return json.loads((Path(__file__).parent / f"offset_{{year}}.json").read_text())

def select(events):
    pt = events.Jet.pt[events.Jet.pt > cuts.MIN_PT]
    h_t = np.float32(ak.sum(pt, axis=1) + offset(2018))[:, None]
    scaled = Model.load(Path(__file__).parent / "own.onnx").run({{"x": h_t}})[0][:, 0]
    return selected({{"jets": ak.num(pt) >= LEAST_JETS}}, {{"h_t": scaled}})

def train(context, run):
    mean = np.concatenate([batch["h_t"] for batch in run.batches("events")]).mean(dtype=float)
    return Model.load(run.checkpoint / linear(run.checkpoint / "m.onnx", [context.job.stretch * {numerator} / mean]))

STEP = TrainingStep("relative", ["events"], lambda context, dataset: lambda survivors: survivors.columns, train)
ANALYSIS = Analysis(
    title="Mine",
    settings=MyJob,
    needs=lambda context, dataset: [Need(["Jet_pt"], "the jets")],
    selection=lambda context, dataset: select,
    training=lambda context: [],
    networks=lambda context, dataset: [Network("relative", STEP, ["h_t"])],
    histograms=lambda context, dataset: [Histogram("relative", [Variable("relative", "{label}", edges=np.linspace(0, 5,
    41))])], fill=lambda context, dataset: lambda survivors: {{}},
    fit=lambda context, filled: {fit} * filled["events"].histograms["relative"].values()[8:].sum(),
    outputs=lambda context, result: Outputs({{"above": result}}),
    report=lambda context, result: Findings([], [], []),
)
"""
CHOICES = {
    "min_pt": (40, 50, 60),
    "least_jets": (1, 2),
    "offset": (0, 30),
    "own_model": (1.0, -1.0),
    "numerator": (1, 2),
    "stretch": (1.0, 1.5),
    "label": ("H_T", "Sum"),
    "fit": (1, 2),
    "files": (1, 2, 3),
}


class Project:
    """An installed package of the user's, with a training step and files that its code reads."""

    def __init__(self, toy, monkeypatch):
        self.toy, self.package = toy, toy.folder / "site-packages" / "mine"
        self.package.mkdir(parents=True)
        (self.package / "__init__.py").touch()
        monkeypatch.syspath_prepend(self.package.parent)
        self.files = [str(toy.folder / toy.write(f"{k}.root", count=150)) for k in range(3)]
        self.state = {name: choices[0] for name, choices in CHOICES.items()}

    def run(self, out, **edits):
        self.state |= edits
        state = self.state
        (self.package / "search.py").write_text(SEARCH.format(**state))
        (self.package / "cuts.py").write_text(f"MIN_PT = {state['min_pt']}")
        (self.package / "at_import.json").write_text(json.dumps(state["least_jets"]))
        (self.package / "offset_2018.json").write_text(json.dumps(state["offset"]))
        onnx_graphs.linear(self.package / "own.onnx", [state["own_model"]], 0 if state["own_model"] > 0 else 900)
        datasets = {"events": {"kind": "data", "files": self.files[: state["files"]]}}
        job = {"analysis": "mine.search:ANALYSIS", "datasets": datasets, "stretch": state["stretch"]}
        return run(job, out=self.toy.folder / out, client=self.toy.client)


@pytest.fixture
def project(toy, monkeypatch):
    yield Project(toy, monkeypatch)
    for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
        del sys.modules[name]


def contents(result):
    histogram = result.histograms["events"]["relative"]
    return histogram.values(flow=True).tolist(), histogram.axes[0].label, result.results["above"]


def work_done(folder):
    files = [*folder.glob("skims/*/*"), *folder.glob(".demitasse/train/*/*"), *folder.glob(".demitasse/fill/*.zip")]
    return {path: path.stat().st_mtime_ns for path in files}


@pytest.mark.parametrize("seed", range(2))
def test_after_any_sequence_of_edits_a_rerun_equals_a_fresh_folder(project, seed):
    rng = np.random.default_rng(seed)
    before = contents(project.run("out"))
    for step, name in enumerate([*rng.permutation(list(CHOICES)), *rng.choice(list(CHOICES), 3)]):
        others = [choice for choice in CHOICES[name] if choice != project.state[name]]
        again = contents(project.run("out", **{str(name): others[rng.integers(len(others))]}))
        assert again == contents(project.run(f"fresh_{step}")), name
        assert again != before, name
        before = again


def test_labels_and_fits_read_no_event(project):
    done = work_done(project.run("out").folder)
    assert work_done(project.run("out", label="Sum", fit=2).folder) == done


def test_a_module_that_a_notebook_has_imported_is_read_anew(project):
    first = contents(project.run("out"))
    for name in [name for name in sys.modules if name.startswith("mine")]:
        del sys.modules[name]
    importlib.import_module("mine.search")
    assert contents(project.run("out", min_pt=50)) == contents(project.run("fresh")) != first


def test_an_analysis_in_a_notebook_cell_resumes(toy, monkeypatch):
    name, source = toy.write("a.root"), (toy.folder / "toy_analysis.py").read_text()

    def run_cell(text):
        notebook = types.ModuleType("__main__")
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        exec(compile(text, f"<cell {np.random.default_rng().random()}>", "exec"), vars(notebook))
        return toy.run([name], analysis="__main__:ANALYSIS", skim={})

    done = work_done(run_cell(source).folder)
    assert work_done(run_cell("\n\n" + source).folder) == done
    assert_allclose(toy.h_t(run_cell(source.replace("> jet_pt", "> jet_pt + 10"))), toy.truth(name, jet_pt=50))


def test_another_correctionlib_redoes_the_work(toy, monkeypatch):
    names = [toy.write("a.root")]
    done = work_done(toy.run(names).folder)
    monkeypatch.setitem(keys.library_versions(), "correctionlib", "0.1")
    toy.client.run(lambda: keys.library_versions().update(correctionlib="0.1"))
    try:
        assert work_done(toy.run(names).folder) != done
    finally:
        toy.client.run(lambda: keys.library_versions.cache_clear())
