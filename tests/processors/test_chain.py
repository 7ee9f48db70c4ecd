"""What runs again under a variation, and what a selection sees of a correction."""

from collections import Counter

import awkward as ak
import numpy as np
import pytest
from numpy.testing import assert_allclose

from demitasse.core.errors import InputError
from demitasse.jobs import Correction, Histogram, Variable, selected
from demitasse.jobs.engine.events import nanoevents
from demitasse.processors.chain import Chain, Chunk
from demitasse.processors.inference import NetworkStep
from demitasse.processors.outputs import Filler

PT = [[50.0, 20.0], [39.0], [], [80.0], [41.0]]


@pytest.fixture
def events():
    jets = {f"Jet_{field}": ak.Array(PT) for field in ("pt", "eta", "phi", "mass")}
    muons = {f"Muon_{field}": ak.Array([[1.0], [], [], [1.0], []]) for field in ("pt", "eta", "phi", "mass", "charge")}
    numbers = {name: ak.Array(np.arange(5)) for name in ("run", "luminosityBlock", "event", "PV_npvs")}
    return nanoevents(jets | muons | numbers | {"Muon_jetIdx": ak.Array([[1], [], [], [0], []])}, {})


def select(events):
    return selected({"a jet": ak.any(events.Jet.pt > 40, axis=1)}, {"leading": ak.max(events.Jet.pt, axis=1)})


def jet_energy(events, variation):
    return {"Jet_pt": events.Jet.pt * {"up": 1.1, "down": 0.9}[variation.direction]} if variation else {}


def weight(events, variation):
    return np.full(len(events), {"up": 3.0, "down": 0.5}[variation.direction] if variation else 1.0)


def rows_inferred(events, **steps):
    """How many rows each network is run on, and the histograms."""
    rows = Counter()

    def network(name, column):
        def predict(survivors):
            rows[name] += len(survivors.entries)
            return {name: 2.0 * survivors[column]}

        return NetworkStep(name, (column,), predict)

    before = network("early", "PV_npvs").on_branches(("early",))
    corrections = (*steps.pop("corrections", ()), before)
    networks = (network("of_jets", "leading"), network("of_vertices", "PV_npvs"))
    histograms = tuple(
        Histogram(name, [Variable(name, edges=range(201))]) for name in ("early", "of_jets", "of_vertices")
    )
    filler = Filler(
        Chain(select, corrections=corrections, networks=networks, **steps), lambda survivors: {}, histograms
    )
    filled = filler.process(events)["histograms"]
    return rows, {
        name: dict(zip(np.flatnonzero(h.values()), h.values()[h.values() != 0], strict=True))
        for name, h in filled.items()
    }


def test_ten_weight_nuisances_add_no_network_call(events):
    weights = tuple(Correction(f"w{k}", weight, gives="weight", nuisances=[f"w{k}"]) for k in range(10))
    rows, filled = rows_inferred(events, weights=weights)
    assert rows == rows_inferred(events)[0] == {"early": 5, "of_jets": 3, "of_vertices": 3}
    assert filled["variations/w7_up/of_jets"] == {82: 3, 100: 3, 160: 3}


def test_a_network_runs_again_only_where_a_variation_changes_its_inputs(events):
    rows, filled = rows_inferred(
        events, corrections=[Correction("jes", jet_energy, gives="branches", nuisances=["jes"])]
    )
    # Up keeps four events, one of them new, and down keeps two.
    assert rows == {"early": 5, "of_jets": 3 + 4 + 2, "of_vertices": 3 + 1}
    assert filled["variations/jes_up/of_vertices"] == filled["variations/jes_up/early"] == {0: 1, 2: 1, 6: 1, 8: 1}
    assert filled["variations/jes_down/of_jets"] == {90: 1, 144: 1}


def test_cross_references_lead_to_the_corrected_objects(events):
    def nearest_jet(events):
        return selected({}, {"pt": ak.firsts(events.Muon.matched_jet.pt)})

    cut = Correction("cut", lambda events, _: {"late": np.asarray(events.event > 0)}, gives="cuts")
    doubled = Correction("double", lambda events, _: {"Jet_pt": 2 * events.Jet.pt}, gives="branches")
    chunk = Chunk(Chain(nearest_jet, event_cuts=(cut,), corrections=(doubled,)), events)
    assert_allclose(chunk.nominal.selected.columns["pt"], [np.nan, np.nan, 160, np.nan])


def test_a_weight_that_is_not_finite_is_named(events):
    broken = Correction(
        "weights.sf", lambda events, _: np.sqrt(np.asarray(events.leading) - 45), gives="weight", reads=["leading"]
    )
    with pytest.raises(InputError, match=r"weights\.sf: is NaN or infinite in 1 of 3"), np.errstate(invalid="ignore"):
        Chunk(Chain(select, weights=(broken,)), events)
