"""The jobs that `demitasse init merged_photon` and `demitasse demo` begin with."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from ...jobs.analysis import Starter, StarterFile
from ...processors.merged_photon.images import HitSettings, generated_mass

_WORDS = {
    "training": ("train",),
    "validation": ("test", "valid"),
    "dielectron": ("zee", "dielectron", "singleelectron", "dyjets", "dyto"),
    "diphoton": ("diphoton", "doubleeg"),
    "signal": ("haa", "htoaa", "hgg", "htogg", "ggh"),
}
"""What a file's name says of its sample."""
_LAYOUTS: tuple[dict[str, str], ...] = (
    {},
    {"layout": "detid"},
    {"layout": "detid", "detid": "EcalRecHitEBEE_detid", "energy": "EcalRecHitEBEE_energy"},
    {"layout": "detid", "detid": "ECALRecHit_ID", "energy": "ECALRecHit_energy"},
    {"layout": "barrel"},
)
_CROPS = (
    {"layout": "crops", "seed": "zero_based", "seed_ieta": "SC_ieta", "seed_iphi": "SC_iphi"},
    {"layout": "crops"},
)


def _sample(file: StarterFile) -> str | None:
    """Blank unless the name says one thing."""
    name = PurePosixPath(file.path).name.lower()
    named = [sample for sample, words in _WORDS.items() if any(word in name for word in words)]
    return named[0] if len(named) == 1 else None


def _dataset_keys(file: StarterFile) -> dict[str, Any]:
    sample = _sample(file)
    keys: dict[str, Any] = {"sample": sample}
    if sample == "signal":
        mass = generated_mass(file.values("Photon_genMass", 100)) if "Photon_genMass" in file.branches else None
        keys |= {"kind": "signal", "mass": mass}
    return keys


def _hits(branches: frozenset[str]) -> dict[str, str] | None:
    choices = (*_LAYOUTS, *_CROPS, *(layout | {"seed": "hottest"} for layout in _LAYOUTS))
    return next((keys for keys in choices if branches >= set(HitSettings.model_validate(keys).branches)), None)


def _settings(files: Sequence[StarterFile]) -> str:
    hits = _hits(frozenset.intersection(*(file.branches for file in files)))
    lines = [
        "# Each dataset's `sample` is read from its file's name where that is clear, so check it. It is one of",
        "#   training, validation (single decays and photons), diphoton (pi0 and eta), dielectron (Z -> ee), signal.",
        "",
    ]
    if hits is None:
        lines += [
            "# These files have no ECAL crystal hits, so only the photon NN can run: see docs/regressor.md.",
            "algorithms: [photon_nn]",
        ]
    else:
        lines += [
            "# Also: resnet, the paper's network. The first is the one that is calibrated; one alone is fastest.",
            "algorithms: [regressor, photon_nn, 3x3]",
            *([f"hits: {{{', '.join(f'{key}: {value}' for key, value in hits.items())}}}"] if hits else []),
        ]
    if not any(_sample(file) == "training" for file in files):
        lines += [
            "",
            "# There is no training sample. `builtin` networks know only a parametrised simulation: for physics,",
            "# add datasets with `sample: training` and remove this line, or name a folder of trained models.",
            "models: builtin",
        ]
    lines += [
        "",
        "# Give each dataset its `year`, as in `year: 2018`, to compare the years and calibrate them apart.",
        "# pileup_table: lumi.csv    # from `brilcalc lumi --byls`; without it, pileup is the vertex count",
        "# periods: {B: [297020, 299329], C: [299337, 302029]}    # without them, each year is cut in three",
        "# calibration: {eta_boundaries: [0.8], per_year: true}",
    ]
    return "\n".join(lines) + "\n"


STARTER = Starter(_dataset_keys, _settings)


def demo(folder: Path, train: bool) -> dict[str, Any]:
    from ...simulation import merged_photon as simulate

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
    job: dict[str, Any] = {
        "analysis": "merged_photon",
        "energy_tev": 13,
        "algorithms": ["regressor", "photon_nn", "3x3"],
    }
    if train:
        add("training_decays", simulate.write_decays, 600_000, {"sample": "training"})
        add("training_photons", simulate.write_photons, 120_000, {"sample": "training"})
        job |= {"regressor": {"epochs": 6}, "photon_nn": {"epochs": 4}, "compare_without_continuation": True}
    return job | {"datasets": datasets}
