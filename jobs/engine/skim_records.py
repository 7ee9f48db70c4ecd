"""What a skim says of itself: the events that it was made from, and everything that decided which it kept."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel

from ...core.errors import InputError
from ...core.formats import VERSIONS

NOTE, RECORDS = "demitasse", "demitasse_parts"
"""The string that has the format version, and the tree that has a record for each part that went into the file."""
MARKER = "Derived_history"
"""A branch with a digest of the history, which outlives a conversion to another format. Its last bit says blind."""


class WeightSum(BaseModel, frozen=True):
    count: int
    weights: float


class Sums(BaseModel, frozen=True):
    """Of the generator weights of some original events. None stands for a sum that is not known."""

    events: WeightSum | None = None
    """Over the events themselves."""
    runs: WeightSum | None = None
    """As the `Runs` trees give it."""
    chosen: float | None = None
    """What a job's `sum_of_weights` settled on."""
    complete: bool = False
    """Whether `Runs` counts as many events as the files have."""
    too_heavy: float = 0.0
    """The weights that `max_weight` dropped, which the sums above no longer hold."""
    measured: Mapping[str, tuple[float, ...]] = {}
    """The totals of each `Measurement`, by its key. An empty one is zero."""

    @property
    def total(self) -> float | None:
        """The sum that normalises the events."""
        if self.chosen is None and self.complete and self.events:
            return self.events.weights
        return self.chosen

    def share(self, first: float, last: float) -> "Sums":
        """For the entries from one fraction of a file to another."""

        def part(whole: WeightSum | None) -> WeightSum | None:
            if whole is None:
                return None
            count = round(whole.count * last) - round(whole.count * first)
            return WeightSum(count=count, weights=whole.weights * (last - first))

        return Sums(
            events=part(self.events),
            runs=part(self.runs),
            chosen=None if self.chosen is None else self.chosen * (last - first),
            complete=self.complete,
            too_heavy=self.too_heavy * (last - first),
            measured={key: tuple(each * (last - first) for each in sums) for key, sums in self.measured.items()},
        )

    def __add__(self, other: "Sums") -> "Sums":
        def added(one: WeightSum | None, two: WeightSum | None) -> WeightSum | None:
            return one and two and WeightSum(count=one.count + two.count, weights=one.weights + two.weights)

        chosen = None
        if (self.chosen, other.chosen) != (None, None) and self.total is not None and other.total is not None:
            chosen = self.total + other.total
        return Sums(
            events=added(self.events, other.events),
            runs=added(self.runs, other.runs),
            chosen=chosen,
            complete=self.complete and other.complete,
            too_heavy=self.too_heavy + other.too_heavy,
            measured={
                key: added_up(sums, other.measured[key]) for key, sums in self.measured.items() if key in other.measured
            },
        )


def added_up(*parts: Sequence[float]) -> tuple[float, ...]:
    if len({len(part) for part in parts} - {0}) > 1:
        raise InputError(
            "The files of one dataset differ in their numbers of generator weights. Make them two datasets."
        )
    return tuple(map(float, map(sum, zip(*(part for part in parts if len(part)), strict=True))))


class Origin(BaseModel, frozen=True):
    """A stretch of an original file, in fractions of its entries."""

    file: str
    """A digest of its content."""
    first: float = 0.0
    last: float = 1.0

    def share(self, first: float, last: float) -> "Origin":
        length = self.last - self.first
        return Origin(file=self.file, first=self.first + first * length, last=self.first + last * length)


class History(BaseModel, frozen=True):
    settings: Mapping[str, Any] = {}
    """Those that have a say in which events are kept, by their dotted keys, with digests of code and models."""
    variations: Mapping[str, str] = {}
    """A digest for each nuisance parameter under which further events were kept."""
    subset: tuple[str, float] | None = None
    generator_weight: str | None = None
    simulated: bool = False
    blinded: bool = False
    tightened: tuple[str, ...] = ()
    """Settings that the user declared tighter than those of an earlier skim."""
    checked: bool = True
    """False where the events went through a skim of format 1, which stored too little to check."""


class SkimRecord(BaseModel, frozen=True):
    format_version: int = VERSIONS["skim"]
    history: History
    entries: int
    origins: tuple[Origin, ...] = ()
    sums: Sums | None = None
    """None for data."""

    def __add__(self, other: Self) -> Self:
        """Takes the first one's history."""
        sums = self.sums and other.sums and self.sums + other.sums
        parts = {"entries": self.entries + other.entries, "origins": self.origins + other.origins, "sums": sums}
        return self.model_copy(update=parts)


def merged_by_history(records: Iterable[SkimRecord]) -> tuple[SkimRecord, ...]:
    merged: dict[str, SkimRecord] = {}
    for record in records:
        key = record.history.model_dump_json()
        merged[key] = merged[key] + record if key in merged else record
    return tuple(merged.values())


def from_format_1(notes: Sequence[Mapping[str, Any]], runs: Mapping[str, float], entries: int, file: str) -> SkimRecord:
    """`notes` are the file's `demitasse` strings. `hadd` may keep only one of them, but adds up the `Runs` trees."""
    note, sums = notes[0], None
    if note.get("events"):
        sums = Sums(events=note["events"], runs=note.get("runs"), chosen=note.get("chosen"))
        stored = note["chosen"] if note.get("chosen") is not None else (note.get("runs") or note["events"])["weights"]
        merged = abs(runs.get("genEventSumw", stored) - stored) > 1e-9 * abs(stored)
        if merged and sums.chosen is None:
            raise InputError(f"{file} is merged from skims with no settled sum. Skim them again with `sum_of_weights`.")
        if merged:
            total = WeightSum(count=round(runs["genEventCount"]), weights=runs["genEventSumw"])
            sums = Sums(events=total, runs=total, chosen=total.weights)
    blinded = any(each.get("blinded") for each in notes)
    history = History(generator_weight="genWeight", simulated=sums is not None, blinded=blinded, checked=False)
    return SkimRecord(format_version=1, history=history, entries=entries, sums=sums)
