import io
import json
import re
from dataclasses import replace

import cabinetry
import numpy as np
import pyhf
import pytest
import uproot

from demitasse.fits.export import fit_inputs, workspace
from demitasse.fits.inference import fit_signal, infer
from demitasse.fits.model import BinnedModel, Channel, Sample

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")


class Card:
    """Reads a datacard by Combine's rules, and knows nothing of how it was written."""

    def __init__(self, files):
        self.shapes = uproot.open(io.BytesIO(files["shapes.root"]))
        rows = [line.split() for line in files["datacard.txt"].decode().splitlines() if line[0] not in "#-"]
        end = [row[0] for row in rows].index("rate")
        head, self.tail = {row[0]: row[1:] for row in rows[: end - 3]}, rows[end + 1 :]
        channels, processes, numbers, rates = (row[1:] for row in rows[end - 3 : end + 1])
        self.columns = list(zip(channels, processes, map(int, numbers), map(float, rates), strict=True))
        self.observations = dict(zip(head["bin"], map(float, head["observation"]), strict=True))
        self.nuisances = {row[0]: row[1:] for row in self.tail if row[1] in ("lnN", "shape")}
        self.patterns = head["shapes"][3:]
        assert head["shapes"][:3] == ["*", "*", "shapes.root"]
        counts = [len(self.observations), len(set(processes)) - 1, len(self.nuisances)]
        assert [int(head[key][0]) for key in ("imax", "jmax", "kmax")] == counts

    def template(self, channel, process, systematic=""):
        path = self.patterns[bool(systematic)].replace("$CHANNEL", channel).replace("$PROCESS", process)
        return self.shapes[path.replace("$SYSTEMATIC", systematic)]

    def expectation(self, strength, free, nuisance=None, sigma=0):
        totals = dict.fromkeys(self.observations, 0.0)
        for k, (channel, process, number, rate) in enumerate(self.columns):
            values = self.template(channel, process).values()
            assert values.sum() == pytest.approx(rate, rel=1e-9)
            if nuisance and (entry := self.nuisances[nuisance][k + 1]) != "-":
                if self.nuisances[nuisance][0] == "lnN":
                    values = values * float(entry) ** sigma
                else:
                    values = self.template(channel, process, nuisance + ("Up" if sigma > 0 else "Down")).values()
            for name, *words in self.tail:
                if words[:3] == ["rateParam", channel, process]:
                    frozen = ["nuisance", "edit", "freeze", name] in self.tail
                    values = values * (float(words[3]) if frozen else free)
            totals[channel] = totals[channel] + values * (strength if number <= 0 else 1)
        return totals


def with_a_name_of_both_kinds(model):
    """`jes` becomes a shape for the signal and a normalisation for the background."""
    channels = [
        replace(c, samples=(*c.samples[:2], replace(c.samples[2], norms={"jes": 0.97, "bend": 1.02})))
        for c in model.channels
    ]
    return BinnedModel(tuple(channels))


@pytest.mark.parametrize("observed_strength", [None, 1.0])
def test_the_datacard_holds_the_workspaces_yields_and_variations(search_model, observed_strength):
    model = with_a_name_of_both_kinds(search_model(observed_strength=observed_strength))
    files = fit_inputs(model)
    card, spec = Card(files), json.loads(files["workspace.json"])
    pdf = pyhf.Workspace(spec).model()

    assert set(card.nuisances) == set(model.nuisances)
    for nuisance, sigma in [(None, 0), *((name, sigma) for name in card.nuisances for sigma in (1, -1))]:
        parameters = np.array(pdf.config.suggested_init())
        for name, value in {"mu": 2.0, "norm_2017": 1.3, "norm_2018": 1.3, nuisance or "bend": sigma}.items():
            parameters[pdf.config.par_slice(name)] = value
        read = card.expectation(2.0, 1.3, nuisance, sigma)
        expected = np.concatenate([read[channel] for channel in pdf.config.channels])
        assert pdf.expected_actualdata(parameters) == pytest.approx(expected, rel=1e-9)

    for channel, observation in zip(spec["channels"], spec["observations"], strict=True):
        data = card.template(channel["name"], "data_obs")
        assert data.values().tolist() == observation["data"]
        assert data.axis().edges() == pytest.approx(model.channels[0].edges)
        assert card.observations[channel["name"]] == pytest.approx(sum(observation["data"]))
        assert [channel["name"], "autoMCStats", "0"] in card.tail
        for sample in (sample for sample in channel["samples"] if any(sample["data"])):
            (errors,) = (modifier["data"] for modifier in sample["modifiers"] if modifier["type"] == "staterror")
            assert card.template(channel["name"], sample["name"]).errors() == pytest.approx(errors)
        labels = (data.title, spec["measurements"][0]["name"], files["datacard.txt"].decode())
        assert ["asimov" in label.lower().replace("asymptotic", "") for label in labels] == [model.asimov] * 3


def test_the_leak_is_subtracted_in_step_with_the_signal(search_model):
    model = search_model(years=("2018",))
    signal, leak, background = (sample.yields for sample in model.channels[0].samples)
    read = Card(fit_inputs(model)).expectation(strength=3.0, free=1.2)
    assert read["year_2018"] == pytest.approx(3 * (signal - leak) + 1.2 * background)


def test_cabinetry_fits_the_workspace_and_finds_our_signal_strength(search_model):
    model = search_model(bins=4, observed_strength=1.5)
    try:
        fit = cabinetry.fit.fit(*cabinetry.model_utils.model_and_data(workspace(model)))
    finally:
        pyhf.set_backend("numpy", "scipy")
    ours, place = fit_signal(model), fit.labels.index("mu")
    assert ours.value > 1.5 * ours.error
    assert fit.bestfit[place] == pytest.approx(ours.value, abs=0.03 * ours.error)
    assert fit.uncertainty[place] == pytest.approx(ours.error, rel=0.03)


def test_users_names_stay_words():
    texts = ["tt bar\nrate 0", "$PROCESS", "../x", "data_obs", "r", "x_r", "2018", "lumi", "mu", "µ #"]
    samples = [Sample(text, [3.0, 2.0], [0.1, 0.1], {text: ([4, 2], [2, 2])}) for text in texts]
    samples.append(Sample("signal*", [1.0, 0.0], [0.1, 0.0], signal=True))
    empty = (samples[0], replace(samples[-1], yields=[0, 0]))
    model = BinnedModel((Channel("2018", [0, 1, 2], samples), Channel("a b", [0, 1, 2], empty)), ("one\nimax 7",))
    files = fit_inputs(model)
    card = Card(files)
    assert len(card.nuisances) == len(texts) and len(card.columns) == len(texts) + 2
    words = {word for column in card.columns for word in column[:2]} | set(card.nuisances)
    assert all(re.fullmatch(r"[A-Za-z]\w*", word, re.ASCII) for word in words)
    assert not words & {"r", "mu", "data_obs"}
    pdf = pyhf.Workspace(json.loads(files["workspace.json"])).model()
    assert sorted(pdf.config.channels) == sorted(card.observations)
    assert set(fit_inputs(model, "m500")) == {f"m500/{name}" for name in files}


def test_a_model_without_signal_is_exported():
    files = fit_inputs(BinnedModel((Channel("sr", [0, 1, 2], (Sample("qcd", [3.0, 2.0], [0.1, 0.1]),)),)))
    assert pyhf.Workspace(json.loads(files["workspace.json"])).model().config.poi_name is None
    assert Card(files).columns == [("sr", "qcd", 1, 5.0)]


def exported_with_our_limits(model):
    found = infer(model, impacts=False)
    spec = workspace(replace(model, largest_strength=found.largest_strength))
    limit = found.asymptotic_limit
    return *cabinetry.model_utils.model_and_data(spec), (limit.observed, *limit.expected)


@pytest.mark.parametrize("strength", [0.0, 2.0])
def test_cabinetry_finds_our_limits_without_any_argument(search_model, strength):
    model = search_model(years=("2018",), bins=3, observed_strength=strength).with_signal_scaled(0.5)
    pdf, data, ours = exported_with_our_limits(model)
    try:
        theirs = cabinetry.fit.limit(pdf, data)
    finally:
        pyhf.set_backend("numpy", "scipy")
    assert (theirs.observed_limit, *theirs.expected_limit) == pytest.approx(ours, rel=0.02)


def test_pyhf_finds_our_limits_on_an_excess_without_any_argument(search_model):
    pdf, data, ours = exported_with_our_limits(search_model(years=("2018",), bins=3, observed_strength=2.0))
    observed, expected = pyhf.infer.intervals.upper_limits.upper_limit(data, pdf)
    assert np.array([observed, *expected]) == pytest.approx(ours, rel=0.02)


def test_pyhf_finds_our_limits_on_a_deficit_with_a_scan_that_starts_above_zero(search_model):
    """Where the best fit is zero, pyhf's CLs at zero is 0 / 0 or not by the rounding of its fits, on any workspace."""
    pdf, data, ours = exported_with_our_limits(search_model(years=("2018",), bins=3, observed_strength=0.0))
    _, largest = pdf.config.suggested_bounds()[pdf.config.poi_index]
    observed, expected = pyhf.infer.intervals.upper_limits.toms748_scan(data, pdf, largest / 100, largest)
    assert np.array([observed, *expected]) == pytest.approx(ours, rel=0.02)
