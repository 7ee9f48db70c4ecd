"""Fits a stack of networks to two weighted samples."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .ratio_events import RatioEvents, comparison_size
from .ratio_losses import Loss
from .ratio_settings import RatioSettings
from .stacked import Adam, StackedNetworks, direct_terms, one_cycle

Progress = Callable[[int, int], None]

SLOPE_PENALTY, BEND_PENALTY = 1.0, 50.0
"""On the direct terms. They are light, because a shrunken slope or curvature biases the ends of a histogram."""
_BLOCK_VALUES = 1 << 20  # of one layer of all members, so that memory does not grow with the samples
_TRIAL_MEMBERS, _TRIAL_HOLDOUT, _TRIAL_EVENTS, _TRIAL_MIN_SIZE = 3, 0.25, 400_000, 200


def no_progress(done: int, steps: int) -> None:
    pass


def fit_stack(
    source: RatioEvents,
    target: RatioEvents,
    validation: tuple[RatioEvents, RatioEvents] | None = None,
    *,
    loss: Loss,
    penalty: float | Tensor,
    settings: RatioSettings,
    generator: torch.Generator,
    progress: Progress = no_progress,
) -> StackedNetworks:
    """One network for each column of the counts. With `validation` each stops early; without, all run one cycle.

    `penalty` is one number, or one for each member.
    """
    # glibc hands freed memory back at every step, to be faulted in again, until it has seen one large block freed.
    torch.empty(30 << 20, dtype=torch.uint8)
    settings = settings.for_size(comparison_size(source, target))
    stack = StackedNetworks.initialised(
        len(source.totals),
        (source.x.shape[1], *(settings.hidden or ())),
        activation=settings.activation,
        linear_term=settings.linear_term,
        generator=generator,
    )
    penalties = torch.as_tensor(penalty, device=generator.device).reshape(-1, 1, 1)
    fit = _Fit(stack, source, target, loss, penalties, settings, generator, comparison_size(source, target))
    if validation is None:
        fit.run_one_cycle(progress)
    else:
        fit.run_until_no_better(validation, progress)
    if settings.refit:
        fit.solve_last_layer()
    return stack


def best_penalty(
    source: RatioEvents, target: RatioEvents, *, loss: Loss, settings: RatioSettings, generator: torch.Generator
) -> float:
    """Of three penalties, the one whose small trial ensemble has the lowest loss on events that it did not see."""
    size, device = comparison_size(source, target), generator.device
    settings = settings.for_size(size)
    # Small samples cannot tell overfitting from chance, so they are not offered the lightest penalties.
    candidates = 450 / math.sqrt(size) * torch.tensor([1.0, 2.5, 6.0], device=device)
    if size < _TRIAL_MIN_SIZE or settings.schedule != "one_cycle":
        return float(candidates[1])
    columns = (torch.arange(_TRIAL_MEMBERS, device=device) % len(source.totals)).repeat(len(candidates))
    fitted, held_out = [], []
    for events in (source, target):
        rows = torch.randperm(len(events), generator=generator, device=device)[:_TRIAL_EVENTS]
        check, fit = rows.tensor_split([int(_TRIAL_HOLDOUT * len(rows))])
        fitted.append(RatioEvents.of(events.x[fit], events.counts[fit[:, None], columns], events.weights[fit]))
        held_out.append(
            RatioEvents.of(events.x[check], torch.ones(len(check), 1, device=device), events.weights[check])
        )
    trial = fit_stack(
        fitted[0],
        fitted[1],
        loss=loss,
        penalty=candidates.repeat_interleave(_TRIAL_MEMBERS),
        settings=settings.model_copy(update={"steps": max((settings.steps or 0) // 2, 10), "refit": False}),
        generator=generator,
    )
    alone = _total_loss(trial, held_out[0], held_out[1], loss).view(-1, _TRIAL_MEMBERS).mean(dim=1)
    together = _total_loss(trial, held_out[0], held_out[1], loss, averaged=_TRIAL_MEMBERS)
    # The members' noise adds to the loss as 1 / members, which gives the loss of a large ensemble.
    losses = together - (alone - together) / (_TRIAL_MEMBERS - 1)
    return float(candidates[losses.nan_to_num(math.inf).argmin()])


def blocks(stack: StackedNetworks, events: int) -> Iterator[slice]:
    rows = max(64, _BLOCK_VALUES // (stack.members * max(weight.shape[1] for weight in stack.weights)))
    return (slice(start, start + rows) for start in range(0, events, rows))


def _total_loss(
    stack: StackedNetworks, source: RatioEvents, target: RatioEvents, loss: Loss, *, averaged: int = 1
) -> Tensor:
    """Of each member, or of the mean output of each run of `averaged` members."""
    total = torch.zeros(stack.members // averaged, device=source.x.device)
    for events in (source, target):
        for rows in blocks(stack, len(events)):
            u = stack(events.x[rows].T).unflatten(0, (-1, averaged)).mean(dim=1)
            total += loss(u, events.shares(rows), u.shape[1] if events is source else 0)
    return total


@dataclass(frozen=True)
class _Fit:
    stack: StackedNetworks
    source: RatioEvents
    target: RatioEvents
    loss: Loss
    penalty: Tensor
    """(members or 1, 1, 1)"""
    settings: RatioSettings
    generator: torch.Generator
    size: float

    def run_one_cycle(self, progress: Progress) -> None:
        """Batches are half source and half target, since the smaller sample limits the precision."""
        steps, half = self.settings.steps or 0, int(self.settings.batch_size) // 2
        sources, targets = (events.batches(half, self.generator) for events in (self.source, self.target))
        optimiser = Adam(
            self.stack.parameters, self._penalties, memory=0.99, orthogonalised=len(self.stack.weights) - 1
        )
        for step in range(steps):
            x, shares = (torch.cat(pair, dim=-1) for pair in zip(next(sources), next(targets), strict=True))
            optimiser.step(self._gradients(x, shares, half), self.settings.learning_rate * one_cycle(step, steps))
            progress(step + 1, steps)

    def run_until_no_better(self, validation: tuple[RatioEvents, RatioEvents], progress: Progress) -> None:
        """Batches hold the two samples in their natural proportion. Each member ends at its own best epoch."""
        settings, parameters = self.settings, self.stack.parameters
        sizes = len(self.source), len(self.target)
        batches = 1 if settings.batch_size == "all" else min(math.ceil(sum(sizes) / settings.batch_size), *sizes)
        optimiser = Adam(parameters, self._penalties)
        best = [parameter.detach().clone() for parameter in parameters]
        lowest = torch.full((self.stack.members,), math.inf, device=self.generator.device)
        waited = torch.zeros_like(lowest)
        for epoch in range(settings.epochs):
            orders = (torch.randperm(size, generator=self.generator, device=self.generator.device) for size in sizes)
            for rows in zip(*(order.tensor_split(batches) for order in orders), strict=True):
                optimiser.step(self._shared_gradients(*rows), settings.learning_rate)
            value = _total_loss(self.stack, *validation, self.loss)
            better = (value < lowest) & (waited < settings.patience)
            lowest, waited = torch.where(better, value, lowest), torch.where(better, 0, waited + 1)
            for kept, parameter in zip(best, parameters, strict=True):
                kept[better] = parameter.detach()[better]
            if (waited >= settings.patience).all():
                break
            progress(epoch + 1, settings.epochs)
        for kept, parameter in zip(best, parameters, strict=True):
            parameter.data = kept
        progress(settings.epochs, settings.epochs)

    @torch.no_grad()
    def solve_last_layer(self) -> None:
        """A Newton step on the output weights, the bias and the linear term, which the output is linear in."""
        stack = self.stack
        parts = [part[:, 0] for part in (stack.weights[-1], stack.biases[-1], stack.linear) if part is not None]
        penalties: tuple[Tensor | float, ...] = self.penalty[:, 0], 0, self._direct_penalty
        ridge = torch.cat([torch.ones_like(a) * b / self.size for a, b in zip(parts, penalties, strict=False)], dim=1)
        values = torch.cat(parts, dim=1)
        slope, curvature = ridge * values, torch.diag_embed(ridge + 1e-5)
        for basis, pull in self._last_layer_terms():
            slope += (pull @ basis.mT)[:, 0]
            # For any valid pair (phi, psi), half the slope's size has the same expectation as the second derivative.
            curvature.baddbmm_(basis * pull.abs(), basis.mT, alpha=0.5)
        values -= torch.linalg.solve(curvature, slope)
        for part, value in zip(parts, values.split([part.shape[1] for part in parts], dim=1), strict=True):
            part.copy_(value)

    def _last_layer_terms(self) -> Iterator[tuple[Tensor, Tensor]]:
        """For blocks of events: what the last layer multiplies, (members, terms, events), and d loss / d output."""
        stack = self.stack
        for events in (self.source, self.target):
            for rows in blocks(stack, len(events)):
                x = events.x[rows].T
                hidden = stack.hidden(x)
                u = stack.output(x, hidden).requires_grad_()
                with torch.enable_grad():
                    value = self.loss(u, events.shares(rows), u.shape[1] if events is self.source else 0).sum()
                shared = torch.cat([torch.ones_like(x[:1]), *([] if stack.linear is None else [direct_terms(x)])])
                basis = torch.cat([hidden, shared.expand(stack.members, -1, -1)], dim=1)
                yield basis, torch.autograd.grad(value, u)[0].contiguous()[:, None]

    @property
    def _direct_penalty(self) -> Tensor:
        return self.penalty.new_tensor([SLOPE_PENALTY, BEND_PENALTY]).repeat_interleave(self.source.x.shape[1])

    @property
    def _penalties(self) -> list[float | Tensor]:
        """For each of the stack's parameters. They are Gaussian priors, so they fall as 1 / size."""
        layers, linear = (
            len(self.stack.weights),
            [] if self.stack.linear is None else [self._direct_penalty / self.size],
        )
        return [*[self.penalty / self.size] * layers, *[0.0] * layers, *linear]

    def _shared_gradients(self, source_rows: Tensor, target_rows: Tensor) -> list[Tensor]:
        """From rows that all members share, each weighting them by its own counts."""
        drawn = (self.source, source_rows), (self.target, target_rows)
        x = torch.cat([events.x[rows] for events, rows in drawn]).T
        shares = torch.cat([events.shares(rows) * (len(events) / len(rows)) for events, rows in drawn], dim=1)
        return self._gradients(x, shares, len(source_rows))

    def _gradients(self, x: Tensor, shares: Tensor, sources: int) -> list[Tensor]:
        total: list[Tensor] = []
        for rows in blocks(self.stack, shares.shape[1]):
            u = self.stack(x[..., rows], dropout=self.settings.dropout, generator=self.generator)
            value = self.loss(u, shares[:, rows], min(max(sources - rows.start, 0), u.shape[1])).sum()
            gradients = torch.autograd.grad(value, self.stack.parameters)
            total = [a + b for a, b in zip(total, gradients, strict=True)] if total else list(gradients)
        return total
