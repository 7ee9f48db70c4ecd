"""Runs passes over datasets, with checkpoints from which they resume."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import InputError
from ..engine.driver import Pass
from ..engine.files import Lost
from ..engine.tally import Tally
from ..job import Job
from ..planning.dataset_files import unreadable_files
from ..planning.normalisation import refuse_loss_under_fixed_sum
from ..progress import progress, say
from .soundness import refuse_repeats
from .workplace import Workplace

_CHECKPOINT_SECONDS = 2.0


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


def complete(
    label: str,
    passes: Mapping[str, Resumable],
    tallies: Mapping[str, Tally],
    place: Workplace,
    keep_parts: Callable[[str, Mapping[str, bytes]], None],
) -> None:
    """Add to `tallies` the files that they lack."""
    plan, job, folder = place.plan, place.plan.job, place.folder
    remaining = [rest for name, each in passes.items() if (rest := each.remaining(tallies[name])).files]
    if not remaining:
        say(f"{label}: up to date")
        return
    driver = place.driver
    shown = {name for name in passes if not plan.hides_counts(name)}
    done = sum(tallies[name].totals.events for name in shown)
    total = done + sum(file.facts.entries for each in remaining if each.work.dataset in shown for file in each.files)
    unsaved: set[str] = set()

    def save() -> float:
        """Returns when the next save is due: large histograms are saved less often."""
        started = time.monotonic()
        for name in unsaved:
            folder.write_state(passes[name].checkpoint, tallies[name].to_bytes(passes[name].key))
        unsaved.clear()
        return time.monotonic() + max(_CHECKPOINT_SECONDS, 20 * (time.monotonic() - started))

    due = save()
    try:
        with progress(label, "events") as update:
            update(done, total)
            for name, tally in driver.tallies(remaining):
                keep_parts(name, tally.written)
                # An interrupt may cut an addition short, and a half-added tally must never be saved.
                unsaved.discard(name)
                tallies[name].add(replace(tally, written={}))
                unsaved.add(name)
                _refuse_loss(job, name, tally, passes[name].whole)
                done += tally.totals.events if name in shown else 0
                update(done, total)
                if time.monotonic() > due:
                    due = save()
                    if not passes[name].whole.of_skims:
                        refuse_repeats(plan, {name: tallies[name]})  # So that a long job stops early.
    finally:
        save()
    for name, tally in tallies.items():
        if not tally.totals.files:
            raise unreadable_files(name, list(tally.lost.values()), job)


def _refuse_loss(job: Job, name: str, tally: Tally, whole: Pass) -> None:
    lost: Sequence[Lost] = list(tally.lost.values())
    if lost and whole.of_skims:
        raise InputError(f"The skim {lost[0]}. Delete the output folder's skims of {name} and run again.")
    if lost and not job.reading.skip_bad_files:
        raise unreadable_files(name, lost, job)
    refuse_loss_under_fixed_sum(job, name, lost)
