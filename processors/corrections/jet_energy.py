"""Jet energies: corrected from raw pT, smeared, varied and regressed, with what follows the jets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import awkward as ak
import numpy as np

from ...core import kinematics
from ...core.arrays import Array, Columns
from ...core.compiled import kernel
from ...core.errors import InputError, JobError
from ...core.random import uniform
from ..columns import has_branch, identity_keys, offsets, values
from .correction import Variation
from .linear_table import linear_table
from .lookup import Lookup
from .missing_momentum import SOFT_JETS, recomputed, shifted
from .objects import Objects, Ranges

JET_INPUTS = {"JetEta": "eta", "JetPt": "pt", "JetPhi": "phi", "JetA": "area"}
SUBJET_INDICES = ("subJetIdx1", "subJetIdx2")
_LARGEST_ETA = 5.19
"""The calorimeter ends here, and so do the corrections. A jet's axis can lie a little beyond."""
_LEAST_ENERGY = 0.01


class JetFields:
    """A collection's fields as flat arrays."""

    def __init__(self, events: ak.Array, collection: str, rho: str | None = None) -> None:
        self.events, self.collection, self._rho = events, collection, rho
        self.offsets = offsets(events, f"{collection}_eta")

    @cached_property
    def owners(self) -> Array:
        """The event of each jet."""
        return np.repeat(np.arange(len(self.events)), np.diff(self.offsets))

    def __getitem__(self, field: str) -> Array:
        return values(self.events, f"{self.collection}_{field}")

    def linked(self, index: str, other: str) -> tuple[Array, Array]:
        """Which jets point at an object of the collection `other`, and the positions of those objects."""
        bounds = offsets(self.events, f"{other}_pt")
        positions = bounds[self.owners] + self[index]
        valid = (self[index] >= 0) & (positions < bounds[self.owners + 1])
        return valid, positions[valid]

    def inputs(self, lookup: Lookup, pt: Array | None = None) -> Columns:
        """Those that `lookup` takes, apart from text."""
        found = {
            name: self[field] for name, field in JET_INPUTS.items() if name in lookup.input_types and field != "pt"
        }
        found["JetPt"] = self["pt"] if pt is None else pt
        if "JetEta" in found:
            found["JetEta"] = np.clip(found["JetEta"], -_LARGEST_ETA, _LARGEST_ETA)
        for name, per_event in (("Rho", self._rho), ("run", "run")):
            if name in lookup.input_types:
                found[name] = values(self.events, str(per_event))[self.owners]
        return found


@dataclass(frozen=True)
class Followers:
    """What is multiplied together with a jet's pT."""

    collection: str
    fields: tuple[str, ...]
    subjets: bool = False
    missing_momenta: tuple[str, ...] = ()

    def scaled(self, jets: JetFields, factor: Array) -> Columns:
        changed = {f"{self.collection}_{field}": _times(jets[field], factor) for field in self.fields}
        if "msoftdrop" in self.fields:  # A negative one marks a jet without subjets.
            name = f"{self.collection}_msoftdrop"
            changed[name] = np.where(jets["msoftdrop"] > 0, changed[name], jets["msoftdrop"])
        if self.subjets:
            of_subjets = np.ones(len(values(jets.events, "SubJet_pt")))
            for index in SUBJET_INDICES:
                valid, positions = jets.linked(index, "SubJet")
                of_subjets[positions] = factor[valid]
            for name in ("SubJet_pt", "SubJet_mass"):
                changed[name] = _times(values(jets.events, name), of_subjets)
        for name in self.missing_momenta:
            changed |= shifted(jets.events, name, self.collection, factor)
        return changed


@kernel
def _times(column: Array, factor: Array) -> Array:
    """In the column's own type."""
    product = np.empty_like(column)
    for k in range(len(column)):
        product[k] = column[k] * factor[k]
    return product


@dataclass(frozen=True)
class Period:
    """The corrections for some runs. Simulation has one period for all."""

    whole: Lookup
    pileup: Lookup | None
    """The first level alone, which the missing momentum does not take."""
    first_run: int = 0
    last_run: int = 2**32


@dataclass(frozen=True)
class EnergyCorrection:
    """Redoes the corrections from raw pT. The soft-drop mass has those of the subjets, and stays."""

    key: str
    collection: str
    periods: tuple[Period, ...]
    rho: str | None
    missing_momenta: tuple[str, ...]

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        jets = JetFields(events, self.collection, self.rho)
        to_raw = 1 - jets["rawFactor"].astype(np.float64)
        raw = jets["pt"] * to_raw
        factor = self._factors(jets, raw)
        changed = Followers(self.collection, ("pt", "mass")).scaled(jets, to_raw * factor)
        changed[f"{self.collection}_rawFactor"] = (1 - 1 / factor).astype(np.float32)
        if self.missing_momenta:
            parts = {self.collection: (raw, factor, self._factors(jets, raw, pileup_only=True))}
            if has_branch(events, f"{SOFT_JETS}_rawPt"):
                soft = JetFields(events, SOFT_JETS, self.rho)
                raw = soft["rawPt"].astype(np.float64)
                parts[SOFT_JETS] = raw, self._factors(soft, raw), self._factors(soft, raw, pileup_only=True)
            for name in self.missing_momenta:
                changed |= recomputed(events, name, parts)
        return changed

    def _factors(self, jets: JetFields, raw: Array, *, pileup_only: bool = False) -> Array:
        runs = values(jets.events, "run")[jets.owners].astype(np.int64)
        factors = np.full(len(raw), np.nan)
        for period in self.periods:
            rows = (runs >= period.first_run) & (runs <= period.last_run)
            lookup = period.pileup if pileup_only else period.whole
            if lookup is None:
                factors[rows] = 1
            elif rows.any():
                factors[rows] = lookup.checked({name: each[rows] for name, each in jets.inputs(lookup, raw).items()})
        if np.isnan(factors).any():
            raise InputError(f"{self.key}.data_energy: no period has the run {runs[np.isnan(factors)][0]}. Add one.")
        return factors


@dataclass(frozen=True)
class Smearing:
    """The hybrid method: a jet near its generated one is moved away from it, and any other is smeared at random."""

    followers: Followers
    resolution: Lookup
    scale_factor: Lookup
    rho: str | None
    generated: str
    index: str
    radius: float
    seed: int

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        jets = JetFields(events, self.followers.collection, self.rho)
        pt, eta = jets["pt"].astype(np.float64), jets["eta"].astype(np.float64)
        width = self.resolution.checked(jets.inputs(self.resolution))
        side = variation.direction if variation else "nom"
        scale = self.scale_factor.checked({**jets.inputs(self.scale_factor), "systematic": side})

        matched, positions = jets.linked(self.index, self.generated)
        true_pt, true_eta, true_phi = (
            values(events, f"{self.generated}_{name}")[positions] for name in ("pt", "eta", "phi")
        )
        excess = np.zeros(len(pt))
        excess[matched] = 1 - true_pt / pt[matched]
        matched[matched] = kinematics.delta_r(eta[matched], jets["phi"][matched], true_eta, true_phi) < self.radius / 2
        matched &= np.abs(excess) < 3 * width

        at_random = np.sqrt(np.maximum(scale**2 - 1, 0)) * width * self._normal(jets)
        factor = 1 + np.where(matched, (scale - 1) * excess, at_random)
        return self.followers.scaled(jets, np.maximum(factor, _LEAST_ENERGY / (pt * np.cosh(eta))))

    def _normal(self, jets: JetFields) -> Array:
        """The same for a jet under every variation, and in any chunk."""
        keys, number = identity_keys(jets.events)[jets.owners], np.arange(len(jets.owners)) - jets.offsets[jets.owners]
        radius, angle = (
            uniform(keys, seed=self.seed, purpose=f"{jets.collection} {part}", index=number) for part in "ra"
        )
        return np.asarray(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle))


@dataclass(frozen=True)
class EnergyUncertainty:
    """Multiplies each jet by 1 plus or minus one source's uncertainty."""

    followers: Followers
    sources: Mapping[str, Lookup]
    """By nuisance parameter."""

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        if variation is None:
            return {}
        jets, lookup = JetFields(events, self.followers.collection), self.sources[variation.nuisance]
        sign, table = 1.0 if variation.direction == "up" else -1.0, linear_table(lookup)
        if table and (factors := table.factors(jets["eta"], jets["pt"], sign, _LARGEST_ETA)) is not None:
            return self.followers.scaled(jets, factors)
        uncertainty = lookup.checked(jets.inputs(lookup))
        if np.count_nonzero(uncertainty > 0.5) > len(uncertainty) / 2:
            raise JobError(
                f"{lookup.key}.correction: {lookup.name} gives a correction factor. Name an uncertainty source."
            )
        return self.followers.scaled(jets, 1 + sign * uncertainty)


@dataclass(frozen=True)
class StoredRegression:
    """Applies a network's pT that the files have. It comes last, so that smearing and variations move it too."""

    key: str
    collection: str
    fields: tuple[str, ...]
    ranges: Ranges

    @property
    def starts_from_raw(self) -> bool:
        return any("Raw" in field for field in self.fields)

    def __call__(self, events: ak.Array, variation: Variation | None) -> Columns:
        jets = JetFields(events, self.collection)
        stored = np.array([jets[field] for field in self.fields], np.float64)
        factor = stored.prod(axis=0) * (1 - jets["rawFactor"] if self.starts_from_raw else 1)
        applies = (stored > 0).all(axis=0) & Objects(self.key, events, [f"{self.collection}_pt"], self.ranges).inside
        return Followers(self.collection, ("pt", "mass")).scaled(jets, np.where(applies, factor, 1))
