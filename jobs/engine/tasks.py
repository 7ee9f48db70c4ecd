"""What runs on a worker."""

import ctypes
import gc
import pickle
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from coffea.processor import ProcessorABC

from ...core.arrays import Columns
from ...core.compiled import kernel
from ...core.errors import ClusterError, DemitasseError
from ...processors import chain  # noqa: F401  Every task needs it, so it loads when the worker starts.
from ..keys import worker_code
from .events import nanoevents
from .files import EventFile, Reading, UnreadableError, WeightSum
from .reading import read
from .skims import PART_BYTES, SkimTarget
from .tally import Counts, Tally
from .weight_sums import SumRule


@dataclass(frozen=True)
class Work:
    """What is done to every chunk of a dataset. It travels pickled, with its models, corrections and users' code."""

    dataset: str
    processor: ProcessorABC
    branches: tuple[str, ...]
    reading: Reading
    sum_rule: SumRule | None = None
    """None for data."""
    skim: SkimTarget | None = None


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
    """Finish a worker's imports, and undo two things that cost it more than its physics does."""
    _first_kernel()
    if platform.libc_ver()[0] == "glibc":
        # Dask has glibc return memory after every array, and the page faults slow a job several times over.
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 2**27), (top_pad, 2**26), (mmap_threshold, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)
    # Parsing a tree makes 100,000 objects, and each full collection would walk every imported module again.
    gc.freeze()
    gc.set_threshold(50_000)


def tally_segment(pickled: bytes, segment: Segment) -> Tally:
    work, file = _unpickled(pickled), segment.file
    total = Tally(Counts(files={file.identity}))
    start = position = segment.start
    generated, weights, held = 0, 0.0, 0
    survivors: list[dict[str, Any]] = []
    try:
        for output in _outputs(work, segment):
            total.add(Tally.of_chunk(output))
            position += output["events"]
            generated += output["generated"]
            weights += output["sum_of_weights"]
            for arrays in output.get("arrays", ()):
                survivors.append(arrays)
                held += sum(array.nbytes for array in arrays.values())
            if position < segment.stop and held < PART_BYTES:
                continue
            measured = WeightSum(count=generated, weights=weights)
            sums = work.sum_rule.sums(file.facts, start, position, measured) if work.sum_rule else None
            total.add(Tally(Counts(sum_of_weights=sums.chosen if sums else None)))
            if work.skim:
                total.add(work.skim.write(file, start, survivors, sums))
            start, generated, weights, held, survivors = position, 0, 0.0, 0, []
    except UnreadableError as error:
        return Tally(lost={file.identity: error.lost.model_copy(update={"events": file.facts.entries})})
    return total


def merge(*tallies: Tally) -> Tally:
    """Add up all segments of some files. A file that lost a segment is left out whole."""
    total = Tally(lost={identity: lost for tally in tallies for identity, lost in tally.lost.items()})
    for tally in tallies:
        if not tally.counts.files & total.lost.keys():
            total.add(tally)
    return total


def extract_segment(pickled: bytes, segment: Segment) -> list[Columns]:
    return [arrays for output in _outputs(_unpickled(pickled), segment) for arrays in output["arrays"]]


@lru_cache(maxsize=4)
def _unpickled(pickled: bytes) -> Work:
    code, _, content = pickled.partition(b" ")
    if code.decode() != worker_code():
        raise ClusterError(f"The worker on {platform.node()} has other demitasse source. Give it this environment.")
    prepare_process()
    work: Work = pickle.loads(content)
    return work


def _outputs(work: Work, segment: Segment) -> Iterator[dict[str, Any]]:
    name, position = segment.file.source.name, segment.start
    for chunk in read(segment.file, work.branches, segment.start, segment.stop, work.reading):
        where = f"dataset {work.dataset}, file {name}, from entry {position}"
        try:
            events = nanoevents(chunk, {"dataset": work.dataset, "filename": name, "entrystart": position})
            output = work.processor.process(events)
        except DemitasseError as error:
            raise type(error)(f"{error} (In {where}.)") from error
        except Exception as error:
            error.add_note(f"In {where}. Only the branches that the analysis declares are read.")
            raise
        position += output["events"]
        # NanoEvents refer to themselves. The collector counts objects, not bytes, and would let chunks pile up.
        del events, chunk
        gc.collect(1)
        yield output
