"""A finished job's folder, read back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hist import Hist

from ..core.errors import OutputError
from ..core.formats import require_readable
from .histogram_file import folder_of, from_root
from .report.content import Check

OUTPUT = "output.coffea"


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: Mapping[str, Any]
    """The content of `summary.json`."""

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        path = Path(folder).absolute() / "summary.json"
        if not path.is_file():
            raise OutputError(f"There is no {path}, so no job has finished there.")
        summary = json.loads(path.read_bytes())
        require_readable("summary", summary["format_version"], str(path))
        return cls(path.parent, summary)

    def __repr__(self) -> str:
        return "\n".join([f"Result in {self.folder}, through the {self.summary['until']} stage", *self.answer])

    @property
    def results(self) -> Mapping[str, Any]:
        results: Mapping[str, Any] = self.summary["results"]
        return results

    @property
    def answer(self) -> tuple[str, ...]:
        """The main results, a sentence each."""
        return tuple(self.summary["answer"])

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(Check(**check) for check in self.summary["checks"])

    @cached_property
    def output(self) -> Any:
        """What the processor of an `analysis: processor` job returned. The file is a pickle, which can run code."""
        from coffea.util import load

        if not (self.folder / OUTPUT).is_file():
            raise OutputError(f"There is no {self.folder / OUTPUT}. Only `analysis: processor` writes one.")
        return load(str(self.folder / OUTPUT))

    @cached_property
    def histograms(self) -> Mapping[str, Mapping[str, Hist]]:
        """By dataset and name, scaled to their cross sections. What the fit made is under `fit`."""
        path = self.folder / "histograms.root"
        if not path.is_file():
            raise OutputError(f"There is no {path}: the job stopped before the fill stage.")
        datasets = {folder_of(name): name for name in self.summary["datasets"]}
        found: dict[str, dict[str, Hist]] = {name: {} for name in datasets.values()}
        for key, histogram in from_root(path).items():
            top, _, name = key.partition("/")
            found.setdefault(datasets.get(top, top), {})[name] = histogram
        return found
