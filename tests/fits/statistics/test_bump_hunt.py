import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from pyBumpHunter import BumpHunter1D
from scipy import stats

from demitasse.core.errors import FitError
from demitasse.fits.inference import BumpHuntSettings, hunt_bumps
from demitasse.fits.inference.bump_scan import Scanner, relative_share_variance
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
    observed = np.random.default_rng(0).poisson(FALLING + 14 * np.exp(-0.5 * (np.arange(20) - 11.5) ** 2))
    scan = hunt(FALLING, observed, min_width=2, max_width=6).best
    theirs = BumpHunter1D(width_min=2, width_max=6, bins=np.arange(21.0), rang=[0, 20], nworker=1, npe=1)
    theirs.bump_scan(observed, FALLING * observed.sum() / FALLING.sum(), is_hist=True, do_pseudo=False)
    assert scan.local_p == pytest.approx(theirs.min_Pval_ar[0], rel=1e-9)
    assert scan.bump == (theirs.min_loc_ar[0], theirs.min_loc_ar[0] + theirs.min_width_ar[0])


def test_the_quick_scan_finds_what_trying_every_interval_finds():
    background = Sample("b", FALLING / 30, FALLING / 300)
    scanner = Scanner(background, BumpHuntSettings())
    counts = np.random.default_rng(1).poisson(background.yields, (300, 20)).astype(float)
    inside = np.array([(start <= np.arange(20)) & (np.arange(20) < stop) for start, stop in scanner.intervals]).T
    shape = 1 / relative_share_variance(background, inside.astype(float))
    observed, expected = counts @ inside, counts.sum(axis=1, keepdims=True) * scanner.shares
    p = np.where(observed > expected, stats.nbinom.sf(observed - 1, shape, shape / (shape + expected)), 1)
    assert scanner.scan(counts, toys=True)[0] == pytest.approx(stats.norm.isf(p.min(axis=1)), abs=1e-6)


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


def test_a_signal_is_found_in_its_window_and_beyond_every_toy_gets_a_bound():
    inputs = BENCHMARK["simulate"](np.random.default_rng(2), 8, 20, 1000)
    inputs["observed"][3:6, 12:14] += 5
    result = hunt_bumps(**inputs, settings=BumpHuntSettings(toys=1000))
    assert result.best.window == (80, 110)
    assert result.best.bump[0] <= 3100 and result.best.bump[1] >= 3400
    assert result.is_bound and result.global_p == pytest.approx(0.003, rel=0.01)
    assert "above 2.7 sigma globally" in result.sentence()
    assert result.best.fit.goodness_of_fit < 0.01
    assert all(scan.fit is not None for scan in result.windows)


@pytest.mark.parametrize("events", [2, 5000])
def test_data_without_background_are_merged_and_never_infinite(events):
    background = np.array([[-0.2, 50, 0, 20, 5, 0.4, 0, 0]])
    result = hunt(background, [1, 50, 1, 20, 5, 0, 0, events], variances=np.abs(background) / 10)
    assert result.best.edges.tolist() == [0, 3, 4, 8]
    assert result.best.observed.sum() == 77 + events
    assert np.isfinite(result.best.local_significance)
    json.dumps(result.summary(), allow_nan=False)


def test_a_window_without_background_is_named_and_one_without_data_finds_nothing():
    result = hunt([[0, 0, 0], [3, 2, 1]], [[0, 4, 0], [0, 0, 0]], [(0, 1), (1, 2)])
    assert [(skip.window, skip.events) for skip in result.skipped] == [((0, 1), 4)]
    assert (result.best.bump, result.global_p, result.global_significance) == (None, 1, 0)


@pytest.mark.parametrize(
    ("background", "observed", "window", "message"),
    [
        ([0, 0], [1, 0], (0, 1), "No window has the background"),
        ([3, 2], [2.5, 1], (0, 1), "weighted or Asimov"),
        ([3, np.nan], [2, 1], (0, 1), "the background as finite numbers"),
        ([3, 2], [2, 1], (0, 0.7), "0.7 is not an edge"),
    ],
)
def test_bad_input_is_refused(background, observed, window, message):
    with pytest.raises(FitError, match=message):
        hunt(background, observed, [window])
