"""What users stored with an earlier release still opens. The files are never made again, and hold simulated events."""

import json
from pathlib import Path

import numpy as np
import pytest

from demitasse.core.errors import InputError
from demitasse.jobs import Result, run
from demitasse.models import MassRegressor, RatioEnsemble

VERSION_1 = Path(__file__).parent / "stored" / "1"


def test_histograms_and_a_skim_give_the_yield_that_they_did(tmp_path, client):
    stored = Result.load(VERSION_1)
    job = {
        "analysis": "hh4b",
        "luminosity_fb": 1,
        "datasets": {
            "x500": {"kind": "signal", "files": str(VERSION_1 / "skim.root"), "mass": 500, "cross_section_pb": 1}
        },
        "btag": {"branch": "btagDeepFlavB", "threshold": 0.3},
        "models": "builtin",
    }
    for result in (stored, run(job, out=tmp_path, client=client, until="fill")):
        # Six of 150 generated events.
        assert result.histograms["x500"]["m_hh/SR/target"].sum().value == pytest.approx(6 * 1000 / 150)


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
