import json

import numpy as np
import pytest

from demitasse.core.errors import JobError
from demitasse.jobs import run
from demitasse.simulation import merged_photon as simulate

SIGNAL_PB, INJECTED = 0.01, 500


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("haa")
    simulate.write_continuum(folder / "data.root", 20_000, seed=5)
    for mass in (0.3, 0.5, 0.7):
        simulate.write_haa(folder / f"a{mass}.root", 2500, seed=5, mass=mass)
    simulate.write_haa(folder / "injected.root", INJECTED, seed=6, mass=0.5)
    for name, is_data in (("zee_data", True), ("zee_mc", False)):
        simulate.write_zee(folder / f"{name}.root", 2000, seed=5, data=is_data)
    return folder


@pytest.fixture(scope="module")
def calibration(folder, client):
    datasets = {
        name: {"kind": kind, "sample": "dielectron", "files": [str(folder / f"{name}.root")]}
        for name, kind in (("zee_data", "data"), ("zee_mc", "simulation"))
    }
    datasets["a"] = {"kind": "signal", "sample": "signal", "mass": 0.5, "files": [str(folder / "a0.5.root")]}
    return run(
        {"analysis": "merged_photon", "models": "builtin", "datasets": datasets}, out=folder / "z", client=client
    )


def job(folder, masses, data=("data",), **settings):
    datasets = {"data": {"kind": "data", "files": [str(folder / f"{name}.root") for name in data]}}
    for mass in masses:
        files = [str(folder / f"a{mass}.root")]
        datasets[f"a{1000 * mass:.0f}"] = {
            "kind": "signal",
            "files": files,
            "mass": mass,
            "cross_section_pb": SIGNAL_PB,
        }
    return {"analysis": "haa", "luminosity_fb": 50, "datasets": datasets, "simulated": True, **settings}


@pytest.fixture(scope="module")
def blind(folder, client, calibration):
    settings = {"models": {"regressor": "builtin"}, "ensemble": {"members": 20}, "mass_step": 0.25}
    settings["calibration"] = str(calibration.folder / "mass_calibration.json")
    return run(job(folder, (0.3, 0.7), **settings), out=folder / "blind", client=client)


def test_the_blind_search_closes_and_hides_the_diagonal(blind):
    assert not [name for name in blind.histograms["data"] if name.endswith("SR/target")]
    plane = sum(blind.histograms["data"][f"mass_plane/{region}/target"].values() for region in ("VR", "CR"))
    assert np.trace(plane) == 0 < np.trace(plane, 7)
    closures = [
        each for each in blind.results["closure"] if each["region"] == "VR" and each["ensemble"]["p_value"] is not None
    ]
    assert min(each["ensemble"]["p_value"] for each in closures) > 0.001
    assert min(each["constant_weight"]["p_value"] for each in closures) < 0.001
    limit = blind.results["limits"]["a300"]["limit"]["expected"]
    assert blind.results["branching_fraction_limits"]["a300"]["expected"] == pytest.approx(limit / 55.6)
    assert "mass_extrapolation" in (blind.folder / "datacard.txt").read_text()


def test_the_signals_masses_move_as_the_calibration_says(blind, calibration):
    fit = calibration.results["calibration"]["years"]["all"][0]["fit"]

    def mean(variation):
        parts = (blind.histograms["a700"][f"{variation}mass_plane/{region}/target"] for region in ("SR", "VR", "CR"))
        leading = sum(parts).project(0)
        near = (leading.axes[0].centers > 0.45) & (leading.axes[0].centers < 1)
        return np.average(leading.axes[0].centers[near], weights=leading.values()[near])

    moved = mean("variations/mass_scale_up/") / mean("variations/mass_scale_down/") - 1
    assert moved == pytest.approx(2 * fit["scale_error"] * np.sqrt(1 - fit["correlation"] ** 2) / fit["scale"], rel=0.3)


def test_an_injected_signal_is_found_and_an_interpolated_one_is_like_a_generated_one(folder, client, blind):
    settings = {"models": str(blind.folder / "models"), "calibration": blind.summary["job"]["calibration"]}
    generated = run(job(folder, (0.5,), **settings), out=folder / "generated", client=client).results["limits"]["a500"]
    between = blind.results["limits"]["interpolated_500MeV"]
    assert between["limit"]["expected"] == pytest.approx(generated["limit"]["expected"], rel=0.15)

    content = job(folder, (0.5,), ("data", "injected"), models=settings["models"], unblind=True)
    found = run(content, out=folder / "unblind", client=client).results["limits"]["a500"]
    assert found["local_significance"] > 5
    assert found["best_fit"]["value"] * 50_000 == pytest.approx(INJECTED, abs=2.5 * 50_000 * found["best_fit"]["up"])


def test_a_stored_calibration_gives_the_same_templates_and_only_with_its_network(folder, client, calibration):
    path = calibration.folder / "mass_calibration.json"
    signal = {"a": calibration.summary["job"]["datasets"]["a"]}
    content = {"analysis": "merged_photon", "models": "builtin", "datasets": signal, "calibration": {"file": str(path)}}
    stored = run(content, out=folder / "stored", client=client).histograms["fit"]
    assert stored.keys() == calibration.histograms["fit"].keys()
    for name, histogram in stored.items():
        np.testing.assert_allclose(histogram.values(), calibration.histograms["fit"][name].values())
    other = json.loads(path.read_text()) | {"description": "model sha256 0123"}
    (folder / "other.json").write_text(json.dumps(other))
    with pytest.raises(JobError, match="measured with the network 0123"):
        run(
            job(folder, (0.5,), models="builtin", calibration=str(folder / "other.json")),
            out=folder / "x",
            client=client,
        )
