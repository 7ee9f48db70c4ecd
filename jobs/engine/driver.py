"""Submits tasks to Dask, a bounded number at a time, and hands on their results."""

from __future__ import annotations

import sys
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, Future, as_completed, get_worker

from ...core.arrays import Columns
from .files import EventFile, Facts, Lost, Reading, Source
from .reading import OPEN_FILES, survey
from .tally import Tally
from .tasks import Segment, Work, extract_segment, merge, prepare_process, tally_segment, to_bytes

T = TypeVar("T")
FAN_IN = 20
"""Segments that a worker merges before the driver sees them."""
SEGMENT_CHUNKS = 10
_INLINE_BYTES = 50_000_000
_SKIM_BYTES = 200_000_000
"""Of skims on their way to workers. The client and the scheduler each hold copies."""


@dataclass(frozen=True)
class Pass:
    """One dataset's work, on the files that are still to do."""

    work: Work
    files: Sequence[EventFile]
    on_driver: bool = False
    """The files are skims on the driver's disk, whose bytes go with the tasks where workers may not see it."""

    @property
    def of_skims(self) -> bool:
        """Whether the files are this job's own skims, which are never surveyed."""
        return not self.files[0].facts.uuid


@dataclass
class Driver:
    client: Client
    expected_workers: int = 1
    """What an adaptive cluster may grow to. It grows only as far as there are tasks."""
    shares_disk: bool = False
    _opened_on: dict[Source, str] = field(default_factory=dict)

    def survey(
        self, sources: Sequence[tuple[Source, Facts | None]], reading: Reading
    ) -> Iterator[tuple[Source, tuple[Facts, list[str]] | Lost | None]]:
        threads = self._threads()
        submitted = ((source, self._submit("survey", _survey, source, reading, known)) for source, known in sources)
        for source, (worker, found) in self._as_done(submitted):
            if isinstance(found, tuple) and len(sources) <= OPEN_FILES * threads:
                self._opened_on[source] = worker
            yield source, found

    def tallies(self, passes: Sequence[Pass]) -> Iterator[tuple[str, Tally]]:
        """(dataset, tally of some whole files), in any order."""
        threads = self._threads()
        events = sum(file.facts.entries for each in passes for file in each.files)
        files = sum(len(each.files) for each in passes)

        def submit() -> Iterator[tuple[str, Future[Any]]]:
            for each in passes:
                length = _segment_length(events, each.work.reading.chunk_size, threads)
                # Large jobs are merged on the workers. Skims and exports are not, since merging would only pile them
                # up.
                bulky = each.work.writer or self._sends(each)
                fan_in = 1 if bulky else min(FAN_IN, max(files, events // length) // (10 * threads))
                work = self._ship(each.work, min(files + events // length, 4 * threads * max(fan_in, 1)))
                group: list[Future[Any]] = []
                for file in each.files:
                    for segment in _segments(file, length, self._sends(each)):
                        group.append(self._submit("process", tally_segment, work, segment, near=file.source))
                    if len(group) >= fan_in or file is each.files[-1]:
                        merged = group[0] if len(group) == 1 else self._submit("merge", merge, *group, priority=1)
                        group = []
                        yield each.work.dataset, merged

        return self._as_done(submit(), self._most_in_flight(passes))

    def batches(self, each: Pass) -> Iterator[Columns]:
        """Extracted arrays, in the order of files and entries."""
        threads, size = self._threads(), each.work.reading.chunk_size
        work = self._ship(each.work, 2 * threads)
        futures = (
            self._submit("extract", extract_segment, work, segment, near=file.source)
            for file in each.files
            for segment in _segments(file, size, self._sends(each))
        )
        ahead = deque(islice(futures, min(2 * threads, self._most_in_flight([each]))))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield from ahead.popleft().result()

    def map(self, function: Callable[..., T], calls: Iterable[Sequence[Any]]) -> Iterator[T]:
        """The results of `function` for each list of arguments, in any order."""
        submitted = ((None, self._submit("check", function, *arguments)) for arguments in calls)
        return (result for _, result in self._as_done(submitted))

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
        """Run `function` on any one worker."""
        result: T = self._submit("check", function, *arguments).result(timeout)
        return result

    def _sends(self, each: Pass) -> bool:
        return each.on_driver and not self.shares_disk

    def _most_in_flight(self, passes: Sequence[Pass]) -> int:
        sizes = [Path(file.source.name).stat().st_size for each in passes if self._sends(each) for file in each.files]
        return max(2, _SKIM_BYTES // max(sizes)) if sizes else sys.maxsize

    def _threads(self) -> int:
        return max(sum(self.client.nthreads().values()), self.expected_workers)

    def _ship(self, work: Work, copies: int) -> bytes | Future[Any]:
        """Inside each task where that is cheap, and otherwise once, in a task that Dask can redo for late workers."""
        pickled = to_bytes(work)
        return pickled if len(pickled) * copies < _INLINE_BYTES else self._submit("work", bytes, pickled)

    def _submit(
        self, name: str, function: Callable[..., Any], *arguments: Any, near: Source | None = None, priority: int = 0
    ) -> Future[Any]:
        # The worker that surveyed a file still has it open.
        worker = self._opened_on.get(near) if near else None
        placement: Mapping[str, Any] = {"workers": [worker], "allow_other_workers": True} if worker else {}
        key = f"demitasse_{name}-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # A skim, of bounded size.
            future: Future[Any] = self.client.submit(function, *arguments, key=key, priority=priority, **placement)
        return future

    def _as_done(self, submitted: Iterable[tuple[T, Future[Any]]], most: int = sys.maxsize) -> Iterator[tuple[T, Any]]:
        """Draws on `submitted` only as results come back, so the driver's memory does not grow with the job."""
        waiting = iter(submitted)
        labels: dict[Future[Any], T] = {}
        running = as_completed(loop=self.client.loop)
        window = count = 0
        try:
            while True:
                if count % max(window // 4, 8) == 0:
                    window = min(4 * self._threads() + 8, most)
                for label, future in islice(waiting, max(window - len(labels), 0)):
                    labels[future] = label
                    running.add(future)
                if not labels:
                    return
                future, count = next(running), count + 1
                yield labels.pop(future), future.result()
        finally:
            for future in labels:
                future.release()


def _survey(source: Source, reading: Reading, known: Facts | None) -> tuple[str, Any]:
    prepare_process()
    return get_worker().address, survey(source, reading, known)


def _segment_length(events: int, chunk_size: int, threads: int) -> int:
    """Long enough to make opening the file cheap, and short enough to keep every worker busy."""
    return chunk_size * max(1, min(max(SEGMENT_CHUNKS, 10_000 // chunk_size), -(-events // (2 * threads * chunk_size))))


def _segments(file: EventFile, length: int, send: bool) -> list[Segment]:
    if send:
        source = replace(file.source, content=Path(file.source.name).read_bytes())
        return [Segment(replace(file, source=source), 0, file.facts.entries)]
    entries = file.facts.entries
    count = max(1, round(entries / length))
    return [Segment(file, start, stop) for start, stop in pairwise(entries * k // count for k in range(count + 1))]
