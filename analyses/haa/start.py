"""The jobs that `demitasse init haa` and `demitasse demo` begin with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...jobs.analysis import Starter, StarterFile
from ...processors.merged_photon.images import generated_mass

DEMO_MASSES = (0.4, 0.1, 0.8, 1.2)


def _dataset_keys(file: StarterFile) -> dict[str, Any]:
    if "genWeight" not in file.branches:
        return {}
    mass = generated_mass(file.values("Photon_genMass", 100)) if "Photon_genMass" in file.branches else None
    return {"cross_section_pb": None} | ({} if mass == 0 else {"kind": "signal", "mass": mass})


def _settings(files: Sequence[StarterFile]) -> str:
    return """\
# H -> two photons is `kind: simulation`. A signal's `mass` is that of A; its `cross_section_pb` may be any.
models:
  regressor: builtin  # for physics: the models/regressor.onnx of a merged_photon job
# calibration: photons/mass_calibration.json  # of that same job
unblind: false  # true keeps the data of the Higgs window along the diagonal
"""


STARTER = Starter(_dataset_keys, _settings)


def demo(folder: Path, train: bool) -> dict[str, Any]:
    """The regressor and its calibration are those that the demo's merged_photon job has left."""
    from ...simulation import merged_photon as simulate

    simulate.write_continuum(folder / "data.root", 45_000, seed=1)
    simulate.write_hgg(folder / "hgg.root", 2000, seed=21)
    datasets: dict[str, Any] = {
        "data": {"kind": "data", "files": ["data.root"]},
        "hgg": {
            "kind": "simulation",
            "files": ["hgg.root"],
            "cross_section_pb": 0.02,
            "cross_section_uncertainty": 0.1,
        },
    }
    for mass in DEMO_MASSES:
        name = f"a_{1000 * mass:.0f}MeV"
        simulate.write_haa(folder / f"{name}.root", 2000, seed=21, mass=mass)
        datasets[name] = {"kind": "signal", "files": [f"{name}.root"], "mass": mass, "cross_section_pb": 0.02}
    return {
        "analysis": "haa",
        "energy_tev": 13,
        "luminosity_fb": 41.5,
        "luminosity_uncertainty": 0.023,
        "datasets": datasets,
        "models": {"regressor": "../../merged_photon/models/regressor.onnx"},
        "calibration": "../../merged_photon/mass_calibration.json",
        "mass_step": 0.2,
    }
