from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2, kstest

from demitasse.core.errors import FitError
from demitasse.core.histograms import Counts
from demitasse.fits.binning import Binning, add_bins, choose_bins, merged
from demitasse.fits.closure import closure, compare, residuals, smoothed_residuals
from demitasse.fits.prediction import Envelope, Prediction, Retrained
from demitasse.fits.templates import build_templates, dominance

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
seeds = st.integers(0, 2**32 - 1)


def prediction_of(members, variance=None, observed=None, **more):
    nominal = members.mean(axis=0)
    variance = 0.2 * nominal if variance is None else variance
    return Prediction(
        members, variance, Counts(5 * nominal, 5 * nominal), Counts(0 * nominal, 0 * nominal), observed, **more
    )


def random_members(seed, members, bins):
    rng = np.random.default_rng(seed)
    return rng.uniform(1, 500, bins) * np.exp(rng.normal(0, 0.03, (members, bins)).cumsum(axis=1) / 2)


def covariance_of(template):
    shifts = np.array(list(template.shifts.values())).reshape(-1, len(template.nominal))
    return shifts.T @ shifts + np.diag(template.variance - template.prediction.stat_variance)


@seeded
@given(seeds, st.integers(2, 60), st.integers(1, 25), st.integers(0, 12))
def test_each_bin_keeps_its_bootstrap_variance_however_many_eigenvectors_are_kept(seed, count, bins, kept):
    members = random_members(seed, count, bins)
    (template,) = build_templates([prediction_of(members)], [np.arange(bins + 1)], eigenvectors=kept)
    assert len(template.shifts) <= kept
    np.testing.assert_allclose(template.nominal, members.mean(axis=0))
    np.testing.assert_allclose(np.diag(covariance_of(template)), members.var(axis=0, ddof=1), rtol=1e-6)


@seeded
@given(seeds, st.integers(2, 12), st.integers(1, 12))
def test_the_eigenvectors_carry_the_covariance_within_and_between_channels(seed, first, second):
    members = random_members(seed, 50, first + second)
    parts = [prediction_of(members[:, :first]), prediction_of(members[:, first:])]
    one, other = build_templates(parts, [np.arange(first + 1), np.arange(second + 1)], eigenvectors=100)
    shifts = np.array([np.r_[one.shifts[name], other.shifts[name]] for name in one.shifts])
    poisson = np.sqrt(np.outer(*[members.mean(axis=0)] * 2))
    truth = np.cov(members.T) / poisson
    assert np.abs(shifts.T @ shifts / poisson - truth).max() <= 0.01 * np.trace(truth)


@seeded
@given(seeds, st.sets(st.integers(1, 19), max_size=8))
def test_merging_bins_keeps_the_yield_and_its_uncertainty(seed, inner):
    fine = prediction_of(random_members(seed, 30, 20), normalisation_error=0.05)
    coarse = fine.summed(partial(add_bins, cuts=np.array([0, *sorted(inner), 20])))
    assert coarse.nominal.sum() == pytest.approx(fine.nominal.sum())
    assert coarse.stat_variance.sum() == pytest.approx(fine.stat_variance.sum())
    totals = fine.members.sum(axis=1)
    expected = totals.var(ddof=1) + (0.05 * totals.mean()) ** 2
    assert (coarse.deviations.T @ coarse.deviations).sum() == pytest.approx(expected)


@seeded
@given(seeds, st.booleans())
def test_variations_are_symmetric_and_leave_a_floating_yield_alone(seed, floating):
    members = random_members(seed, 20, 8)
    other = Retrained(members, members * np.linspace(1.0, 1.2, 8))
    (template,) = build_templates(
        [prediction_of(members, retrained={"shape": other})], [np.arange(9)], floating=floating, suffix="_2018"
    )
    for up, down in template.shapes.values():
        np.testing.assert_allclose(up + down, 2 * template.nominal)
    changes = [abs(shift.sum()) / template.nominal.sum() for shift in template.shifts.values()]
    assert (max(changes) < 1e-9) == floating
    assert "shape_2018" in template.shifts


def test_the_envelope_is_the_papers_and_never_shares_a_fit_with_the_covariance():
    envelope = Envelope(Counts(np.array([60.0, 40]), np.array([6.0, 4])), np.array([66.0, 54]), normalisation=0.1)
    prediction = prediction_of(random_members(0, 20, 2), envelope=envelope)
    (template,) = build_templates([prediction], [np.arange(3)], scheme="envelope")
    assert list(template.shifts) == ["bootstrap_envelope"]
    np.testing.assert_allclose(template.shapes["bootstrap_envelope"][0], [55 * 1.1, 45 * 1.1])
    np.testing.assert_allclose([template.nominal, template.variance], [[60, 40], [6, 4]])
    assert "bootstrap_envelope" not in build_templates([prediction], [np.arange(3)])[0].shifts


def test_a_member_that_dominates_is_flagged_and_ordinary_ones_are_not():
    assert not any(dominance(random_members(seed, count, 10)).dominates for seed in range(30) for count in (20, 100))
    members = random_members(0, 100, 10)
    members[17, -3:] *= 3
    found = dominance(members)
    assert found.dominates
    assert found.member == 17


@seeded
@given(st.lists(st.floats(-2, 30), min_size=1, max_size=40), st.floats(0, 20), st.floats(0, 20))
def test_merged_bins_cover_the_range_and_hold_enough(values, least, effective):
    values = np.array(values)
    cuts = merged(np.arange(len(values) + 1), values, np.abs(values), min_yield=least, min_effective=effective)
    assert (cuts[0], cuts[-1]) == (0, len(values))
    assert (np.diff(cuts) > 0).all()
    if len(cuts) > 2:
        totals = add_bins(values, cuts)
        assert (totals > -1e-9).all()
        assert (totals >= least - 1e-9).all()
        assert (totals**2 >= effective * add_bins(np.abs(values), cuts) - 1e-6).all()


def test_requested_bins_are_kept_unless_empty_and_must_be_fine_edges():
    fine, values = np.arange(0.0, 70, 10), np.array([5, 0.1, 0, -1, 3, 3])
    prediction = Prediction(values[None], np.ones(6), Counts(values, values), Counts(0 * values, 0 * values), None)
    cuts, notes = choose_bins(fine, prediction, Binning(edges=(0, 10, 20, 40, 50)))
    assert fine[cuts].tolist() == [0, 40, 50]
    assert (add_bins(values, cuts) > 0).all()
    assert "from 20 to 40" in notes[0]
    with pytest.raises(FitError, match=r"24 is not an edge.*nearest is 20"):
        choose_bins(fine, prediction, Binning(edges=(0, 24)))


def test_a_floating_normalisation_gets_two_bins_where_the_rules_leave_one():
    fine, source = np.arange(0.0, 70, 10), np.array([4.0, 4, 3, 2, 2, 1])
    prediction = Prediction(source[None], source, Counts(source, source), Counts(0 * source, 0 * source), None)
    assert choose_bins(fine, prediction, Binning())[0].tolist() == [0, 6]
    cuts, notes = choose_bins(fine, prediction, Binning(), floating=True)
    assert cuts.tolist() == [0, 2, 6]
    assert "from 20 to 60 rests on only 8.0" in notes[1]


FINE = np.linspace(0, 1, 31)
CENTRES = FINE[:-1] + 1 / 60
TRUTH = 300 * np.exp(-3 * CENTRES)


def experiment(rng, distortion=0.0):
    """The ensemble is off by one draw from the spread of its members, and the source sample fluctuates."""
    modes = np.array([0.04 * np.ones(30), 0.08 * (CENTRES - 0.3)])
    source = rng.poisson(5 * TRUTH) / 5
    members = source * (1 + (rng.normal(size=2) + rng.normal(size=(100, 2))) @ modes)
    return prediction_of(members, source / 5, rng.poisson(TRUTH * (1 + distortion)).astype(float))


@pytest.mark.parametrize("floating", [False, True])
def test_closure_p_values_are_uniform_when_the_prediction_is_right(floating):
    rng = np.random.default_rng(0)
    found = [closure(experiment(rng), FINE, constant=(0.2, 0), floating=floating).after.p_value for _ in range(300)]
    assert kstest(found, "uniform").pvalue > 0.01


def test_a_right_prediction_from_few_events_with_uneven_weights_is_not_rejected_too_often():
    rng, found = np.random.default_rng(3), []
    for _ in range(600):
        x = rng.beta(2, 3, rng.poisson(900))
        weight = 0.23 * rng.lognormal(-0.6, 1.1, len(x))
        source, nominal, variance = (np.histogram(x, FINE, weights=weight**power)[0] for power in range(3))
        observed = np.histogram(rng.beta(2, 3, rng.poisson(0.23 * 900)), FINE)[0].astype(float)
        prediction = Prediction(
            nominal[None], variance, Counts(source, source), Counts(0 * source, 0 * source), observed
        )
        found.append(closure(prediction, FINE, constant=(0.23, 0)).after.p_value)
    assert np.mean(np.array(found) < 0.01) < 0.03


def test_closure_needs_events_and_sees_a_wrong_yield_unless_that_floats():
    wrong = experiment(np.random.default_rng(1), distortion=0.4)
    assert compare(wrong).p_value < 1e-6
    assert compare(wrong, floating=True).p_value > 1e-3
    assert compare(prediction_of(np.full((3, 1), 2.0), observed=np.array([9.0]))).p_value is None
    assert np.average(residuals(wrong), weights=TRUTH) == pytest.approx(0.4, abs=0.15)


def test_a_tilt_is_found_more_surely_than_by_the_whole_chi_square():
    rng = np.random.default_rng(4)
    found = [compare(experiment(rng, 0.5 * CENTRES), floating=True) for _ in range(50)]
    assert np.mean([each.slope for each in found]) > 2
    assert np.median([each.p_value / chi2.sf(each.chi2, each.ndof) for each in found]) < 0.3


def test_smoothing_drops_noise_and_keeps_a_trend():
    rng = np.random.default_rng(2)
    assert np.mean([smoothed_residuals(experiment(rng), FINE).any() for _ in range(200)]) < 0.15
    trends = np.mean([smoothed_residuals(experiment(rng, 0.8 * CENTRES), FINE) for _ in range(50)], axis=0)
    truth = (1 + 0.8 * CENTRES) / np.average(1 + 0.8 * CENTRES, weights=TRUTH) - 1
    np.testing.assert_allclose(trends[2:24], truth[2:24], atol=0.03)
