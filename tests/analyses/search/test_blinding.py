import io
import shutil
from itertools import combinations

import awkward as ak
import numpy as np
import pytest
import uproot
from matplotlib.backends.backend_agg import FigureCanvasAgg

from demitasse.analyses.reweighted.report import search_findings
from demitasse.jobs import check, run
from demitasse.jobs.engine.events import nanoevents
from demitasse.processors.hh4b.selection import HH4bSelection


@pytest.fixture(scope="module")
def hidden(samples):
    found = HH4bSelection(check(samples.job()).job)(
        nanoevents({k: ak.Array(v) for k, v in samples.multijet.items()}, {})
    )
    mask = np.zeros(len(samples.multijet["event"]), bool)
    mask[found.entries[found.columns["SR"] & found.columns["four_tag"]]] = True
    assert mask.sum() > 300
    return mask


def everything_in(fitted):
    """Results, fit inputs, models, histograms, the skim, and the signal region as it is drawn."""
    folder = fitted.run.folder
    skim = uproot.concatenate([f"{path}:Events" for path in sorted(folder.glob("skims/multijet/*.root"))])
    plots = {plot.name: plot for section in search_findings(fitted.search).sections for plot in section.plots}
    image = io.BytesIO()
    FigureCanvasAgg(plots["signal_region"].draw()).print_raw(image)
    return {
        "results": fitted.results,
        "checks": fitted.checks,
        "inputs": {name: content for name, content in fitted.files.items() if not name.endswith(".root")},
        "models": {path.name: path.read_bytes() for path in folder.glob("models/*.onnx")},
        "histograms": {name: h.values().tobytes() for name, h in fitted.run.histograms["multijet"].items()},
        "skim": {name: ak.to_numpy(ak.ravel(skim[name])).tobytes() for name in skim.fields},
        "plot": image.getvalue(),
    }


@pytest.mark.parametrize("change", ["deleted", "altered"])
def test_nothing_in_a_blind_job_depends_on_the_hidden_events(samples, trained, hidden, change):
    order = np.flatnonzero(~hidden)
    if change == "altered":  # Each becomes a copy of the first, which makes a sharp peak in m_HH.
        order = np.where(hidden, hidden.argmax(), np.arange(len(hidden)))
    data = samples.dataset(change, {name: values[order] for name, values in samples.multijet.items()})
    other = samples.fit(samples.job(datasets={"multijet": data, "x500": samples.signal}), change)
    before, after = everything_in(trained), everything_in(other)
    assert [name for name in before if before[name] != after[name]] == []
    assert len(before["models"]) == 2
    assert trained.checks["Blinding"].passed


def test_the_cutflow_and_yields_do_not_give_the_hidden_count(trained, hidden):
    counts = list(trained.run.summary["datasets"]["multijet"]["cutflow"].values())
    yields = [region[sample] for region in trained.results["yields"]["all"].values() for sample in ("source", "target")]
    assert yields.count(None) == 1
    assert counts[-1] == sum(filter(None, yields))
    assert hidden.sum() not in {abs(one - other) for one, other in combinations(counts, 2)}
    assert "m_hh/SR/target" not in trained.run.histograms["multijet"]
    assert b"Asimov" in trained.files["datacard.txt"]


def test_unblinding_reuses_the_models_and_the_binning(samples, trained, hidden, client):
    out = shutil.copytree(trained.run.folder, samples.folder / "unblinded")
    written = {path: path.stat().st_mtime_ns for path in out.glob("models/*.onnx")}
    opened = run(samples.job(unblind=True), out=out, client=client)
    assert {path: path.stat().st_mtime_ns for path in written} == written
    results = opened.results
    for part in ("edges", "background"):
        np.testing.assert_allclose(results["templates"]["SR"][part], trained.results["templates"]["SR"][part], 1e-9)
    assert results["yields"]["all"]["SR"]["target"] == hidden.sum()
    point = results["limits"]["x500"]
    assert (
        point["limit"]["expected_bands"][0] / 2 < point["limit"]["observed"] < 2 * point["limit"]["expected_bands"][4]
    )
    assert abs(point["local_significance"]) < 3.5
    assert results["background_fit"]["goodness_of_fit_p"] > 0.001
    assert {"pulls.png", "signal_region.pdf", "limits.png"} <= {path.name for path in out.glob("plots/*")}
