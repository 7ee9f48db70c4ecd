"""The analysis on real CMS files and on the Geant4 samples."""

import pytest

from demitasse.core.errors import DemitasseError
from demitasse.jobs import run


def job_of(folder, datasets, **settings):
    listed = {
        name: {"kind": kind, "sample": sample, "files": [str(folder / f"{name}.root")]}
        for name, kind, sample in datasets
    }
    return {"analysis": "merged_photon", "models": "builtin", "datasets": listed} | settings


def test_photon_nn_runs_on_standard_nanoaod(reference_data, client, tmp_path):
    datasets = [
        ("EGamma_2022E_v13", "data", "dielectron"),
        ("ggH_M125_amcatnlo_v13", "signal", "signal"),
        ("nano_tt_v15", "simulation", "validation"),
    ]
    job = job_of(reference_data / "nanoaod", datasets, algorithms=["photon_nn"])
    result = run(job, out=tmp_path, client=client)
    (measured,) = result.results["calibration"]["years"]["all"]
    assert result.summary["datasets"]["EGamma_2022E_v13"]["cutflow"]["a probe in the barrel"] == 1
    assert measured["probes"]["data"] == 2
    assert "too few to fit" in measured["fit"]["no_fit"]
    assert not (tmp_path / "mass_calibration.json").exists()
    assert not result.results["templates"]["ggH_M125_amcatnlo_v13"]["calibrated"]
    for name in ("ggH_M125_amcatnlo_v13", "nano_tt_v15"):
        assert result.histograms[name]["photon_nn/training_range"].sum().value > 10
        assert 0 < result.results["outside_training_range"]["photon_nn"][name] <= 1
    with pytest.raises(DemitasseError, match="EcalRecHit_energy"):
        run(job | {"algorithms": ["regressor"]}, out=tmp_path, client=client)


def test_pi0_peak_in_geant4_events(reference_data, client, tmp_path):
    job = job_of(reference_data / "geant4", [("diphoton_data", "data", "diphoton")])
    pi0 = run(job, out=tmp_path, client=client).results["peaks"]["data"]["regressor"]["pi0"]
    assert pi0["inclusive"]["position"] == pytest.approx(0.135, abs=0.035)
    assert pi0["trends"]["pileup"]["position"]["degrees_of_freedom"] >= 2
