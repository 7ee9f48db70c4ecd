"""Turns the `weights` section into corrections."""

import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from ...core.errors import JobError
from ...core.settings import for_year
from ...processors.corrections import theory
from ...processors.corrections.correction import Correction, Measurement
from ...processors.corrections.fixed_point import FixedPointWeight
from ...processors.corrections.lookup import Lookup
from ...processors.corrections.objects import overlap
from ...processors.corrections.settings import FixedPoint, WeightSettings
from ...processors.corrections.weights import BranchWeight, FunctionWeight, LookupWeight, ScaleFactors, Sides
from ..job import Job
from ..job_file.user_code import import_object
from ..keys import digest

_B_TAG_INPUTS = {"flavor": "Jet_hadronFlavour", "abseta": "abs(Jet_eta)", "pt": "Jet_pt"}
_THEORY = {
    "scales": ("LHEScaleWeight", "LHEScaleSumw", ("muR", "muF")),
    "parton_shower": ("PSWeight", "PSSumw", ("isr", "fsr")),
    "pdf": ("LHEPdfWeight", "LHEPdfSumw", ("alpha_s",)),
}
"""The branch of the events, that of `Runs`, and the sources."""


def weights_for(job: Job, dataset: str, folder: Path, jet_nuisances: Collection[str]) -> list[Correction]:
    """A variation that is named like one of `jet_nuisances` is taken together with that one."""
    year = job.calendar_year(dataset)
    entries = [
        _Entry(name, settings, year, jet_nuisances)
        for name, settings in job.weights.items()
        if job.applies(settings.datasets, dataset, on_data=settings.on_data)
    ]
    corrections = [entry.correction(folder) for entry in entries]
    for first, second in combinations(entries, 2):
        if first.factor() == second.factor() and overlap(first.settings.objects, second.settings.objects):
            raise JobError(
                f"{first.key} and {second.key} multiply the same factor in twice. Make them one entry, with "
                "`variations: {name: [up, down], ...}` for its sources of uncertainty."
            )
    return corrections


@dataclass(frozen=True)
class _Entry:
    name: str
    settings: WeightSettings
    year: str | None
    jet_nuisances: Collection[str]

    @property
    def key(self) -> str:
        return f"weights.{self.name}"

    def correction(self, folder: Path) -> Correction:
        settings = self.settings
        if settings.theory:
            return self._theory(settings.theory)
        if settings.function:
            function = import_object(settings.function, folder, f"{self.key}.function")
            takes_variation = len(inspect.signature(function).parameters) > 1
            if not takes_variation and settings.model_fields_set & {"up", "down", "variations"}:
                raise JobError(f"{self.key}.function: needs a second argument, for the text of the variation.")
            sides = self._sides(varies=takes_variation)
            weight = FunctionWeight(function, sides if takes_variation else None)
            return Correction(self.key, weight, gives="weight", reads=settings.reads, nuisances=list(sides.varied))
        if settings.fixed_point:
            return self._fixed_point(settings.fixed_point)
        if settings.file:
            return self._looked_up()
        stored = BranchWeight(self.key, settings.objects, self._sides(varies=False))
        return Correction(self.key, stored, gives="weight", reads=stored.reads, nuisances=list(stored.sides.varied))

    def factor(self) -> Any:
        """Equal for entries whose nominal weights are."""
        settings = self.settings
        if settings.file:
            return self._lookup(settings.correction).sha256, self._inputs(), self._value("nominal")
        return settings.function, settings.theory, self._value("nominal")

    def _value(self, name: str) -> Any:
        return for_year(getattr(self.settings, name), self.year, f"{self.key}.{name}")

    def _inputs(self) -> dict[str, Any]:
        given: Mapping[str, Any] = self.settings.inputs
        return {name: for_year(value, self.year, f"{self.key}.inputs.{name}") for name, value in given.items()}

    def _lookup(self, correction: Any) -> Lookup:
        return Lookup.read(self._value("file"), for_year(correction, self.year, f"{self.key}.correction"), self.key)

    def _sides(self, *, varies: bool, part: str = "", nominal: str | None = None) -> Sides:
        """`varies` says whether `up` and `down` count where the job leaves them out. `part` is added to each name."""
        settings, varied = self.settings, {}
        entry = f"{settings.nuisance or self.name}_{part}" if part else settings.nuisance or self.name
        named = settings.model_copy(update={"nuisance": entry})
        if settings.model_fields_set & {"up", "down"} or (varies and not settings.variations):
            varied[named.nuisance_name(entry, self.year)] = self._value("up"), self._value("down")
        for source, pair in settings.variations.items():
            varied[source if source in self.jet_nuisances else named.nuisance_name(entry, self.year, source)] = pair
        return Sides(self._value("nominal") if "nominal" in settings.model_fields_set else nominal or "nominal", varied)

    def _looked_up(self) -> Correction:
        settings, lookup, inputs = self.settings, self._lookup(self.settings.correction), self._inputs()
        is_b_tag_shape = "discriminant" in lookup.input_types
        if is_b_tag_shape:
            inputs = {name: value for name, value in _B_TAG_INPUTS.items() if name in lookup.input_types} | inputs
        elif {"working_point", "flavor"} <= lookup.input_types.keys() and not self._picks_tagged_jets():
            raise JobError(
                f"{self.key}: {lookup.name} has the factors of tagged jets, which would be applied to all jets. Give "
                "`fixed_point: {name: M, branch: Jet_btagDeepFlavB, threshold: ...}` in place of `inputs`."
            )
        has_picker = bool(lookup.input_types.keys() - inputs.keys())
        if not has_picker and settings.model_fields_set & {"nominal", "up", "down", "variations"}:
            raise JobError(f"{self.key}.inputs: leave out the input that picks the variation.")
        sides = self._sides(varies=has_picker, nominal="central" if is_b_tag_shape else None)
        weight = LookupWeight(ScaleFactors.of(lookup, inputs, sides), settings.objects, sides)
        measurement = None
        if is_b_tag_shape if settings.normalise is None else settings.normalise:
            measurement = Measurement(digest(lookup.sha256, inputs, settings.objects, sides.all), weight.measure)
        return Correction(
            self.key, weight, gives="weight", reads=weight.reads, nuisances=list(sides.varied), measurement=measurement
        )

    def _picks_tagged_jets(self) -> bool:
        return any("btag" in expression.lower() for expression in self.settings.objects)

    def _fixed_point(self, point: FixedPoint) -> Correction:
        settings, given = self.settings, _B_TAG_INPUTS | self._inputs()
        groups = []
        for part, correction, method in (
            ("bc", settings.correction, given.get("method", "comb")),
            ("light", point.light_correction or settings.correction, "incl"),
        ):
            lookup, sides = self._lookup(correction), self._sides(varies=True, part=part, nominal="central")
            inputs = given | {"working_point": point.name, "method": method}
            inputs = {name: value for name, value in inputs.items() if name in lookup.input_types}
            groups.append((ScaleFactors.of(lookup, inputs, sides), sides))
        weight = FixedPointWeight(
            self.key,
            groups[0],
            groups[1],
            {name: given[name] for name in _B_TAG_INPUTS},
            settings.objects,
            for_year(point.branch, self.year, f"{self.key}.fixed_point.branch"),
            for_year(point.threshold, self.year, f"{self.key}.fixed_point.threshold"),
            point.pt_edges,
            point.abs_eta_edges,
        )
        key = digest(weight.columns, weight.ranges, weight.score, weight.threshold, point.pt_edges, point.abs_eta_edges)
        nuisances = list(dict.fromkeys(name for _, sides in groups for name in sides.varied))
        measurement = Measurement(key, weight.measure)
        return Correction(
            self.key, weight, gives="weight", reads=weight.reads, nuisances=nuisances, measurement=measurement
        )

    def _theory(self, kind: str) -> Correction:
        settings, is_pdf = self.settings, kind.startswith("pdf")
        branch, in_runs, sources = _THEORY["pdf" if is_pdf else kind]
        layouts = {"scales": theory.SCALES, "parton_shower": theory.PARTON_SHOWER}.get(kind)
        by_nuisance = {settings.nuisance_name(self.name, self.year, source): source for source in sources}
        member_scale = 1 / math.sqrt(settings.members - 1) if kind == "pdf_replicas" else 1.0
        weight = theory.TheoryWeight(
            self.key, branch, layouts or theory.pdf_layouts(settings.members), by_nuisance, member_scale
        )
        return Correction(
            self.key,
            weight,
            gives="weight",
            reads=[branch],
            nuisances=list(by_nuisance),
            members={settings.nuisance_name(self.name, self.year): settings.members} if is_pdf else {},
            measurement=None if settings.normalise is False else Measurement(branch, weight.measure, in_runs),
        )
