"""One run: skim, train, fill and fit, each redone only where its key has changed."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import uproot

from ...core.errors import DemitasseError, OutputError
from ...core.formats import VERSIONS
from ...core.histograms import Filled, Histograms
from ...core.names import safe_name
from ...core.nanoaod import RootBuffer
from ...core.settings import Affects
from ...models.model import Model
from ..analysis import Context
from ..clusters import Cluster
from ..engine.tally import Tally
from ..folder import OutputFolder
from ..keys import shaping
from ..planning.normalisation import data_fractions, scale, with_luminosity_read
from ..planning.plan import Plan
from ..progress import progress, say
from ..result import Result
from .fill import fill_all, fill_key
from .skim import Skim, skim_all
from .summary import common_checks, describe_run, finite
from .train import train


@dataclass
class Stopwatch:
    """Wall time by stage, without starting the cluster."""

    cluster: Cluster
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter() - self.cluster.start_seconds
        yield
        elapsed = time.perf_counter() - self.cluster.start_seconds - started
        self.seconds[stage] = round(self.seconds.get(stage, 0) + elapsed, 3)


@dataclass(frozen=True)
class Stages:
    plan: Plan
    cluster: Cluster
    folder: OutputFolder
    timed: Stopwatch
    until: Affects

    def run(self) -> Result:
        plan, folder = self.plan, self.folder
        for notice in plan.notices:
            say(notice)
        key = self._key()
        if earlier := self._finished(key):
            say("Everything is up to date.")
            return earlier
        # Results of other settings must not outlive a failure of this run and pass for its own.
        folder.remove(["summary.json"])
        folder.remove(name for name in folder.owned() if not name.startswith(("skims/", "models/")))
        folder.forget_deleted()
        folder.require_free(f"models/{step.model}.onnx" for step in plan.steps if plan.trains)

        context, skims = self._skim_and_train()
        tallies = {name: skim.tally for name, skim in skims.items()}
        if self.until >= Affects.FILL:
            with self.timed("fill"):
                tallies = fill_all(plan, context, self.cluster, folder, skims)
        context, scales, fractions = self._normalised(context, tallies)
        summary = describe_run(plan, context, tallies, scales, fractions)
        summary |= {"until": self.until.name.lower(), "answer": [], "results": {}}
        summary |= {"checks": [asdict(check) for check in common_checks(summary)], "seconds": self.timed.seconds}
        if self.until >= Affects.FILL:
            filled = {name: self._filled(name, tally, scales[name]) for name, tally in tallies.items()}
            histograms = {safe_name(name): each.histograms for name, each in filled.items()}
            try:
                if self.until == Affects.FIT:
                    histograms["fit"] = histograms.get("fit", {}) | self._fit(context, filled, summary)
            except DemitasseError:
                # The fill is good, and its histograms and cutflows are what shows why the fit failed.
                folder.write("histograms.root", _histogram_file(histograms))
                folder.write_json("summary.json", finite(summary | {"until": "fill"}))
                raise
            with self.timed("write"):
                folder.write("histograms.root", _histogram_file(histograms))
        self._keep_models(context)
        folder.write_json("summary.json", finite(summary | {"key": key}))
        return Result.load(folder.root)

    def _key(self) -> str:
        plan = self.plan
        return plan.key(
            Affects.FIT,
            [self.until, plan.job.models == "builtin", shaping(plan.job.skim, Affects.FIT)],
            plan.key(Affects.TRAIN),
            shaping(plan.job.datasets, Affects.FIT),
            [fill_key(plan, plan.context, name) for name in plan.datasets],
            [([file.identity for file in each.found.files], each.found.listed) for each in plan.datasets.values()],
        )

    def _finished(self, key: str) -> Result | None:
        """Lost files are tried again, and so is anything that the user has deleted or replaced."""
        with suppress(OutputError, ValueError, KeyError, OSError):
            earlier = Result.load(self.folder.root)
            summary, root = earlier.summary, self.folder.root
            if (
                summary["key"] == key
                and not any(dataset["lost"] for dataset in summary["datasets"].values())
                and self.folder.is_whole()
                and all(
                    Model.load(root / "models" / f"{name}.onnx").sha256 == model["sha256"]
                    for name, model in summary["models"].items()
                )
            ):
                return earlier
        return None

    def _skim_and_train(self) -> tuple[Context[Any], dict[str, Skim]]:
        plan, context = self.plan, self.plan.context
        steps = plan.steps if plan.trains else ()
        for step in (step for step in steps if step.selection):
            with self.timed("train"):
                context = train(plan, context, step, self.cluster, self.folder, {}, dict.fromkeys(plan.datasets, 1.0))
        skims = {}
        if plan.trains or plan.job.skim or self.until < Affects.FILL:
            with self.timed("skim"):
                skims = skim_all(plan, context, self.cluster, self.folder)
        for step in (step for step in steps if not step.selection and self.until >= Affects.TRAIN):
            scales = self._normalised(context, {name: skim.tally for name, skim in skims.items()})[1]
            with self.timed("train"):
                context = train(plan, context, step, self.cluster, self.folder, skims, scales)
        return context, skims

    def _normalised(
        self, context: Context[Any], tallies: Mapping[str, Tally]
    ) -> tuple[Context[Any], dict[str, float], dict[str | None, float]]:
        files = {name: planned.found for name, planned in self.plan.datasets.items()}
        fractions = data_fractions(self.plan.job, files, tallies)
        job = with_luminosity_read(self.plan.job, fractions)
        return replace(context, job=job), {name: scale(job, name, tally) for name, tally in tallies.items()}, fractions

    def _filled(self, name: str, tally: Tally, factor: float) -> Filled:
        histograms = {key: each if factor == 1 else each * factor for key, each in tally.histograms.items()}
        return Filled(histograms, self.plan.datasets[name].corrections.systematics, factor, tally.counts.cutflow)

    def _fit(self, context: Context[Any], filled: Mapping[str, Filled], summary: dict[str, Any]) -> Histograms:
        analysis = self.plan.analysis
        with self.timed("fit"), progress("Fitting", "fits"):
            result = analysis.fit(context, filled)
            outputs = analysis.outputs(context, result)
            for name, content in outputs.files.items():
                self.folder.write(name, content)
        with self.timed("report"), progress("Drawing", "plots") as update:
            from ..report.page import report_files  # matplotlib takes a second to load.

            findings = analysis.report(context, result)
            checks = [*map(asdict, findings.checks), *summary["checks"]]
            summary |= {"results": outputs.results, "answer": list(findings.answer), "checks": checks}
            summary["plots"] = [safe_name(plot.name) for section in findings.sections for plot in section.plots]
            for name, content in report_files(summary, findings.sections, context.job.plot_label, update):
                self.folder.write(name, content)
        return outputs.histograms

    def _keep_models(self, context: Context[Any]) -> None:
        """The folder holds the models that made its results."""
        folder = self.folder
        for name, model in context.models.items():
            path = folder.root / "models" / f"{name}.onnx"
            if not path.is_file() or path.read_bytes() != model.content:
                folder.write(f"models/{name}.onnx", model.content)


def _histogram_file(histograms: Mapping[str, Histograms]) -> bytes:
    buffer = RootBuffer()
    with uproot.recreate(buffer, compression=uproot.ZLIB(1)) as file:
        file["format_version"] = str(VERSIONS["histograms"])
        file.update({f"{top}/{name}": each for top, named in histograms.items() for name, each in named.items()})
    return buffer.getvalue()
