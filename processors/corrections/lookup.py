"""One correctionlib correction, evaluated on arrays."""

import gc
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
from pydantic_core import from_json

from ...core.arrays import Array
from ...core.errors import InputError, JobError
from ...core.names import did_you_mean

_SENTINEL = 99
"""Files mark what they do not cover with values such as -999. No factor or uncertainty comes near this."""


@dataclass(frozen=True)
class Lookup:
    """Holds JSON, because correctionlib's own objects are native and belong to one process."""

    key: str
    """The entry of the job file that errors name."""
    name: str
    sha256: str
    document: str = field(compare=False, repr=False)
    input_types: Mapping[str, str]

    @classmethod
    def read(cls, path: Path, name: str, key: str) -> "Lookup":
        known = corrections_in(path, key)
        if name not in known:
            raise JobError(f"{key}: {path} has no correction {name}.{did_you_mean(name, known)}")
        document, sha256 = _document(path, path.stat().st_mtime_ns, name)
        return cls(key, name, sha256, document, {entry["name"]: entry["type"] for entry in known[name]["inputs"]})

    def __call__(self, inputs: Mapping[str, Any]) -> Array:
        """Each input is cast to the type that the correction declares. Those that it does not take are passed over."""
        arguments = [self._typed(name, kind, inputs[name]) for name, kind in self.input_types.items()]
        if any(isinstance(each, np.ndarray) and not each.size for each in arguments):
            return np.zeros(0)
        try:
            result = np.atleast_1d(_evaluator(self).evaluate(*arguments))
        except (RuntimeError, IndexError, ValueError) as error:
            raise InputError(f"{self.key}: {self.name} cannot be evaluated on these events: {error}") from error
        return np.asarray(result)

    def checked(self, inputs: Mapping[str, Any]) -> Array:
        """Likewise, for a result that must be an ordinary number."""
        result = self(inputs)
        if (bad := np.flatnonzero(~((result > -_SENTINEL) & (result < 1e2 * _SENTINEL)))).size:
            given = {name: inputs[name] for name in self.input_types}
            where = ", ".join(f"{name} = {each[bad[0]] if np.ndim(each) else each}" for name, each in given.items())
            raise InputError(
                f"{self.key}: {self.name} gives {result[bad[0]]:g} at {where}, and no usable value in {len(bad)} of "
                f"{len(result)} places. Keep to the range that it covers, as with `objects`."
            )
        return result

    def _typed(self, name: str, kind: str, value: Any) -> Any:
        if kind == "string":
            return f"{value:g}" if isinstance(value, float) else str(value)
        array = np.atleast_1d(value)
        if kind == "int" and array.dtype.kind == "f" and (array != np.rint(array)).any():
            raise InputError(f"{self.key}: the input {name} must be a whole number.")
        return array.astype(np.int64 if kind == "int" else np.float64)

    def covers(self, texts: Mapping[str, Any], number: str | None) -> set[int] | None:
        """The values of the whole-number input `number` that exist with these text inputs. None stands for all."""
        (correction, *_) = _parsed(self)["corrections"]
        return _covered(
            correction["data"], {name: self._typed(name, "string", text) for name, text in texts.items()}, number
        )

    def __hash__(self) -> int:
        return hash(self.sha256)


def _covered(node: Any, texts: Mapping[str, str], number: str | None) -> set[int] | None:
    if not isinstance(node, dict) or "content" not in node:
        return None
    if node["nodetype"] == "transform":
        return _covered(node["content"], texts, number)
    if node["nodetype"] != "category":
        return _covered(node["content"][0], texts, number)
    branches = {item["key"]: item["value"] for item in node["content"]}
    if node["input"] in texts:
        chosen = branches.get(texts[node["input"]], node.get("default"))
        return set() if chosen is None else _covered(chosen, texts, number)
    below = {key: _covered(value, texts, number) for key, value in branches.items()}
    if node["input"] == number and node.get("default") is None:
        return {key for key, covered in below.items() if covered != set()}
    return next((covered for covered in below.values() if covered != set()), set())


def corrections_in(path: Path, key: str) -> dict[str, Any]:
    """The plain and the compound corrections of a file, by name."""
    try:
        return _corrections(path, path.stat().st_mtime_ns)
    except (ValueError, KeyError, TypeError, OSError, EOFError, RecursionError) as error:
        raise JobError(f"{key}: {path} is not a correctionlib file ({error!r}).") from error


@lru_cache(maxsize=8)
def _corrections(path: Path, modified: int) -> dict[str, Any]:
    # A file of jet corrections is a million objects, and collecting among them takes five times as long as parsing.
    gc.disable()
    try:
        with fsspec.open(str(path), compression="infer", expand=False) as file:
            content = from_json(file.read())  # Twice as fast as the standard library.
    finally:
        gc.enable()
    return {each["name"]: each for each in (*content["corrections"], *(content.get("compound_corrections") or ()))}


@lru_cache(maxsize=512)
def _document(path: Path, modified: int, name: str) -> tuple[str, str]:
    """A file with that correction alone, and its digest."""
    known = _corrections(path, modified)
    content: dict[str, Any] = {"schema_version": 2, "corrections": [known[name]]}
    if "stack" in known[name]:
        content |= {
            "corrections": [known[step] for step in known[name]["stack"]],
            "compound_corrections": [known[name]],
        }
    document = json.dumps(content, separators=(",", ":"))
    return document, hashlib.sha256(document.encode()).hexdigest()


@lru_cache(maxsize=2)
def _parsed(lookup: Lookup) -> Any:
    return json.loads(lookup.document)


@lru_cache(maxsize=256)
def _evaluator(lookup: Lookup) -> Any:
    import correctionlib  # Most jobs have no corrections, and need not wait for it.

    corrections = correctionlib.CorrectionSet.from_string(lookup.document)
    return corrections.compound[lookup.name] if lookup.name in list(corrections.compound) else corrections[lookup.name]
