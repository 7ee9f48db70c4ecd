"""The jobs that `demitasse init yxh` and `demitasse demo` begin with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.nanoaod import write_nanoaod
from ...jobs.analysis import Starter, StarterFile
from ...processors.yxh.constituents import constituents_in
from ...processors.yxh.tagger import taggers_in

DEMO_SIGNALS = ((1700, 90), (2000, 90), (1700, 190), (1700, 450), (2000, 550))
"""(m_Y, m_X) in GeV. The last two are resolved."""


def _dataset_keys(sample: StarterFile) -> dict[str, Any]:
    if "Truth_xJetIdx" not in sample.branches:
        return {}
    return {"kind": "signal", "m_y": None, "m_x": None, "cross_section_pb": None}


def _scores(samples: Sequence[StarterFile]) -> str:
    shared = taggers_in(frozenset.intersection(*(sample.branches for sample in samples)))
    shared = [tagger for tagger in shared if all(sample.has_scores(tagger.branches[0]) for sample in samples)]
    if not shared:
        return "  higgs:  # FILL IN: a FatJet score for H -> bb. The files share none that is known here."
    best = shared[0]
    lines = [f"# D_Xbb = {best.formula(0.25)}", f"higgs: {best.higgs}"]
    lines += [f"qcd: {best.qcd}"] if best.qcd else []
    lines += [f"top: [{', '.join(best.top)}]"] if best.top else []
    lines += [f"# The files also have {', '.join(other.higgs for other in shared[1:])}."] if shared[1:] else []
    return "\n".join(f"  {line}" for line in lines)


def _settings(samples: Sequence[StarterFile]) -> str:
    for sample in samples:
        if missing := [name for name in ("FatJet_pt", "SubJet_pt", "Jet_pt") if name not in sample.branches]:
            raise InputError(f"{sample.path} has no {missing[0]}, and yxh needs large jets, subjets and small jets.")
    if lacking := [sample.path for sample in samples if not constituents_in(sample.branches)]:
        anomaly = f"# The anomaly region needs jet constituents in the data, and {len(lacking)} of the files have none."
    else:
        anomaly = "anomaly: {share: 0.15}  # of multijet jets, which the anomaly region keeps"
    models = "# models: out/models  # those of an earlier run; left out, the job trains them"
    if all("genWeight" in sample.branches for sample in samples):
        models = "models: builtin  # there are no data to train on; run with --until fill"
    return f"""\
# A signal has `kind: signal`, `m_y`, `m_x` and a `cross_section_pb`. A simulated background needs the last too.
xbb:
{_scores(samples)}
  # The working point depends on the tagger and the year. Choose one that keeps about 60 % of Higgs jets.
  # A working point s on a two-class score is ln(s / (1 - s)) here.
  threshold:  # FILL IN: one number, or one for each year
two_prong: {{branch: n2b1, threshold: 0.25}}  # a starting value, not a calibrated working point
{anomaly}
unblind: false  # true keeps the tagged data of the signal regions, and runs the bump hunt
{models}
# triggers: [HLT_AK8PFJet500]
# large_jets: {{leading_pt: 500, pair_mass: 1300}}
# ensemble: {{preset: yxh_paper}}
"""


STARTER = Starter(_dataset_keys, _settings)


def demo(folder: Path, train: bool) -> dict[str, Any]:
    """Unblinded, with a four-prong signal among its data for the bump hunt to find.

    The bundled models are those that this job trains, so its events are the same whether or not it does.
    """
    from ...simulation import yxh

    write_nanoaod(folder / "multijet.root", yxh.multijet(36_000, seed=1))
    hidden = yxh.signal(160, m_y=2800, m_x=240, prongs=4, seed=1)
    del hidden["genWeight"], hidden["Truth_xJetIdx"]
    write_nanoaod(folder / "y2800_x240_four_prongs.root", hidden)
    datasets: dict[str, Any] = {
        "multijet_with_y2800_x240": {"kind": "data", "files": ["multijet.root", "y2800_x240_four_prongs.root"]}
    }
    for m_y, m_x in DEMO_SIGNALS:
        name, generated = f"y{m_y}_x{m_x}", 1500
        write_nanoaod(folder / f"{name}.root", yxh.signal(generated, m_y=m_y, m_x=m_x, seed=1))
        point = {"m_y": m_y, "m_x": m_x, "cross_section_pb": 0.001, "sum_of_weights": generated}
        datasets[name] = {"kind": "signal", "files": [f"{name}.root"], **point}
    return {
        "analysis": "yxh",
        "energy_tev": 13,
        "luminosity_fb": 59.8,
        "luminosity_uncertainty": 0.025,
        "datasets": datasets,
        "xbb": {"threshold": yxh.TAG_THRESHOLD},
        "unblind": True,
    }
