"""Stand-in samples of top pairs and of W + jets, each with one lepton. These are toys, and units are GeV."""

from typing import Any

import awkward as ak
import numpy as np

from ..core import kinematics
from ..core.arrays import Array
from .decays import decay, event_ids, resonance

TOP_MASS, W_MASS, B_MASS = 172.5, 80.4, 4.8


def top_pairs(events: int, *, seed: int = 0) -> dict[str, Any]:
    """Branches of events in which one W boson decays to a lepton, and the other to two jets."""
    rng = np.random.default_rng([seed, 0])
    pair = resonance(
        2 * TOP_MASS + rng.gamma(1.6, 100, events), rng.exponential(30, events), rng.normal(0, 0.7, events), rng
    )
    (first_w, first_b), (second_w, second_b) = (
        decay(top, W_MASS, B_MASS, rng) for top in decay(pair, TOP_MASS, TOP_MASS, rng)
    )
    partons = [first_b, second_b, *decay(second_w, 0, 0, rng), _radiated(events, 25, rng)]
    return _reconstructed(decay(first_w, 0, 0, rng)[0], partons, np.array([0.7, 0.7, 0.05, 0.05, 0.03]), rng)


def w_and_jets(events: int, *, seed: int = 0) -> dict[str, Any]:
    rng = np.random.default_rng([seed, 1])
    boson = resonance(np.full(events, W_MASS), rng.gamma(2, 40, events), rng.normal(0, 1, events), rng)
    partons = [_radiated(events, mean_pt, rng) for mean_pt in (70, 45, 30, 20, 10)]
    return _reconstructed(decay(boson, 0, 0, rng)[0], partons, np.full(5, 0.08), rng)


def mixed_as_data(top_events: int, w_events: int, *, seed: int = 0) -> dict[str, Any]:
    parts = top_pairs(top_events, seed=seed), w_and_jets(w_events, seed=seed)
    return {name: ak.concatenate([part[name] for part in parts]) for name in parts[0] if name != "genWeight"}


def _radiated(events: int, mean_pt: float, rng: np.random.Generator) -> Array:
    pt, eta, phi = 15 + rng.exponential(mean_pt, events), rng.normal(0, 1.3, events), rng.uniform(-np.pi, np.pi, events)
    return kinematics.four_vector(pt, eta, phi, 0)


def _reconstructed(lepton: Array, partons: list[Array], tag_rates: Array, rng: np.random.Generator) -> dict[str, Any]:
    events, jets = lepton.shape[1], np.stack(partons, axis=2)
    pt = kinematics.pt(jets) * np.exp(rng.normal(0, 0.1, jets.shape[1:]))
    tagged = rng.random(pt.shape) < tag_rates
    fields = {"pt": pt, "eta": kinematics.eta(jets), "phi": kinematics.phi(jets), "mass": 0.1 * pt}
    fields["btagCSVV2"] = (tagged + rng.random(pt.shape)) / 2
    order = np.argsort(-pt, axis=1)
    seen = np.take_along_axis(pt, order, axis=1) > 20
    columns = {
        name: np.take_along_axis(values, order, axis=1)[seen].astype(np.float32) for name, values in fields.items()
    }
    columns["jetId"] = np.full(seen.sum(), 6, np.int32)
    branches = {f"Jet_{name}": ak.unflatten(values, seen.sum(axis=1)) for name, values in columns.items()}

    fields = {name: getattr(kinematics, name)(lepton) for name in ("pt", "eta", "phi")}
    fields |= {
        "mass": np.zeros(events),
        "charge": rng.choice([-1, 1], events),
        "sip3d": np.abs(rng.normal(0, 1.5, events)),
    }
    is_muon = rng.random(events) < 0.5
    for collection, has_one in (("Muon", is_muon), ("Electron", ~is_muon)):
        for name, values in fields.items():
            branches[f"{collection}_{name}"] = ak.unflatten(
                values[has_one].astype(np.int32 if name == "charge" else np.float32), np.where(has_one, 1, 0)
            )
    return event_ids(events, rng) | branches | {"genWeight": np.ones(events, np.float32)}
