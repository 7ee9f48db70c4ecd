import json

import awkward as ak
import numpy as np
import pytest
import yaml

from demitasse.analyses.hh4b import ANALYSIS
from demitasse.core.errors import FitError, InputError, JobError
from demitasse.jobs import check, run
from demitasse.jobs.analysis import StarterFile
from demitasse.simulation import hh4b


def closure_of(results, region, variable):
    (test,) = (entry for entry in results["closure"] if (entry["region"], entry["variable"]) == (region, variable))
    return test["constant_weight"]["p_value"], test["ensemble"]["p_value"]


def test_the_closure_of_m_hh_rejects_a_constant_weight_and_accepts_the_ensemble(trained):
    constant, ensemble = closure_of(trained.results, "VR", "m_hh")
    assert constant < 0.001 < ensemble
    assert len(trained.results["closure"]) == 2 * 12
    assert [name for name, entry in trained.checks.items() if entry.passed is False] == []


def test_the_model_has_every_uncertainty_and_subtracts_the_reweighted_signal(trained):
    (channel,) = trained.search.model.channels
    background, signal, leaked, learned = channel.samples
    assert {"bootstrap_1", "shape_low", "shape_high"} <= set(background.shapes)
    assert (background.errors > 0).all()
    filled = trained.run.histograms["x500"]
    factor = trained.search.leading.scale / 0.02
    assert signal.yields.sum() == pytest.approx(factor * filled["m_hh/SR/target"].sum().value)
    of_bins = [up - signal.yields for up, _ in signal.shapes.values()]
    variance = signal.variances.sum() + np.sum(np.square(of_bins))
    assert variance == pytest.approx(factor**2 * filled["m_hh/SR/target"].sum().variance)
    assert 0.02 < leaked.yields.sum() / signal.yields.sum() < 0.4
    np.testing.assert_allclose(channel.signal, signal.yields - leaked.yields - learned.yields)
    point = trained.results["limits"]["x500"]
    assert point["limit_without_systematics"]["expected"] < point["limit"]["expected"]
    assert set(point["expected_by_bootstrap_scheme"]) == {"covariance", "envelope"}
    assert trained.files["workspace.json"] == trained.files["fit_inputs/x500/workspace.json"]


def test_the_two_halves_of_the_shape_uncertainty_add_up_to_the_change_of_ensemble(trained):
    template, filled = trained.search.templates["SR"], trained.run.histograms["multijet"]
    change = filled["m_hh/SR/alternative"].sum().value - filled["m_hh/SR/predicted"].sum().value
    assert (template.shifts["shape_low"] + template.shifts["shape_high"]).sum() == pytest.approx(change, abs=1e-3)
    assert abs(template.shifts["shape_low"][-1]) < 1e-9 < abs(template.shifts["shape_high"][-1])


@pytest.mark.parametrize(
    ("background", "has", "lacks"),
    [
        ({"bootstrap": "envelope"}, "bootstrap_envelope", "bootstrap_1"),
        ({"shape": "residuals"}, "residuals", "shape_low"),
        ({"normalisation": "floating", "eigenvectors": 2}, "normalisation_SR", "bootstrap_3"),
    ],
)
def test_other_schemes_replace_the_default_ones(samples, trained, background, has, lacks):
    fitted = samples.refit(samples.job(background=background), trained.run)
    parameters = {*fitted.search.model.nuisances, *fitted.search.model.free_norms}
    assert has in parameters
    assert lacks not in parameters
    limits = [each.results["limits"]["x500"]["limit"]["expected"] for each in (fitted, trained)]
    assert limits[0] == pytest.approx(limits[1], rel=0.4)


def test_a_new_binning_reads_no_events(samples, trained, client):
    job = samples.job(binning={"edges": [300, 400, 480, 520, 700, 1900, 2050]})
    before = {
        path: path.stat().st_mtime_ns for path in trained.run.folder.rglob("*") if path.suffix in (".zip", ".onnx")
    }
    fitted = samples.fit(job, "trained")
    assert before
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert fitted.results["templates"]["SR"]["edges"] == [300, 400, 480, 520, 700, 2050]
    assert any("from 1900 to 2050" in note for note in fitted.results["limits"]["x500"]["notes"])
    with pytest.raises(JobError, match=r"333 is not an edge"):
        check(samples.job(binning={"edges": [300, 333]}))


def test_limits_do_not_depend_on_the_cross_section_that_the_job_gives(samples, trained):
    datasets = {"multijet": samples.data, "x500": samples.signal | {"cross_section_pb": 1000}}
    fitted = samples.fit(samples.job(datasets=datasets, models=str(trained.run.folder / "models")), "large")
    limits = [each.results["limits"]["x500"]["limit"]["expected"] for each in (fitted, trained)]
    assert limits[0] == pytest.approx(limits[1], rel=1e-3)
    assert fitted.checks["Trained on these data"].passed


def without_most_4b(branches):
    tags = ak.to_numpy(ak.sum(branches["Jet_btagDeepFlavB"] > hh4b.WORKING_POINT, axis=1))
    keep = (tags < 4) | (np.arange(len(tags)) % 4 == 0)
    return {name: values[keep] for name, values in branches.items()}


def test_models_of_other_data_are_normalised_to_each_year(samples):
    datasets = {
        "data_17": samples.dataset("data_17", without_most_4b(hh4b.multijet(40_000, seed=12)), year=2017),
        "data_18": samples.data | {"year": 2018},
        **{f"x_{year}": samples.signal | {"year": year} for year in (2017, 2018)},
    }
    job = samples.job(datasets=datasets, models="builtin", unblind=True, luminosity_fb={2017: 20, 2018: 40})
    fitted = samples.fit(job | {"luminosity_uncertainty": 0.02}, "years")
    early, late = fitted.search.model.channels
    assert (early.name, late.name) == ("SR_2017", "SR_2018")
    for channel in (early, late):
        assert channel.background.sum() == pytest.approx(channel.observed.sum(), abs=4 * channel.observed.sum() ** 0.5)
    assert late.samples[1].yields.sum() == pytest.approx(2 * early.samples[1].yields.sum())
    assert {"bootstrap_1_2017", "bootstrap_1_2018", "luminosity"} <= set(fitted.search.model.nuisances)
    target = fitted.results["yields"]["2017"]["CR"]["target"]
    spread = fitted.search.templates["SR_2017"].prediction.deviations.sum(axis=1)
    assert np.linalg.norm(spread) / early.background.sum() > target**-0.5
    assert fitted.checks["Trained on these data"].passed is False
    assert list(fitted.results["limits"]) == ["mass_500"]


def test_each_year_trains_on_its_own_data(samples):
    datasets = {f"data_{year}": samples.data | {"year": year} for year in (2017, 2018)}
    datasets["data_2017"] = samples.dataset("other", hh4b.multijet(100, seed=3), year=2017)
    steps = check(samples.job(datasets=datasets, luminosity_fb=None)).models.to_train
    assert {step.model: list(step.datasets) for step in steps} == {
        f"{name}_{year}": [f"data_{year}"] for year in (2017, 2018) for name in ("reweighting", "alternative")
    }


def test_a_simulated_background_is_subtracted_from_source_and_target(samples, trained):
    """The data hold a resonance that is also given as simulation, so the multijet estimate must not move."""
    extra = hh4b.signal(4000, mass=700, seed=13)
    in_data = samples.dataset("extra", {name: values for name, values in extra.items() if name != "genWeight"})
    simulated = samples.dataset("known", hh4b.signal(16_000, mass=700, seed=14), kind="simulation")
    simulated |= {"cross_section_pb": 4000 / 50_000, "cross_section_uncertainty": 0.1, "sum_of_weights": "events"}
    datasets = {"multijet": samples.data, "extra": in_data, "known": simulated}
    fitted = samples.fit(samples.job(datasets=datasets, unblind=True, background={"shape": "none"}), "subtracted")
    reweighted, known = fitted.search.model.channels[0].samples
    peak = [600, 760]
    alone, together = (each.search.background.template(edges=peak) for each in (trained, fitted))
    assert together.prediction.simulated.values[0] > 3 * alone.nominal[0]
    assert together.nominal[0] == pytest.approx(alone.nominal[0], rel=0.25)
    assert known.norms == {"cross_section_known": pytest.approx(1.1)}
    assert reweighted.shapes["cross_section_known"][0].sum() < reweighted.yields.sum()
    assert fitted.checks["Closure, VR"].passed
    assert fitted.checks["Trained on these data"].passed
    assert json.loads(fitted.files["workspace.json"])["channels"]

    del simulated["cross_section_pb"]
    with pytest.raises(JobError, match=r"known\.cross_section_pb.*subtracted"):
        check(samples.job(datasets=datasets))


def test_a_file_that_mixes_masses_is_split_or_refused(samples, client):
    parts = [hh4b.signal(events, mass=mass, seed=15) for mass, events in ((400, 600), (800, 300))]
    mixed = samples.dataset("mixed", {name: ak.concatenate([part[name] for part in parts]) for name in parts[0]})
    mixed |= {"kind": "signal", "cross_section_pb": 0.1}
    options = {"out": samples.folder / "mixed", "client": client, "until": "fill"}
    with pytest.raises(InputError, match=r"mass: 400.*other values \(800\).*masses:"):
        run(samples.job(datasets={"x": mixed | {"mass": 400, "sum_of_weights": "events"}}, models="builtin"), **options)
    result = run(samples.job(datasets={"x": mixed | {"masses": {400: 600, 800: 1200}}}, models="builtin"), **options)
    for name, mass, weights in (("x_400", 400, 600), ("x_800", 800, 1200)):
        filled = result.histograms[name]["m_hh/SR/target"]
        assert filled.sum().variance / filled.sum().value == pytest.approx(0.1 * 50_000 / weights)
        assert np.average(filled.axes[0].centers, weights=filled.values()) == pytest.approx(mass, rel=0.12)


def test_a_job_without_data_fills_and_says_why_it_cannot_fit(samples, client):
    job = samples.job(datasets={"x500": samples.signal}, models="builtin")
    with pytest.raises(FitError, match="no dataset of `kind: data`"):
        run(job, out=samples.folder / "no_data", client=client)
    assert (samples.folder / "no_data" / "histograms.root").is_file()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x500": {"mass_branch": "Truth_MX"}}, "mass_branch: no file has Truth_MX"),
        ({"x500": {"year": 2016}, "multijet": {"year": 2018}}, "no data of 2016"),
        ({"x500": {"masses": [300]}}, "replaces `mass`"),
    ],
)
def test_mistakes_in_datasets_are_named(samples, change, message):
    job = samples.job()
    job["datasets"] = {name: keys | change.get(name, {}) for name, keys in job["datasets"].items()}
    with pytest.raises(JobError, match=message):
        check(job)


def test_the_starter_picks_a_tagger_that_all_files_have_and_no_working_point():
    jets = frozenset({"Jet_pt", "Jet_eta", "Jet_phi", "Jet_mass"})
    new = StarterFile("new.root", jets | {"Jet_btagPNetB", "Jet_btagDeepFlavB"}, lambda *_: np.linspace(0, 1))
    old = StarterFile("old.root", jets | {"Jet_btagDeepB", "Jet_btagDeepFlavB"}, lambda *_: np.linspace(0, 1))
    assert yaml.safe_load(ANALYSIS.starter.settings([new]))["btag"] == {"branch": "btagPNetB", "threshold": None}
    assert yaml.safe_load(ANALYSIS.starter.settings([new, old]))["btag"]["branch"] == "btagDeepFlavB"


def test_a_few_heavy_simulated_events_do_not_merge_the_bins(samples, trained):
    heavy = hh4b.multijet(60, seed=16) | {"genWeight": np.ones(60, np.float32)}
    simulated = samples.dataset("heavy", heavy, kind="simulation", cross_section_pb=0.13 * 60_000 / 50_000)
    datasets = {"multijet": samples.data, "x500": samples.signal, "heavy": simulated | {"sum_of_weights": "events"}}
    job = samples.job(datasets=datasets, models=str(trained.run.folder / "models"))
    fitted = samples.fit(job, "heavy")
    assert len(fitted.results["templates"]["SR"]["edges"]) > 0.6 * len(trained.results["templates"]["SR"]["edges"])
    by_hand = samples.refit(job | {"binning": {"edges": [250, 400, 440, 480, 520, 560, 700, 2050]}}, fitted.run)
    automatic, chosen = (each.results["limits"]["x500"]["limit"]["expected"] for each in (fitted, by_hand))
    assert automatic < 1.15 * chosen
    assert fitted.checks["Extreme weights"].passed is False


def test_a_bump_in_the_validation_region_fails_its_checks_and_taints_the_significance(samples, trained):
    bump = hh4b.signal(8000, mass=500, seed=17)
    datasets = {
        "multijet": samples.data,
        "bump": samples.dataset("bump", {name: bump[name] for name in samples.multijet if name in bump}),
    }
    datasets |= {
        "x500": samples.signal,
        "x700": samples.signal | {"mass": 700, "mass_branch": None, "cross_section_pb": 30},
    }
    fitted = samples.fit(
        samples.job(datasets=datasets, models=str(trained.run.folder / "models"), unblind=True), "bump"
    )
    assert fitted.checks["Spurious signal"].passed is False
    assert fitted.checks["Closure in the fitted bins"].passed is False
    assert any("sigma over all signal points" in line and "Spurious signal" in line for line in fitted.answer)
    first, second = fitted.results["limits"].values()
    assert first["strength_of_one"] == second["strength_of_one"]
    assert second["fit"]["pulls"] and second["impacts"]
