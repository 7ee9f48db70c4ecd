"""Top pairs with one lepton and four jets, after the IRIS-HEP Analysis Grand Challenge. `ttbar.yaml` runs it."""

import awkward as ak
import numpy as np

from demitasse.jobs import Correction, Selected, Variation, selected


def select(events: ak.Array, least_pt: float, working_point: float) -> Selected:
    electrons, muons, jets = events.Electron, events.Muon, events.Jet
    good_electrons = (electrons.pt > least_pt) & (abs(electrons.eta) < 2.1) & (electrons.sip3d < 4)
    good_muons = (muons.pt > least_pt) & (abs(muons.eta) < 2.1) & (muons.sip3d < 4)
    leptons = ak.sum(good_electrons, axis=1) + ak.sum(good_muons, axis=1)
    jets = jets[(jets.pt > least_pt) & (abs(jets.eta) < 2.4) & (jets.jetId >= 4)]
    tags = ak.sum(jets.btagCSVV2 > working_point, axis=1)

    # The hadronic top is the three jets with the largest pT together, among those that have a b tag.
    a, b, c = ak.unzip(ak.combinations(jets, 3))
    has_tag = np.maximum(a.btagCSVV2, np.maximum(b.btagCSVV2, c.btagCSVV2)) > working_point
    triplets = (a + b + c)[has_tag]
    top = ak.firsts(triplets[ak.argmax(triplets.pt, axis=1, keepdims=True)])
    return selected(
        cuts={"one lepton": leptons == 1, "four jets": ak.num(jets) >= 4},
        columns={"one_tag": tags == 1, "two_tags": tags >= 2, "h_t": ak.sum(jets.pt, axis=1), "m_bjj": top.mass},
    )


def scale_jets(events: ak.Array, variation: Variation | None) -> dict[str, ak.Array]:
    factor = 1.0 if variation is None else {"up": 1.03, "down": 0.97}[variation.direction]
    return {"Jet_pt": events.Jet.pt * factor, "Jet_mass": events.Jet.mass * factor}


JET_SCALE = Correction("jet_scale", scale_jets, gives="branches", reads=["Jet_pt", "Jet_mass"], nuisances=["jet_scale"])


def tagging_weight(events: ak.Array, variation: str) -> ak.Array:
    """An uncertainty that grows with the hardest jet's pT."""
    size = 0.075 * np.minimum(ak.max(events.Jet.pt, axis=1, mask_identity=False) / 200, 2)
    return 1 + {"nominal": 0, "up": 1, "down": -1}[variation] * size
