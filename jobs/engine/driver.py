"""Submits tasks to Dask, a bounded number at a time, and hands on their results."""

from __future__ import annotations

import math
import sys
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, TypeVar

from distributed import Client, Future, as_completed, get_worker

from ...core.arrays import Columns
from .any_processor import AnyProcessor
from .files import EventFile, FileFacts, Lost, Reading, Source
from .reading import OPEN_FILES, survey
from .shipping import by_value
from .tally import Tally
from .tasks import (
    MOST_TOGETHER,
    DatasetWork,
    Segment,
    extract_segment,
    merge,
    prepare_process,
    tally_segments,
    to_bytes,
)

T = TypeVar("T")
FAN_IN = 8
"""Segments that a worker merges before the driver sees them."""
SEGMENT_CHUNKS = 10
_INLINE_BYTES = 50_000_000
_SKIM_BYTES = 200_000_000
"""Of skims on their way to workers. The client and the scheduler each hold copies."""


@dataclass(frozen=True)
class Pass:
    """One dataset's work, on the files that are still to do."""

    work: DatasetWork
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
        self, sources: Sequence[tuple[Source, FileFacts | None]], reading: Reading
    ) -> Iterator[tuple[Source, tuple[FileFacts, list[str]] | Lost | None]]:
        threads = self._threads()
        size = _files_per_task(len(sources), threads)
        batches = (sources[first : first + size] for first in range(0, len(sources), size))
        submitted = ((batch, self._submit("survey", _survey, batch, reading)) for batch in batches)
        for batch, (worker, answers) in self._as_done(submitted):
            for (source, _), found in zip(batch, answers, strict=True):
                if isinstance(found, tuple) and len(sources) <= OPEN_FILES * threads:
                    self._opened_on[source] = worker
                yield source, found

    def tallies(self, passes: Sequence[Pass]) -> Iterator[tuple[str, Tally]]:
        """(dataset, tally of some whole files), in any order."""
        threads = self._threads()
        groups = _sharing_files(passes)
        events = sum(file.facts.entries for group in groups for file in group[0].files)
        files = sum(len(group[0].files) for group in groups)

        def submit() -> Iterator[tuple[list[str], Future[Any]]]:
            for group in groups:
                first, waiting = group[0], list["Future[Any]"]()
                length = _segment_length(events, first.work.reading.chunk_size, threads)
                # Large jobs are merged on the workers. Merging skims and exports would only pile them up.
                is_bulky = any(each.work.writer for each in group) or self._sends(first)
                fan_in = 1 if is_bulky else min(FAN_IN, max(files, events // length) // (10 * threads))
                copies = files + events // length  # The scheduler keeps the arguments of finished tasks too.
                works = [self._ship(each.work, copies * len(group)) for each in group]
                most = 1 if self._sends(first) else _files_per_task(files, threads)
                for batch in _batches(first.files, most, first.work.reading.chunk_size):
                    segments = [segment for file in batch for segment in _segments(file, length, self._sends(first))]
                    for task in [segments] if batch[1:] else [[segment] for segment in segments]:
                        waiting.append(self._submit("process", tally_segments, task, *works, near=batch[0].source))
                    if len(waiting) >= fan_in or batch[1:] or batch[-1] is first.files[-1]:
                        merged = self._submit("merge", merge, *waiting, priority=1) if waiting[1:] else waiting[0]
                        waiting = []
                        yield [each.work.dataset for each in group], merged

        for datasets, tallies in self._as_done(submit(), self._most_in_flight(passes)):
            yield from zip(datasets, tallies, strict=True)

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

    def map(self, function: Callable[..., T], calls: Iterable[Sequence[Any]]) -> Iterator[tuple[int, T]]:
        """The result of `function` for each list of arguments, with the number of that list, in any order."""
        return self._as_done((k, self._submit("call", function, *arguments)) for k, arguments in enumerate(calls))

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

    def _ship(self, work: DatasetWork, copies: int) -> bytes | Future[Any]:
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
            sealed = [
                each if isinstance(each, Future) else bytearray(by_value(each)) for each in (function, *arguments)
            ]
            future: Future[Any] = self.client.submit(_unsealing(), *sealed, key=key, priority=priority, **placement)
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


@cache
def _unsealing() -> Callable[..., Any]:
    """The scheduler unpickles every task, and need not have demitasse. So it sees only this function, and bytes."""

    def call(*parts: Any) -> Any:
        import pickle

        function, *arguments = (pickle.loads(part) if isinstance(part, bytearray) else part for part in parts)
        return function(*arguments)

    return call


def _survey(sources: Sequence[tuple[Source, FileFacts | None]], reading: Reading) -> tuple[str, list[Any]]:
    prepare_process()
    return get_worker().address, [survey(source, reading, known) for source, known in sources]


def _files_per_task(files: int, threads: int) -> int:
    """Dask takes as long over a task as we do over a small file. Each worker still gets several tasks."""
    return max(1, min(FAN_IN, files // (4 * threads)))


def _batches(files: Sequence[EventFile], most_files: int, most_events: int) -> Iterator[list[EventFile]]:
    """Small files together, and each large one alone."""
    batch: list[EventFile] = []
    for file in files:
        events = sum(each.facts.entries for each in (*batch, file))
        if batch and (len(batch) == most_files or events > most_events):
            yield batch
            batch = []
        batch.append(file)
    yield batch


def _sharing_files(passes: Sequence[Pass]) -> list[list[Pass]]:
    """The passes in groups that read the same files, as the masses of a mixed sample do."""
    groups: dict[object, list[Pass]] = {}
    for each in passes:
        is_alone = isinstance(each.work.processor, AnyProcessor)
        key = id(each) if is_alone else tuple((file.source, file.facts.stamp) for file in each.files)
        groups.setdefault(key, []).append(each)
    return [group[k : k + MOST_TOGETHER] for group in groups.values() for k in range(0, len(group), MOST_TOGETHER)]


def _segment_length(events: int, chunk_size: int, threads: int) -> int:
    """Long enough to make opening the file cheap, and short enough to keep every worker busy."""
    most_chunks = max(SEGMENT_CHUNKS, 10_000 // chunk_size)
    for_two_tasks_each = math.ceil(events / (2 * threads * chunk_size))
    return chunk_size * max(1, min(most_chunks, for_two_tasks_each))


def _segments(file: EventFile, length: int, send: bool) -> list[Segment]:
    if send:
        source = replace(file.source, content=Path(file.source.name).read_bytes())
        return [Segment(replace(file, source=source), 0, file.facts.entries)]
    entries = file.facts.entries
    count = max(1, round(entries / length))
    return [Segment(file, start, stop) for start, stop in pairwise(entries * k // count for k in range(count + 1))]
