"""coffea's filesets, read as its Runner reads them: no globs, and a file counts as often as it is listed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ...core.errors import JobError
from ..engine.files import Source
from ..planning.inputs import absolute, read_text, steps_end

Fileset = Mapping[str, Any] | BaseModel | str | Path
_OF_EVERY_CHUNK = {"dataset", "filename", "treename", "entrystart", "entrystop", "fileuuid"}


@dataclass(frozen=True)
class Listing:
    """One dataset."""

    files: Sequence[tuple[str, Source]]
    """Each under the name that the user gave it."""
    metadata: Mapping[str, Any]


def listings(fileset: Fileset, tree: str | None, folder: Path) -> dict[str, Listing]:
    """By dataset. Relative paths start from `folder`."""
    if isinstance(fileset, str | Path):
        try:
            fileset = json.loads(read_text(absolute(str(fileset), folder)))
        except ValueError as error:
            raise JobError(f"{fileset} is not JSON: {error}.") from error
    datasets = fileset.model_dump() if isinstance(fileset, BaseModel) else fileset
    if not isinstance(datasets, Mapping) or not datasets:
        raise JobError('A fileset maps the name of each dataset to its files, as {"ttbar": ["a.root", "b.root"]}.')
    return {name: _listing(name, content, tree, folder) for name, content in datasets.items()}


def _listing(dataset: str, content: Any, tree: str | None, folder: Path) -> Listing:
    content = content if isinstance(content, Mapping) else {"files": content}
    files, tree = content.get("files"), content.get("treename") or tree
    if not isinstance(files, Mapping | list | tuple):
        raise JobError(f"Dataset {dataset} needs a list of files, or `files` with a list or a mapping to their trees.")
    sources = []
    for name in files:
        described = files[name] if isinstance(files, Mapping) else None
        described = described if isinstance(described, Mapping) else {"object_path": described}
        end = steps_end(f"dataset {dataset}", {**described, "path": name})
        url = absolute(str(name), folder)
        sources.append((str(name), Source((url,), tree or described.get("object_path") or "Events", steps_end=end)))
    return Listing(sources, checked_metadata(dataset, content.get("metadata") or {}))


def checked_metadata(dataset: str, metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    if taken := sorted(_OF_EVERY_CHUNK.intersection(metadata)):
        raise JobError(f"The metadata of {dataset} have the key `{taken[0]}`, which every chunk gets. Rename it.")
    return metadata
