"""The skim stage, as the driver sees it: what to redo, and where the files go."""

import csv
import io
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import uproot

from ...core.names import safe_name
from ...core.settings import Affects
from ...processors.chain import DERIVED, Skimmer
from ...processors.columns import EVENT_ID
from ..analysis import Context
from ..clusters import Cluster
from ..engine.driver import Pass
from ..engine.files import EventFile, Facts, Source
from ..engine.skims import SkimTarget, probe
from ..engine.tally import Tally
from ..engine.tasks import Work
from ..folder import OutputFolder
from ..keys import digest, shaping
from ..planning.plan import Plan
from .passes import Resumable, complete


@dataclass(frozen=True)
class Skim:
    tally: Tally
    """Of the original files."""
    files: list[EventFile]
    """In the order of the original files and entries."""
    on_driver: bool


def selection_digests(plan: Plan) -> dict[str, str]:
    """Stored in a skim, so that a later job can tell which of its settings differ."""
    settings = shaping(plan.job, Affects.SKIM, without=("datasets", "unblind"))
    return {name: digest(value)[:8] for name, value in settings.items()}


def skim_all(plan: Plan, context: Context[Any], cluster: Cluster, folder: OutputFolder) -> dict[str, Skim]:
    passes = {name: _resumable(plan, context, name, folder) for name in plan.datasets}
    places = {name: _Place(folder, name, passes[name]) for name in passes}
    tallies = {name: places[name].resume() for name in passes}
    url = plan.job.skim.url if plan.job.skim else None
    if url and any(passes[name].remaining(tallies[name]).files for name in passes):
        cluster.driver.call(probe, url.rstrip("/"))
    complete("Skimming", passes, tallies, plan.job, cluster, folder, lambda name, skims: places[name].stage(skims))
    skims = {name: places[name].publish(tallies[name]) for name in passes}
    if plan.job.skim and plan.job.skim.event_list:
        for name, skim in skims.items():
            folder.write(f"event_lists/{safe_name(name)}.csv", _event_list(skim))
    return skims


def _resumable(plan: Plan, context: Context[Any], name: str, folder: OutputFolder) -> Resumable:
    job, planned, dataset = plan.job, plan.datasets[name], plan.job.datasets[name]
    url = job.skim.url if job.skim else None
    key = plan.key(
        Affects.SKIM,
        shaping(dataset, Affects.SKIM),
        planned.skim_branches,
        planned.sum_rule,
        [context.models[step.model].sha256 for step in plan.steps if step.selection],
        url,
        blind_to=() if dataset.is_data else ("unblind",),
    )
    target = SkimTarget(
        blinded=plan.analysis.blinds and dataset.is_data and not job.unblind,
        selection=selection_digests(plan),
        url=url and f"{url.rstrip('/')}/{safe_name(name)}_{key[:12]}",
    )
    skimmer = Skimmer(planned.corrections, plan.analysis.selection(context, name), planned.skim_branches)
    work = Work(name, skimmer, planned.skim_branches, job.reading, planned.sum_rule, target)
    return Resumable(Pass(work, planned.found.files), folder.state / "skim" / f"{safe_name(name)}.zip", key)


class _Place:
    """One dataset's skim files. They wait out of sight until all are there, so that no glob finds half of them."""

    def __init__(self, folder: OutputFolder, name: str, resumable: Resumable) -> None:
        self._folder, self._resumable = folder, resumable
        self._prefix = f"skims/{safe_name(name)}/"
        self._public, self._staging = folder.root / self._prefix, folder.state / "skim" / safe_name(name)
        self._url = resumable.whole.work.skim.url if resumable.whole.work.skim else None

    def resume(self) -> Tally:
        tally = self._resumable.load()
        names = [] if self._url else [part.name for part in tally.counts.parts]
        published = {name for name in names if (self._public / name).is_file()}
        if not all(name in published or (self._staging / name).is_file() for name in names):
            tally, published = Tally(), set()
        if not tally.counts.files:
            # Parts of another key have the same names, so the old checkpoint must go before they change.
            self._resumable.checkpoint.unlink(missing_ok=True)
            shutil.rmtree(self._staging, ignore_errors=True)
        if self._resumable.remaining(tally).files:
            self._staging.mkdir(parents=True, exist_ok=True)
            for name in published:
                (self._public / name).replace(self._staging / name)
            self._folder.remove([*self._folder.owned(self._prefix), *(self._prefix + name for name in published)])
        return tally

    def stage(self, skims: Mapping[str, bytes]) -> None:
        for name, content in skims.items():
            self._folder.write_state(self._staging / name, content)

    def publish(self, tally: Tally) -> Skim:
        order = {file.identity: index for index, file in enumerate(self._resumable.whole.files)}
        parts = sorted(tally.counts.parts, key=lambda part: (order[part.origin], part.start))
        if self._url:
            listing = "".join(f"{self._url}/{part.name}\n" for part in parts)
            self._folder.write(f"{self._prefix}files.txt", listing.encode())
        elif self._staging.is_dir():
            self._move({part.name for part in parts})
        files = [
            EventFile(
                Source((f"{self._url or self._public}/{part.name}",)),
                Facts(stamp=f"{self._resumable.key} {part}", uuid="", entries=part.entries, branches=""),
            )
            for part in parts
        ]
        return Skim(tally, files, on_driver=not self._url)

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


def _event_list(skim: Skim) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for file in skim.files:
        with uproot.open({file.source.name: "Events"}) as events:
            arrays = events.arrays(filter_name=[*EVENT_ID, f"{DERIVED}*"], library="np")
        selected = arrays.pop(f"{DERIVED}selected")
        names = [*EVENT_ID, *sorted(name for name in arrays if name not in EVENT_ID)]
        if not text.tell():
            writer.writerow(name.removeprefix(DERIVED) for name in names)
        writer.writerows(zip(*(arrays[name][selected] for name in names), strict=True))
    return text.getvalue().encode()
