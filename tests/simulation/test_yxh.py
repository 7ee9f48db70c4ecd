import awkward as ak
import numpy as np
import pytest

from demitasse.core.errors import InputError
from demitasse.simulation import yxh


def test_the_seed_fixes_the_events():
    one, again, other = (yxh.multijet(50, seed=seed)["PFCand_pt"].tolist() for seed in (1, 1, 2))
    assert one == again != other


def test_candidates_are_tagged_by_the_stated_rule():
    branches = yxh.multijet(8000)
    jets = {name.partition("_")[2]: ak.to_numpy(b) for name, b in branches.items() if name.startswith("FatJet_")}
    top = jets["globalParT3_TopbWqq"] + jets["globalParT3_TopbWq"]
    d_xbb = np.log(jets["globalParT3_Xbb"] / (0.25 * top + 0.75 * jets["globalParT3_QCD"]))
    candidate = (np.arange(8000), d_xbb.argmax(axis=1))
    subjets = ak.to_numpy(branches["SubJet_pt"]).reshape(-1, 2, 2)[candidate]
    odds = yxh.tag_odds(jets["pt"][candidate], jets["chMultiplicity"][candidate], subjets[:, 1] / subjets.sum(axis=1))
    tagged, chance = d_xbb[candidate] > yxh.TAG_THRESHOLD, odds / (1 + odds)
    for variable in (odds, jets["msoftdrop"][candidate]):
        for part in np.array_split(np.argsort(variable), 4):
            assert abs((tagged - chance)[part].sum()) < 4 * np.sqrt((chance * (1 - chance))[part].sum())
    assert np.ptp(np.percentile(chance, [10, 90])) > 0.2


@pytest.mark.parametrize("prongs", [2, 4])
def test_a_merged_signal_has_its_mass_in_its_constituents(prongs):
    branches = yxh.signal(400, m_y=4000, m_x=250, prongs=prongs)
    x_jet = ak.Array(branches["Truth_xJetIdx"])
    own = branches["FatJetPFCand_jetIdx"] == x_jet
    pt, eta, phi = (branches[f"PFCand_{name}"][own] for name in ("pt", "eta", "phi"))
    e, *p = (ak.to_numpy(ak.sum(pt * f, axis=1)) for f in (np.cosh(eta), np.sinh(eta), np.cos(phi), np.sin(phi)))
    # Only the hardest constituents are stored.
    assert 0.8 * 250 < np.median(np.sqrt(np.abs(e**2 - np.square(p).sum(axis=0)))) < 250
    groomed = ak.to_numpy(branches["FatJet_msoftdrop"])[np.arange(len(x_jet)), x_jet]
    assert np.median(groomed) == pytest.approx(250, rel=0.05)


def test_a_decay_without_phase_space_is_refused():
    with pytest.raises(InputError, match="cannot decay"):
        yxh.signal(10, m_y=2000, m_x=100, prongs=4)
