"""The sum of generator weights that normalises simulation, carried whole through any number of skims."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ...core.errors import InputError, JobError
from .files import EventFile, Facts, SkimNote, WeightSum


@dataclass(frozen=True)
class Sums:
    """For a range of one file's entries."""

    events: WeightSum
    runs: WeightSum | None
    chosen: float | None
    """None where the file cannot say which of the two is right, and the job does not."""


@dataclass(frozen=True)
class SumRule:
    """How one dataset finds its sum of weights."""

    setting: Literal["runs", "events"] | None = None
    per_entry: float | None = None
    """A sum given as a number, spread over the dataset's entries."""
    subset_branch: str | None = None

    def sums(self, facts: Facts, start: int, stop: int, measured: WeightSum) -> Sums:
        """`measured` is over the entries themselves. What describes the whole file is shared out by entries."""
        first, last = (start / facts.entries, stop / facts.entries) if facts.entries else (0.0, 1.0)

        def share(whole: WeightSum) -> WeightSum:
            count = round(whole.count * last) - round(whole.count * first)
            return WeightSum(count=count, weights=whole.weights * (last - first))

        note, whole_runs = facts.skim, self._runs(facts)
        events = share(note.events) if note and note.events else measured
        runs = share(whole_runs) if whole_runs else None
        chosen: float | None = None
        if self.per_entry is not None:
            chosen = self.per_entry * (stop - start)
        elif self.setting == "runs":
            chosen = runs.weights if runs else None
        elif self.setting is None and note and note.chosen is not None:
            chosen = note.chosen * (last - first)
        elif self.setting == "events" or (not note and runs_count(facts) in (None, facts.entries)):
            chosen = events.weights
        return Sums(events, runs, chosen)

    def require_settled(self, dataset: str, file: EventFile) -> None:
        """Refuse a file whose sum of weights would be a guess."""
        facts, key, name = file.facts, f"datasets.{dataset}.sum_of_weights", file.source.name
        if facts.skim and facts.skim.events is None:
            raise JobError(f"datasets.{dataset}.kind: {name} was skimmed as data, so it has no sum of weights.")
        if len(_models(facts)) > 1 and self.subset_branch is None:
            raise JobError(
                f"datasets.{dataset}.subset: {name} mixes the signal points {', '.join(_models(facts)[:5])}. "
                f"Pick one, as in `subset: {{branch: GenModel_{_models(facts)[0]}}}`."
            )
        if self.sums(facts, 0, facts.entries, WeightSum(count=0, weights=0)).chosen is not None:
            return
        if self.setting == "runs":
            lacks = f"a sum for the subset {self.subset_branch}" if runs_count(facts) else "genEventSumw"
            raise JobError(f"{key}: {name} has no `Runs` tree with {lacks}. Give `events` or a number.")
        if facts.skim:
            raise JobError(
                f"{key}: {name} was skimmed from files whose `Runs` count differs from their entries. "
                "Give `runs`, `events` or a number, as you would for those files."
            )
        raise JobError(
            f"{key}: {name} has {facts.entries} events, but its `Runs` tree counts {runs_count(facts)}. "
            "If it is a skim, set `sum_of_weights: runs`. If it is a cut-off copy, set `sum_of_weights: events`. "
            "Or give the sum as a number."
        )

    def _runs(self, facts: Facts) -> WeightSum | None:
        if facts.skim:
            return facts.skim.runs
        if self.subset_branch is None:
            suffixes = ["", "_", *(f"_{model}" for model in _models(facts)[:1] if len(_models(facts)) == 1)]
        else:
            suffixes = ["_" + self.subset_branch.removeprefix("GenModel_")]
        for suffix in suffixes:
            if math.isfinite(weights := facts.runs.get(f"genEventSumw{suffix}", math.nan)):
                return WeightSum(count=round(facts.runs.get(f"genEventCount{suffix}", 0)), weights=weights)
        return None


def note_after_merging(note: SkimNote, runs: Mapping[str, float], file: str) -> SkimNote:
    """`hadd` adds up the `Runs` trees of skims, but keeps the note of only one."""
    if note.events is None or "genEventSumw" not in runs:
        return note
    total = WeightSum(count=round(runs["genEventCount"]), weights=runs["genEventSumw"])
    if math.isclose(total.weights, (note.runs or note.events).weights if note.chosen is None else note.chosen):
        return note
    if note.chosen is None:
        raise InputError(f"{file} is merged from skims with no settled sum. Skim them again with `sum_of_weights`.")
    return note.model_copy(update={"events": total, "runs": total, "chosen": total.weights})


def _models(facts: Facts) -> list[str]:
    names = (name.removeprefix("genEventSumw_") for name in facts.runs if name.startswith("genEventSumw_"))
    return [name for name in names if name]


def runs_count(facts: Facts) -> int | None:
    counts = {name: count for name, count in facts.runs.items() if name.startswith("genEventCount")}
    total = counts.get("genEventCount") or counts.get("genEventCount_") or sum(counts.values())
    return round(total) if counts else None
