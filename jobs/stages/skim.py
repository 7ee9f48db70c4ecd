"""The skim stage, as the driver sees it: what to redo, and where the files go."""

import csv
import io
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import uproot

from ...core.names import safe_name
from ...core.settings import Affects
from ...processors.columns import EVENT_ID
from ...processors.outputs import DERIVED
from ..analysis import Context
from ..engine.driver import Pass
from ..engine.files import EventFile, FileFacts, Source
from ..engine.skim_records import MARKER
from ..engine.tally import Tally
from ..engine.writers import SkimWriter
from ..fingerprint import fingerprint
from ..folder import OutputFolder
from ..planning.chains import skimmer
from .passes import Resumable, complete
from .soundness import require_sound
from .workplace import Workplace


@dataclass(frozen=True)
class Skim:
    tally: Tally
    """Of the original files."""
    files: list[EventFile]
    """In the order of the original files and entries."""
    on_driver: bool
    key: str


def skim_all(place: Workplace, context: Context[Any]) -> dict[str, Skim]:
    plan = place.plan
    passes = {name: _resumable(place, context, name) for name in plan.datasets}
    shelves = {name: _Shelf(place.folder, name, passes[name]) for name in passes}
    tallies = {name: shelves[name].load() for name in passes}
    if any(passes[name].remaining(tallies[name]).files for name in passes):
        assert place.driver
        if plan.job.skim and plan.job.skim.url:
            place.cluster.require_writable({"skim.url": plan.job.skim.url}, plan.job.reading.timeout_seconds)
    for name, shelf in shelves.items():
        shelf.prepare(tallies[name])
    complete("Skimming", passes, tallies, place, lambda name, parts: shelves[name].stage(parts))
    require_sound(plan, tallies)
    return {name: shelves[name].publish(tallies[name]) for name in passes}


def _resumable(place: Workplace, context: Context[Any], name: str) -> Resumable:
    plan = place.plan
    job, planned, history = plan.job, plan.datasets[name], plan.history(context, name)
    url = job.skim.url if job.skim else None
    writer = SkimWriter(
        history, plan.wanted(context, name).marker(blinded=history.blinded), url, job.reading.timeout_seconds
    )
    processor = skimmer(plan, context, name)
    work = plan.work(name, processor, planned.skim_branches, sum_rule=planned.sum_rule, writer=writer)
    key = fingerprint(work, Affects.SKIM, plan.loaded.folder)
    work = replace(work, writer=replace(writer, url=url and f"{url.rstrip('/')}/{safe_name(name)}_{key[:12]}"))
    return Resumable(Pass(work, planned.found.files), place.folder.state / "skim" / f"{safe_name(name)}.zip", key)


class _Shelf:
    """One dataset's skim files. They wait out of sight until all are there, so that no glob finds half of them."""

    def __init__(self, folder: OutputFolder, name: str, resumable: Resumable) -> None:
        self._folder, self._resumable = folder, resumable
        self._prefix = f"skims/{safe_name(name)}/"
        self._public, self._staging = folder.root / self._prefix, folder.state / "skim" / safe_name(name)
        writer = resumable.whole.work.writer
        self._url = writer.url if isinstance(writer, SkimWriter) else None

    def load(self) -> Tally:
        """The checkpoint, unless a part that it lists is gone."""
        tally = self._resumable.load()
        names = [] if self._url else [part.name for part in tally.totals.parts]
        is_whole = all((self._public / name).is_file() or (self._staging / name).is_file() for name in names)
        return tally if is_whole else Tally()

    def prepare(self, tally: Tally) -> None:
        """Make room for the parts that `tally` lacks."""
        published = {part.name for part in tally.totals.parts if (self._public / part.name).is_file()}
        if not tally.totals.files:
            # Parts of another key have the same names, so the old checkpoint must go before they change.
            self._resumable.checkpoint.unlink(missing_ok=True)
            shutil.rmtree(self._staging, ignore_errors=True)
        if self._resumable.remaining(tally).files:
            self._staging.mkdir(parents=True, exist_ok=True)
            for name in published:
                (self._public / name).replace(self._staging / name)
            self._folder.remove([*self._folder.owned(self._prefix), *(self._prefix + name for name in published)])

    def stage(self, skims: Mapping[str, bytes]) -> None:
        for name, content in skims.items():
            self._folder.write_state(self._staging / name, content)

    def publish(self, tally: Tally) -> Skim:
        order = {file.identity: index for index, file in enumerate(self._resumable.whole.files)}
        parts = sorted(tally.totals.parts, key=lambda part: (order[part.origin], part.start))
        if self._url:
            listing = "".join(f"{self._url}/{part.name}\n" for part in parts)
            self._folder.write(f"{self._prefix}files.txt", listing.encode())
        elif self._staging.is_dir():
            self._move({part.name for part in parts})
        files = [
            EventFile(
                Source((f"{self._url or self._public}/{part.name}",)),
                FileFacts(stamp=f"{self._resumable.key} {part}", uuid="", entries=part.entries, branches=""),
            )
            for part in parts
        ]
        return Skim(tally, files, not self._url, self._resumable.key)

    def _move(self, names: set[str]) -> None:
        self._folder.claim(self._prefix + name for name in names)
        for path in self._staging.iterdir():
            if path.name not in names:
                path.unlink()  # Written after the last checkpoint of an interrupted run.
        self._public.parent.mkdir(exist_ok=True)
        try:
            self._staging.rename(self._public)
        except OSError:  # The user keeps files of their own there, or it is another disk.
            self._public.mkdir(exist_ok=True)
            for path in self._staging.iterdir():
                shutil.move(path, self._public / path.name)
            self._staging.rmdir()


def event_list(skim: Skim) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for file in skim.files:
        if not file.facts.entries and (text.tell() or file is not skim.files[-1]):
            continue
        with uproot.open({file.source.name: "Events"}) as events:
            arrays = events.arrays(filter_name=[*EVENT_ID, f"{DERIVED}*"], library="np")
        del arrays[MARKER]
        selected = arrays.pop(f"{DERIVED}selected", np.zeros(0, bool))
        names = [*EVENT_ID, *sorted(name for name in arrays if name not in EVENT_ID)]
        if not text.tell():
            writer.writerow(name.removeprefix(DERIVED) for name in names)
        writer.writerows(zip(*(arrays[name][selected] for name in names), strict=True))
    return text.getvalue().encode()
