"""One run: skim, train, fill and fit, each redone only where its key has changed."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...core.histograms import Filled, Histograms, systematics_in
from ...core.names import safe_name
from ...core.plain import plain
from ...core.settings import Affects
from ..analysis import Context
from ..clusters import Cluster
from ..engine.tally import Tally
from ..fingerprint import fingerprint
from ..histogram_file import FIT, folder_of, relabel, to_root
from ..keys import digest, file_digest, room_digest, shaping
from ..planning.normalisation import data_fractions, scale, with_luminosity_read
from ..progress import progress, say
from ..result import Result
from .fill import FilledDataset, export_files, fill_all
from .report import draw_report, keep_report, kept_report, write_report
from .skim import Skim, event_list, skim_all
from .summary import common_checks, cutflow_of, describe_run
from .train import train
from .variations import combine_members, with_alternatives, without_effect
from .workplace import Workplace

_HEADING = ("plot_label", "energy_tev")
"""The settings that only the heading of the plots depends on."""
_FITTED = "fitted"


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
    place: Workplace
    timed: Stopwatch
    until: Affects

    def run(self) -> Result:
        place, plan, folder = self.place, self.place.plan, self.place.folder
        place.require_suitable()
        for notice in plan.notices():
            if notice not in place.said:
                place.said.add(notice)
                say(notice)
        context, skims = self._skim_and_train()
        filled: dict[str, FilledDataset] = {}
        if self.until >= Affects.FILL:
            with self.timed("fill"):
                filled = fill_all(place, context, skims)
        keys = self._keys(context, skims, filled)
        if self._is_finished(keys, self.until.name.lower()):
            say("Everything is up to date.")
            return Result.load(folder.root)

        summary = self._redrawn(keys)
        if summary is None:
            place.begin()
            summary = self._write_results(context, skims, filled, keys.get(_FITTED, ""))
        folder.write_json("summary.json", plain(summary | {"keys": keys}))
        if self.until >= Affects[place.earlier.get("until", "skim").upper()]:
            folder.discard_replaced()
        if folder.kept_aside:
            say(
                f"Earlier results, models or edited files that this run would have replaced are in {folder.kept_aside}."
            )
        return Result.load(folder.root)

    def _redrawn(self, keys: Mapping[str, str]) -> dict[str, Any] | None:
        """If only the plots' heading has changed, write them again and return the summary."""
        place = self.place
        if _FITTED not in keys or not self._is_finished(keys, _FITTED):
            return None
        with self.timed("report"):
            if (report := kept_report(place, keys[_FITTED])) is None:
                return None
            summary = dict(place.earlier)
            summary["job"] = summary["job"] | place.plan.job.model_dump(include=set(_HEADING))
            # A run that is stopped halfway must not leave the old heading's key on the new plots.
            place.folder.write_json("summary.json", summary | {"keys": {_FITTED: keys[_FITTED]}})
            write_report(place, summary, report)
        return summary | {"seconds": self.timed.seconds}

    def _write_results(
        self, context: Context[Any], skims: Mapping[str, Skim], filled: Mapping[str, FilledDataset], key: str
    ) -> dict[str, Any]:
        """Write all but the summary, and return that."""
        plan, folder = self.place.plan, self.place.folder
        tallies = {name: each.tally for name, each in (filled or skims).items()}
        context, scales, fractions = self._normalised(context, tallies)
        summary = describe_run(plan, context, tallies, scales, fractions)
        summary |= {"until": self.until.name.lower(), "answer": [], "results": {}}
        summary |= {"checks": [asdict(check) for check in common_checks(summary)], "seconds": self.timed.seconds}
        for name, model in context.models.items():
            path = folder.root / "models" / f"{name}.onnx"
            if not path.is_file() or path.read_bytes() != model.content:
                folder.write(f"models/{name}.onnx", model.content)
        for name, skim in skims.items() if plan.job.skim and plan.job.skim.event_list else ():
            folder.write(f"event_lists/{safe_name(name)}.csv", event_list(skim))
        if not filled:
            return summary

        with self.timed("write"):
            for name, each in filled.items():
                for path_in_folder, content in export_files(name, each, scales[name]):
                    folder.write(path_in_folder, content)
            scaled = {name: self._scaled(context, name, tally, scales[name]) for name, tally in tallies.items()}
            scaled = with_alternatives(plan.job, scaled)
        if idle := without_effect(scaled):
            summary["notices"].append(f"These variations change no histogram, and enter no fit: {', '.join(idle)}.")
            say(summary["notices"][-1])
        histograms = {folder_of(name): each.histograms for name, each in scaled.items()}
        try:
            if self.until == Affects.FIT:
                histograms[FIT] = histograms.get(FIT, {}) | self._fit(context, scaled, summary, key)
        except Exception:
            # The fill is good, and its histograms and cutflows are what shows why the fit failed.
            folder.write("histograms.root", to_root(histograms))
            folder.write_json("summary.json", plain(summary | {"until": "fill"}))
            raise
        with self.timed("write"):
            folder.write("histograms.root", to_root(histograms))
        return summary

    def _keys(
        self, context: Context[Any], skims: Mapping[str, Skim], filled: Mapping[str, FilledDataset]
    ) -> dict[str, str]:
        """For each stage that was run, a key of the results that a run up to that stage gives."""
        plan = self.place.plan
        settings = (
            shaping(plan.job, Affects.FIT, without=_HEADING),
            shaping(plan.job.skim, Affects.FIT),
            plan.models.origins,
        )
        code = fingerprint(plan.analysis, Affects.FIT, plan.loaded.folder)
        rooms = [room_digest(room) for room in ("analyses", "fits", "jobs")]
        files = [([file.identity for file in each.found.files], each.found.listed) for each in plan.datasets.values()]
        keys = {"skim": digest(settings, code, rooms, files, [skim.key for skim in skims.values()])}
        keys["train"] = digest(keys["skim"], sorted((name, model.sha256) for name, model in context.models.items()))
        keys["fill"] = digest(keys["train"], [each.key for each in filled.values()])
        keys = {stage: key for stage, key in keys.items() if Affects[stage.upper()] <= self.until}
        if self.until == Affects.FIT:
            keys |= {_FITTED: keys["fill"], "fit": digest(keys["fill"], [getattr(plan.job, name) for name in _HEADING])}
        return keys

    def _is_finished(self, keys: Mapping[str, str], stage: str) -> bool:
        """Lost files are tried again, and anything that the user has deleted is made again, as is a replaced model."""
        earlier, folder = self.place.earlier, self.place.folder
        if self.place.has_begun or earlier.get("keys", {}).get(stage) != keys[stage] or not folder.is_whole():
            return False
        paths = {name: folder.root / "models" / f"{name}.onnx" for name in earlier["models"]}
        same_models = all(
            path.is_file() and file_digest(path) == earlier["models"][name]["sha256"] for name, path in paths.items()
        )
        return same_models and not any(dataset["lost"] for dataset in earlier["datasets"].values())

    def _skim_and_train(self) -> tuple[Context[Any], dict[str, Skim]]:
        place, plan = self.place, self.place.plan
        context, steps = plan.context, plan.models.to_train
        for step in (step for step in steps if step.selection):
            with self.timed("train"):
                context = train(place, context, step, {}, dict.fromkeys(plan.datasets, 1.0))
        skims = {}
        if plan.trains or plan.measures or plan.job.skim or self.until < Affects.FILL:
            with self.timed("skim"):
                skims = skim_all(place, context)
            sums = {name: skim.tally.totals.sums for name, skim in skims.items()}
            context = replace(context, measured={name: each.measured for name, each in sums.items() if each})
        for step in (step for step in steps if not step.selection and self.until >= Affects.TRAIN):
            scales = self._normalised(context, {name: skim.tally for name, skim in skims.items()})[1]
            with self.timed("train"):
                context = train(place, context, step, skims, scales)
        return context, skims

    def _normalised(
        self, context: Context[Any], tallies: Mapping[str, Tally]
    ) -> tuple[Context[Any], dict[str, float], dict[str | None, float]]:
        files = {name: planned.found for name, planned in self.place.plan.datasets.items()}
        fractions = data_fractions(self.place.plan.job, files, tallies)
        job = with_luminosity_read(self.place.plan.job, fractions)
        return replace(context, job=job), {name: scale(job, name, tally) for name, tally in tallies.items()}, fractions

    def _scaled(self, context: Context[Any], name: str, tally: Tally, factor: float) -> Filled:
        """The dataset's histograms at their cross section, with the labels that the workers do without."""
        plan = self.place.plan
        common = {variable.column: variable.title for variable in plan.analysis.variables(context)}
        declared = {
            each.name: {axis.column: axis.title for axis in each.axes} for each in plan.datasets[name].histograms
        }
        histograms = {}
        for path, histogram in tally.histograms.items():
            nominal = path.split("/", 2)[2] if path.startswith("variations/") else path
            labels = declared.get(nominal) or declared.get(nominal.partition("/")[0], common)
            histograms[path] = relabel(histogram, labels)
            if factor != 1:
                histograms[path] *= factor
        histograms, members = combine_members(histograms)
        cutflow, total = cutflow_of(plan, name, tally), tally.totals.sum_of_weights
        moving = [step for step in plan.datasets[name].corrections if step.gives != "weight"]
        migrating = frozenset(nuisance for step in moving for nuisance in step.nuisances)
        return Filled(histograms, systematics_in(histograms), factor, cutflow, total, members, migrating)

    def _fit(
        self, context: Context[Any], filled: Mapping[str, Filled], summary: dict[str, Any], key: str
    ) -> Histograms:
        analysis = self.place.plan.analysis
        with self.timed("fit"), progress("Fitting", "fits"):
            result = analysis.fit(replace(context, map=self.place.cluster.in_order), filled)
            outputs = analysis.outputs(context, result)
            for name, content in outputs.files.items():
                self.place.folder.write(name, content)
        with self.timed("report"):
            findings = analysis.report(context, result)
            checks = [*map(asdict, findings.checks), *summary["checks"]]
            summary |= {"results": outputs.results, "answer": list(findings.answer), "checks": checks}
            summary["headline"] = asdict(findings.headline) if findings.headline else None
            report = draw_report(self.place, sorted(findings.sections, key=lambda section: section.order))
            keep_report(self.place, key, report)
            write_report(self.place, summary, report)
        return outputs.histograms
