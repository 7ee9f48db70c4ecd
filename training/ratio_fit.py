"""Fits a stack of networks to two weighted samples."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .ratio_losses import Loss
from .ratio_settings import RatioSettings
from .stacked import Adam, Stack, one_cycle

Progress = Callable[[int, int], None]
_BLOCK_VALUES = 1 << 20  # of one layer of all members, so that memory does not grow with the samples


@dataclass(frozen=True)
class Events:
    """One sample, ready for training."""

    x: Tensor
    """(events, features), scaled."""
    counts: Tensor
    """(events, members): how often each member sees the event."""
    weights: Tensor
    """(events,)"""
    totals: Tensor
    """(members,): the sum of counts x weights."""

    @classmethod
    def of(cls, x: Tensor, counts: Tensor, weights: Tensor) -> Self:
        totals = torch.zeros(counts.shape[1], dtype=torch.float64, device=x.device)
        for some_counts, some_weights in zip(counts.split(4096), weights.split(4096), strict=True):
            totals += some_weights @ some_counts.float()
        return cls(x, counts, weights, totals.float())

    def __len__(self) -> int:
        return len(self.x)

    def where(self, keep: Tensor) -> Self:
        return self if keep.all() else self.of(self.x[keep], self.counts[keep], self.weights[keep])

    @property
    def effective_size(self) -> float:
        weights = self.weights.double()
        return float(weights.sum() ** 2 / weights.square().sum())

    def shares(self, rows: Tensor | slice) -> Tensor:
        """(members, rows): each event's share of each member's resampled total."""
        return (self.counts[rows] * self.weights[rows, None] / self.totals).T


def fit_stack(
    source: Events,
    target: Events,
    validation: tuple[Events, Events] | None,
    *,
    loss: Loss,
    settings: RatioSettings,
    generator: torch.Generator,
    progress: Progress,
) -> Stack:
    """One network for each column of the counts. With `validation` each stops early; without, all run one cycle."""
    stack = Stack.initialised(
        source.counts.shape[1],
        (source.x.shape[1], *settings.hidden),
        activation=settings.activation,
        linear_term=settings.linear_term,
        generator=generator,
    )
    # The statistical error of a comparison of the samples is that of one sample of this size.
    size = 1 / (1 / source.effective_size + 1 / target.effective_size)
    fit = _Fit(stack, source, target, loss, settings, generator, size)
    if validation is None:
        fit.run_one_cycle(progress)
    else:
        fit.run_until_no_better(validation, progress)
    if settings.refit:
        fit.solve_last_layer()
    return stack


def blocks(stack: Stack, events: int) -> Iterator[slice]:
    rows = max(64, _BLOCK_VALUES // (stack.members * max(weight.shape[1] for weight in stack.weights)))
    return (slice(start, start + rows) for start in range(0, events, rows))


PENALTY, POWER, RIDGE, LINEAR = 0.1, 0.5, 10.0, 1.0


@dataclass(frozen=True)
class _Fit:
    stack: Stack
    source: Events
    target: Events
    loss: Loss
    settings: RatioSettings
    generator: torch.Generator
    size: float

    def run_one_cycle(self, progress: Progress) -> None:
        """Batches are half source and half target, since the smaller sample limits the precision."""
        steps = self.settings.steps or round(min(max(8 * math.sqrt(self.size), 150), 4000))
        batch = self.settings.batch_size
        source_rows, target_rows = (
            self._endless(len(events), len(events) if batch == "all" else batch // 2)
            for events in (self.source, self.target)
        )
        optimiser = self._optimiser(memory=0.99)
        for step in range(steps):
            rate = self.settings.learning_rate * one_cycle(step, steps)
            optimiser.step(self._gradients(next(source_rows), next(target_rows)), rate)
            progress(step + 1, steps)

    def run_until_no_better(self, validation: tuple[Events, Events], progress: Progress) -> None:
        """Batches hold the two samples in their natural proportion. Each member ends at its own best epoch."""
        settings, parameters = self.settings, self.stack.parameters
        sizes = len(self.source), len(self.target)
        batches = 1 if settings.batch_size == "all" else min(math.ceil(sum(sizes) / settings.batch_size), *sizes)
        optimiser = self._optimiser(memory=0.999)
        best = [parameter.detach().clone() for parameter in parameters]
        lowest = torch.full((self.stack.members,), math.inf, device=self.generator.device)
        waited = torch.zeros_like(lowest)
        for epoch in range(settings.epochs):
            for rows in zip(*(self._shuffled(size).tensor_split(batches) for size in sizes), strict=True):
                optimiser.step(self._gradients(*rows), settings.learning_rate)
            value = self._total_loss(*validation)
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
        """Newton steps on the output weights, the linear term and the bias, which the output is linear in."""
        stack = self.stack
        parts = [stack.weights[-1][:, 0], stack.biases[-1][:, 0], *([] if stack.linear is None else [stack.linear])]
        widths = [part.shape[1] for part in parts]
        ridge = torch.cat(
            [
                torch.full_like(part[0], value / self.size)
                for part, value in zip(parts, (RIDGE, 0, LINEAR), strict=False)
            ]
        )
        for _ in range(2):
            slope, curvature = self._slope_and_curvature()
            slope += ridge * torch.cat(parts, dim=1)
            step = torch.linalg.solve(curvature + torch.diag(ridge), slope)
            for part, change in zip(parts, step.split(widths, dim=1), strict=True):
                part -= change

    def _slope_and_curvature(self) -> tuple[Tensor, Tensor]:
        stack = self.stack
        slope, curvature = 0, 0
        for events in (self.source, self.target):
            for rows in blocks(stack, len(events)):
                x = events.x[rows].T
                hidden = stack.hidden(x)
                u = stack.output(x, hidden).requires_grad_()
                with torch.enable_grad():
                    value = self.loss(u, events.shares(rows), u.shape[1] if events is self.source else 0).sum()
                pull = torch.autograd.grad(value, u)[0][:, None]
                shared = torch.cat([torch.ones_like(x[:1]), *([] if stack.linear is None else [x])])
                basis = torch.cat([hidden, shared.expand(stack.members, -1, -1)], dim=1)
                slope += (basis @ pull.mT)[..., 0]
                curvature += (basis * (pull.abs() / 2)) @ basis.mT
        return slope, curvature

    def _optimiser(self, *, memory: float) -> Adam:
        stack = self.stack
        penalties = [self.settings.penalty * PENALTY / self.size**POWER] * len(stack.weights) + [0.0] * len(
            stack.biases
        )
        return Adam(stack.parameters, penalties + ([] if stack.linear is None else [LINEAR / self.size]), memory=memory)

    def _shuffled(self, size: int) -> Tensor:
        return torch.randperm(size, generator=self.generator, device=self.generator.device)

    def _endless(self, size: int, batch: int) -> Iterator[Tensor]:
        while True:
            yield from self._shuffled(size).tensor_split(max(size // batch, 1))

    def _gradients(self, source_rows: Tensor, target_rows: Tensor) -> list[Tensor]:
        """Of the loss over both samples, as these rows estimate it."""
        drawn = (self.source, source_rows), (self.target, target_rows)
        x = torch.cat([events.x[rows] for events, rows in drawn]).T
        shares = torch.cat([events.shares(rows) * (len(events) / len(rows)) for events, rows in drawn], dim=1)
        total: list[Tensor] = []
        for rows in blocks(self.stack, x.shape[1]):
            u = self.stack(x[:, rows], dropout=self.settings.dropout, generator=self.generator)
            sources = min(max(len(source_rows) - rows.start, 0), u.shape[1])
            gradients = torch.autograd.grad(self.loss(u, shares[:, rows], sources).sum(), self.stack.parameters)
            total = [a + b for a, b in zip(total, gradients, strict=True)] if total else list(gradients)
        return total

    @torch.no_grad()
    def _total_loss(self, source: Events, target: Events) -> Tensor:
        total = torch.zeros_like(source.totals)
        for events in (source, target):
            for rows in blocks(self.stack, len(events)):
                u = self.stack(events.x[rows].T)
                total += self.loss(u, events.shares(rows), u.shape[1] if events is source else 0)
        return total
