"""The jobs that `demitasse init hh4b` and `demitasse demo` begin with."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...jobs.analysis import Starter, StarterFile

TAGGERS = ("btagUParTAK4B", "btagPNetB", "btagRobustParTAK4B", "btagDeepFlavB", "btagDeepB", "btagCSVV2")
"""The strongest first."""
DEMO_MASSES = (500, 300, 400, 700, 1000)


def _dataset_keys(sample: StarterFile) -> dict[str, Any]:
    if "Truth_mX" not in sample.branches:
        return {}
    keys: dict[str, Any] = {"kind": "signal", "cross_section_pb": None}
    masses = _generated_masses(sample)
    if 1 < len(masses) <= 200:
        return keys | {"masses": masses, "sum_of_weights": None}
    return keys | {"mass": masses[0] if len(masses) == 1 else None}


def _generated_masses(sample: StarterFile) -> list[float]:
    """None for a pattern or a folder, whose files need not agree."""
    if not Path(sample.path).is_file() or sample.path.endswith((".txt", ".json")):
        return []
    masses = np.unique(sample.values("Truth_mX", None).astype(np.float64).round(3))
    return [int(mass) if mass.is_integer() else mass for mass in masses.tolist()]


def _jet_collection(samples: Sequence[StarterFile]) -> str:
    """`Jet`, or else a collection that is named like small jets."""
    shared = frozenset.intersection(*(sample.branches for sample in samples))
    prefixes = {name.removesuffix("_pt") for name in shared if name.endswith("_pt")}
    vectors = [name for name in prefixes if shared.issuperset(f"{name}_{field}" for field in ("eta", "phi", "mass"))]
    small = [
        name for name in vectors if re.search("jet|ak4", name, re.I) and not re.search("gen|fat|sub|ak8", name, re.I)
    ]
    if not small:
        lacking = next((sample.path for sample in samples if "Jet_pt" not in sample.branches), samples[0].path)
        raise InputError(f"{lacking} has no Jet_pt with eta, phi and mass, and hh4b works on small jets.")
    return min(
        small, key=lambda name: (name != "Jet", not any(f"{name}_{tagger}" in shared for tagger in TAGGERS), name)
    )


def _settings(samples: Sequence[StarterFile]) -> str:
    jets = _jet_collection(samples)
    shared = [name for name in TAGGERS if all(sample.has_scores(f"{jets}_{name}") for sample in samples)]
    collection = "" if jets == "Jet" else f"jets: {{collection: {jets}}}\n"
    others = f"the files also have {', '.join(shared[1:])}" if shared[1:] else "the one tagger that all files have"
    branch = f"{shared[0]}  # {others}" if shared else " # FILL IN: the files share no tagger that is known here"
    simulation_only = all("genWeight" in sample.branches for sample in samples)
    return f"""\
# A resonance has `kind: signal`, a `mass` and a `cross_section_pb`. Files that mix masses list them as `masses`, and
# their `sum_of_weights` is that of each mass. A simulated background needs a `cross_section_pb` too.
{collection}btag:
  branch: {branch}
  # Working points depend on the tagger and the year: take loose, medium or tight from your collaboration's table.
  # For btagDeepFlavB in the 2016 open data they are 0.0480, 0.2489 and 0.6377.
  threshold:  # FILL IN: one number, or one for each year
top_veto: true
pairing: delta_r  # or `learned`, which trains on the signals; give it several masses
unblind: false  # true keeps the 4b data of the signal region
{"models: builtin  # there are no data to train on; run with --until fill" if simulation_only else _TRAINS}
# triggers: [HLT_...]  # one that asks for more than two b tags sculpts the 2b sample
# ensemble: {{members: 100}}
# background: {{bootstrap: covariance, shape: alternative, normalisation: fixed}}
"""


_TRAINS = "# models: out/models  # those of an earlier run; left out, the job trains them"
STARTER = Starter(_dataset_keys, _settings)


def demo(folder: Path, train: bool) -> dict[str, Any]:
    """The bundled models are those that this job trains, so its events are the same whether or not it does."""
    from ...simulation import hh4b

    hh4b.write_multijet(folder / "multijet.root", 100_000, seed=1)
    datasets: dict[str, Any] = {"multijet": {"kind": "data", "files": ["multijet.root"]}}
    for mass in DEMO_MASSES:
        hh4b.write_signal(folder / f"x{mass}.root", 8000, mass=mass, seed=1)
        datasets[f"x{mass}"] = {"kind": "signal", "files": [f"x{mass}.root"], "mass": mass, "cross_section_pb": 0.02}
    return {
        "analysis": "hh4b",
        "energy_tev": 13,
        "luminosity_fb": 59.8,
        "luminosity_uncertainty": 0.025,
        "datasets": datasets,
        "btag": {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT},
        "pairing": "learned",
    }
