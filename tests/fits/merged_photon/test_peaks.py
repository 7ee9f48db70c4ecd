import hist
import numpy as np
import pytest

from demitasse.fits.merged_photon.peaks import NoFit, Peak, fit_peak
from demitasse.fits.merged_photon.settings import PeakSettings
from demitasse.fits.merged_photon.spectrum import Spectrum, slices
from demitasse.fits.merged_photon.stability import equal_periods, stability, variation

MASS = hist.axis.Regular(260, -0.6, 2.0)
SETTINGS = PeakSettings()


def mesons(random, count, position=0.135, width=0.045, weight=None):
    masses = np.concatenate([random.normal(position, width, count), random.triangular(-0.6, -0.6, 1.5, 2 * count)])
    return Spectrum.of(hist.Hist(MASS, storage="weight").fill(masses, weight=weight))


def fitted(spectrum):
    return fit_peak(spectrum, within=(0, 0.34), search=(0.06, 0.24), min_entries=200, min_significance=3)


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_match_the_scatter_of_the_fits(weighted):
    random = np.random.default_rng(0)
    peaks = [
        fitted(mesons(random, 4000, weight=random.exponential(5, 12_000) if weighted else None)) for _ in range(50)
    ]
    peaks = [peak for peak in peaks if isinstance(peak, Peak)]
    assert len(peaks) >= 48
    pulls = np.array([((p.position - 0.135) / p.position_error, (p.width - 0.045) / p.width_error) for p in peaks])
    assert np.abs(pulls.mean(axis=0)).max() < 0.5
    assert pulls.std(axis=0) == pytest.approx([1, 1], abs=0.3)


def test_thin_and_peakless_spectra_give_no_number():
    random = np.random.default_rng(1)
    assert fitted(mesons(random, 50)).too_thin
    assert fitted(mesons(random, 0)).too_thin
    for _ in range(10):
        assert fitted(mesons(random, 5000, position=1.5)) == NoFit("no significant peak")


def test_a_drifting_peak_is_told_from_a_stable_one():
    random = np.random.default_rng(2)
    sliced = {
        "steady": {str(k): mesons(random, 40_000) for k in range(3)} | {"thin": mesons(random, 20)},
        "drifting": {str(k): mesons(random, 40_000, position=0.135 * k) for k in (0.9, 1.0, 1.1)},
    }
    found = stability(mesons(random, 40_000), sliced, window=SETTINGS.pi0, settings=SETTINGS)
    steady, drifting = found.trends["steady"], found.trends["drifting"]
    assert isinstance(found.inclusive, Peak)
    assert (steady.position.verdict, steady.width.verdict, steady.position.degrees_of_freedom) == (
        "stable",
        "stable",
        2,
    )
    assert steady.fits["thin"].too_thin
    assert (drifting.position.verdict, drifting.width.verdict) == ("varies", "stable")
    assert drifting.position.largest == pytest.approx(0.1, abs=0.015)


def test_large_errors_give_no_verdict():
    found = variation(np.array([0.9, 1.1]), np.array([0.1, 0.1]), tolerance=0.03)
    assert (found.mean, found.chi_square, found.largest) == pytest.approx((1, 2, 0.1))
    assert found.verdict == "errors too large to tell"


def test_periods_share_out_every_run():
    runs = np.repeat([1000, 1500, 2000, 2500, 3000, 9000], [100, 100, 50, 150, 100, 100])
    histogram = hist.Hist(MASS, hist.axis.Regular(100, 0, 10_000), storage="weight").fill(0.1, runs)
    assert [period.spectrum.total for period in equal_periods(histogram, 3)] == [200, 200, 200]
    assert [(part.low, part.spectrum.total) for part in slices(histogram, (1490, 3000, np.inf))] == [
        (1500, 300),
        (3000, 200),
    ]


@pytest.mark.parametrize("share", [1, 0.1, 0.002])
def test_the_defaults_find_the_mesons_in_cms_data_at_any_size(reference_data, share):
    low, _, counts = np.loadtxt(reference_data / "cms_photons/spectrum_2018.csv", delimiter=",", skiprows=1).T
    counts = counts if share == 1 else np.random.default_rng(0).poisson(share * counts)
    histogram = hist.Hist(MASS, storage="weight").fill(np.repeat(low + 0.005, counts.astype(int)))
    pi0, eta = (
        stability(Spectrum.of(histogram), {}, window=window, settings=SETTINGS).inclusive
        for window in (SETTINGS.pi0, SETTINGS.eta)
    )
    assert pi0.is_good
    assert pi0.position == pytest.approx(0.170, abs=max(0.003, 3 * pi0.position_error))
    if share >= 0.1:
        assert eta.is_good
        assert eta.position == pytest.approx(0.566, abs=0.015)


def test_a_shape_that_no_window_describes_is_not_good():
    random = np.random.default_rng(3)
    spectrum = mesons(random, 200_000, position=0.11, width=0.015) + mesons(random, 150_000, position=0.17, width=0.015)
    peak = stability(spectrum, {}, window=SETTINGS.pi0, settings=SETTINGS).inclusive
    assert isinstance(peak, NoFit) or not peak.is_good
