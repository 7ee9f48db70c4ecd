"""The merged-photon job of `demitasse demo`, on the built-in simulation."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any


def demo(folder: Path, train: bool) -> dict[str, Any]:
    from ....simulation import merged_photon as simulate

    datasets, seeds = {}, count(1)

    def add(name: str, write: Callable[..., None], events: int, keys: dict[str, Any], **options: Any) -> None:
        write(folder / f"{name}.root", events, seed=next(seeds), **options)
        datasets[name] = {"kind": "simulation", "files": [f"{name}.root"]} | keys

    add("decays", simulate.write_decays, 4000, {"sample": "validation"})
    add("heavy_decays", simulate.write_decays, 500, {"sample": "validation"}, mass=(1.6, 3.0))
    add("photons", simulate.write_photons, 1000, {"sample": "validation"})
    for mass in (0.1, 0.4, 1.0):
        keys = {"kind": "signal", "sample": "signal", "mass": mass}
        add(f"haa_{1000 * mass:.0f}MeV", simulate.write_haa, 1500, keys, mass=mass)
    add("hgg", simulate.write_hgg, 1500, {"kind": "signal", "sample": "signal", "mass": 0})
    for year in (2017, 2018):
        keys = {"kind": "data", "sample": "diphoton", "year": str(year)}
        add(f"diphoton_{year}", simulate.write_diphoton_data, 20_000, keys, year=year)
    add("zee_data", simulate.write_zee, 3000, {"kind": "data", "sample": "dielectron"}, data=True)
    add("zee_simulation", simulate.write_zee, 3000, {"sample": "dielectron"}, data=False)
    job: dict[str, Any] = {"analysis": "merged_photon", "algorithms": ["regressor", "photon_nn", "3x3"]}
    if train:
        add("training_decays", simulate.write_decays, 600_000, {"sample": "training"})
        add("training_photons", simulate.write_photons, 120_000, {"sample": "training"})
        job |= {"regressor": {"epochs": 6}, "photon_nn": {"epochs": 4}, "compare_without_continuation": True}
    return job | {"datasets": datasets}
