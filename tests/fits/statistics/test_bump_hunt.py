import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from pyBumpHunter import BumpHunter1D
from scipy import stats

from demitasse.core.errors import FitError
from demitasse.fits.inference import BumpHuntSettings, hunt_bumps
from demitasse.fits.inference.bump_scan import excess_significance
from demitasse.fits.model import Sample

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "bump_hunt.py"))
FALLING = 300 * np.exp(-np.arange(20) / 3.5)


def hunt(background, observed, windows=((0, 1),), *, variances=None, **settings):
    background, observed = np.atleast_2d(background, observed)
    return hunt_bumps(
        Sample("b", background, variances),
        observed,
        x_edges=np.arange(len(background) + 1),
        y_edges=np.arange(background.shape[1] + 1),
        windows=windows,
        settings=BumpHuntSettings(**{"toys": 1000, **settings}),
    )


def test_the_local_scan_agrees_with_pybumphunter():
    background = 30 * FALLING
    observed = np.random.default_rng(0).poisson(background + 70 * np.exp(-0.5 * (np.arange(20) - 11.5) ** 2))
    scan = hunt(background, observed, min_width=2, max_width=6).best
    theirs = BumpHunter1D(width_min=2, width_max=6, bins=np.arange(21.0), rang=[0, 20], nworker=1, npe=1)
    theirs.bump_scan(observed, background, is_hist=True, do_pseudo=False)
    assert scan.local_significance == pytest.approx(stats.norm.isf(theirs.min_Pval_ar[0]), abs=0.2)
    assert scan.bump == (theirs.min_loc_ar[0], theirs.min_loc_ar[0] + theirs.min_width_ar[0])


@pytest.mark.parametrize(("observed", "pooled", "weight"), [(3, 3, 0.3), (8, 10, 0.5), (12, 400, 0.01), (56, 90, 0.4)])
def test_a_local_significance_follows_the_binomial_tail(observed, pooled, weight):
    ours = excess_significance(*np.array([[observed - 0.5], [pooled], [np.log(weight)], [0]]))
    exact = stats.norm.isf(stats.binom.sf(observed - 1, pooled, weight / (1 + weight)))
    assert ours[0] == pytest.approx(exact, abs=0.15)


def test_the_extrapolated_global_significance_is_that_of_more_toys():
    for from_toys, extrapolated in BENCHMARK["tail"](
        BENCHMARK["simulate"](np.random.default_rng(3), 6, 12, 2000), 2000, 200_000
    ):
        # It may err low, and the ten largest toys fix their own significance to 0.08.
        assert from_toys - 0.35 < extrapolated < from_toys + 0.15


def test_a_signal_that_leaks_into_the_template_grows_more_significant_and_the_cut_alone_is_no_excess():
    source = np.tile(np.round(FALLING / 3), (4, 1))

    def significance(tagged, untagged):
        signal = np.zeros_like(source)
        signal[2, 14] = 1
        template, observed = source + untagged * signal, np.round(source / 2) + tagged * signal
        sample = Sample(
            "b",
            template / 2,
            template / 4,
            {"far": (template / 2 * (1 + 0.4 * signal), template / 2 * (1 - 0.4 * signal))},
        )
        edges = {"x_edges": range(5), "y_edges": range(10, 31), "windows": [(k, k + 1) for k in range(4)]}
        cut = template + observed, 8 * source + np.round((tagged + untagged) / 2) * signal
        return hunt_bumps(
            sample, observed, **edges, cut=cut, settings=BumpHuntSettings(toys=500), fit=False
        ).global_significance

    assert 3 < significance(30, 15) < significance(60, 30) < significance(300, 150)
    assert significance(30, 60) < 2


def test_global_p_values_are_uniform_and_would_not_be_without_the_uncertainties():
    def uniformity(datasets, honest):
        return stats.kstest(BENCHMARK["global_p_values"](datasets, 199, 6, 15, 10_000, honest=honest), "uniform").pvalue

    assert uniformity(200, honest=True) > 0.01
    assert uniformity(80, honest=False) < 1e-4


def test_windows_that_share_their_events_are_no_extra_trials():
    background = np.tile(FALLING, (2, 1))
    observed = np.round(background)
    observed[0, 8] += 17
    alone, twice, disjoint = (
        hunt(background, observed, windows, toys=4000).global_p
        for windows in ([(0, 1)], [(0, 1), (0, 1)], [(0, 1), (1, 2)])
    )
    assert twice == alone
    assert disjoint == pytest.approx(1 - (1 - alone) ** 2, rel=0.2)


def test_a_signal_is_found_in_its_window_beyond_every_toy():
    inputs = BENCHMARK["simulate"](np.random.default_rng(2), 8, 20, 1000)
    inputs["observed"][3:6, 12:14] += 5
    result = hunt_bumps(**inputs, settings=BumpHuntSettings(toys=1000))
    assert result.best.window == (80, 110)
    assert result.best.bump[0] <= 3100 and result.best.bump[1] >= 3400
    assert 4 < result.global_significance < result.best.local_significance
    assert "extrapolated from 1,000 toys" in result.sentence()
    assert result.best.fit.goodness_of_fit < 0.01


@pytest.mark.parametrize("events", [2, 5000])
def test_data_without_background_are_never_infinitely_significant(events):
    background = np.array([[-0.2, 50, 0, 20, 5, 0.4, 0, 0]])
    result = hunt(background, [1, 50, 1, 20, 5, 0, 0, events], variances=np.abs(background) / 10)
    assert result.best.edges.tolist() == [0, 3, 4, 8]
    assert result.best.observed.sum() == 77 + events
    assert np.isfinite(result.global_significance)
    json.dumps(result.summary(), allow_nan=False)


def test_a_window_without_background_is_scanned_and_one_without_data_finds_nothing():
    first, second = hunt(
        [[0, 0, 0], [3, 2, 1]], [[0, 4, 0], [0, 0, 0]], [(0, 1), (1, 2)], variances=[[0] * 3, [1] * 3]
    ).windows
    assert (first.bump, first.fit, second.bump) == ((1, 2), None, None)


@pytest.mark.parametrize(
    ("background", "observed", "window", "message"),
    [
        ([0, 0], [1, 0], (0, 1), "No background is predicted"),
        ([3, 2], [2.5, 1], (0, 1), "weighted or Asimov"),
        ([3, np.nan], [2, 1], (0, 1), "the background as finite numbers"),
        ([3, 2], [2, 1], (0, 0.7), "0.7 is not an edge"),
    ],
)
def test_bad_input_is_refused(background, observed, window, message):
    with pytest.raises(FitError, match=message):
        hunt(background, observed, [window])
