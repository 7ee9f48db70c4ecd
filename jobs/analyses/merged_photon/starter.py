"""The merged-photon part of the job file that `demitasse init` prints."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from ....processors.merged_photon.images import HitSettings
from ...analysis import Sample, Starter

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


def _sample(file: Sample) -> str | None:
    """Blank unless the name says one thing."""
    name = PurePosixPath(file.path).name.lower()
    named = [sample for sample, words in _WORDS.items() if any(word in name for word in words)]
    return named[0] if len(named) == 1 else None


def _dataset_keys(file: Sample) -> dict[str, Any]:
    sample = _sample(file)
    return {"sample": sample} | ({"kind": "signal"} if sample == "signal" else {})


def _hits(branches: frozenset[str]) -> dict[str, str] | None:
    choices = (*_LAYOUTS, *_CROPS, *(layout | {"seed": "hottest"} for layout in _LAYOUTS))
    return next((keys for keys in choices if branches >= set(HitSettings.model_validate(keys).branches)), None)


def _settings(files: Sequence[Sample]) -> str:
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
        "# pileup_table: lumi.csv    # from `brilcalc lumi --byls`; without it, pileup is the vertex count",
        "# periods: {B: [297020, 299329], C: [299337, 302029]}    # without them, each year is cut in three",
        "# calibration: {eta_boundaries: [0.8], per_year: true}",
    ]
    return "\n".join(lines) + "\n"


STARTER = Starter(_dataset_keys, _settings)
