import numpy as np
import pytest

from demitasse.core.histograms import Counts
from demitasse.fits.smoothing import migration_noise, sampling_noise, smoothed

EDGES = np.linspace(-4, 4, 17)


def shifted_peak(events, seed, shift=0.15):
    """A Gaussian's histogram, and those of the same events moved up and down by amounts that differ between them."""
    rng = np.random.default_rng(seed)
    x, moves = rng.normal(size=events), shift * rng.uniform(0, 2, events)
    return np.array([np.histogram(x + sign * moves, EDGES)[0] for sign in (0, 1, -1)]) / events


def smooth(nominal, up, down, events):
    return smoothed(nominal, up, down, migration_noise(Counts(nominal, nominal / events), up, down))


def test_one_event_that_becomes_three_is_no_nuisance():
    nominal, up = np.array([0.0, 0.4, 0.0]), np.array([0.4, 0.4, 0.4])
    pair, runs = smoothed(nominal, up, nominal, migration_noise(Counts(nominal, 0.4 * nominal), up, nominal))
    assert runs == 0 and np.array_equal(pair, (nominal, nominal))


@pytest.mark.parametrize(("events", "most"), [(40, 0.7), (400, 0.9), (400_000, 2.5)])
def test_smoothing_brings_small_samples_nearer_the_truth_and_leaves_large_ones(events, most):
    truth = shifted_peak(4_000_000, 1000)
    errors = []
    for seed in range(20):
        nominal, up, down = shifted_peak(events, seed)
        pairs = np.array([(up, down), smooth(nominal, up, down, events)[0]])
        errors.append(((pairs - nominal - (truth[1:] - truth[0])) ** 2).sum(axis=(1, 2)))
    raw, smoothed_error = np.mean(errors, axis=0)
    assert smoothed_error < most * raw
    if events > 10_000:
        assert smoothed_error < 0.01 * ((truth[1:] - truth[0]) ** 2).sum()


def test_another_sample_keeps_its_real_rate_and_loses_its_noise():
    rng, runs = np.random.default_rng(0), []
    for nominal, other in rng.poisson([[[400]], [[480]]], (2, 50, 6)).astype(float).transpose(1, 0, 2):
        (up, down), count = smoothed(
            nominal, other, 2 * nominal - other, sampling_noise(Counts(nominal, nominal), other)
        )
        assert (up.sum(), down.sum()) == pytest.approx((other.sum(), 2 * nominal.sum() - other.sum()))
        runs.append(count)
    assert np.median(runs) == 1
