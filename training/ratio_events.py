"""A sample as each member of a bootstrap ensemble sees it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

_DRAWN_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class RatioEvents:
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

    def batches(self, size: int, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Endless batches, (members, features, size), with (members, size) shares that stand for the whole sample.

        Each member draws its own events, in proportion to count x |weight|. Shared batches would spend a third of the
        work on events of count 0, and double the variance of the gradient.
        """
        members, device = len(self.totals), generator.device
        while True:
            order = torch.randperm(len(self), generator=generator, device=device)
            for rows in order.tensor_split(math.ceil(len(self) * members / _DRAWN_AT_ONCE)):
                x, signs, draws = self.x[rows], self.weights[rows].sign(), size * math.ceil(len(rows) / size)
                reach = self.shares(rows).abs().contiguous().cumsum(dim=1)
                picks = _evenly_drawn(reach, draws, generator)
                share = reach[:, -1:] * len(self) / (len(rows) * size)
                for some in torch.randperm(draws, generator=generator, device=device).split(size):
                    picked = picks[some].T.flatten()
                    yield (
                        x.index_select(0, picked).view(members, size, -1).mT,
                        share * signs.index_select(0, picked).view(members, size),
                    )


def comparison_size(source: RatioEvents, target: RatioEvents) -> float:
    """A comparison of the two samples has the statistical error of one sample of this size."""
    return 1 / (1 / source.effective_size + 1 / target.effective_size)


def _evenly_drawn(reach: Tensor, draws: int, generator: torch.Generator) -> Tensor:
    """Systematic resampling: the rows, (draws, members), at even steps along cumulative (members, rows) shares."""
    members, rows = reach.shape
    start = torch.rand(members, 1, generator=generator, device=reach.device)
    ends = (reach[:, :-1] / reach[:, -1:].clamp(min=1e-30) * draws + start).long().clamp_(max=draws)
    passed = torch.zeros(members, draws + 1, dtype=torch.int32, device=reach.device)
    return passed.scatter_add_(1, ends, passed.new_ones(1).expand(members, rows - 1)).cumsum_(dim=1).T.contiguous()
