"""The classifier two-sample test: can a network tell two weighted samples apart?"""

import numpy as np
import torch
from scipy.special import ndtr

from ..core.arrays import Array
from .ratio_events import RatioEvents
from .ratio_fit import fit_stack
from .ratio_losses import make_loss
from .ratio_settings import RatioSettings

MAX_EVENTS = 50_000
"""Of each sample. More add time and little power."""


def two_sample_test(
    source: RatioEvents, target: RatioEvents, ratio: Array, *, generator: torch.Generator
) -> dict[str, dict[str, float]]:
    """AUC, its error and a one-sided p-value, `before` and `after` the source is reweighted by `ratio`.

    Classifiers train on a random half of the events, and are scored on the other half.
    """
    device = generator.device
    factors = torch.tensor(np.stack([np.ones_like(ratio), ratio], axis=1), dtype=torch.float32, device=device)
    halves = []
    for events, counts in ((source, factors), (target, torch.ones(len(target), 2, device=device))):
        rows = torch.randperm(len(events), generator=generator, device=device)[:MAX_EVENTS]
        halves.append(
            [RatioEvents.of(events.x[half], counts[half], events.weights[half]) for half in rows.tensor_split(2)]
        )
    training, testing = zip(*halves, strict=True)
    classifiers = fit_stack(
        training[0],
        training[1],
        loss=make_loss("logistic", signed=bool(min(source.weights.min(), target.weights.min()) < 0)),
        penalty=8,
        settings=RatioSettings(refit=False, steps=min(150 + len(training[1]) // 15, 800)),
        generator=generator,
    )
    with torch.no_grad():
        scores = [classifiers(events.x.T).cpu().numpy() for events in testing]
    shares = [events.shares(slice(None)).double().cpu().numpy() for events in testing]
    results = {}
    for k, name in enumerate(("before", "after")):
        auc, error = weighted_auc(scores[0][k], scores[1][k], shares[0][k], shares[1][k])
        results[name] = {"auc": auc, "auc_error": error, "p_value": float(ndtr((0.5 - auc) / max(error, 1e-9)))}
    return results


def weighted_auc(low: Array, high: Array, low_weights: Array, high_weights: Array) -> tuple[float, float]:
    """The probability that a score of `high` exceeds one of `low`, and its error by DeLong's method."""
    low_weights, high_weights = low_weights / low_weights.sum(), high_weights / high_weights.sum()
    beats = _share_below(high, low, low_weights)
    beaten = 1 - _share_below(low, high, high_weights)
    auc = float(high_weights @ beats)
    variance = np.sum((high_weights * (beats - auc)) ** 2) + np.sum((low_weights * (beaten - auc)) ** 2)
    return auc, float(np.sqrt(variance))


def _share_below(scores: Array, others: Array, weights: Array) -> Array:
    """Ties count half."""
    order = np.argsort(others)
    ranked, below = others[order], np.r_[0, np.cumsum(weights[order])]
    return np.asarray((below[ranked.searchsorted(scores, "left")] + below[ranked.searchsorted(scores, "right")]) / 2)
