import correctionlib
import hist
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

from demitasse.core.errors import FitError
from demitasse.core.histograms import Counts
from demitasse.fits.merged_photon.calibration import ALL_YEARS, Calibration, correction_set, measure
from demitasse.fits.merged_photon.folding import fold_grid, migration
from demitasse.fits.merged_photon.likelihood import fit_scale_and_smear, unified_interval
from demitasse.fits.merged_photon.peaks import NoFit
from demitasse.fits.merged_photon.scan import chi_square_grid, scan
from demitasse.fits.merged_photon.settings import CalibrationSettings, ScanGrid, TemplateSettings
from demitasse.fits.merged_photon.spectrum import Spectrum
from demitasse.fits.merged_photon.templates import templates

RANGE = (0.0, 1.2)
FINE = hist.axis.Regular(2600, -0.6, 2.0)
COARSE = np.linspace(*RANGE, 49)


def electrons(random, count, scale=1.0, smear=0.0):
    part = random.choice(3, count, p=[0.5, 0.3, 0.2])
    masses = random.normal(np.take([0.1, -0.08, 0.35], part), np.take([0.07, 0.08, 0.25], part))
    return random.normal(scale * masses, smear)


def binned(masses, weight=None):
    return Spectrum.of(hist.Hist(FINE, storage="weight").fill(masses, weight=weight))


def test_folding_a_gaussian_gives_the_gaussian_that_algebra_does():
    shares = np.diff(ndtr((FINE.edges - 0.02) / 0.08), prepend=0, append=1)
    expected = np.diff(ndtr((COARSE - 1.1 * 0.02) / np.hypot(1.1 * 0.08, 0.03)))
    grid = fold_grid(
        Spectrum(FINE.edges, Counts.of_events(shares)), COARSE, scales=np.array([1.1]), smears=np.array([0, 0.03])
    )
    assert grid[0, 1] == pytest.approx(expected, abs=1e-5)
    assert migration(FINE.edges, COARSE, scale=1.1, smear=0.03) @ shares[1:-1] == pytest.approx(expected, abs=1e-5)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(scale=st.floats(0.5, 2), smear=st.floats(0, 0.3))
def test_folding_loses_nothing(scale, smear):
    shares = migration(np.linspace(-0.6, 2, 53), np.linspace(-5, 8, 30), scale=scale, smear=smear)
    assert shares.sum(axis=0) == pytest.approx(1)


def test_folded_scan_agrees_with_smearing_each_electron():
    random = np.random.default_rng(1)
    simulated, data = electrons(random, 200_000), binned(electrons(random, 200_000, 1.04, 0.02)).rebinned(COARSE)
    scales, smears = np.array([0.96, 1.04, 1.12]), np.array([0, 0.02, 0.04])
    folded = chi_square_grid(data, binned(simulated), scales=scales, smears=smears)
    for (i, j), value in np.ndenumerate(folded):
        counts = np.histogram(random.normal(scales[i] * simulated, smears[j]), COARSE)[0]
        shape = counts / counts.sum()
        plain = ((data.values / data.values.sum() - shape) ** 2 / np.maximum(shape, 1 / counts.sum())).sum()
        assert abs(plain - value) < 3 * 2 * np.sqrt(value / counts.sum()) + 48 / counts.sum()
    assert np.unravel_index(folded.argmin(), folded.shape) == (1, 1)


def test_scan_widens_its_grid_and_then_gives_up():
    random = np.random.default_rng(2)
    simulation, data = binned(electrons(random, 200_000)), binned(electrons(random, 200_000, 1.3, 0.06))
    found = scan(data, simulation, mass_range=RANGE, grid=ScanGrid())
    assert found.widened
    assert (found.scale, found.smear) == pytest.approx((1.3, 0.06), rel=0.08)
    with pytest.raises(FitError, match="edge of the widest grid"):
        scan(binned(electrons(random, 50_000, 3)), simulation, mass_range=RANGE, grid=ScanGrid(smear_step=0.01))


@pytest.mark.parametrize(("measured", "interval"), [(-1, (0, 0.27)), (0, (0, 1)), (1, (0.24, 2)), (3, (2, 4))])
def test_unified_interval_matches_the_published_table(measured, interval):
    assert unified_interval(measured) == pytest.approx(interval, abs=0.006)


@pytest.mark.parametrize("smear", [0, 0.01, 0.03])
def test_injected_scale_and_smear_are_recovered(smear):
    random = np.random.default_rng(3)
    data, simulation = binned(electrons(random, 1_000_000, 1.04, smear)), binned(electrons(random, 1_000_000))
    fit = fit_scale_and_smear(data, simulation, mass_range=RANGE)
    assert abs(fit.scale - 1.04) < 3 * fit.scale_error < 0.01
    assert abs(fit.squared_smear - smear**2) < 3 * fit.squared_smear_error < 0.015**2


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_count_both_samples_and_no_smearing_is_invented(weighted):
    random, fits = np.random.default_rng(4), []
    for _ in range(150):
        weight = random.choice([1.0, -1.0], 3000, p=[0.85, 0.15]) if weighted else None
        samples = binned(electrons(random, 8000, 1.04)), binned(electrons(random, 3000), weight)
        fits.append(fit_scale_and_smear(*samples, mass_range=RANGE))
    pulls = np.array([fit.squared_smear / fit.squared_smear_error for fit in fits])
    assert abs(pulls.mean()) < 0.3
    assert 0.8 < pulls.std() < 1.25
    assert 0.56 < np.mean([fit.scale_interval[0] < 1.04 < fit.scale_interval[1] for fit in fits]) < 0.8


def test_data_that_no_scale_and_smear_describe_get_a_bad_chi_square():
    random = np.random.default_rng(5)
    data = np.concatenate([electrons(random, 20_000), random.normal(0.5, 0.03, 1500)])
    assert fit_scale_and_smear(binned(data), binned(electrons(random, 20_000)), mass_range=RANGE).p_value < 1e-6


def test_too_few_probes_give_no_number():
    random = np.random.default_rng(6)
    few = measure(binned([0.1, 0.2]), binned(electrons(random, 5000)), mass_range=RANGE, settings=CalibrationSettings())
    assert isinstance(few.fit, NoFit)
    assert "2 probes in data and 5,000 in simulation are too few" in few.fit.reason
    assert correction_set(Calibration((0, 1.479), {ALL_YEARS: [few]}), description="") is None


def test_correction_file_carries_the_fit_and_its_correlation():
    random = np.random.default_rng(7)
    simulation, options = binned(electrons(random, 200_000)), {"mass_range": RANGE, "settings": CalibrationSettings()}
    ranges = [measure(binned(electrons(random, 200_000, scale, 0.04)), simulation, **options) for scale in (1.0, 1.1)]
    text = correction_set(Calibration((0, 0.8, 1.479), {ALL_YEARS: ranges}), description="test")
    stored, fit = correctionlib.CorrectionSet.from_string(text), ranges[1].fit

    def point(variation):
        scale, smear = (stored[name].evaluate("2018", variation, 1.0) for name in ("mass_scale", "mass_smear"))
        return np.array([scale, smear**2])

    assert point("nominal") == pytest.approx([1.1, 0.04**2], rel=0.1)
    assert stored["mass_scale"].evaluate("2018", "nominal", 0.3) == pytest.approx(1.0, abs=0.015)
    shifts = np.array([(point(f"{name}_up") - point(f"{name}_down")) / 2 for name in ("scale", "smear")])
    errors = np.sqrt(np.diag(covariance := shifts.T @ shifts))
    assert errors == pytest.approx([fit.scale_error, fit.squared_smear_error], rel=1e-3)
    stated = stored["mass_fit"].evaluate("2018", "correlation", 1.0)
    assert covariance[0, 1] / errors.prod() == pytest.approx(stated, rel=1e-3)


def test_templates_agree_with_smearing_each_candidate():
    random, events, shifts = np.random.default_rng(8), 400_000, np.array([(0.95, 0.0), (1.1, 0.08)])
    ranges = (random.random((2, events)) < [[0.2], [0.7]]).astype(int)
    masses = random.normal([[0.1], [0.5]], 0.15, (2, events)) + random.normal(0, 0.1, events)
    stored = hist.axis.Regular(260, -0.6, 2.0)
    candidates = hist.Hist(FINE, hist.axis.Integer(0, 2), storage="weight").fill(masses.ravel(), ranges.ravel())
    pairs = hist.Hist(stored, stored, hist.axis.Integer(0, 4), storage="weight")
    pairs.fill(*masses, 2 * ranges[0] + ranges[1])
    made = templates(candidates, pairs, shifts, mass_range=RANGE, settings=TemplateSettings())
    smeared = random.normal(shifts[ranges, 0] * masses, shifts[ranges, 1])
    for template, plain in (
        (made.mass, np.histogram(smeared, COARSE)[0]),
        (made.mass_pair, np.histogram2d(*smeared, COARSE[::2])[0]),
    ):
        assert np.abs((template.values() - plain) / np.sqrt(template.values() + 3)).max() < 4
        assert (template.variances() <= template.values() + 1e-6).all()
