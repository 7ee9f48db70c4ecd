"""Uncertainties of the user's own, from the job file to the datacard and the report."""

import json

import awkward as ak
import numpy as np
import pytest

from demitasse.jobs import run
from demitasse.simulation import hh4b


def test_rates_names_members_and_idle_variations_in_the_fit(samples, trained, client, tmp_path):
    events = hh4b.signal(3000, mass=700, seed=5)
    # Two members raise and lower alternate events, so within a wide bin they cancel. A third tilts the spectrum.
    alternate, hard = 0.5 * (-1.0) ** np.arange(3000), ak.to_numpy(ak.sum(events["Jet_pt"], axis=1) > 600)
    members = np.stack([np.ones(3000), 1 + alternate, 1 - alternate, 1 + 0.1 * hard], axis=1)
    signal = samples.dataset("with_pdf", events | {"LHEPdfWeight": ak.from_regular(members), "one": np.ones(3000)})
    signal |= {"kind": "signal", "mass": 700, "cross_section_pb": 0.02, "sum_of_weights": "events"}
    weights = {
        "pdf": {"theory": "pdf_hessian", "members": 3, "normalise": False, "datasets": "x700"},
        "idle": {"nominal": "one", "up": "one", "down": "one", "datasets": "x700"},
    }
    job = samples.job(
        datasets={"multijet": samples.data, "x700": signal, "x500": samples.signal},
        models=str(trained.run.folder / "models"),
        weights=weights,
        rates={"branching": {"factor": 1.07, "datasets": "x7*"}, "skew": {"factor": [0.9, 1.02]}},
        luminosity_uncertainty=0.02,
        nuisance_names={"luminosity": "lumi_13TeV"},
        binning={"edges": [250, 2050]},
        export={"columns": ["LHEPdfWeight", "SR", "four_tag"], "datasets": "x700"},
    )
    result = run(job, out=tmp_path, client=client)
    rows = {
        line.split()[0]: line.split()[1:]
        for line in (tmp_path / "datacard.txt").read_text().splitlines()
        if line.strip()
    }
    assert {"lumi_13TeV", "branching", "skew", "pdf"} <= rows.keys()
    assert not {"luminosity", "idle", "pdf_alpha_s"} & rows.keys()
    assert "1.07" in rows["branching"]
    assert "\nbranching" not in (tmp_path / "fit_inputs" / "x500" / "datacard.txt").read_text()
    assert any("change no histogram" in notice and "idle" in notice for notice in result.summary["notices"])
    assert {"variations_SR_1", "efficiency"} <= set(result.summary["plots"])

    kept = ak.from_parquet(str(tmp_path / "exports" / "x700"))
    kept = kept[kept.SR & kept.four_tag]
    assert result.results["limits"]["x700"]["efficiency"] == pytest.approx(len(kept) / 3000)
    spread = np.linalg.norm(ak.to_numpy(kept.LHEPdfWeight).mean(axis=0) - 1)
    (channel,) = json.loads((tmp_path / "workspace.json").read_text())["channels"]
    sample = next(sample for sample in channel["samples"] if sample["name"] == "signal")
    factors = {each["name"]: each["data"] for each in sample["modifiers"] if each["type"] == "normsys"}
    assert factors["pdf"]["hi"] == pytest.approx(1 + spread)
    assert factors["skew"] == pytest.approx({"hi": 1.02, "lo": 0.9})
