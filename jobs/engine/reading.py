"""Reading on a worker: files kept open, retries, and replicas in turn."""

import gc
import struct
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import awkward as ak

from ...core.errors import DemitasseError
from .cache import FileCache
from .facts import facts_of
from .files import Access, EventFile, Fault, FileFacts, Lost, Reading, Source, UnreadableError
from .servers import servers_of
from .storage import connect, is_remote, is_silence
from .tables import Branches, EventTable, open_table

T = TypeVar("T")
_SILENT = "its server does not answer"
_COLLECT_BYTES = 20_000_000
OPEN_FILES = 4
"""Each worker thread keeps its last few files open."""


class _Open(threading.local):
    def __init__(self) -> None:
        self.tables: OrderedDict[tuple[Source, str, str], EventTable] = OrderedDict()
        self.closed_bytes = 0


_open = _Open()


def stamp(url: str, timeout: float) -> str:
    """A file's size and time of last change, without reading it."""
    filesystem, path = connect(url, timeout)
    filesystem.invalidate_cache(path)
    info = filesystem.info(path)
    return " ".join(str(info[key]) for key in ("size", "mtime", "ETag", "Last-Modified") if key in info)


def survey(source: Source, reading: Reading, known: FileFacts | None) -> tuple[FileFacts, list[str]] | Lost | None:
    """A file's facts and branch names; None if it is as `known` says."""

    def look(url: str) -> tuple[FileFacts, list[str]] | None:
        current = stamp(url, reading.timeout_seconds)
        if known and known.stamp == current:
            return None
        table = _table(source, url, current, reading)
        return facts_of(table, url, current), sorted(table.paths)

    try:
        return _with_retries(source, reading, look)
    except UnreadableError as error:
        return error.lost


def read(file: EventFile, names: Sequence[str], start: int, stop: int, reading: Reading) -> Iterator[Branches]:
    """Chunks of entries `start` to `stop`, from the cache as far as it has them."""
    cache = _cache_of(file, reading) if start < stop else None
    if cache is None:
        yield from _read(file, names, start, stop, reading)
        return
    while start < stop:
        ends = {name: cache.end_of_piece(name, start) for name in names}
        last = min(stop, start + reading.chunk_size, *filter(None, ends.values()))
        if missing := [name for name, end in ends.items() if end is None]:
            missing = with_table(file, reading, lambda table: [name for name in missing if name in table.paths])  # noqa: B023
        chunk = next(_read(file, missing, start, last, reading)) if missing else {}
        cache.put(chunk, start)
        last = start + chunk_length(chunk) if chunk else last
        chunk |= _through(cache, file, [name for name, end in ends.items() if end], start, last, reading)
        yield {name: chunk[name] for name in names if name in chunk}
        start = last


def read_whole(file: EventFile, names: Sequence[str], start: int, stop: int, reading: Reading) -> Branches:
    """Entries `start` to `stop` in one piece."""
    cache = _cache_of(file, reading) if start < stop else None
    return (
        _through(cache, file, names, start, stop, reading) if cache else _read_whole(file, names, start, stop, reading)
    )


def _cache_of(file: EventFile, reading: Reading) -> FileCache | None:
    """A job's own skims have no UUID, and are as fast to read as the cache."""
    return FileCache(file, reading) if isinstance(reading, Access) and reading.cache and file.facts.uuid else None


def _through(
    cache: FileCache, file: EventFile, names: Sequence[str], start: int, stop: int, reading: Reading
) -> Branches:
    chunk = {name: array for name in names if (array := cache.get(name, start, stop)) is not None}
    missing = [name for name in names if name not in chunk]
    fresh = _read_whole(file, missing, start, stop, reading) if missing else {}
    cache.put(fresh, start)
    return chunk | fresh


def _read(file: EventFile, names: Sequence[str], start: int, stop: int, reading: Reading) -> Iterator[Branches]:
    """After a read error it carries on from the chunk that failed."""
    streams: dict[str, Iterator[Branches]] = {}

    def next_chunk(url: str, position: int) -> Branches:
        stream = streams.pop(url, None)
        if stream is None:
            stream = _planned_table(file, url, reading).chunks(names, position, stop, reading.chunk_size)
        chunk = next(stream)
        if len({len(array) for array in chunk.values()}) > 1 or (position < stop and not chunk_length(chunk)):
            raise ValueError(f"its branches end at different entries, after {position}")
        streams.clear()
        streams[url] = stream
        return chunk

    while True:
        chunk = _with_retries(
            file.source, reading, partial(next_chunk, position=start), first=next(iter(streams), None)
        )
        start += chunk_length(chunk)
        yield chunk
        if start >= stop:
            return


def _read_whole(file: EventFile, names: Sequence[str], start: int, stop: int, reading: Reading) -> Branches:
    def joined(table: EventTable) -> Branches:
        first, *others = table.chunks(names, start, stop, max(stop - start, 1))
        whole = {name: ak.concatenate([first[name], *(each[name] for each in others)]) for name in first if others}
        if any(len(array) != stop - start for array in (whole or first).values()):
            raise ValueError(f"its branches end at different entries, after {start}")
        return whole or first

    return with_table(file, reading, joined)


def with_table(file: EventFile, reading: Reading, action: Callable[[EventTable], T]) -> T:
    """Do something with an open file, on the replica that last worked."""
    working = next((url for source, url, _ in reversed(_open.tables) if source == file.source), None)
    return _with_retries(file.source, reading, lambda url: action(_planned_table(file, url, reading)), working)


def _planned_table(file: EventFile, url: str, reading: Reading) -> EventTable:
    table = _table(file.source, url, file.facts.stamp, reading)
    if table.entries != file.facts.entries or file.facts.uuid not in ("", table.uuid):
        raise UnreadableError(Lost(file=url, fault="changed", detail="it is not the file that was planned"))
    return table


def chunk_length(chunk: Branches) -> int:
    return len(next(iter(chunk.values()), ()))


def close_files() -> None:
    while _open.tables:
        _open.tables.popitem()[1].resources.close()


def _close_oldest() -> None:
    table = _open.tables.popitem(last=False)[1]
    table.resources.close()
    _open.closed_bytes += table.held_bytes
    del table
    # A tree's branches refer to one another, so only a full collection frees them.
    if _open.closed_bytes > _COLLECT_BYTES:
        _open.closed_bytes = 0
        gc.collect()


def _table(source: Source, url: str, current: str, reading: Reading) -> EventTable:
    key = (source, url, current)
    if key not in _open.tables:
        if len(_open.tables) >= OPEN_FILES:
            _close_oldest()
        _open.tables[key] = open_table(source, url, reading.timeout_seconds)
    _open.tables.move_to_end(key)
    return _open.tables[key]


def _with_retries(source: Source, reading: Reading, action: Callable[[str], T], first: str | None = None) -> T:
    servers = servers_of(reading.run if isinstance(reading, Access) else "")
    urls = sorted(source.replicas, key=lambda url: (servers.was_silent(url), url != first))
    faults = {url: Lost(file=url, fault="unreachable", detail=_SILENT) for url in urls if servers.is_dead(url)}
    urls = [url for url in urls if url not in faults]
    for attempt in range(reading.retries + 1):
        if attempt and urls:
            time.sleep(reading.backoff_seconds * 2 ** (attempt - 1))
        for url in urls:
            try:
                result = action(url)
                servers.answered(url)
                return result
            except UnreadableError as error:
                faults[url] = error.lost
            except (DemitasseError, MemoryError, ImportError):
                raise  # Not the file's fault, so never a reason to skip it.
            except Exception as error:  # Damaged bytes surface as almost any type.
                faults[url] = _diagnose(url, error)
            if faults[url].detail == _SILENT:
                servers.kept_silent(url)
            else:
                servers.answered(url)
            for key in [key for key in _open.tables if key[1] == url]:
                del _open.tables[key]
        urls = [url for url in urls if _may_pass(faults[url])]
    for url in urls:
        if faults[url].detail == _SILENT:
            servers.lost_a_file(url)
    lost, *others = (faults[url] for url in source.replicas)
    raise UnreadableError(lost.model_copy(update={"detail": "; its replica ".join([lost.detail, *map(str, others)])}))


def _may_pass(lost: Lost) -> bool:
    return lost.fault == "unreachable" or (is_remote(lost.file) and lost.fault not in ("treeless", "changed"))


def _diagnose(url: str, error: Exception) -> Lost:
    fault: Fault = "corrupt"
    detail = " ".join(str(error).split())[:300] or type(error).__name__
    if is_remote(url) and is_silence(error):
        fault, detail = "unreachable", _SILENT
    elif isinstance(error, FileNotFoundError) or "[3011]" in detail:  # XRootD's code for "not found".
        fault, detail = "missing", "the server does not give it" if is_remote(url) else "there is no such file"
    elif isinstance(error, OSError) and (error.errno or is_remote(url)):
        fault = "unreachable"
    elif not is_remote(url) and _is_cut_short(Path(url)):
        fault, detail = "truncated", "it ends before its index, as an interrupted copy does"
    return Lost(file=url, fault=fault, detail=detail)


def _is_cut_short(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head, size = file.read(20), file.seek(0, 2)
        if len(head) < 20:
            return True
        if head.startswith(b"PAR1"):
            file.seek(-4, 2)
            return file.read() != b"PAR1"
    # A ROOT header gives the file's length, in 64 bits from version 1000000 on.
    large = struct.unpack_from(">i", head, 4)[0] >= 1_000_000
    return head.startswith(b"root") and bool(size < struct.unpack_from(">q" if large else ">i", head, 12)[0])
