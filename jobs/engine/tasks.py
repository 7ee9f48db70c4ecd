"""What runs on a worker."""

import ctypes
import gc
import pickle
import platform
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from typing import Any

import awkward as ak
import numpy as np
import uproot
from coffea.processor import ProcessorABC

from ...core.arrays import Columns
from ...core.compiled import kernel
from ...core.errors import ClusterError, DemitasseError
from ...core.memory import new_chunk
from ...processors import outputs as _preloaded  # noqa: F401  Every task needs it, so it loads when the worker starts.
from ...processors.changed_events import EVERY_BRANCH
from ..keys import worker_code
from .any_processor import AnyProcessor
from .events import nanoevents
from .files import EventFile, Reading, UnreadableError
from .lazy_events import LazyChunk
from .reading import chunk_length, close_files, read
from .shipping import by_value
from .skim_records import WeightSum, added_up
from .tables import Branches
from .tally import Tally, Totals
from .weight_sums import Measured, SumRule
from .writers import PART_BYTES, ExportWriter, Gathered, SkimWriter

MOST_TOGETHER = 16
"""The most works that share one reading of a file."""
_SKIM_CHUNK = 25_000
"""Nearly all events of a skim are selected, and each takes memory for every member of an ensemble."""


@dataclass(frozen=True)
class DatasetWork:
    """What is done to every chunk of a dataset. It travels pickled, with its models, corrections and users' code."""

    dataset: str
    processor: ProcessorABC | AnyProcessor
    branches: tuple[str, ...]
    reading: Reading = field(compare=False)
    flags: tuple[str, ...] = ()
    """Those of `branches` that are false in a file that lacks them."""
    sum_rule: SumRule | None = None
    """None for data."""
    writer: SkimWriter | ExportWriter | None = None
    found_branches: frozenset[str] | None = None
    """For an analysis that lists no branches: those that it is known to touch."""


class MoreBranchesError(Exception):
    """An analysis has touched branches that the plan does not know of, so the job must be planned again."""

    def __init__(self, names: set[str]) -> None:
        super().__init__(names)
        self.names = names


@dataclass(frozen=True)
class Segment:
    """A task's share of a file: a few chunks."""

    file: EventFile
    start: int
    stop: int


@kernel
def _first_kernel() -> None:
    """numba imports half of itself on the first call of any kernel, which would stall the first task."""


@cache
def prepare_process() -> None:
    """Finish a worker's imports, and undo three things that cost it more than its physics does."""
    _first_kernel()
    if find_spec("imagecodecs"):  # A site's image may lack it.
        from imagecodecs import lzma_decode

        # Most of a NanoAOD job is LZMA, and this package has a liblzma that is a third faster than uproot's.
        uproot.compression._decompress_LZMA.decompress = lambda data, size: lzma_decode(data, out=size)
    if platform.libc_ver()[0] == "glibc":
        # Dask has glibc return memory after every array, and the page faults slow a job several times over.
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 2**27), (top_pad, 2**26), (mmap_threshold, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)
    # Parsing a tree makes 100,000 objects, and each full collection would walk every imported module again.
    gc.freeze()
    gc.set_threshold(200_000)


def call_afterwards(pickled: bytes) -> Any:
    """Run a fit or draw a plot. The memory that chunks have left free is returned first, since these cannot use it."""
    close_files()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    function, arguments = pickle.loads(pickled)
    return function(*arguments)


class _Account:
    """What one work has made of a segment so far."""

    def __init__(self, work: DatasetWork, segment: Segment) -> None:
        self._work, self._file, self._stop = work, segment.file, segment.stop
        self._start = self._position = segment.start
        self._outputs: list[dict[str, Any]] = []
        self._held_bytes = 0
        self.total = Tally(Totals(files={segment.file.identity}))

    def add(self, output: dict[str, Any]) -> None:
        self.total.add(Tally.of_chunk(output, self._file))
        self._outputs.append(output | {"histograms": None, "output": None})
        self._position += output["events"]
        self._held_bytes += sum(array.nbytes for arrays in output.get("arrays", ()) for array in arrays.values())
        if self._position < self._stop and self._held_bytes >= PART_BYTES:
            self.conclude()

    def conclude(self) -> None:
        """Account for the entries since the last time, and write their survivors."""
        work, entries = self._work, (self._start, self._position)
        sums = work.sum_rule.sums(self._file.facts, *entries, _measured(self._outputs)) if work.sum_rule else None
        self.total.add(Tally(Totals(sums=sums)))
        if work.writer:
            survivors = [arrays for output in self._outputs for arrays in output["arrays"]]
            self.total.add(work.writer.write(Gathered(self._file, *entries, survivors, sums)))
        self._start, self._held_bytes, self._outputs = self._position, 0, []


def tally_segments(segments: Sequence[Segment], *pickled: bytes) -> list[Tally]:
    """One segment, or several whole files added up."""
    tallies = [tally_segment(segment, *pickled) for segment in segments]
    return merge(*tallies) if len(tallies) > 1 else tallies[0]


def tally_segment(segment: Segment, *pickled: bytes) -> list[Tally]:
    """A tally for each work. There are several where datasets share their files, which are then read once."""
    works, file = [_unpickled(each) for each in pickled], segment.file
    accounts = [_Account(work, segment) for work in works]
    try:
        for number, output in _outputs(works, segment):
            accounts[number].add(output)
        for account in accounts:
            account.conclude()
    except UnreadableError as error:
        return [
            Tally(lost={file.identity: error.lost.model_copy(update={"events": file.facts.entries})}) for _ in works
        ]
    return [account.total for account in accounts]


def _measured(outputs: list[dict[str, Any]]) -> Measured:
    def added(count: str, weights: str) -> WeightSum:
        return WeightSum(count=sum(each[count] for each in outputs), weights=sum(each[weights] for each in outputs))

    keys = outputs[0]["measured"] if outputs else ()
    measured = {key: added_up(*(each["measured"][key] for each in outputs)) for key in keys}
    return Measured(added("generated", "sum_of_weights"), added("too_heavy", "too_heavy_weights"), measured)


def merge(*segments: list[Tally]) -> list[Tally]:
    """Add up all segments of some files, for each work. A file that lost a segment is left out whole."""
    return [_merged(tallies) for tallies in zip(*segments, strict=True)]


def _merged(tallies: Sequence[Tally]) -> Tally:
    total = Tally(lost={identity: lost for tally in tallies for identity, lost in tally.lost.items()})
    for tally in tallies:
        if not tally.totals.files & total.lost.keys():
            total.add(tally)
    return total


def extract_segment(pickled: bytes, segment: Segment) -> list[Columns]:
    return [arrays for _, output in _outputs([_unpickled(pickled)], segment) for arrays in output["arrays"]]


def try_segment(given: DatasetWork | bytes, segment: Segment) -> tuple[str, Totals]:
    """Process some events as a trial, and return their dataset and totals."""
    work, total = _unpickled(given) if isinstance(given, bytes) else given, Tally()
    for _, output in _outputs([work], segment):
        total.add(Tally.of_chunk(output, segment.file))
    return work.dataset, total.totals


def to_bytes(work: DatasetWork) -> bytes:
    """No two passes have the same bytes, so that a worker never keeps what a user's code has cached in an earlier
    one."""
    return f"{worker_code()} {uuid.uuid4().hex} ".encode() + by_value(work)


@lru_cache(maxsize=MOST_TOGETHER)
def _unpickled(pickled: bytes) -> DatasetWork:
    code, _, content = pickled.split(b" ", 2)
    if code.decode() != worker_code():
        raise ClusterError(f"The worker on {platform.node()} has other demitasse source. Give it this environment.")
    prepare_process()
    work: DatasetWork = pickle.loads(content)
    return work


def _outputs(works: Sequence[DatasetWork], segment: Segment) -> Iterator[tuple[int, dict[str, Any]]]:
    """For each chunk and work: the number of the work, and what it gives."""
    file, position, reading = segment.file, segment.start, works[0].reading
    if isinstance(users := works[0].processor, AnyProcessor):
        yield from ((0, output) for output in users.outputs(file, segment.start, segment.stop, reading))
        return
    if file.facts.is_skim or not file.facts.uuid:
        reading = reading.model_copy(update={"chunk_size": min(reading.chunk_size, _SKIM_CHUNK)})
    names = list(dict.fromkeys(name for work in works for name in work.branches))
    for chunk in read(file, names, segment.start, segment.stop, reading):
        length = chunk_length(chunk)
        for number, work in enumerate(works):
            own = {name: chunk[name] for name in work.branches if name in chunk}
            own |= {flag: ak.Array(np.zeros(length, bool)) for flag in work.flags if flag not in own}
            # CMSSW gives a file without events no branches for objects.
            if file.facts.entries or (work.found_branches is None and own.keys() >= set(work.branches)):
                yield number, _explained(work, file, position, own)
            # NanoEvents refer to themselves. The collector counts objects, not bytes, and would let chunks pile up.
            new_chunk()
            gc.collect(1)
        position += length
        del chunk, own


def _explained(work: DatasetWork, file: EventFile, start: int, chunk: Branches) -> dict[str, Any]:
    where = f"dataset {work.dataset}, file {file.source.name}, from entry {start}"
    try:
        return _process(work, file, start, chunk)
    except (UnreadableError, MoreBranchesError):
        raise
    except DemitasseError as error:
        raise type(error)(f"{error} (In {where}.)") from error
    except Exception as error:
        listed = " Only the branches that the analysis declares are read." if work.found_branches is None else ""
        error.add_note(f"In {where}.{listed}")
        raise


def _process(work: DatasetWork, file: EventFile, start: int, chunk: Branches) -> dict[str, Any]:
    processor: Any = work.processor
    metadata = {"dataset": work.dataset, "filename": file.source.name, "entrystart": start}
    events = nanoevents(chunk, metadata)
    if work.found_branches is None:
        return dict(processor.process(events))
    lazy = LazyChunk(file, start, start + len(events), work.reading, chunk)
    events.attrs[EVERY_BRANCH] = partial(lazy.events, metadata, None, work.flags)
    try:
        return dict(processor.process(events))
    finally:  # Either of these explains any other error.
        if lazy.error:
            raise lazy.error
        if unknown := lazy.touched - work.found_branches - chunk.keys():
            raise MoreBranchesError(unknown)
