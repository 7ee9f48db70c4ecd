"""The jobs that `demitasse init hh4b` and `demitasse demo` begin with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import uproot

from ...core.errors import InputError
from ...jobs.analysis import Sample, Starter

TAGGERS = ("btagUParTAK4B", "btagPNetB", "btagRobustParTAK4B", "btagDeepFlavB", "btagDeepB", "btagCSVV2")
"""The strongest first."""
DEMO_MASSES = (500, 300, 400, 700, 1000)


def _dataset_keys(sample: Sample) -> dict[str, Any]:
    if "Truth_mX" not in sample.branches:
        return {}
    keys: dict[str, Any] = {"kind": "signal", "cross_section_pb": None}
    masses = _generated_masses(sample.path)
    if 1 < len(masses) <= 200:
        return keys | {"masses": masses, "sum_of_weights": None}
    return keys | {"mass": masses[0] if len(masses) == 1 else None}


def _generated_masses(path: str) -> list[float]:
    """None for a pattern or a folder, whose files need not agree."""
    if not (path.endswith(".root") and Path(path).is_file()):
        return []
    with uproot.open({path: "Events"}) as events:
        masses = np.unique(np.asarray(events["Truth_mX"].array(), np.float64).round(3))
    return [int(mass) if mass.is_integer() else mass for mass in masses.tolist()]


def _settings(samples: Sequence[Sample]) -> str:
    shared = [name for name in TAGGERS if all(f"Jet_{name}" in sample.branches for sample in samples)]
    if not all("Jet_pt" in sample.branches for sample in samples):
        lacking = next(sample.path for sample in samples if "Jet_pt" not in sample.branches)
        raise InputError(f"{lacking} has no Jet_pt, and hh4b works on the small jets of NanoAOD.")
    others = f"the files also have {', '.join(shared[1:])}" if shared[1:] else "the one tagger that all files have"
    branch = f"{shared[0]}  # {others}" if shared else " # FILL IN: the files share no tagger that is known here"
    simulation_only = all("genWeight" in sample.branches for sample in samples)
    return f"""\
# A resonance has `kind: signal`, a `mass` and a `cross_section_pb`. Files that mix masses list them as `masses`, and
# their `sum_of_weights` is that of each mass. A simulated background needs a `cross_section_pb` too.
btag:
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
        "luminosity_fb": 59.8,
        "luminosity_uncertainty": 0.025,
        "datasets": datasets,
        "btag": {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT},
        "pairing": "learned",
    }
