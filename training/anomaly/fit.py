"""Learns the anomaly score and its rank, without labels, in bounded time and memory."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.arrays import Columns
from ...core.errors import TrainingError
from ...models.anomaly import INPUTS, KIND, AnomalyScore, can_be_scored
from ...models.card import Card, Input
from ...models.model import Device
from ..device import torch_device
from ..export import export
from .flat import Rank
from .recurrent import fit_recurrent
from .settings import AnomalyTraining
from .simplicity import Simplicity

FEWEST_JETS = 100


class _Ranked(nn.Module):
    """A score and its rank. Without a `score`, the input is the user's own."""

    def __init__(self, score: nn.Module | None, given: Tensor, jets: Tensor) -> None:
        super().__init__()
        self.score = score
        with torch.no_grad():
            self.rank = Rank(torch.cat([*map(self._scores, given.split(4096), jets.split(4096))]), jets)

    def forward(self, given: Tensor, jets: Tensor) -> tuple[Tensor, Tensor]:
        scores = self._scores(given, jets)
        ranks = self.rank(scores, jets)
        # Simplicity has no scale of its own.
        return 1 * (ranks if isinstance(self.score, Simplicity) else scores), ranks

    def _scores(self, given: Tensor, jets: Tensor) -> Any:
        if self.score is None:
            return given
        return self.score(given, jets) if isinstance(self.score, Simplicity) else self.score(given)


def fit_anomaly_score(
    batches: Iterable[Columns],
    *,
    settings: AnomalyTraining | None = None,
    column: str | None = None,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[int, int], None] | None = None,
) -> AnomalyScore:
    """Learn a score from jets, or with `column` only the rank of that score of the user's.

    Each batch has the inputs of `AnomalyScore.predict`, a uniform random `draw` for each jet, and `is_reference` for
    the jets that stand for multijet ones. The model depends on the jets and their draws, not on how they are batched.
    """
    settings = settings or AnomalyTraining()
    sample, seen = _lowest_draws(batches, settings.max_jets)
    if seen < FEWEST_JETS:
        raise TrainingError(
            f"The anomaly score has {seen} jets to train on, and needs {FEWEST_JETS}. Add data, name "
            "trained `models`, or set `anomaly: {enabled: false}`."
        )
    name = "value" if column else "sequences"
    everything, jets = (torch.from_numpy(sample[key].astype(np.float32)) for key in (name, "jets"))
    is_reference = torch.from_numpy(sample["is_reference"] | (sample["is_reference"].sum() < FEWEST_JETS))
    given, jets = everything[is_reference], jets[is_reference]

    score: nn.Module | None = None
    figures: dict[str, float] = {"reference_jets": len(jets)}
    if column is None and settings.sequence is None:
        score = Simplicity(given, jets)
    elif column is None:
        score, of_training = fit_recurrent(everything, settings, seed, torch_device(device), progress)
        figures |= of_training
    card = Card(
        kind=KIND,
        inputs=tuple(Input(name=each) for each in ([column] if column else INPUTS)),
        training={**settings.model_dump(), "seed": seed, "jets_seen": seen, "jets": len(everything)},
        merit=dict(figures),
    )
    return AnomalyScore(
        export(_Ranked(score, given, jets), {name: given[:2], "jets": jets[:2]}, ["score", "rank"], card), column
    )


def _lowest_draws(batches: Iterable[Columns], most: int) -> tuple[Columns, int]:
    """At most `most` jets, in the order of their draws, and the number of jets that there were."""

    def thinned(parts: list[Columns]) -> Columns:
        kept = np.argsort(np.concatenate([part["draw"] for part in parts]), kind="stable")[:most]
        return {name: np.concatenate([part[name] for part in parts])[kept] for name in parts[0]}

    parts: list[Columns] = []
    seen = held = 0
    for batch in batches:
        usable = can_be_scored(batch)
        parts.append({name: values[usable] for name, values in batch.items()})
        seen, held = seen + int(usable.sum()), held + int(usable.sum())
        if held > 2 * most:
            parts, held = [thinned(parts)], most
    return thinned(parts) if parts else {}, seen
