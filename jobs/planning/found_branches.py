"""The branches that an analysis without `needs` has been seen to touch."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ...core.settings import Affects
from ..engine.tasks import MoreBranchesError
from ..fingerprint import fingerprint
from ..folder import OutputFolder
from ..job_file.loading import LoadedJob

T = TypeVar("T")


@dataclass
class FoundBranches:
    """They are kept in the output folder until the selection or its settings change, so that a run can resume."""

    loaded: LoadedJob
    folder: OutputFolder | None

    def until_complete(self, attempt: Callable[[frozenset[str]], T]) -> T:
        """Call `attempt` with the branches that are known, and again whenever it meets more."""
        analysis = self.loaded.analysis
        if analysis.needs is not None:
            return attempt(frozenset())
        code = analysis.selection, analysis.fill, self.loaded.job
        key = fingerprint(code, Affects.SKIM, self.loaded.folder)
        names = self._load(key)
        while True:
            try:
                return attempt(names)
            except MoreBranchesError as more:
                names |= more.names
                self._save(key, names)

    def _load(self, key: str) -> frozenset[str]:
        if self.folder is None or not (self.folder.state / "branches.json").is_file():
            return frozenset()
        return frozenset(json.loads((self.folder.state / "branches.json").read_bytes()).get(key, ()))

    def _save(self, key: str, names: frozenset[str]) -> None:
        if self.folder:
            self.folder.write_state(self.folder.state / "branches.json", json.dumps({key: sorted(names)}).encode())
