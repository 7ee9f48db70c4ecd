import numpy as np
import pytest
import torch
from scipy.stats import kstest, mannwhitneyu, norm, poisson

from demitasse.core.errors import InputError, ModelError, TrainingError
from demitasse.models.ensemble import RatioEnsemble, poisson_counts
from demitasse.training import fit_density_ratio
from demitasse.training.ratio_events import RatioEvents
from demitasse.training.ratio_settings import RatioSettings
from demitasse.training.scaling import Scaling
from demitasse.training.two_sample import weighted_auc

QUICK = {"members": 4, "settings": RatioSettings(penalty=8, steps=250), "diagnostics": False}
NAMES = ("shifted", "narrowed", "idle")


def draw(events, seed, *, target=False):
    x = np.random.default_rng(seed).normal(size=(events, 3))
    return x * [1, 0.7, 1] + [0.5, 0, 0] if target else x


def true_ratio(x):
    return norm.pdf(x[:, 0], 0.5) * norm.pdf(x[:, 1], 0, 0.7) / (norm.pdf(x[:, 0]) * norm.pdf(x[:, 1]))


SOURCE, TARGET, TEST = draw(12_000, 1), draw(4000, 2, target=True), draw(5000, 3)
KEYS = np.arange(len(SOURCE) + len(TARGET), dtype=np.uint64) * np.uint64(7)
SOURCE_KEYS, TARGET_KEYS = KEYS[: len(SOURCE)], KEYS[len(SOURCE) :]
NO_WEIGHTS_ERROR = np.abs(1 - true_ratio(TEST)).mean()


def error(ensemble):
    """As a share of the error without weights."""
    return np.abs(ensemble.predict(TEST).mean(axis=1) - true_ratio(TEST)).mean() / NO_WEIGHTS_ERROR


@pytest.fixture(scope="module")
def ensemble():
    return fit_density_ratio(SOURCE, TARGET, members=24, source_keys=SOURCE_KEYS, target_keys=TARGET_KEYS, names=NAMES)


def test_the_default_learns_a_known_ratio(ensemble):
    assert ensemble.predict(TEST).shape == (len(TEST), 24)
    assert error(ensemble) < 0.2


def test_each_member_is_normalised_with_its_own_counts(ensemble):
    counts = ensemble.counts(SOURCE_KEYS)
    np.testing.assert_allclose((counts * ensemble.predict(SOURCE)).sum(0) / counts.sum(0), 1, rtol=1e-4)
    yields = (counts * ensemble.weights(SOURCE)).sum(0) * ensemble.model.card.normalisation["out_of_bag_mean"]
    np.testing.assert_allclose(yields, ensemble.counts(TARGET_KEYS).sum(0), rtol=1e-4)


def test_unseen_and_median_weights_restore_the_target_yield(ensemble):
    weights = ensemble.weights(SOURCE)
    assert ensemble.out_of_bag(weights, SOURCE_KEYS).sum() == pytest.approx(len(TARGET), rel=0.01)
    assert ensemble.median_factor * np.median(weights, axis=1).sum() == pytest.approx(len(TARGET), rel=1e-4)


def test_the_spread_of_a_yield_is_its_poisson_error(ensemble):
    """On the source's own distribution, a predicted yield is as uncertain as the target events that it stands for."""
    inside = SOURCE[:, 0] > 0.5
    spread = ensemble.weights(SOURCE[inside]).sum(axis=0).std(ddof=1)
    count = np.sum(TARGET[:, 0] > 0.5)
    source_variance = np.sum((true_ratio(SOURCE[inside]) * len(TARGET) / len(SOURCE)) ** 2)
    assert spread == pytest.approx(np.sqrt(count + source_variance), rel=0.4)


def test_the_card_reports_the_diagnostics(ensemble):
    merit, weights = ensemble.model.card.merit, ensemble.weights(SOURCE).mean(axis=1) / ensemble.yield_ratio
    assert merit["largest_weight"] == pytest.approx(weights.max(), rel=1e-3)
    assert merit["effective_sample_size"] == pytest.approx(weights.sum() ** 2 / np.sum(weights**2), rel=1e-3)
    before, after = merit["two_sample_test"]["before"], merit["two_sample_test"]["after"]
    best_possible = mannwhitneyu(true_ratio(TARGET), true_ratio(SOURCE)).statistic / (len(SOURCE) * len(TARGET))
    assert before["auc"] == pytest.approx(best_possible, abs=0.03)
    assert before["p_value"] < 1e-6 and after["p_value"] > 0.01


def test_a_change_of_correlation_needs_the_network_and_the_two_sample_test_sees_that():
    def p_value_after(settings):
        target = draw(4000, 11) @ np.linalg.cholesky([[1, 0.4, 0], [0.4, 1, 0], [0, 0, 1]]).T
        merit = fit_density_ratio(SOURCE, target, 4, settings=settings).model.card.merit
        return merit["two_sample_test"]["after"]["p_value"]

    assert p_value_after(RatioSettings(penalty=1e6, steps=100)) < 1e-6
    assert p_value_after(RatioSettings(penalty=6, steps=500)) > 0.01


def test_a_saved_ensemble_predicts_the_same_by_name_and_in_any_batches(ensemble, tmp_path):
    ensemble.save(tmp_path / "ratio.onnx")
    loaded, expected = RatioEnsemble.load(tmp_path / "ratio.onnx"), ensemble.predict(TEST)
    np.testing.assert_array_equal(loaded.predict(dict(reversed(list(zip(NAMES, TEST.T, strict=True))))), expected)
    np.testing.assert_allclose(np.vstack([loaded.predict(TEST[:7]), loaded.predict(TEST[7:])]), expected, rtol=1e-5)
    assert loaded.predict(TEST[:0]).shape == (0, 24)


def test_events_beyond_the_training_range_are_flagged_and_keep_bounded_weights(ensemble):
    edge = max(SOURCE[:, 0].max(), TARGET[:, 0].max())
    x = np.array([[0, 0, 0], [edge, 0, 0], [1e30, 0, 0], [0, 0, -9]])
    assert ensemble.outside_range(x).tolist() == [False, False, True, True]
    np.testing.assert_allclose(ensemble.predict(x)[2], ensemble.predict(x)[1], rtol=1e-5)


def test_inference_refuses_what_it_cannot_weight(ensemble):
    with pytest.raises(InputError, match="narrowed is NaN or infinite in 1 of 1"):
        ensemble.predict([[0, np.nan, 0]])
    with pytest.raises(InputError, match=r"shape \(events, 3\)"):
        ensemble.predict(TEST[:, :2])
    with pytest.raises(InputError, match="needs the inputs narrowed, idle"):
        ensemble.predict({"shifted": TEST[:, 0]})
    with pytest.raises(ModelError, match="was trained on the inputs"):
        ensemble.require(NAMES[::-1])


def test_a_small_sample_is_not_overfitted():
    rng = np.random.default_rng(4)
    source, target, test = (rng.normal(size=(events, 11)) for events in (1700, 400, 20_000))
    target[:, 0] += 0.4
    steps = []
    ensemble = fit_density_ratio(source, target, 20, diagnostics=False, progress=lambda *step: steps.append(step))
    weights = ensemble.weights(test).mean(axis=1) * len(source) / len(target)
    # Fitting 11 slopes alone gives an error of sqrt(11 / 400 + 11 / 1700) = 0.18.
    assert np.std(np.log(weights) - 0.4 * test[:, 0]) < 0.27
    assert weights.mean() == pytest.approx(1, abs=0.05)
    assert steps[-1] == (len(steps), len(steps))


def test_target_events_without_source_events_nearby_do_not_blow_up_the_weights():
    rng = np.random.default_rng(5)
    source, target = rng.normal(0, 1, (900, 1)), rng.normal(3, 1, (900, 1))
    capped = fit_density_ratio(source, target, **QUICK)
    free = fit_density_ratio(source, target, 4, settings=RatioSettings(max_ratio=None), diagnostics=False)
    assert capped.predict([[6.0]]).max() < 4 * np.sqrt(900) < free.predict([[6.0]]).min()
    assert capped.model.card.merit["capped_share"] > 0.05


@pytest.mark.parametrize(
    "loss", ["least_squares", "logistic", (torch.exp, torch.neg)], ids=["least squares", "logistic", "own"]
)
def test_every_loss_has_the_same_minimum(loss):
    assert error(fit_density_ratio(SOURCE, TARGET, loss=loss, **QUICK)) < 0.35


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ((torch.exp, torch.exp), "minimum"),
        ((np.exp, np.exp), "torch functions"),
        ("no_such:loss", "cannot be imported"),
    ],
)
def test_an_unusable_loss_is_refused(loss, message):
    with pytest.raises(TrainingError, match=message):
        fit_density_ratio(SOURCE, TARGET, loss=loss, **QUICK)


@pytest.mark.parametrize(("preset", "epochs"), [("hh4b_paper", 25), ("yxh_paper", 200)])
def test_the_papers_recipes_learn(preset, epochs):
    recipe = RatioSettings(preset=preset, epochs=epochs)
    assert error(fit_density_ratio(SOURCE[:4000], TARGET[:2000], 3, settings=recipe, diagnostics=False)) < 0.55


def test_weights_shape_the_densities():
    """A target that is the source's distribution, weighted with the true ratio."""
    weighted = draw(8000, 6)
    assert error(fit_density_ratio(SOURCE, weighted, target_weights=0.01 * true_ratio(weighted), **QUICK)) < 0.3


def test_negative_weights_subtract():
    contamination, simulated = (draw(events, seed) - [1.5, 0, 0] for events, seed in ((1000, 7), (4000, 8)))
    target, weights = np.vstack([TARGET, contamination, simulated]), np.r_[np.ones(5000), np.full(4000, -0.25)]
    subtracted = fit_density_ratio(SOURCE, target, target_weights=weights, **QUICK)
    assert error(subtracted) < 0.35 < error(fit_density_ratio(SOURCE, target[:5000], **QUICK))
    assert subtracted.yield_ratio == pytest.approx(len(TARGET) / len(SOURCE))


def test_with_keys_the_order_of_events_does_not_matter():
    def fitted(rows, seed=0):
        keys = {"source_keys": SOURCE_KEYS[rows], "target_keys": TARGET_KEYS[rows]}
        return fit_density_ratio(SOURCE[rows], TARGET[rows], 2, **keys, seed=seed, diagnostics=False).predict(TEST)

    rows = np.arange(200)
    np.testing.assert_array_equal(fitted(rows), fitted(rows[::-1]))
    assert not np.allclose(fitted(rows), fitted(rows, seed=1), rtol=0.01)


def spoilt(x, value, rows=slice(None)):
    x = x.copy()
    x[rows, 1] = value
    return x


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": TARGET[:5]}, "Too few target events: there are 5"),
        ({"source": SOURCE[:0]}, "Too few source events: there are 0"),
        ({"target_weights": np.r_[1e6, np.ones(len(TARGET) - 1)]}, "worth 1.0 unweighted"),
        ({"target_weights": -np.ones(len(TARGET))}, "positive sum"),
        ({"source_weights": np.ones(3)}, "one value for each"),
        ({"source_weights": np.full(len(SOURCE), np.nan)}, "NaN or infinite"),
        ({"source_keys": np.zeros(len(SOURCE), int)}, "only 1 different keys"),
        ({"source": spoilt(SOURCE, 4), "target": spoilt(TARGET, 4)}, "narrowed is constant"),
        ({"target": spoilt(TARGET, np.nan, 3)}, "narrowed is NaN or infinite in 1 of 4000 events of the target"),
        ({"target": TARGET[:, :2]}, "same features"),
        ({"members": 100_000}, "members: .* 1000"),
        ({"settings": "paper"}, "hh4b_paper"),
    ],
)
def test_bad_input_gets_its_cause(changes, message):
    with pytest.raises(TrainingError, match=message):
        fit_density_ratio(**{"source": SOURCE, "target": TARGET, "names": NAMES} | changes)


def test_counts_are_poisson_and_independent_between_members():
    counts = poisson_counts(KEYS, members=50, seed=0)
    np.testing.assert_allclose(np.bincount(counts.ravel())[:5] / counts.size, poisson.pmf(range(5), 1), atol=0.002)
    assert np.abs(np.corrcoef(counts.T) - np.identity(50)).max() < 5 / np.sqrt(len(KEYS))


def test_an_epoch_of_batches_stands_for_each_members_resampled_events():
    generator = torch.Generator().manual_seed(0)
    x, weights = torch.randn(640, 1, generator=generator), torch.rand(640, generator=generator) - 0.2
    events = RatioEvents.of(x, torch.from_numpy(poisson_counts(KEYS[:640], members=3, seed=0)), weights)
    batches = events.batches(64, generator)
    drawn = torch.stack([(x[:, 0].exp() * shares).sum(dim=1) for x, shares in (next(batches) for _ in range(3000))])
    np.testing.assert_allclose(drawn.mean(dim=0), events.shares(slice(None)) @ x[:, 0].exp(), rtol=0.02)


def test_quantile_scaling_tames_tails_and_placeholders_and_keeps_the_order():
    rng = np.random.default_rng(9)
    normal = rng.normal(size=5000)
    x = np.float32([np.exp(3 * normal), np.where(rng.random(5000) < 0.6, -999, normal), rng.poisson(0.3, 5000)]).T
    scaled = Scaling.quantile(x)(x)
    assert np.abs(scaled).max() < 8
    assert scaled[x[:, 1] > -999, 1].std() > 0.01
    assert (np.diff(np.take_along_axis(scaled, x.argsort(axis=0), axis=0), axis=0) >= 0).all()


def test_the_auc_has_uniform_p_values_for_equal_weighted_samples():
    rng = np.random.default_rng(10)
    results = [weighted_auc(*rng.normal(size=(2, 400)), *rng.exponential(size=(2, 400))) for _ in range(500)]
    assert kstest([(auc - 0.5) / error for auc, error in results], "norm").pvalue > 0.01
