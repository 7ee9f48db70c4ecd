from dataclasses import replace

import awkward as ak
import numpy as np
import pytest

from demitasse.core.errors import InputError, JobError, ModelError
from demitasse.models.ensemble import RatioEnsemble
from demitasse.models.model import BUNDLED
from demitasse.processors.binned import Variable
from demitasse.processors.inference import with_outputs
from demitasse.processors.regions import IN_A_REGION
from demitasse.processors.reweighting.fill import SearchFill
from demitasse.processors.reweighting.layout import Category, Layout, Regions
from demitasse.processors.reweighting.samples import KeepRegions, TrainingSample
from demitasse.processors.reweighting.weights import BACKGROUND_WEIGHT, EnsembleWeights
from demitasse.processors.selection import Selected, Survivors, selected

EDGES, SLICES = np.linspace(0, 1, 6), (0.1, 0.5, 0.9)
REGIONS = Regions("untagged", "tagged", training="CR", validation="VR", signal="SR", has_features="whole")


@pytest.fixture(scope="module")
def fill():
    ensemble = RatioEnsemble.load(BUNDLED / "hh4b" / "reweighting.onnx")
    categories = (Category("all"), Category("sliced", "chosen", slices=Variable("y", edges=SLICES)))
    features = [Variable(name) for name in ensemble.inputs]
    layout = Layout(features, replace(REGIONS, categories=categories), Variable("x", edges=EDGES))
    return SearchFill(layout, ensemble, held_out=0.3)


def survivors_of(fill, count):
    rng = np.random.default_rng(0)
    place, tagged = rng.integers(0, 3, count), rng.random(count) < 0.3
    columns = {entry.name: rng.uniform(entry.low, entry.high, count) for entry in fill.ensemble.model.card.inputs}
    columns |= {"SR": place == 0, "VR": place == 1, "CR": place == 2, "tagged": tagged, "untagged": ~tagged}
    columns |= {"x": rng.uniform(-0.1, 1.1, count), "y": rng.random(count)}
    columns |= {"chosen": rng.random(count) < 0.5, "whole": rng.random(count) < 0.9}
    ids = {"run": np.ones(count, int), "luminosityBlock": np.ones(count, int), "event": np.arange(count)}
    survivors = Survivors(ak.Array(ids), np.arange(count), columns, rng.uniform(-0.5, 2, count))
    weights = EnsembleWeights(BACKGROUND_WEIGHT, fill.ensemble.inputs, "untagged", "whole", REGIONS.places, ())
    return with_outputs(survivors, weights(fill.ensemble.model, survivors))


def test_the_fill_equals_a_plain_loop(fill):
    survivors = survivors_of(fill, 400)
    histograms, columns = fill(survivors), survivors.columns
    members, raised, squares = np.zeros((2, 5, fill.ensemble.members)), np.zeros((2, 5)), np.zeros((2, 5))
    for k in np.flatnonzero(columns["SR"] & columns["untagged"] & columns["chosen"] & (abs(columns["y"] - 0.5) < 0.4)):
        weights = fill.ensemble.weights([[columns[name][k] for name in fill.ensemble.inputs]])[0]
        if not columns["whole"][k]:
            weights = np.array(fill.ensemble.model.card.normalisation["yield_ratios"])
        cell = int(columns["y"][k] >= 0.5), min(max(int(5 * columns["x"][k]), 0), 4)
        low, median, high = np.percentile(weights, [25, 50, 75])
        members[cell] += survivors.weight[k] * weights
        raised[cell] += survivors.weight[k] * (median + (high - low) / 2)
        squares[cell] += (survivors.weight[k] * weights.mean()) ** 2
    close = {"rtol": 1e-4, "atol": 1e-5}
    np.testing.assert_allclose(histograms["sliced/SR/predicted_members"].values(), members, **close)
    np.testing.assert_allclose(histograms["sliced/SR/predicted"].values(), members.mean(axis=2), **close)
    np.testing.assert_allclose(histograms["sliced/SR/predicted"].variances(), squares, **close)
    np.testing.assert_allclose(histograms["sliced/SR/median_raised"].values(), raised, **close)
    each_feature = histograms["features/all/VR/target"].values().sum(axis=1)
    np.testing.assert_allclose(
        each_feature, survivors.weight[columns["VR"] & columns["tagged"] & columns["whole"]].sum()
    )


def test_an_empty_chunk_gives_the_same_histograms(fill):
    full, empty = fill(survivors_of(fill, 50)), fill(survivors_of(fill, 0))
    assert {name: h.axes for name, h in full.items()} == {name: h.axes for name, h in empty.items()}
    assert not any(histogram.values().any() for histogram in empty.values())


def test_the_closure_in_the_training_region_uses_exactly_the_events_that_did_not_train(fill):
    survivors = survivors_of(fill, 3000)
    survivors = replace(survivors, weight=np.ones(3000), columns=survivors.columns | {"whole": np.ones(3000, bool)})
    trained = TrainingSample.of(fill.layout, "CR", fill.held_out)(survivors)["target"].sum()
    tested = fill(survivors)["x/CR_held_out/target"].sum().value
    assert trained + tested == (survivors.columns["CR"] & survivors.columns["tagged"]).sum()
    assert tested / (trained + tested) == pytest.approx(0.3, abs=0.08)


def test_bad_columns_and_models_are_named(fill):
    survivors = survivors_of(fill, 50)
    with pytest.raises(InputError, match="x is NaN"):
        fill(replace(survivors, columns=survivors.columns | {"x": np.full(50, np.nan)}))
    with pytest.raises(JobError, match="'SR' must be boolean"):
        fill(replace(survivors, columns=survivors.columns | {"SR": np.ones(50)}))
    with pytest.raises(JobError, match="no column or branch 'chosen'"):
        fill(replace(survivors, columns={k: v for k, v in survivors.columns.items() if k != "chosen"}))
    with pytest.raises(ModelError, match="trained on the inputs"):
        replace(fill, layout=replace(fill.layout, features=fill.layout.features[::-1]))
    with pytest.raises(JobError, match="limit is 2,000,000"):
        replace(fill, layout=replace(fill.layout, observable=Variable("x", edges=np.arange(30_000))))


def select(events):
    places = {name: events.place == k for k, name in enumerate(("SR", "VR", "CR"))}
    cuts = {"good": events.good, "window": events.place < 3}
    return selected(cuts, {"tagged": events.tagged, "untagged": ~events.tagged, **places})


EVENTS = ak.Array(
    {
        "place": [0, 0, 0, 1, 2, 3, 3],
        "tagged": [True, True, False, True, False, True, False],
        "good": [True] * 6 + [None],
    }
)


def test_no_two_rows_of_a_blind_cutflow_differ_by_the_hidden_events():
    blind, open_ = (KeepRegions.of(REGIONS, blind=blind)(select(EVENTS)) for blind in (True, False))
    assert (blind.entries.tolist(), open_.entries.tolist()) == ([2, 3, 4], [0, 1, 2, 3, 4])
    assert blind.cutflow == {"good": 6, "window, in a region": 3}

    def with_a_later_cut(events):
        result = select(events)
        return Selected(result.entries, result.columns, {"good": 6, IN_A_REGION: 5, "veto": 5})

    assert KeepRegions.of(REGIONS, blind=True)(with_a_later_cut(EVENTS)).cutflow == {
        "good": 6,
        IN_A_REGION: 3,
        "veto": 3,
    }


def test_a_training_region_may_not_reach_into_the_signal_region():
    with pytest.raises(JobError, match="both SR and SR"):
        KeepRegions.of(replace(REGIONS, alternative="SR"), blind=False)(select(EVENTS))
