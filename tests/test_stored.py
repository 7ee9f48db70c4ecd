"""What users stored with an earlier release still opens. The files are never made again, and hold simulated events."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from demitasse.core.errors import InputError
from demitasse.core.nanoaod import write_nanoaod
from demitasse.jobs import Result, run
from demitasse.models import MassRegressor, RatioEnsemble
from demitasse.simulation import yxh

VERSION_1 = Path(__file__).parent / "stored" / "1"


@pytest.mark.parametrize("version", [1, 2])
def test_histograms_and_a_skim_give_the_yield_that_they_did(tmp_path, client, version):
    stored, skim = Result.load(VERSION_1), VERSION_1.with_name(str(version)) / "skim.root"
    job = {
        "analysis": "hh4b",
        "luminosity_fb": 1,
        "datasets": {"x500": {"kind": "signal", "files": str(skim), "mass": 500, "cross_section_pb": 1}},
        "btag": {"branch": "btagDeepFlavB", "threshold": 0.3},
        "models": "builtin",
    }
    for result in (stored, run(job, out=tmp_path, client=client, until="fill")):
        # Six of 150 generated events.
        assert result.histograms["x500"]["m_hh/SR/target"].sum().value == pytest.approx(6 * 1000 / 150)
    assert any("format 1" in notice for notice in result.summary["notices"]) == (version == 1)


def test_an_anomaly_score_without_ranks_cuts_as_it_did(tmp_path, client):
    write_nanoaod(tmp_path / "a.root", yxh.multijet(300))
    models = {"reweighting": "builtin", "alternative": "builtin", "anomaly": str(VERSION_1 / "anomaly.onnx")}
    job = {"analysis": "yxh", "datasets": {"a": {"kind": "data", "files": str(tmp_path / "a.root")}}, "models": models}
    job |= {"xbb": {"threshold": 2.44}, "export": {"columns": ["anomaly_score", "anomaly"]}}
    events = ak.from_parquet(run(job, out=tmp_path / "out", client=client, until="fill").folder / "exports" / "a")
    assert np.nanmean(events.anomaly_score) == pytest.approx(0.5, abs=0.06)
    assert ak.all(events.anomaly == (events.anomaly_score > 0.5))


def test_models_predict_what_they_did():
    ratios = RatioEnsemble.load(VERSION_1 / "ensemble.onnx").predict([[0.5, -1.0]])
    assert ratios[0] == pytest.approx([0.77203, 0.67578], abs=1e-4)
    image = np.zeros((1, 32, 32))
    image[0, 15, 15], image[0, 17, 15] = 30, 20
    assert MassRegressor.load(VERSION_1 / "regressor.onnx").predict(image, [10], [100]) == pytest.approx(
        [1.0266], abs=1e-3
    )


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade demitasse"):
        Result.load(tmp_path)
