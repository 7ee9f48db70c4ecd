from dataclasses import replace
from types import SimpleNamespace

import pytest

from demitasse.core.histograms import Filled, systematics_in
from demitasse.core.nanoaod import write_nanoaod
from demitasse.jobs import check, run
from demitasse.models import Model
from demitasse.simulation import hh4b


def _fitted(job, filled):
    """The fit stage on a finished fill, without the seconds that drawing a report takes."""
    plan = check(job)
    models = {path.stem: Model.load(path) for path in (filled.folder / "models").glob("*.onnx")}
    context = replace(plan.context, models=models)
    histograms = {
        name: Filled(filled.histograms[name], systematics_in(filled.histograms[name])) for name in plan.datasets
    }
    result = plan.analysis.fit(context, histograms)
    outputs = plan.analysis.outputs(context, result)
    findings = plan.analysis.report(context, result)
    checks = {entry.name: entry for entry in findings.checks}
    return SimpleNamespace(
        run=filled, search=result, results=outputs.results, files=outputs.files, checks=checks, answer=findings.answer
    )


@pytest.fixture(scope="session")
def samples(tmp_path_factory, client):
    """Built-in HH -> 4b samples, and jobs on them with small ensembles."""
    folder = tmp_path_factory.mktemp("hh4b")
    multijet = hh4b.multijet(60_000, seed=11)
    hh4b.write_signal(folder / "x500.root", 3000, mass=500, seed=11)

    def dataset(name, branches, **keys):
        write_nanoaod(folder / f"{name}.root", branches)
        return {"kind": "data", "files": [str(folder / f"{name}.root")], **keys}

    data = dataset("multijet", multijet)
    signal = {"kind": "signal", "files": [str(folder / "x500.root")], "mass": 500, "cross_section_pb": 0.02}

    def job(**settings):
        return {
            "analysis": "hh4b",
            "luminosity_fb": 50,
            "datasets": {"multijet": data, "x500": signal},
            "btag": {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT},
            "ensemble": {"members": 12},
            **settings,
        }

    def fit(job, out):
        return _fitted(job, run(job, out=folder / out, client=client, until="fill"))

    return SimpleNamespace(
        folder=folder, multijet=multijet, data=data, signal=signal, dataset=dataset, job=job, fit=fit, refit=_fitted
    )


@pytest.fixture(scope="session")
def trained(samples):
    return samples.fit(samples.job(), "trained")
