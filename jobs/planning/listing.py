"""The files that a folder or a pattern stands for, on this machine or on a server."""

import glob
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ...core.errors import JobError
from ..engine.storage import connect, entries, is_remote

_EVENT_FILES = (".root", ".parquet", ".parq", ".pq")
_FAILED = "failed"
"""CRAB keeps the partial output of failed jobs in this folder, beside that of their resubmissions."""


def matches(pattern: str, timeout: float) -> list[str]:
    """List, in order, the event files anywhere below a folder, or the matches of a glob. A file stands for itself."""
    try:
        root, parts = _split(pattern)
        if parts:
            found = list(_walk(root, parts, timeout, with_failed=_FAILED in parts))
        elif _is_folder(pattern, timeout):
            found = _event_files(pattern, timeout)
        else:
            return [pattern]
    except OSError as error:
        raise JobError(f"cannot list {pattern}: {error}") from error
    if not found:
        raise JobError(f"{pattern} matches no file. Relative paths start from the job file's folder.")
    return sorted(set(found))


def _split(pattern: str) -> tuple[str, list[str]]:
    """The folder that a glob starts in, and its parts below that. There are none if it is no glob."""
    if is_remote(pattern):
        if "*" not in pattern.partition("?")[0]:
            return pattern, []
        root = pattern.partition("*")[0].rpartition("/")[0]
    elif Path(pattern).exists() or not glob.has_magic(pattern):
        return pattern, []
    else:
        # The folders that exist are taken as they are, brackets and all.
        root = str(next(parent for parent in Path(pattern).parents if parent.is_dir())).rstrip("/")
    return root, pattern.removeprefix(root).strip("/").split("/")


def _is_folder(name: str, timeout: float) -> bool:
    if not is_remote(name):
        return Path(name).is_dir()
    if name.endswith("/") or "?" in name or name.lower().endswith((*_EVENT_FILES, ".txt", ".list", ".lst")):
        return name.endswith("/")
    filesystem, path = connect(name, timeout)
    # A web server would have to send the whole file to tell.
    return not name.startswith(("http", "dav")) and bool(filesystem.isdir(path))


def _walk(folder: str, parts: Sequence[str], timeout: float, *, with_failed: bool) -> Iterator[str]:
    listed = entries(folder or "/", timeout)
    any_depth = parts[0] == "**"
    part, *rest = (parts[1:] or ["*"]) if any_depth else parts
    for name, is_folder in listed.items():
        if name == _FAILED and not with_failed:
            continue
        is_hidden, path = name.startswith("."), f"{folder}/{name}"
        if any_depth and is_folder and not is_hidden:
            yield from _walk(path, parts, timeout, with_failed=with_failed)
        if not fnmatchcase(name, part) or (is_hidden and not part.startswith(".")):
            continue
        if rest and is_folder:
            yield from _walk(path, rest, timeout, with_failed=with_failed)
        elif not rest and not is_folder:
            yield path
        elif not rest and not any_depth:
            yield from _event_files(path, timeout)


def _event_files(folder: str, timeout: float) -> list[str]:
    below = _walk(folder.rstrip("/"), ["**", "*"], timeout, with_failed=False)
    return [name for name in below if name.lower().endswith(_EVENT_FILES)]
