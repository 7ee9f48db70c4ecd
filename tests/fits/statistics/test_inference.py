import json
from dataclasses import replace

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from demitasse.core.errors import FitError
from demitasse.fits.export import workspace
from demitasse.fits.inference import (
    InferenceSettings,
    fit_background,
    fit_signal,
    global_significance,
    infer,
    local_significance,
    minimise,
    nuisance_impacts,
    toy_limit,
    upper_limit,
)
from demitasse.fits.inference.likelihood import Likelihood
from demitasse.fits.model import BinnedModel, Channel, Sample

pytestmark = pytest.mark.filterwarnings("error", "ignore:jsonschema.RefResolver")


def in_pyhf(model):
    pyhf.set_backend("numpy", pyhf.optimize.scipy_optimizer(tolerance=1e-10))
    spec = pyhf.Workspace(workspace(model))
    pdf = spec.model()
    return spec.data(pdf), pdf


def test_the_gradient_is_the_derivative_of_the_likelihood(search_model):
    likelihood, rng = Likelihood(search_model(events=15, observed_strength=0.0)), np.random.default_rng(1)
    assert (likelihood.data.counts == 0).any()
    data = likelihood.draw(likelihood.data, 1, rng).repeated(likelihood.size)
    point = np.r_[0.3, 1.2, 0.8, np.linspace(-1.7, 1.4, likelihood.size - 3)]
    step = 1e-6 * np.eye(likelihood.size)
    differences = (likelihood.evaluate(point + step, data).nll - likelihood.evaluate(point - step, data).nll) / 2e-6
    assert likelihood.evaluate(point[None], data[:1]).gradient[0] == pytest.approx(differences, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(("observed_strength", "seed"), [(None, 0), (-0.6, 1), (2.0, 2)])
def test_pyhf_finds_a_cls_of_five_percent_at_our_limits(search_model, observed_strength, seed):
    model = search_model(years=("2018",), bins=5, observed_strength=observed_strength, seed=seed)
    limit, (data, pdf) = upper_limit(model), in_pyhf(model)
    for band in (0, 2, 4) if model.asimov else (2,):
        _, expected = pyhf.infer.hypotest(limit.expected[band], data, pdf, return_expected_set=True)
        assert expected[band] == pytest.approx(0.05, rel=0.01)
    if model.asimov:
        assert limit.observed is None
    else:
        assert pyhf.infer.hypotest(limit.observed, data, pdf) == pytest.approx(0.05, rel=0.01)
        p = pyhf.infer.hypotest(0.0, data, pdf, test_stat="q0")
        assert local_significance(model) == pytest.approx(stats.norm.isf(p), abs=0.01)


def test_a_large_counting_experiment_has_the_gaussian_limits(counting_model):
    model = counting_model(1e6, variances=[1e6], norms={"rate": 1.001})
    sigma = np.sqrt(3e6)
    assert upper_limit(model).expected == pytest.approx(sigma * np.array([1.052, 1.412, 1.960, 2.727, 3.656]), rel=3e-3)
    assert upper_limit(model, confidence_level=0.9).median == pytest.approx(1.645 * sigma, rel=3e-3)
    assert upper_limit(model.without_systematics()).median == pytest.approx(1960, rel=3e-3)
    # Each source adds 1000 events to the error, and holding one at a sigma moves the signal by as much.
    assert [impact.size for impact in nuisance_impacts(model, injected=100.0)] == pytest.approx([1000, 1000], rel=5e-3)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(exponent=st.floats(-12, 12))
def test_results_do_not_depend_on_the_signals_normalisation(search_model, exponent):
    model, factor = search_model(observed_strength=1.0), 10.0**exponent
    reference, scaled = infer(model), infer(model.with_signal_scaled(factor))
    assert not scaled.failures
    assert scaled.limit.scaled(factor).expected == pytest.approx(reference.limit.expected, rel=1e-3)
    assert scaled.limit.observed * factor == pytest.approx(reference.limit.observed, rel=1e-3)
    assert scaled.strength.value * factor == pytest.approx(reference.strength.value, rel=1e-3)
    assert scaled.impacts[0].up * factor == pytest.approx(reference.impacts[0].up, rel=1e-2)
    assert scaled.significance == pytest.approx(reference.significance, abs=1e-3)


def test_ignoring_the_leak_would_make_the_limit_too_strong():
    def limit(leak):
        samples = [Sample("s", [10.0], signal=True), Sample("b", [1e4])]
        samples.append(Sample("leak", [leak], signal=True, subtracted=True))
        return upper_limit(BinnedModel((Channel("c", [0, 1], samples),))).median

    assert limit(3.0) == pytest.approx(limit(0.0) / 0.7, rel=1e-3)


@pytest.mark.parametrize(("background", "observed"), [(0.01, 0), (1.5, 0), (3.0, 5)])
def test_toys_give_the_exact_poisson_limit(counting_model, background, observed):
    def exact(n):
        cdf = stats.poisson(background).cdf(n)
        return optimize.brentq(lambda s: stats.poisson.cdf(n, s + background) / cdf - 0.05, 0, 50)

    limit = toy_limit(counting_model(background, observed=observed), toys=4000)
    assert limit.observed == pytest.approx(exact(observed), rel=0.04)
    assert limit.median == pytest.approx(exact(stats.poisson.median(background)), rel=0.04)


def test_toys_agree_with_the_asymptotic_limit_when_events_are_many(search_model):
    model = search_model(years=("2018",), events=3000, observed_strength=1.0)
    # The formulae take the error to be the same at any strength, which uncertainties on the signal would spoil.
    (channel,), (bare,) = model.channels, model.without_systematics().channels
    model = BinnedModel((replace(channel, samples=(*bare.samples[:2], channel.samples[2])),))
    toys, asymptotic = toy_limit(model, toys=3000), upper_limit(model)
    assert (*toys.expected, toys.observed) == pytest.approx((*asymptotic.expected, asymptotic.observed), rel=0.05)


def test_few_events_under_the_signal_are_flagged_and_get_toys():
    def model(signal):
        samples = (Sample("s", signal, signal=True), Sample("b", [500.0, 40.0, 0.5]))
        return BinnedModel((Channel("c", [0, 1, 2, 3], samples),))

    auto = InferenceSettings(toys=500)
    tail, bulk = infer(model([0, 1, 3]), settings=auto), infer(model([5, 5, 0]), settings=auto)
    assert (tail.few_events, tail.background_events, tail.limit.method) == (True, 0.5, "toys")
    assert (bulk.few_events, bulk.limit.method) == (False, "asymptotic")
    assert infer(model([0, 1, 3]), settings=InferenceSettings(method="asymptotic")).limit.method == "asymptotic"


def test_a_fit_that_fails_says_so_and_gives_no_number(counting_model, search_model, monkeypatch):
    one_simulated_event = (Sample("s", [2.0], [4.0], signal=True), Sample("b", [10.0]))
    absorbed = infer(BinnedModel((Channel("c", [0, 1], one_simulated_event),)))
    assert absorbed.limit is None and "cannot bound the signal strength" in absorbed.failures[0]
    assert json.loads(json.dumps(absorbed.summary(), allow_nan=False))["limit"] is None
    assert "No signal event" in infer(counting_model(10.0, signal=0.0)).failures[0]

    with pytest.raises(FitError, match="needs 'k' above 100"):
        fit_background(counting_model(0.01, observed=30, free_norm="k"))

    monkeypatch.setattr(minimise, "_MAX_STEPS", 1)
    with pytest.raises(FitError, match="did not converge"):
        upper_limit(search_model(observed_strength=1.0))


@pytest.mark.parametrize("events", [0.05, 3.0, 30.0, 1e7])
def test_fits_converge_from_empty_to_huge_samples(search_model, events):
    for seed in range(3):
        result = infer(
            search_model(events=events, observed_strength=0.0, seed=seed),
            settings=InferenceSettings(method="asymptotic"),
            impacts=False,
        )
        assert not result.failures
        assert result.limit_without_systematics.median > 0 and list(result.limit.expected) == sorted(
            result.limit.expected
        )


def test_the_strengths_interval_is_the_poisson_one(counting_model):
    def crossing(low, high):
        return optimize.brentq(lambda mean: mean - 4 + 4 * np.log(4 / mean) - 0.5, low, high)

    fit = fit_signal(counting_model(6.0, observed=4))
    assert (fit.value, fit.up, fit.down) == pytest.approx((-2, crossing(4, 20) - 4, 4 - crossing(0.1, 4)), abs=3e-3)


def test_pulls_and_yields_are_those_of_the_gaussian_limit():
    """With many events the fit is a weighted mean, which linear algebra gives."""
    nominal, shift, variances = np.full(3, 1e6), np.array([1500.0, 0.0, -1500.0]), np.array([1e6, 2e5, 3e6])
    residual = np.array([2500.0, -500.0, -1000.0])
    sample = Sample("b", nominal, variances, {"tilt": (nominal + shift, nominal - shift)})
    fit = fit_background(BinnedModel((Channel("c", [0, 1, 2, 3], (sample,), nominal + residual),)))

    prior = np.outer(shift, shift) + np.diag(variances)
    inverse = np.linalg.inv(prior + np.diag(nominal))
    (channel,), pull = fit.channels, fit.pulls["tilt"]
    assert (pull.value, pull.error**2) == pytest.approx((shift @ inverse @ residual, 1 - shift @ inverse @ shift), 0.01)
    assert channel.prefit_error**2 == pytest.approx(np.diag(prior), rel=0.01)
    assert channel.postfit - nominal == pytest.approx(prior @ inverse @ residual, rel=0.01)
    assert channel.postfit_error**2 == pytest.approx(np.diag(prior - prior @ inverse @ prior), rel=0.01)
    assert fit.goodness_of_fit == pytest.approx(stats.chi2.sf(residual @ inverse @ residual, 3), abs=0.1)


def test_goodness_of_fit_rejects_a_signal_and_is_not_given_while_blind(search_model):
    assert fit_background(search_model(observed_strength=5.0)).goodness_of_fit < 0.001
    blind = fit_background(search_model())
    assert blind.goodness_of_fit is None and blind.channels[0].observed is None
    assert "jes" not in blind.pulls


def test_impacts_are_the_shifts_that_pyhf_finds(search_model):
    model = search_model(years=("2018",), bins=5, observed_strength=2.0)
    data, pdf = in_pyhf(model)
    best = pyhf.infer.mle.fit(data, pdf)
    impact = next(impact for impact in nuisance_impacts(model) if impact.name == "bend")
    place, start, fixed = pdf.config.par_slice("bend").start, best.tolist(), pdf.config.suggested_fixed()
    assert impact.pull.value == pytest.approx(best[place], abs=0.01)
    start[place], fixed[place] = impact.pull.value + impact.pull.error, True
    shifted = pyhf.infer.mle.fit(data, pdf, start, fixed_params=fixed)
    assert impact.up == pytest.approx((shifted - best)[pdf.config.poi_index], rel=0.02)


def test_an_injected_signal_is_recovered_without_bias(search_model):
    model = search_model(years=("2018",))
    (channel,) = model.channels
    injected = BinnedModel((replace(channel, observed=channel.background + 2 * channel.signal),))
    assert fit_signal(injected).value == pytest.approx(2, abs=2e-3)


def test_a_signal_of_few_simulated_events_keeps_the_limits_that_exist():
    """Nine events can vanish at 3 sigma. Excluding a signal after a +2 sigma fluctuation takes 3.7."""
    samples = (Sample("s", [9.0], [9.0], signal=True), Sample("b", [1e4]))
    result = infer(BinnedModel((Channel("c", [0, 1], samples),)))
    assert 9 * result.limit.median == pytest.approx(196 / np.sqrt(1 - 1.96**2 / 9), rel=0.01)
    assert np.isfinite(result.limit.expected).tolist() == [True] * 4 + [False]
    assert json.loads(json.dumps(result.summary(), allow_nan=False))["limit"]["expected_bands"][4] is None


def test_toys_whose_best_fit_runs_away_still_give_a_limit():
    """A variation of 30 % empties its bin at 3.3 sigma, where any normalisation fits; 16 events vanish at 4 sigma."""
    background = Sample("b", [11.0, 4.0], [2.0, 1.5], {"shape": ([14.3, 0.7], [7.7, 7.3])}, free_norm="k")
    model = BinnedModel(
        (Channel("c", [0, 1, 2], (Sample("s", [0, 12.0], [0, 9.0], signal=True), background), [13, 7]),)
    )
    assert toy_limit(model, toys=1000).observed == pytest.approx(upper_limit(model).observed, rel=0.25)


def test_a_limit_is_the_last_crossing():
    """With a leak that the free factor scales, a signal of any size cancels once that factor is 4."""

    def limit(free_norm):
        samples = (
            Sample("s", [0.0, 4.0], signal=True),
            Sample("b", [2.5, 2.5], free_norm="k"),
            Sample("leak", [0.0, 1.0], signal=True, subtracted=True, free_norm=free_norm),
        )
        return upper_limit(BinnedModel((Channel("c", [0, 1, 2], samples),)))

    assert np.isfinite(limit(None).expected).all()
    assert limit("k").expected[4] == np.inf


@pytest.mark.parametrize(("background", "observed"), [(0.5, 3), (2.0, 14)])
def test_few_events_get_the_poisson_significance(counting_model, background, observed):
    found = infer(counting_model(background, observed=observed), impacts=False)
    assert found.significance == pytest.approx(stats.norm.isf(stats.poisson.sf(observed - 1, background)), abs=0.04)


def test_the_global_significance_is_that_of_toys_in_which_every_mass_is_fitted():
    x, background = np.arange(20), np.full(20, 1e4)
    peaks = np.array([np.exp(-0.5 * ((x - mass) / 2) ** 2) for mass in range(3, 17)])
    samples = [(Sample("s", peak, signal=True), Sample("b", background, free_norm="k")) for peak in peaks]
    models = [BinnedModel((Channel("c", np.arange(21), each, background),)) for each in samples]
    shapes = peaks - peaks.mean(axis=1, keepdims=True)
    toys = np.random.default_rng(0).poisson(background, (200_000, 20)) - background
    largest = (toys @ shapes.T / np.sqrt(1e4 * (shapes**2).sum(axis=1))).max(axis=1)
    assert global_significance(models, 3.0) == pytest.approx(stats.norm.isf(np.mean(largest > 3)), abs=0.03)
    assert global_significance(models[:1] * 5, 9.0) == pytest.approx(9, abs=0.02)


def test_a_measurement_needs_no_background_and_gets_no_limit():
    signal = Sample("s", [400.0, 500.0], norms={"luminosity": 1.04}, signal=True)
    found = infer(BinnedModel((Channel("c", [0, 1, 2], (signal,), [480, 600], expects_signal=True),)))
    assert found.limit is None and not found.failures
    assert (found.strength.value, found.strength.error) == pytest.approx(
        (1.2, 1.2 * np.hypot(0.039, 1080**-0.5)), rel=0.01
    )
    assert found.fit.channels[0].postfit_samples["s"] == pytest.approx([480, 600], rel=1e-3)
