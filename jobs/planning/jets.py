"""Turns the `jet_corrections` and `jet_energy` sections into corrections, in the order in which they apply."""

import fnmatch
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...core.errors import JobError
from ...core.names import did_you_mean, safe_name
from ...core.settings import for_year
from ...processors.corrections import missing_momentum
from ...processors.corrections.correction import Correction
from ...processors.corrections.jet_energy import (
    JET_INPUTS,
    SUBJET_INDICES,
    EnergyCorrection,
    EnergyUncertainty,
    Followers,
    Period,
    Smearing,
    StoredRegression,
)
from ...processors.corrections.jet_quality import FRACTIONS, MULTIPLICITIES, JetId, VetoMap
from ...processors.corrections.lookup import Lookup, corrections_in
from ...processors.corrections.objects import branch_of
from ...processors.corrections.settings import JetCorrectionSettings, JetEnergySettings
from ..job import Job
from ..keys import digest

_RHO = ("Rho_fixedGridRhoFastjetAll", "fixedGridRhoFastjetAll")
_NOT_A_SOURCE = re.compile(
    "_MC_(L[123]|ScaleFactor|SFUncertainty|[A-Za-z]*Resolution|CorrelationGroup|Flavor(ZJet|PhotonJet|Pure)|TimeRun|"
    "PileUp(MuZero|Envelope)|(Regrouped_)?(Sub)?Total)|_DATA_"
)
"""What a pattern passes over: corrections, and sums of sources, which would count those twice."""


@dataclass(frozen=True)
class JetPlanner:
    job: Job
    dataset: str
    available: Collection[str]
    """The branches of the files."""
    used: Collection[str]
    """Those that the job reads anyway. What follows the jets is changed only if it is among them."""

    def corrections(self) -> list[Correction]:
        job, is_data = self.job, self.job.datasets[self.dataset].is_data
        first, last = [], []
        for collection, settings in job.jet_corrections.items():
            key = f"jet_corrections.{collection}"
            if settings.id:
                first.append(self._identification(key, collection, settings))
            if settings.energy or settings.data_energy:
                first.append(self._energy(key, collection, settings))
            if settings.resolution and not is_data:
                first.append(self._smearing(key, collection, settings))
            if settings.veto_map:
                last.append(self._veto_map(f"{key}.veto_map", collection, settings))
            if settings.regression:
                last.append(self._regression(key, collection, settings))
        varied = [
            self._uncertainty(name, settings)
            for name, settings in job.jet_energy.items()
            if not is_data and job.applies(settings.datasets, self.dataset)
        ]
        _refuse_repeated_sources(varied)
        return [*first, *varied, *last]

    def _value(self, setting: Any, key: str) -> Any:
        return for_year(setting, self.job.calendar_year(self.dataset), key)

    def _missing_momenta(self, collection: str) -> tuple[str, ...]:
        named = self.job.missing_momentum
        chosen = [name for name in missing_momentum.KNOWN if {f"{name}_pt", f"{name}_phi"}.intersection(self.used)]
        return () if collection != "Jet" else tuple(chosen if named is None else named)

    def _followers(self, collection: str, fields: Sequence[str] | None = None) -> tuple[Followers, list[str]]:
        """With the branches that they read."""
        if fields is None:
            fields = ["pt", "mass", *(["msoftdrop"] if f"{collection}_msoftdrop" in self.used else [])]
        uses_subjets = any(name.startswith("SubJet_") for name in self.used)
        has_subjets = uses_subjets and f"{collection}_{SUBJET_INDICES[0]}" in self.available
        followers = Followers(collection, tuple(fields), has_subjets, self._missing_momenta(collection))
        reads = [f"{collection}_{field}" for field in ("pt", "eta", "phi", *fields)]
        if has_subjets:
            reads += ["SubJet_pt", "SubJet_mass", *(f"{collection}_{index}" for index in SUBJET_INDICES)]
        if followers.missing_momenta:
            reads += [f"{name}_{field}" for name in followers.missing_momenta for field in ("pt", "phi")]
            reads += self._present(collection, missing_momentum.OPTIONAL_FIELDS)
        return followers, reads

    def _present(self, collection: str, fields: Sequence[str]) -> list[str]:
        return [f"{collection}_{field}" for field in fields if f"{collection}_{field}" in self.available]

    @property
    def _rho(self) -> str:
        return next((name for name in _RHO if name in self.available), _RHO[0])

    def _inputs(self, collection: str, lookups: Sequence[Lookup]) -> list[str]:
        branches = {name: f"{collection}_{field}" for name, field in JET_INPUTS.items()} | {
            "Rho": self._rho,
            "run": "run",
        }
        reads = []
        for lookup in lookups:
            if unknown := lookup.input_types.keys() - {*branches, "systematic"}:
                raise JobError(f"{lookup.key}: {lookup.name} takes {', '.join(unknown)}, which is not known of a jet.")
            reads += [branches[name] for name in lookup.input_types if name in branches]
        return reads

    def _tagged(self, key: str, path: Path, collection: str, stem: str) -> Lookup:
        """The correction that is named `stem` and then a jet algorithm."""
        known = corrections_in(path, key)
        names = [name for name in known if name.startswith(f"{stem}_AK")]
        if len(names) != 1:
            stems = {name.rpartition("_AK")[0] for name in known}
            raise JobError(f"{key}: {path} has {len(names)} corrections named {stem}_AK*.{did_you_mean(stem, stems)}")
        if ("_AK8" in names[0]) != _is_large(collection):
            raise JobError(f"{key}: {names[0]} is for jets of another size than {collection}. Check the `file`.")
        return Lookup.read(path, names[0], key)

    def _energy(self, key: str, collection: str, settings: JetCorrectionSettings) -> Correction:
        path, momenta = self._value(settings.file, f"{key}.file"), self._missing_momenta(collection)

        def period(stem: str, *runs: int) -> Period:
            pileup = self._tagged(key, path, collection, f"{stem}_L1FastJet") if momenta else None
            return Period(self._tagged(key, path, collection, f"{stem}_L1L2L3Res"), pileup, *runs)

        if self.job.datasets[self.dataset].is_data:
            periods = [period(f"{tag}_DATA", *settings.data_energy[tag]) for tag in _data_tags(key, settings, path)]
        elif settings.energy:
            periods = [period(f"{self._value(settings.energy, f'{key}.energy')}_MC")]
        else:
            raise JobError(f"{key}.energy: is needed, because data get new corrections and the job has simulation.")
        lookups = [each.whole for each in periods]
        reads = [*self._followers(collection, ["pt", "mass", "rawFactor"])[1], *self._inputs(collection, lookups)]
        if momenta:
            reads += [f"Raw{name}_{field}" for name in momenta for field in ("pt", "phi")]
            soft = ("rawPt", "eta", "phi", "area", *missing_momentum.OPTIONAL_FIELDS)
            reads += self._present(missing_momentum.SOFT_JETS, soft)
        recipe = digest([(each.whole.sha256, each.first_run, each.last_run) for each in periods])
        function = EnergyCorrection(key, collection, tuple(periods), self._rho, momenta)
        return Correction(f"{key}.energy", function, gives="branches", reads=reads, recipe={"": recipe})

    def _smearing(self, key: str, collection: str, settings: JetCorrectionSettings) -> Correction:
        path, tag = self._value(settings.file, f"{key}.file"), self._value(settings.resolution, f"{key}.resolution")
        lookups = [self._tagged(key, path, collection, f"{tag}_MC_{part}") for part in ("PtResolution", "ScaleFactor")]
        if "systematic" not in lookups[1].input_types:
            raise JobError(f"{key}.resolution: {lookups[1].name} has no input `systematic`, so it cannot be varied.")
        generated, index, radius = (
            ("GenJetAK8", "genJetAK8Idx", 0.8) if _is_large(collection) else ("GenJet", "genJetIdx", 0.4)
        )
        followers, reads = self._followers(collection)
        reads += [*self._inputs(collection, lookups), f"{collection}_{index}"]
        reads += [f"{generated}_{field}" for field in ("pt", "eta", "phi")]
        nuisance = safe_name(
            "_".join(filter(None, (settings.resolution_nuisance, self.job.calendar_year(self.dataset))))
        )
        recipe = digest([lookup.sha256 for lookup in lookups], self.job.seed)
        return Correction(
            f"{key}.resolution",
            Smearing(followers, lookups[0], lookups[1], self._rho, generated, index, radius, self.job.seed),
            gives="branches",
            reads=reads,
            nuisances=[nuisance],
            recipe={"": recipe, nuisance: recipe},
        )

    def _uncertainty(self, name: str, settings: JetEnergySettings) -> Correction:
        key, year = f"jet_energy.{name}", self.job.calendar_year(self.dataset)
        path, patterns = (
            self._value(settings.file, f"{key}.file"),
            self._value(settings.correction, f"{key}.correction"),
        )
        names = _sources(f"{key}.correction", path, patterns)
        labels: list[str | None] = [None]
        if len(names) > 1 or (names != list(patterns) and "Total" not in names[0]):
            labels = [re.sub(r"^.*_MC_(Regrouped_)?|_AK\d\w*$", "", source) for source in names]
        if unknown := [label for label in settings.uncorrelated if label not in labels]:
            raise JobError(f"{key}.uncorrelated: {unknown[0]} is none of its sources, {', '.join(map(str, labels))}.")
        sources = {
            settings.nuisance_name(name, year, label): Lookup.read(path, source, key)
            for label, source in zip(labels, names, strict=True)
        }
        for lookup in sources.values():
            if lookup.input_types.keys() - JET_INPUTS.keys():
                raise JobError(
                    f"{key}.correction: takes {', '.join(lookup.input_types)}. "
                    "Name an uncertainty source, which takes JetEta and JetPt."
                )
        collection = settings.collection or ("FatJet" if "_AK8" in names[0] else "Jet")
        followers, reads = self._followers(collection, settings.scaled)
        return Correction(
            key,
            EnergyUncertainty(followers, sources),
            gives="branches",
            reads=reads,
            nuisances=list(sources),
            only_varies=True,
            recipe={
                nuisance: digest(lookup.sha256, collection, settings.scaled) for nuisance, lookup in sources.items()
            },
        )

    def _identification(self, key: str, collection: str, settings: JetCorrectionSettings) -> Correction:
        source, lookups = self._value(settings.id, f"{key}.id"), None
        if isinstance(source, Path):
            stem = "AK8PUPPI_Tight" if _is_large(collection) else "AK4PUPPI_Tight"
            lookups = Lookup.read(source, stem, f"{key}.id"), Lookup.read(source, f"{stem}LeptonVeto", f"{key}.id")
        counted = bool(lookups or self._present(collection, MULTIPLICITIES))
        reads = [f"{collection}_{field}" for field in (*FRACTIONS, *(MULTIPLICITIES if counted else ["jetId"]))]
        return Correction(
            f"{key}.id",
            JetId(collection, counted, lookups),
            gives="branches",
            reads=reads,
            adds=[f"{collection}_jetId"] if counted else [],
            recipe={"": digest([lookup.sha256 for lookup in lookups or ()])},
        )

    def _veto_map(self, key: str, collection: str, settings: JetCorrectionSettings) -> Correction:
        assert settings.veto_map
        path, kind = self._value(settings.veto_map.file, f"{key}.file"), settings.veto_map.kind
        known, name = corrections_in(path, key), self._value(settings.veto_map.correction, f"{key}.correction")
        if name is None and len(known) != 1:
            raise JobError(f"{key}.correction: {path} has {', '.join(known)}. Name one.")
        lookup = Lookup.read(path, name or next(iter(known)), key)
        if lookup.input_types.keys() != {"type", "eta", "phi"} or lookup.covers({"type": kind}, None) == set():
            raise JobError(f"{key}: {lookup.name} in {path} has no map `{kind}` in eta and phi.")
        reads = [f"{collection}_{field}" for field in ("pt", "eta", "phi", "jetId", "chEmEF", "neEmEF")]
        function = VetoMap(collection, lookup, kind)
        return Correction(key, function, gives="cuts", reads=reads, recipe={"": digest(lookup.sha256, kind)})

    def _regression(self, key: str, collection: str, settings: JetCorrectionSettings) -> Correction:
        fields = tuple(field.removeprefix(f"{collection}_") for field in settings.regression)
        function = StoredRegression(f"{key}.regressed", collection, fields, settings.regressed)
        own = ["pt", "eta", "mass", *fields, *(["rawFactor"] if function.starts_from_raw else [])]
        reads = [*(f"{collection}_{field}" for field in own), *map(branch_of, settings.regressed)]
        recipe = {"": digest(fields, settings.regressed)}
        return Correction(f"{key}.regression", function, gives="branches", reads=reads, recipe=recipe)


def _is_large(collection: str) -> bool:
    return bool(re.search("fat|ak8", collection, re.I))


def _data_tags(key: str, settings: JetCorrectionSettings, path: Path) -> list[str]:
    """Those of the periods that this year's file has."""

    def has(file: Path, tag: str) -> bool:
        return any(name.startswith(f"{tag}_DATA_") for name in corrections_in(file, key))

    files = list(settings.file.values()) if isinstance(settings.file, dict) else [path]
    known = {name.partition("_DATA_")[0] for name in corrections_in(path, key) if "_DATA_" in name}
    tags = [tag for tag in settings.data_energy if has(path, tag)]
    unknown = [tag for tag in settings.data_energy if not any(has(file, tag) for file in files)]
    if unknown or not tags:
        raise JobError(
            f"{key}.data_energy: {f'no file has {unknown[0]}' if unknown else 'is needed for the data'}. Give the "
            f"first and last run of each period. {path.name} has {', '.join(sorted(known)) or 'none'}."
        )
    ranges = sorted(settings.data_energy[tag] for tag in tags)
    if any(first > last for first, last in ranges) or any(a[1] >= b[0] for a, b in pairwise(ranges)):
        raise JobError(f"{key}.data_energy: each period is [first run, last run], and no two may overlap.")
    return tags


def _sources(key: str, path: Path, patterns: Sequence[str]) -> list[str]:
    known, names = corrections_in(path, key), []
    for pattern in patterns:
        matches = [name for name in fnmatch.filter(known, pattern) if not _NOT_A_SOURCE.search(name)]
        if pattern not in known and not matches:
            matches = fnmatch.filter(known, pattern)
            if len(matches) != 1:
                raise JobError(f"{key}: {path} has no uncertainty source {pattern}.{did_you_mean(pattern, known)}")
        names += [pattern] if pattern in known else matches
    names = list(dict.fromkeys(names))
    if not names:
        raise JobError(f"{key}: name an uncertainty source.")
    regrouped = ["Regrouped" in name for name in names]
    if len(names) > 1 and (any(re.search("_Total_", name) for name in names) or any(regrouped) != all(regrouped)):
        raise JobError(f"{key}: the total, the regrouped and the single sources each cover all of it. Take one set.")
    return names


def _refuse_repeated_sources(corrections: Sequence[Correction]) -> None:
    owners: dict[str, str] = {}
    for correction in corrections:
        for recipe in correction.recipe.values():
            if owners.setdefault(recipe, correction.name) != correction.name:
                raise JobError(
                    f"{owners[recipe]} and {correction.name} vary the same jets by the same source. Remove one."
                )
