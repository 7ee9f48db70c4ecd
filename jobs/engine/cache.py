"""The branches that were read, kept by file and branch so that the next job need not read the inputs again.

A piece is one branch over a run of entries, as an uncompressed `.npz`, whose ZIP checksums show any damage.
"""

import io
import re
import uuid
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import awkward as ak
import numpy as np

from .files import Access, EventFile
from .storage import connect, entries, is_remote
from .tables import Branches, plain

_PIECE = re.compile(r"(.+)\.(\d+)-(\d+)\.npz")
_OURS = re.compile(r".*/[0-9a-f]{16}/[^/]+\.\d+-\d+\.npz(\.[0-9a-f]{32})?")
"""Nothing else is ever deleted, whatever folder the user has named."""
_STEPS = 50
"""A worker measures the cache again whenever it has written this small a part of the limit."""


@dataclass
class _Room:
    """What this process may write before it measures the cache again."""

    run: str = ""
    size: float = 0
    is_full: bool = False


_room = _Room()


class FileCache:
    """The pieces of one input file. A piece that is damaged or gone counts as never stored."""

    def __init__(self, file: EventFile, reading: Access) -> None:
        assert reading.cache
        self._reading, self._aliases = reading, dict(file.source.aliases)
        self._folder = f"{reading.cache.url.rstrip('/')}/{EventFile(file.source, file.facts).identity}"
        self._filesystem, self._path = connect(self._folder, reading.timeout_seconds)
        self._pieces: dict[str, list[tuple[int, int]]] = {}
        with suppress(OSError):
            for name in entries(self._folder, reading.timeout_seconds):
                if piece := _PIECE.fullmatch(name):
                    self._pieces.setdefault(piece[1], []).append((int(piece[2]), int(piece[3])))

    def end_of_piece(self, name: str, start: int) -> int | None:
        """Where the stored piece that holds entry `start` ends."""
        piece = self._holding(name, start)
        return piece[1] if piece else None

    def get(self, name: str, start: int, stop: int) -> ak.Array | None:
        parts = []
        while start < stop:
            piece = self._holding(name, start)
            if piece is None or (array := self._load(name, piece)) is None:
                return None
            whole = start == piece[0] and stop >= piece[1]
            parts.append(array if whole else array[start - piece[0] : stop - piece[0]])
            start = piece[1]
        return parts[0] if len(parts) == 1 else ak.concatenate(parts)

    def put(self, chunk: Branches, start: int) -> None:
        for name, array in chunk.items():
            form, length, buffers = ak.to_buffers(ak.to_packed(plain(name, array)))
            content = io.BytesIO()
            np.savez(content, form=form.to_json(), **buffers)
            if _make_room(self._reading, content.tell()):
                # A full disk costs speed, and no result.
                with suppress(OSError):
                    self._write(self._place(name, (start, start + length)), content.getvalue())

    def _stored_name(self, name: str) -> str:
        return quote(self._aliases.get(name, name), safe="")

    def _place(self, name: str, piece: tuple[int, int]) -> str:
        return f"{self._path}/{self._stored_name(name)}.{piece[0]}-{piece[1]}.npz"

    def _holding(self, name: str, entry: int) -> tuple[int, int] | None:
        pieces = self._pieces.get(self._stored_name(name), ())
        return max((piece for piece in pieces if piece[0] <= entry < piece[1]), default=None)

    def _load(self, name: str, piece: tuple[int, int]) -> ak.Array | None:
        path = self._place(name, piece)
        try:
            with np.load(io.BytesIO(self._read(path))) as stored:
                buffers = dict(stored)
            array = ak.from_buffers(str(buffers.pop("form")), piece[1] - piece[0], buffers)
        except (OSError, ValueError, KeyError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile):
            self._pieces[self._stored_name(name)].remove(piece)
            with suppress(OSError):
                self._filesystem.rm_file(path)
            return None
        if not is_remote(self._folder):
            with suppress(OSError):
                Path(path).touch()  # What was used last is deleted last.
        return array

    def _read(self, path: str) -> bytes:
        with self._filesystem.open(path, "rb", cache_type="none") as file:
            return bytes(file.read())

    def _write(self, path: str, content: bytes) -> None:
        self._filesystem.makedirs(self._path, exist_ok=True)
        partial = f"{path}.{uuid.uuid4().hex}"
        with self._filesystem.open(partial, "wb") as file:
            file.write(content)
        self._filesystem.mv(partial, path)


def _make_room(reading: Access, size: int) -> bool:
    assert reading.cache
    if _room.run != reading.run:
        _room.run, _room.size, _room.is_full = reading.run, 0, False
    if _room.size < size and not _room.is_full:
        _room.size = max(reading.cache.max_bytes / _STEPS, size)
        # A job that is larger than the cache keeps its first files, where deleting them would leave it no hit at all.
        _room.is_full = not trim(reading, spare=_room.size, before=reading.started)
    _room.size -= size
    return not _room.is_full


def trim(reading: Access, spare: float = 0, before: float = np.inf) -> bool:
    """Delete the oldest pieces, of those last used `before` a time, until `spare` more bytes fit. Whether they do."""
    assert reading.cache
    filesystem, path = connect(reading.cache.url, reading.timeout_seconds)
    try:
        found: dict[str, Any] = filesystem.find(path, maxdepth=2, detail=True)
    except OSError:
        return False
    pieces = sorted((each.get("mtime", 0), name, each["size"]) for name, each in found.items() if _OURS.fullmatch(name))
    excess = sum(size for _, _, size in pieces) + spare - reading.cache.max_bytes
    for used, name, size in pieces:
        if excess <= 0 or used >= before:
            break
        excess -= size
        with suppress(OSError):  # Another job may have been faster.
            filesystem.rm_file(name)
    return bool(excess <= 0)
