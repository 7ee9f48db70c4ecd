"""Expands a dataset's `files` into single files, each with its replicas."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import fsspec

from ...core.errors import JobError
from ...core.names import did_you_mean
from ..engine.files import Source, is_remote

_EVENT_FILES = (".root", ".parquet", ".parq", ".pq")
_WITH_TREE = re.compile(r"(.*\.root):([\w/]+)")
_READ_KEYS = {"files", "treename", "object_path", "path", "steps", "num_entries"}
_WOULD_MATTER = re.compile(
    "weight|xsec|cross|lumi|cut|select|filter|mask|scale|entry|start|stop|skip|limit|max|step|friend|tree", re.I
)
"""Keys of a fileset that describe nothing, but would change the events or their weights."""
_LISTS = (".txt", ".list", ".lst")


def expand(name: str, entries: Sequence[str], template: Source, folder: Path) -> list[Source]:
    """In the order given, with globs sorted. A file that is listed twice appears twice."""
    try:
        return [source for entry in entries for source in _entry(entry, folder, name, template)]
    except JobError as error:
        raise JobError(f"datasets.{name}.files: {error}") from error


def _entry(entry: str, folder: Path, dataset: str, template: Source) -> Iterator[Source]:
    fileset, _, member = entry.rpartition("#") if ".json#" in entry.lower() else (entry, "", "")
    if fileset.lower().endswith((".json", ".json.gz")):
        yield from _fileset(absolute(fileset, folder), member, dataset, template)
    elif entry.lower().endswith(_LISTS):
        for path in _matches(absolute(entry, folder)):
            yield from _list(path, folder, template)
    else:
        yield from _files(entry, folder, template)


def _files(entry: str, folder: Path, template: Source) -> Iterator[Source]:
    """`a | b` gives one file's replicas."""
    replicas = tuple(absolute(replica.strip(), folder) for replica in entry.split("|"))
    if (named := _WITH_TREE.fullmatch(replicas[0])) and not os.path.exists(replicas[0]):  # noqa: PTH110
        if template.tree not in ("Events", named[2]):
            raise JobError(f"{entry} names another tree than the dataset's `tree`, {template.tree}. Remove one.")
        template = replace(template, tree=named[2])
        replicas = tuple(replica.removesuffix(f":{named[2]}") for replica in replicas)
    for each in [replicas] if len(replicas) > 1 else [(url,) for url in _matches(replicas[0])]:
        yield replace(template, replicas=each)


def absolute(entry: str, folder: Path) -> str:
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
            if name.lower().endswith(_EVENT_FILES) and not _is_passed_over(Path(parent, name).relative_to(pattern))
        ]
    elif Path(pattern).exists() or not glob.has_magic(pattern):
        return [pattern]
    else:
        # The folders that exist are taken as they are, brackets and all.
        root = next(parent for parent in Path(pattern).parents if parent.is_dir())
        found = [str(root / name) for name in glob.glob(os.path.relpath(pattern, root), root_dir=root, recursive=True)]  # noqa: PTH207
        if "failed" not in Path(pattern).parts:
            found = [name for name in found if "failed" not in Path(name).parts]
    if not found:
        raise JobError(f"{pattern} matches no file. Relative paths start from the job file's folder.")
    return sorted(found)


def _is_passed_over(path: Path) -> bool:
    """CRAB keeps the partial output of failed jobs in `failed`, beside that of their resubmissions."""
    return any(part == "failed" or part.startswith(".") for part in path.parts)


def _remote_matches(pattern: str) -> list[str]:
    try:
        filesystem, path = fsspec.url_to_fs(pattern)
        return [str(filesystem.unstrip_protocol(match)) for match in filesystem.glob(path)]
    except (OSError, ValueError) as error:
        raise JobError(f"cannot list {pattern}: {error}") from error


def read_text(path: str) -> str:
    try:
        with fsspec.open(path, "rt", encoding="utf-8-sig", compression="infer", expand=False) as file:
            return str(file.read())
    except OSError as error:
        raise JobError(f"cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise JobError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _list(path: str, job_folder: Path, template: Source) -> Iterator[Source]:
    lines = [line.partition(" #")[0].partition("\t#")[0].strip().strip("\"'") for line in read_text(path).splitlines()]
    entries = [line for line in lines if line and not line.startswith("#")]
    if not entries:
        raise JobError(f"{path} lists no file.")
    folder = job_folder if is_remote(path) else Path(path).parent
    for entry in entries:
        if not entry.isprintable():
            raise JobError(f"{path} has the line {entry!r}, which is not a path. Save it as UTF-8, a path a line.")
        yield from _files(entry, folder, template)


def _fileset(path: str, member: str, dataset: str, template: Source) -> Iterator[Source]:
    """coffea's form, or the Analysis Grand Challenge's, in which each dataset has variations such as `nominal`."""
    try:
        content = _member(path, json.loads(read_text(path)), member, dataset)
        content = content if isinstance(content, dict) else {"files": content}
        _refuse_unused_keys(path, content)
        files = content["files"]
        if isinstance(files, dict):
            specs = [spec if isinstance(spec, dict) else {"object_path": spec} for spec in files.values()]
            entries = [spec | {"path": url} for url, spec in zip(files, specs, strict=True)]
        else:
            listed = [files] if isinstance(files, str) else files
            entries = [entry if isinstance(entry, dict) else {"path": entry} for entry in listed]
        sources: list[Source] = []
        for entry in entries:
            _refuse_unused_keys(path, entry)
            tree = entry.get("object_path") or content.get("treename") or template.tree
            described = replace(template, tree=tree, steps_end=steps_end(path, entry))
            sources += _files(entry["path"], Path(path).parent, described)
    except JobError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, IndexError, StopIteration, RecursionError) as error:
        raise JobError(f"{path} is not a coffea fileset ({error!r}).") from error
    if not sources:
        raise JobError(f"{path} lists no file for `{member or dataset}`.")
    yield from sources


def _member(path: str, datasets: dict[str, Any], member: str, dataset: str) -> Any:
    flat = {}
    for name, content in datasets.items():
        has_variations = isinstance(content, dict) and "files" not in content
        flat[name] = content.get("nominal", content) if has_variations else content
        flat |= {f"{name}/{variation}": each for variation, each in content.items()} if has_variations else {}
    chosen = member or (next(iter(datasets)) if len(datasets) == 1 else dataset)
    if chosen not in flat:
        raise JobError(
            f"{path} has no dataset `{chosen}`. Pick one of its {len(datasets)}, as in "
            f"`{Path(path).name}#{next(iter(datasets))}`.{did_you_mean(chosen, flat)}"
        )
    return flat[chosen]


def _refuse_unused_keys(path: str, section: dict[str, Any]) -> None:
    for key in section.keys() - _READ_KEYS:
        if _WOULD_MATTER.search(key):
            raise JobError(
                f"{path} has the key `{key}`, which demitasse would not apply. Put it under `metadata` if it only "
                "describes the files, and otherwise use the dataset's keys in the job file."
            )


def steps_end(path: str, entry: dict[str, Any]) -> int | None:
    """Where the file must end. `steps` only chunk a file if they run on from its first entry without a gap."""
    steps = entry.get("steps")
    if not steps:
        return None
    steps = sorted(steps) if isinstance(steps[0], list) else [steps]
    if [start for start, _ in steps] != [0, *(stop for _, stop in steps[:-1])]:
        raise JobError(f"the `steps` of {entry['path']} in {path} leave events out. Files are read whole: remove them.")
    return int(steps[-1][1])
