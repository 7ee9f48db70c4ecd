"""Expands a dataset's `files` into single files, each with its replicas."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import fsspec

from ...core.errors import JobError
from ...core.names import did_you_mean
from ..engine.files import Reading, Source
from ..engine.storage import access, is_remote, server_of
from .listing import matches

_LOGICAL = "/store/"
_WITH_TREE = re.compile(r"(.*\.root):([\w/]+)")
_READ_KEYS = {"files", "treename", "object_path", "path", "steps", "num_entries"}
_WOULD_MATTER = re.compile(
    "weight|xsec|cross|lumi|cut|select|filter|mask|scale|entry|start|stop|skip|limit|max|step|friend|tree", re.I
)
"""Keys of a fileset that describe nothing, but would change the events or their weights."""
_LISTS = (".txt", ".list", ".lst")


@dataclass(frozen=True)
class _Template:
    """What the files of an entry have in common."""

    source: Source
    reading: Reading

    def changed(self, **changes: Any) -> "_Template":
        return replace(self, source=replace(self.source, **changes))


def expand(name: str, entries: Sequence[str], like: Source, folder: Path, reading: Reading) -> list[Source]:
    """List the files of a dataset's entries, in order and with globs sorted. A file that is named twice comes twice."""
    try:
        return [source for entry in entries for source in _entry(entry, folder, name, _Template(like, reading))]
    except JobError as error:
        raise JobError(f"datasets.{name}.files: {error}") from error


def _entry(entry: str, folder: Path, dataset: str, template: _Template) -> Iterator[Source]:
    fileset, _, member = entry.rpartition("#") if ".json#" in entry.lower() else (entry, "", "")
    if fileset.lower().endswith((".json", ".json.gz")):
        yield from _fileset(absolute(fileset, folder), member, dataset, template)
    elif entry.lower().endswith(_LISTS):
        for path in matches(absolute(entry, folder), template.reading.timeout_seconds):
            yield from _list(path, folder, template)
    else:
        yield from _files(entry, folder, template)


def _files(entry: str, folder: Path, template: _Template) -> Iterator[Source]:
    """`a | b` gives one file's replicas."""
    replicas, source = tuple(absolute(replica.strip(), folder) for replica in entry.split("|")), template.source
    if (named := _WITH_TREE.fullmatch(replicas[0])) and not os.path.exists(replicas[0]):  # noqa: PTH110
        if source.tree not in ("Events", named[2]):
            raise JobError(f"{entry} names another tree than the dataset's `tree`, {source.tree}. Remove one.")
        source = replace(source, tree=named[2])
        replicas = tuple(replica.removesuffix(f":{named[2]}") for replica in replicas)
    if len(replicas) > 1:
        found = [replicas]
    elif replicas[0].startswith(_LOGICAL) and (template.reading.redirectors or not Path(_LOGICAL).is_dir()):
        found = _through_redirectors(f"{replicas[0]}/" if entry.endswith("/") else replicas[0], template.reading)
    else:
        found = [(url,) for url in matches(replicas[0], template.reading.timeout_seconds)]
    return (replace(source, replicas=each) for each in found)


def _through_redirectors(name: str, reading: Reading) -> list[tuple[str, ...]]:
    """The replicas of a name as DAS prints it. A pattern is listed on the first redirector that can."""
    if not reading.redirectors:
        raise JobError(
            f"{name} is a logical name. Say where to find it, as in "
            "`reading: {redirectors: [root://cms-xrd-global.cern.ch]}`."
        )
    prefixes = []
    for redirector in (each.rstrip("/") for each in reading.redirectors):
        # XRootD wants a second slash between the server and an absolute path.
        is_bare_xrootd = redirector.lstrip("x").startswith("root") and redirector == server_of(redirector)
        prefixes.append(f"{redirector}/" if is_bare_xrootd else redirector)
    failures = []
    for prefix in prefixes:
        try:
            names = [url.removeprefix(prefix) for url in matches(prefix + name, reading.timeout_seconds)]
            return [tuple(each + found for each in prefixes) for found in names]
        except JobError as error:
            failures.append(error)
    raise failures[0]


def absolute(entry: str, folder: Path) -> str:
    entry = entry.removeprefix("file://")
    return entry if is_remote(entry) else os.path.normpath(folder / Path(entry).expanduser())


def read_text(path: str, timeout: float = 60) -> str:
    known, options = access(path, timeout)
    try:
        with fsspec.open(known, "rt", encoding="utf-8-sig", compression="infer", expand=False, **options) as file:
            return str(file.read())
    except OSError as error:
        raise JobError(f"cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise JobError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def _list(path: str, job_folder: Path, template: _Template) -> Iterator[Source]:
    text = read_text(path, template.reading.timeout_seconds)
    lines = [line.partition(" #")[0].partition("\t#")[0].strip().strip("\"'") for line in text.splitlines()]
    entries = [line for line in lines if line and not line.startswith("#")]
    if not entries:
        raise JobError(f"{path} lists no file.")
    folder = job_folder if is_remote(path) else Path(path).parent
    for entry in entries:
        if not entry.isprintable():
            raise JobError(f"{path} has the line {entry!r}, which is not a path. Save it as UTF-8, a path a line.")
        yield from _files(entry, folder, template)


def _fileset(path: str, member: str, dataset: str, template: _Template) -> Iterator[Source]:
    """coffea's form, or the Analysis Grand Challenge's, in which each dataset has variations such as `nominal`."""
    try:
        content = _member(path, json.loads(read_text(path, template.reading.timeout_seconds)), member, dataset)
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
            tree = entry.get("object_path") or content.get("treename") or template.source.tree
            described = template.changed(tree=tree, steps_end=steps_end(path, entry))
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
