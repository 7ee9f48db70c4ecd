"""Runs passes over datasets, with checkpoints from which they resume."""

import time
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import InputError
from ..engine.driver import Driver, Pass
from ..engine.files import Lost
from ..engine.tally import Tally
from ..folder import OutputFolder
from ..job import Job
from ..planning.dataset_files import unreadable_files
from ..planning.normalisation import refuse_loss_under_fixed_sum
from ..progress import progress, say
from .soundness import refuse_repeats
from .workplace import Workplace

_CHECKPOINT_SECONDS = 2.0
KeepParts = Callable[[str, Mapping[str, bytes]], None]


@dataclass(frozen=True)
class Resumable:
    whole: Pass
    checkpoint: Path
    key: str
    """Of everything but the files, which the checkpoint lists itself: mending or adding one keeps the others' work."""

    def load(self) -> Tally:
        tally = Tally.load(self.checkpoint, self.key)
        return tally if tally.totals.files <= {file.identity for file in self.whole.files} else Tally()

    def remaining(self, tally: Tally) -> Pass:
        return replace(self.whole, files=[file for file in self.whole.files if file.identity not in tally.totals.files])


@dataclass(frozen=True)
class Passes:
    """Passes over several datasets, and what they have added up to so far."""

    label: str
    passes: Mapping[str, Resumable]
    tallies: Mapping[str, Tally]
    folder: OutputFolder
    hidden: Collection[str] = ()
    """The datasets whose numbers of events are not shown."""
    keep_parts: KeepParts | None = None

    def advance(self, driver: Callable[[], Driver]) -> Generator[tuple[str, Tally, bool], None, None]:
        """Add to the tallies the files that they lack. Close the generator to save what is finished.

        Yields a dataset, what has just been added to it, and whether a checkpoint has been saved since.
        """
        passes, tallies = self.passes, self.tallies
        remaining = [rest for name, each in passes.items() if (rest := each.remaining(tallies[name])).files]
        if not remaining:
            say(f"{self.label}: up to date")
            return
        results = driver().tallies(remaining)
        done = sum(tallies[name].totals.events for name in passes if name not in self.hidden)
        to_do = [file for each in remaining if each.work.dataset not in self.hidden for file in each.files]
        total = done + sum(file.facts.entries for file in to_do)
        unsaved: set[str] = set()
        due = self._save(unsaved)
        try:
            with progress(self.label, "events") as update:
                update(done, total)
                for name, tally in results:
                    if self.keep_parts:
                        self.keep_parts(name, tally.written)
                    # An interrupt may cut an addition short, and a half-added tally must never be saved.
                    unsaved.discard(name)
                    tallies[name].add(replace(tally, written={}))
                    unsaved.add(name)
                    done += 0 if name in self.hidden else tally.totals.events
                    update(done, total)
                    if is_due := time.monotonic() > due:
                        due = self._save(unsaved)
                    yield name, tally, is_due
        finally:
            self._save(unsaved)

    def _save(self, unsaved: set[str]) -> float:
        """Returns when the next save is due: large histograms are saved less often."""
        started = time.monotonic()
        for name in unsaved:
            self.folder.write_state(self.passes[name].checkpoint, self.tallies[name].to_bytes(self.passes[name].key))
        unsaved.clear()
        return time.monotonic() + max(_CHECKPOINT_SECONDS, 20 * (time.monotonic() - started))


def complete(
    label: str, passes: Mapping[str, Resumable], tallies: Mapping[str, Tally], place: Workplace, keep_parts: KeepParts
) -> None:
    """Add to `tallies` the files that they lack, with the checks of an analysis."""
    plan, job = place.plan, place.plan.job
    hidden = {name for name in passes if plan.hides_counts(name)}
    under_way = Passes(label, passes, tallies, place.folder, hidden, keep_parts)
    with closing(under_way.advance(lambda: place.driver)) as results:
        for name, added, was_saved in results:
            _refuse_loss(job, name, added, passes[name].whole)
            if was_saved and not passes[name].whole.of_skims:
                refuse_repeats(plan, {name: tallies[name]})  # So that a long job stops early.
    for name, tally in tallies.items():
        if not tally.totals.files:
            raise unreadable_files(name, list(tally.lost.values()), job.reading)


def _refuse_loss(job: Job, name: str, tally: Tally, whole: Pass) -> None:
    lost: Sequence[Lost] = list(tally.lost.values())
    if lost and whole.of_skims:
        raise InputError(f"The skim {lost[0]}. Delete the output folder's skims of {name} and run again.")
    if lost and not job.reading.skip_bad_files:
        raise unreadable_files(name, lost, job.reading)
    refuse_loss_under_fixed_sum(job, name, lost)
