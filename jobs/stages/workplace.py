"""What the stages of one run share, and what happens before the first of them does any work."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...core.errors import DemitasseError, OutputError
from ..clusters import Cluster
from ..engine.driver import Driver
from ..folder import OutputFolder
from ..planning.plan import Plan
from ..result import Result
from .trial import try_out

_UNBLINDED = "unblinded"


@dataclass
class Workplace:
    plan: Plan
    cluster: Cluster
    folder: OutputFolder
    has_begun: bool = False
    said: set[str] = field(default_factory=set)

    @cached_property
    def earlier(self) -> Mapping[str, Any]:
        """The summary of the results that the folder had."""
        with suppress(DemitasseError, ValueError, KeyError, OSError):
            return Result.load(self.folder.root).summary
        return {}

    def require_suitable(self) -> None:
        plan, folder, earlier = self.plan, self.folder, self.earlier
        was_unblinded = (folder.state / _UNBLINDED).exists() or earlier.get("job", {}).get("unblind")
        if plan.blind and was_unblinded:
            raise OutputError(
                f"{folder.root} has been unblinded, so its skims, checkpoints and plots hold the events that this job "
                f"hides. Choose another --out. To keep the models, set `models: {folder.root / 'models'}`."
            )
        is_trial = any(each.found.is_limited for each in plan.datasets.values())
        if is_trial and earlier and not earlier["trial"]:
            raise OutputError(
                f"{folder.root} has the results of all files, and a trial with --limit-files would replace their skims "
                "and checkpoints. Choose another --out for the trial."
            )
        folder.require_free(f"models/{step.model}.onnx" for step in plan.models.to_train)

    @cached_property
    def driver(self) -> Driver:
        """For a stage that has work to do."""
        plan, job = self.plan, self.plan.job
        self.cluster.use_cache(job.reading)
        # A job that only fills finds its mistakes in its first chunk, except for a name that no dataset has.
        if plan.trains or plan.measures or plan.finds_branches or job.skim or job.histograms or job.export:
            try_out(plan, self.cluster.driver)
        self.begin()
        return self.cluster.driver

    def begin(self) -> None:
        """Results of other settings must not outlive a failure of this run and pass for its own."""
        if self.has_begun:
            return
        self.has_begun, folder = True, self.folder
        if self.plan.analysis.hides_data_of(self.plan.job) and self.plan.job.unblind:
            folder.write_state(folder.state / _UNBLINDED, b"")
        folder.set_aside(name for name in folder.owned() if name == "summary.json")
        folder.set_aside(name for name in folder.owned() if not name.startswith(("skims/", "models/")))
        folder.forget_deleted()
