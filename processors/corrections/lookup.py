"""One correctionlib correction, evaluated on branches."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import awkward as ak
import fsspec
import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError, JobError
from ...core.names import did_you_mean, safe_name
from ...core.settings import ByYear, InputFile, Settings, for_year
from ..columns import values


class CorrectionSettings(Settings):
    file: ByYear[InputFile]
    """A correctionlib file, `.json` or `.json.gz`."""
    correction: ByYear[str]
    """The correction's name in that file."""
    correlated: bool = True
    """One nuisance parameter for all years. False gives each year its own."""

    def nuisance(self, name: str, year: str | None) -> str:
        return safe_name(name if self.correlated or year is None else f"{name}_{year}")


def branch_of(expression: str) -> str:
    """`Jet_eta` for `Jet_eta` and for `abs(Jet_eta)`."""
    return re.sub(r"^abs\((.*)\)$", r"\1", expression)


def evaluate(events: ak.Array, expression: str) -> Array:
    column = values(events, branch_of(expression))
    return column if expression == branch_of(expression) else np.abs(column)


@dataclass(frozen=True)
class Lookup:
    """Holds JSON, because correctionlib's own objects are native and belong to one process."""

    key: str
    document: str
    input_types: Mapping[str, str]

    @classmethod
    def read(cls, settings: CorrectionSettings, year: str | None, key: str) -> "Lookup":
        path = for_year(settings.file, year, f"{key}.file")
        name = for_year(settings.correction, year, f"{key}.correction")
        corrections = _corrections(path, path.stat().st_mtime_ns, key)
        if name not in corrections:
            raise JobError(f"{key}.correction: {path} has no correction {name}.{did_you_mean(name, corrections)}")
        document = json.dumps({"schema_version": 2, "corrections": [corrections[name]]})
        return cls(key, document, {entry["name"]: entry["type"] for entry in corrections[name]["inputs"]})

    def __call__(self, inputs: Mapping[str, Array | str | float]) -> Array:
        casts = {"real": np.float64, "int": np.int64}
        arguments = [
            str(inputs[name]) if kind == "string" else np.atleast_1d(inputs[name]).astype(casts[kind])
            for name, kind in self.input_types.items()
        ]
        try:
            return np.asarray(_evaluator(self.document).evaluate(*arguments))
        except (RuntimeError, IndexError, ValueError) as error:
            raise InputError(f"{self.key}: the correction cannot be evaluated on these events: {error}") from error


@lru_cache(maxsize=4)
def _corrections(path: Path, modified: int, key: str) -> dict[str, Any]:
    try:
        with fsspec.open(str(path), compression="infer", expand=False) as file:
            return {correction["name"]: correction for correction in json.load(file)["corrections"]}
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise JobError(f"{key}.file: {path} is not a correctionlib file ({error!r}).") from error


@lru_cache(maxsize=256)
def _evaluator(document: str) -> Any:
    import correctionlib  # Most jobs have no corrections, and need not wait for it.

    return next(iter(correctionlib.CorrectionSet.from_string(document).values()))
