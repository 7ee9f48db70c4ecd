"""Direct estimation of the ratio of two densities, by a bootstrap ensemble of networks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from pydantic import ValidationError

from ..core.arrays import Array
from ..core.errors import TrainingError
from ..core.random import uniform
from ..models.card import Card, Input
from ..models.ensemble import INPUT, KIND, OUTPUT, RatioEnsemble, out_of_bag_mean, poisson_counts
from ..models.model import Device
from .device import torch_device
from .export import with_card
from .ratio_events import RatioEvents, comparison_size
from .ratio_fit import Progress, best_penalty, blocks, fit_stack, no_progress
from .ratio_inputs import RatioSample, checked_samples, effective_size
from .ratio_losses import LOG_RATIO_LIMIT, LossPair, make_loss
from .ratio_settings import Preset, RatioSettings
from .scaling import Scaling
from .stack_graph import Graph, add_stack
from .stacked import StackedNetworks
from .two_sample import two_sample_test


def fit_density_ratio(
    source: ArrayLike,
    target: ArrayLike,
    members: int | None = None,
    *,
    settings: RatioSettings | Preset = "default",
    loss: str | LossPair | None = None,
    source_weights: ArrayLike | None = None,
    target_weights: ArrayLike | None = None,
    source_keys: ArrayLike | None = None,
    target_keys: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    seed: int = 0,
    device: Device = "auto",
    progress: Progress | None = None,
    diagnostics: bool = True,
) -> RatioEnsemble:
    """Learn target density / source density, both normalised to 1, from two (events, features) arrays.

    `members` (100 unless set) and `loss` override `settings`. A `loss` of your own is a pair (phi, psi) of torch
    functions of u = ln(ratio). Negative weights count with their sign, so they subtract. With `*_keys`, one integer
    an event, the resampling and the result follow the events' identity and not their order. `progress` is called
    with (steps done, steps in all). `diagnostics=False` skips the two-sample test.
    """
    recipe = _recipe(settings, members)
    names, (sources, targets) = checked_samples(
        (source, source_weights, source_keys), (target, target_weights, target_keys), names
    )
    generator = torch.Generator(torch_device(device)).manual_seed(seed)
    objective = make_loss(loss or recipe.loss, signed=min(sources.weights.min(), targets.weights.min()) < 0)
    pooled = np.concatenate([sources.x, targets.x])
    scaling = Scaling.quantile(pooled) if recipe.scaling == "quantile" else Scaling.standard(pooled)
    inputs = tuple(
        Input(name=name, low=float(column.min()), high=float(column.max()))
        for name, column in zip(names, pooled.T, strict=True)
    )
    del pooled

    source_events, target_events = (
        _resampled(sample, scaling, recipe.members, seed, generator.device) for sample in (sources, targets)
    )
    source_fit, source_check = _split("source", source_events, sources.keys, recipe, seed)
    target_fit, target_check = _split("target", target_events, targets.keys, recipe, seed)
    recipe = recipe.for_size(comparison_size(source_fit, target_fit))
    if (penalty := recipe.penalty) == "auto":
        penalty = best_penalty(source_fit, target_fit, loss=objective, settings=recipe, generator=generator)
    stack = fit_stack(
        source_fit,
        target_fit,
        None if source_check is None or target_check is None else (source_check, target_check),
        loss=objective,
        penalty=penalty,
        settings=recipe,
        generator=generator,
        progress=progress or no_progress,
    )

    yield_ratio = float(targets.weights.sum() / sources.weights.sum())
    yield_ratios = (target_events.totals / source_events.totals).double().cpu().numpy()
    yield_ratios *= targets.weights.mean() / sources.weights.mean()
    cap = _cap(recipe, source_events)
    factors, optimism = _normalisation(stack, cap, source_events)
    if recipe.out_of_bag_yield:
        yield_ratios /= optimism
    mean, median, out_of_bag, capped = _source_weights(stack, cap, source_events, factors * yield_ratios / yield_ratio)
    reweighted = sources.weights * mean
    merit: dict[str, Any] = {
        "source_events": len(sources.x),
        "target_events": len(targets.x),
        "penalty": penalty,
        "negative_weights": int(np.sum(sources.weights < 0) + np.sum(targets.weights < 0)),
        "largest_weight": float(mean.max()),
        "max_ratio": cap,
        "capped_share": float(sources.weights @ capped / reweighted.sum()),
        "effective_sample_size": effective_size(reweighted),
    }
    if diagnostics:
        merit["two_sample_test"] = two_sample_test(source_events, target_events, out_of_bag, generator=generator)
    card = Card(
        kind=KIND,
        inputs=inputs,
        normalisation={
            "factors": factors.tolist(),
            "yield_ratios": yield_ratios.tolist(),
            "yield_ratio": yield_ratio,
            "median_factor": float(sources.weights.sum() / (sources.weights @ median)),
            "out_of_bag_mean": optimism,
            "seed": seed,
        },
        training=recipe.model_dump(mode="json") | ({"loss": loss if isinstance(loss, str) else "own"} if loss else {}),
        merit=merit,
    )
    return RatioEnsemble(with_card(_graph(stack, scaling, cap, factors), card))


def _graph(stack: StackedNetworks, scaling: Scaling, cap: float, factors: Array) -> onnx.ModelProto:
    """Raw inputs, (n, features), to each member's normalised ratio, (n, members)."""
    graph = Graph(INPUT, len(scaling.offset))
    limits = (np.array(limit, np.float32) for limit in (-LOG_RATIO_LIMIT, math.log(cap)))
    log_ratio = graph.add("Clip", add_stack(graph, stack, scaling), *limits)
    graph.add("Transpose", graph.add("Mul", graph.add("Exp", log_ratio), factors.astype(np.float32)[:, None]))
    return graph.finished(OUTPUT, stack.members)


def _recipe(settings: RatioSettings | Preset, members: int | None) -> RatioSettings:
    given = settings.model_dump() if isinstance(settings, RatioSettings) else {"preset": settings}
    try:
        if members == 1:  # a job needs a spread, and a caller may not
            return RatioSettings.model_validate(given).model_copy(update={"members": 1})
        return RatioSettings.model_validate(given | ({} if members is None else {"members": members}))
    except ValidationError as error:
        first = error.errors()[0]
        raise TrainingError(f"{first['loc'][0]}: {first['msg']}, not {first['input']!r}.") from None


def _resampled(sample: RatioSample, scaling: Scaling, members: int, seed: int, device: torch.device) -> RatioEvents:
    counts = poisson_counts(sample.keys, members=members, seed=seed)
    weights = (sample.weights / sample.weights.mean()).astype(np.float32)
    return RatioEvents.of(*(torch.from_numpy(array).to(device) for array in (scaling(sample.x), counts, weights)))


def _split(
    role: str, events: RatioEvents, keys: Array, recipe: RatioSettings, seed: int
) -> tuple[RatioEvents, RatioEvents | None]:
    """The events to fit, and those that decide when to stop."""
    draw = torch.from_numpy(uniform(keys, seed=seed, purpose="ratio split")).to(events.x.device)
    training_end = 1 - recipe.test_share
    stops_early = recipe.schedule == "early_stopping"
    fit_end = training_end * (1 - recipe.validation_share) if stops_early else training_end
    parts = (
        events.where(draw < fit_end),
        events.where((draw >= fit_end) & (draw < training_end)) if stops_early else None,
    )
    if any(part is not None and (part.totals <= 0).any() for part in (events, *parts)):
        raise TrainingError(
            f"Too few {role} events: after resampling and splitting the {len(events)}, a member is left without a "
            "positive sum of weights. Add data, or use the default recipe, which sets no events aside."
        )
    return parts


def _cap(recipe: RatioSettings, source: RatioEvents) -> float:
    """Where target events have no source events nearby, the loss drives the ratio up without limit.

    At the square root of the sample size, one capped event moves a yield by no more than that yield's statistical
    error, and the cap recedes as the sample grows.
    """
    cap = math.sqrt(source.effective_size) if recipe.max_ratio == "auto" else recipe.max_ratio
    return min(cap or math.inf, math.exp(LOG_RATIO_LIMIT))


@torch.no_grad()
def _raw_ratio(stack: StackedNetworks, cap: float, x: torch.Tensor) -> torch.Tensor:
    return stack(x.T).clamp_(min=-LOG_RATIO_LIMIT).exp_().clamp_(max=cap)


def _normalisation(stack: StackedNetworks, cap: float, source: RatioEvents) -> tuple[Array, float]:
    """The factors with which each member's ratio averages to 1 over its own resampled source events.

    Also the mean of those normalised ratios over the events that a member did not see. Fitting lowers the ratio at the
    source events themselves, so this lies above 1, and yields predicted from new events would be too high by as much.
    """
    means, unseen_sums, unseen_totals = torch.zeros(3, stack.members, dtype=torch.float64, device=source.x.device)
    for rows in blocks(stack, len(source)):
        ratio = _raw_ratio(stack, cap, source.x[rows])
        unseen = (source.counts[rows] == 0).T * source.weights[rows]
        means += (ratio * source.shares(rows)).sum(dim=1)
        unseen_sums += (ratio * unseen).sum(dim=1)
        unseen_totals += unseen.sum(dim=1)
    optimism = float((unseen_sums / means).sum() / unseen_totals.sum())
    if not ((means > 0).all() and optimism > 0):
        raise TrainingError(
            "Training diverged: a member's weights have no positive sum. The samples may barely overlap, or negative "
            "weights may outweigh positive ones somewhere. Raise `penalty`, or lower `learning_rate`."
        )
    return 1 / means.cpu().numpy(), optimism


def _source_weights(stack: StackedNetworks, cap: float, source: RatioEvents, factors: Array) -> Array:
    """Each event's mean, median and out-of-bag weight, and the part of its mean that is at the cap. (4, events)"""
    summary = np.empty((4, len(source)))
    middle = [(stack.members - 1) // 2, stack.members // 2]
    for rows in blocks(stack, len(source)):
        raw = _raw_ratio(stack, cap, source.x[rows]).T.cpu().numpy()
        weights = np.multiply(raw, factors, dtype=np.float32, order="C")
        capped = (weights * (raw >= np.float32(cap))).mean(axis=1)
        out_of_bag = out_of_bag_mean(weights, source.counts[rows].cpu().numpy())
        weights.sort(axis=1)
        summary[:, rows] = weights.mean(axis=1), weights[:, middle].mean(axis=1), out_of_bag, capped
    return summary
