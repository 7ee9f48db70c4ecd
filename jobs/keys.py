"""Digests of settings, files, libraries and demitasse's own source."""

import hashlib
import json
from collections.abc import Collection, Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ..core.settings import Affects

LIBRARIES = ("awkward", "coffea", "correctionlib", "hist", "numba", "numpy", "onnxruntime", "pydantic", "uproot")
"""Those whose objects travel between the driver and the workers, or that compute there."""
WORKER_ROOMS = ("core", "models", "processors", "jobs.engine")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


def affects(field: FieldInfo, stage: Affects) -> bool:
    return all(mark <= stage for mark in field.metadata if isinstance(mark, Affects))


def shaping(value: Any, stage: Affects, *, without: Collection[str] = ()) -> Any:
    """`value` as plain data: only the settings that affect `stage`, and the content of the files that they name."""
    if isinstance(value, BaseModel):
        return {
            name: shaping(getattr(value, name), stage)
            for name, field in type(value).model_fields.items()
            if name not in without and affects(field, stage)
        }
    if isinstance(value, Mapping):
        return {str(key): shaping(item, stage) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [shaping(item, stage) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, Path) and value.is_file():
        return file_digest(value)
    return value


def worker_code() -> str:
    """Of the source that workers run."""
    return digest([room_digest(room) for room in WORKER_ROOMS])[:12]


def all_code() -> str:
    """Of all but the training, since workers also fit and draw."""
    return digest(worker_code(), [room_digest(room) for room in ("analyses", "fits", "jobs")])[:12]


@cache
def library_versions() -> dict[str, str]:
    return {name: _version(name) for name in LIBRARIES}


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:  # It was installed under another name, such as onnxruntime-gpu.
        return str(import_module(library).__version__)


@cache
def room_digest(room: str) -> str:
    root = Path(import_module(f"demitasse.{room}").__path__[0])
    return digest([file_digest(path) for path in sorted(root.rglob("*")) if path.suffix in (".py", ".html")])


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
