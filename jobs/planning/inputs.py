"""Expands a dataset's `files` into single files, each with its replicas."""

import glob
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import fsspec

from ...core.errors import JobError
from ...core.names import did_you_mean
from ..datasets import Dataset
from ..engine.files import Source, is_remote

_EVENT_FILES = (".root", ".parquet", ".parq", ".pq")
_LISTS = (".txt", ".list", ".lst")


def expand(name: str, dataset: Dataset, folder: Path) -> list[Source]:
    """In the order given, with globs sorted. A file that is listed twice appears twice."""
    template = Source((), dataset.tree, tuple(dataset.aliases.items()))
    try:
        return [source for entry in dataset.files for source in _entry(entry, folder, name, template)]
    except JobError as error:
        raise JobError(f"datasets.{name}.files: {error}") from error


def _entry(entry: str, folder: Path, dataset: str, template: Source) -> Iterator[Source]:
    fileset, _, member = entry.rpartition("#") if ".json#" in entry.lower() else (entry, "", "")
    if fileset.lower().endswith((".json", ".json.gz")):
        yield from _fileset(_absolute(fileset, folder), member, dataset, template)
    elif entry.lower().endswith(_LISTS):
        for path in _matches(_absolute(entry, folder)):
            yield from _list(path, folder, template)
    else:
        yield from _files(entry, folder, template)


def _files(entry: str, folder: Path, template: Source) -> Iterator[Source]:
    """`a | b` gives one file's replicas."""
    replicas = tuple(_absolute(replica.strip(), folder) for replica in entry.split("|"))
    for each in [replicas] if len(replicas) > 1 else [(url,) for url in _matches(replicas[0])]:
        yield replace(template, replicas=each)


def _absolute(entry: str, folder: Path) -> str:
    entry = entry.removeprefix("file://")
    return entry if is_remote(entry) else os.path.normpath(folder / Path(entry).expanduser())


def _matches(pattern: str) -> list[str]:
    if is_remote(pattern):
        if "*" not in pattern.partition("?")[0] and not pattern.endswith("/"):
            return [pattern]
        found = _remote_matches(pattern + "*.root" if pattern.endswith("/") else pattern)
    elif Path(pattern).is_dir():
        found = [
            str(Path(parent, name))
            for parent, _, names in os.walk(pattern, followlinks=True)
            for name in names
            # CRAB keeps the partial output of failed jobs in `failed`, beside that of their resubmissions.
            if name.lower().endswith(_EVENT_FILES)
            and name[0] != "."
            and "failed" not in Path(parent).relative_to(pattern).parts
        ]
    elif Path(pattern).exists() or not glob.has_magic(pattern):
        return [pattern]
    else:
        # The folders that exist are taken as they are, brackets and all.
        root = next(parent for parent in Path(pattern).parents if parent.is_dir())
        found = [str(root / name) for name in glob.glob(os.path.relpath(pattern, root), root_dir=root, recursive=True)]  # noqa: PTH207
    if not found:
        raise JobError(f"{pattern} matches no file. Relative paths start from the job file's folder.")
    return sorted(found)


def _remote_matches(pattern: str) -> list[str]:
    try:
        filesystem, path = fsspec.url_to_fs(pattern)
        return [str(filesystem.unstrip_protocol(match)) for match in filesystem.glob(path)]
    except (OSError, ValueError) as error:
        raise JobError(f"cannot list {pattern}: {error}") from error


def _text(path: str) -> str:
    try:
        with fsspec.open(path, "rt", encoding="utf-8-sig", compression="infer", expand=False) as file:
            return str(file.read())
    except OSError as error:
        raise JobError(f"cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise JobError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _list(path: str, job_folder: Path, template: Source) -> Iterator[Source]:
    lines = [line.partition(" #")[0].partition("\t#")[0].strip().strip("\"'") for line in _text(path).splitlines()]
    entries = [line for line in lines if line and not line.startswith("#")]
    if not entries:
        raise JobError(f"{path} lists no file.")
    folder = job_folder if is_remote(path) else Path(path).parent
    for entry in entries:
        if not entry.isprintable():
            raise JobError(f"{path} has the line {entry!r}, which is not a path. Save it as UTF-8, a path a line.")
        yield from _files(entry, folder, template)


def _fileset(path: str, member: str, dataset: str, template: Source) -> Iterator[Source]:
    try:
        datasets: dict[str, Any] = json.loads(_text(path))
        chosen = member or (next(iter(datasets)) if len(datasets) == 1 else dataset)
        if chosen not in datasets:
            raise JobError(
                f"{path} has no dataset `{chosen}`. Pick one of its {len(datasets)}, as in "
                f"`{Path(path).name}#{next(iter(datasets))}`.{did_you_mean(chosen, datasets)}"
            )
        content = datasets[chosen]
        files = content["files"] if isinstance(content, dict) else content
        tree = content.get("treename", template.tree) if isinstance(content, dict) else template.tree
        trees = {
            url: spec["object_path"] if isinstance(spec, dict) else spec or tree
            for url, spec in (files.items() if isinstance(files, dict) else dict.fromkeys(files).items())
        }
    except JobError:
        raise
    except (ValueError, TypeError, KeyError, StopIteration) as error:
        raise JobError(f"{path} is not a coffea fileset ({error!r}).") from error
    if not trees:
        raise JobError(f"{path} lists no file for `{chosen}`.")
    for url, tree in trees.items():
        yield from _files(url, Path(path).parent, replace(template, tree=tree))
