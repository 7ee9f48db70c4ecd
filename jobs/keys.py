"""Digests of everything that shapes a stage's output."""

import hashlib
import json
import uuid
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from ..core.settings import Affects

LIBRARIES = ("awkward", "coffea", "hist", "numba", "numpy", "onnxruntime", "pydantic", "uproot")
"""Those whose objects travel between the driver and the workers, or that compute there."""

_EVENT_ROOMS = ("core", "models", "processors", "jobs", "analyses")
_ROOMS = {
    Affects.SKIM: _EVENT_ROOMS,
    Affects.TRAIN: (*_EVENT_ROOMS, "training"),
    Affects.FILL: _EVENT_ROOMS,
    Affects.FIT: (*_EVENT_ROOMS, "fits", "jobs.report"),
}


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:24]


def shaping(value: Any, stage: Affects, *, without: Collection[str] = ()) -> Any:
    """`value` as plain data: only the settings that affect `stage`, and the content of the files that they name."""
    if isinstance(value, BaseModel):
        return {
            name: shaping(getattr(value, name), stage)
            for name, field in type(value).model_fields.items()
            if name not in without and all(mark <= stage for mark in field.metadata if isinstance(mark, Affects))
        }
    if isinstance(value, Mapping):
        return {str(key): shaping(item, stage) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [shaping(item, stage) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, Path) and value.is_file():
        return _file_digest(value)
    return value


def code_digest(stage: Affects, user_modules: Sequence[ModuleType]) -> str:
    """Code without a source file, such as a notebook's, never matches an earlier run."""
    files = (getattr(module, "__file__", None) for module in user_modules)
    own = [_file_digest(Path(file)) if file and Path(file).is_file() else uuid.uuid4().hex for file in files]
    return digest([room_digest(room) for room in _ROOMS[stage]], library_versions(), own)


def worker_code() -> str:
    """Of the source that workers run."""
    return digest([room_digest(room) for room in ("core", "models", "processors", "jobs.engine")])[:12]


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}


@cache
def room_digest(room: str) -> str:
    """Of the room's source. The report is a room of its own here, since it shapes no histogram."""
    root = Path(import_module(f"demitasse.{room}").__path__[0])
    files = [path for path in sorted(root.rglob("*")) if path.suffix in (".py", ".html")]
    return digest([_file_digest(path) for path in files if path.relative_to(root).parts[0] != "report"])


def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
