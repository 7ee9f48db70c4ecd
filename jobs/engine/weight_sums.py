"""The sum of generator weights that normalises simulation, carried whole through any number of skims."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Literal

from ...core.errors import InputError
from .files import FileFacts
from .skim_records import SkimRecord, Sums, WeightSum

SUMMED_IN_RUNS = "genWeight"


@dataclass(frozen=True)
class Measured:
    """Over some entries of a file, within the dataset's subset."""

    kept: WeightSum
    too_heavy: WeightSum
    """The events that `max_weight` dropped."""
    measured: Mapping[str, tuple[float, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class SumRule:
    """How one dataset finds its sum of weights."""

    setting: Literal["runs", "events"] | None = None
    per_entry: float | None = None
    """A sum given as a number, spread over the dataset's entries."""
    subset: tuple[str, float] | None = None
    weight: str | None = SUMMED_IN_RUNS
    """What the files call the generator weight."""
    trusts_runs: bool = True
    """False where files repeat the rows of `Runs`, as the parts of a split file do."""
    measurements: Mapping[str, str | None] = field(default_factory=dict)
    """The key of each, and the branch of `Runs` that has its sums."""

    def sums(self, facts: FileFacts, start: int, stop: int, measured: Measured) -> Sums:
        """For the entries from `start` to `stop`. What describes the whole file is shared out by entries."""
        first, last = fractions(facts, start, stop)
        if facts.skims:
            self._refuse_unrecorded_subsets(facts, measured.kept.count + measured.too_heavy.count < stop - start)
            sums = self._of_skim(facts).share(first, last)
        else:
            sums = Sums(runs=self._runs(facts), complete=is_complete(facts)).share(first, last)

        def less_too_heavy(whole: WeightSum | None) -> WeightSum | None:
            heavy = measured.too_heavy
            return whole and WeightSum(count=whole.count - heavy.count, weights=whole.weights - heavy.weights)

        events = less_too_heavy(sums.events) if facts.skims else measured.kept
        runs, too_heavy = less_too_heavy(sums.runs), sums.too_heavy + measured.too_heavy.weights
        if self.per_entry is not None:
            chosen: float | None = self.per_entry * (stop - start) - too_heavy
        elif self.setting:
            named = runs if self.setting == "runs" else events
            chosen = named.weights if named else None
        else:
            chosen = None if sums.chosen is None else sums.chosen - measured.too_heavy.weights
        complete = sums.complete and self.setting is None
        totals = sums.measured if facts.is_skim else self._measured(facts, last - first, measured)
        return Sums(events=events, runs=runs, chosen=chosen, complete=complete, too_heavy=too_heavy, measured=totals)

    def foreseen(self, facts: FileFacts) -> Sums:
        """Shows which sums a file will give, before its events are read."""
        nothing = WeightSum(count=0, weights=0)
        everything = WeightSum(count=facts.entries, weights=0)
        return self.sums(facts, 0, facts.entries, Measured(everything, nothing))

    def is_settled(self, facts: FileFacts) -> bool:
        return self.foreseen(facts).total is not None

    def _measured(self, facts: FileFacts, share: float, measured: Measured) -> dict[str, tuple[float, ...]]:
        """Sums over all generated events come from `Runs` where the file may lack some events."""
        totals, has_all = {}, self.setting == "events" or is_complete(facts)
        unnormalised = self.setting is None and self.per_entry is None
        for key, in_runs in self.measurements.items():
            names = [f"{in_runs}{suffix}" for suffix in self._suffixes(facts)]
            stored = next((facts.run_arrays[name] for name in names if name in facts.run_arrays), None)
            if in_runs is None or has_all or (stored is None and unnormalised):
                totals[key] = measured.measured.get(key, ())
            elif stored is not None:
                totals[key] = tuple(share * each for each in stored)
            elif self._runs(facts) == WeightSum(count=0, weights=0):
                totals[key] = ()
        return totals

    def _suffixes(self, facts: FileFacts) -> list[str]:
        """Of the branches of `Runs` that may describe the dataset's events."""
        if not self.trusts_runs or self.weight not in (SUMMED_IN_RUNS, None):
            return []
        if self.subset is None:
            models = signal_models(facts)
            return ["", "_", *(f"_{model}" for model in models if len(models) == 1)]
        branch, value = self.subset
        return ["_" + branch.removeprefix("GenModel_")] if branch.startswith("GenModel_") and value == 1 else []

    def _of_skim(self, facts: FileFacts) -> Sums:
        records = records_of(facts, self.subset)
        if any(record.sums is None or record.history.generator_weight != self.weight for record in records):
            return Sums()
        if any(record.history.checked and record.history.subset != self.subset for record in records):
            return Sums()  # The sum is that of all subsets together.
        sums: Sums = reduce(add, (record.sums for record in records if record.sums))
        if was_cut(facts) and sums.total is not None:
            # Another tool has dropped events since. The sum still holds if that was a selection, and not a split.
            count = sums.events.count if sums.events else 0
            return Sums(
                runs=WeightSum(count=count, weights=sums.total), too_heavy=sums.too_heavy, measured=sums.measured
            )
        return sums

    def _refuse_unrecorded_subsets(self, facts: FileFacts, has_other_events: bool) -> None:
        if self.subset and has_other_events and facts.skims[0].format_version == 1:
            raise InputError(
                "This skim of format 1 has events outside the dataset's subset, and does not say which subset its sum "
                "of weights is for. Give each subset a dataset with its own folder of skims."
            )

    def _runs(self, facts: FileFacts) -> WeightSum | None:
        suffixes, models = self._suffixes(facts), signal_models(facts)
        if self.subset and suffixes and models and suffixes[0][1:] not in models:
            return WeightSum(count=0, weights=0)  # A file of a scan knows only the points that it holds.
        for suffix in suffixes:
            count = facts.runs.get(f"genEventCount{suffix}")
            weights = facts.runs.get(f"genEventSumw{suffix}") if self.weight else count
            if weights is not None and math.isfinite(weights):
                return WeightSum(count=round(count or 0), weights=weights)
        return None


def fractions(facts: FileFacts, start: int, stop: int) -> tuple[float, float]:
    return (start / facts.entries, stop / facts.entries) if facts.entries else (0.0, 1.0)


def records_of(facts: FileFacts, subset: tuple[str, float] | None) -> list[SkimRecord]:
    """A skim's records, without those of other subsets."""
    return [record for record in facts.skims if record.history.subset in (subset, None)]


def was_cut(facts: FileFacts) -> bool:
    """Whether a skim has fewer events than it was written with."""
    return facts.entries < sum(record.entries for record in facts.skims)


def is_complete(facts: FileFacts) -> bool:
    """Whether an original file has every event that was generated for it. An empty one without `Runs` adds nothing."""
    if facts.is_skim:
        return False
    return runs_count(facts) == facts.entries or (not facts.entries and not facts.runs)


def signal_models(facts: FileFacts) -> list[str]:
    names = (name.removeprefix("genEventSumw_") for name in facts.runs if name.startswith("genEventSumw_"))
    return [name for name in names if name]


def runs_count(facts: FileFacts) -> int | None:
    counts = {name: count for name, count in facts.runs.items() if name.startswith("genEventCount")}
    total = counts.get("genEventCount") or counts.get("genEventCount_") or sum(counts.values())
    return round(total) if counts and math.isfinite(total) else None
