"""Which events each sample keeps, and whose masses are then regressed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import awkward as ak
import numpy as np

from ...core import kinematics
from ...core.arrays import Array, Columns
from ...core.errors import InputError
from ...core.ranges import inside
from ..columns import branch, offsets, values
from ..selection import Cutflow, Selected, Survivors
from .cuts import DielectronCuts, DiphotonCuts, ElectronPhotonCuts, HiggsCuts, PairCuts, PhotonCuts

CutsT = TypeVar("CutsT", bound=PairCuts)


class Photons:
    """All photons of a chunk, in flat arrays by the role of the branch."""

    def __init__(self, events: ak.Array, branches: Mapping[str, str]) -> None:
        self.events, self.branches = events, branches
        if branch(events, branches["pt"]).ndim != 2:
            raise InputError(f"{branches['pt']} is not a list of photons in each event. Check `branches`.")
        self.offsets = offsets(events, branches["pt"])
        self.event = np.repeat(np.arange(len(events)), np.diff(self.offsets))
        self._read: Columns = {}

    def __contains__(self, role: str) -> bool:
        return role in self.branches

    def __getitem__(self, role: str) -> Array:
        if role not in self._read:
            self._read[role] = values(self.events, self.branches[role])
        if len(self._read[role]) != len(self.event):
            raise InputError(f"{self.branches[role]} does not have one value for each of {self.branches['pt']}.")
        return self._read[role]

    @property
    def detector_eta(self) -> Array:
        return self["supercluster_eta" if "supercluster_eta" in self else "eta"]

    def in_barrel(self, max_abs_eta: float) -> Array:
        # Eta from a displaced vertex can put an endcap shower, whose seed is numbered otherwise, inside the barrel.
        return (np.abs(self.detector_eta) < max_abs_eta) & (self["in_barrel"] != 0 if "in_barrel" in self else True)

    def below(self, role: str, limit: Array | float) -> Array:
        """All photons pass where the files lack the branch."""
        return self[role] < limit if role in self else np.ones(len(self.event), bool)

    def passing(self, cuts: PhotonCuts) -> Array:
        if isinstance(cuts, ElectronPhotonCuts):
            eta = np.abs(self.detector_eta)
            good = (eta <= cuts.max_abs_eta) & ~inside(eta, cuts.gap)
        else:
            good = self.in_barrel(cuts.max_abs_eta)
        good &= (self["pt"] >= cuts.min_pt) & (self["r9"] > cuts.min_r9) & self.below("hoe", cuts.max_hoe)
        if cuts.veto_pixel_seed:
            good &= self.below("pixel_seed", 0.5)
        if cuts.low_r9:
            for role, limit in cuts.low_r9.limits.items():
                good &= (self["r9"] > cuts.low_r9.r9) | self.below(role, limit)
        return good


@dataclass(frozen=True)
class Candidates:
    """The photons whose masses are wanted, in the order of their events."""

    photons: Photons
    index: Array
    """Into the flat arrays of `photons`."""
    weight: Array

    def __getitem__(self, role: str) -> Array:
        return np.asarray(self.photons[role][self.index])

    @property
    def entries(self) -> Array:
        return np.asarray(self.photons.event[self.index])

    @property
    def numbers(self) -> Array:
        """Each one's position among the photons of its event."""
        return np.asarray(self.index - self.photons.offsets[self.entries])

    @property
    def eta(self) -> Array:
        return np.asarray(self.photons.detector_eta[self.index])


@dataclass(frozen=True)
class PhotonSelection(ABC):
    branches: Mapping[str, str]
    """By role, as `Branches.chosen` gives them."""
    extra_roles: ClassVar[tuple[str, ...]] = ()
    """What it reads beyond the preselection's branches."""
    names_candidates: ClassVar[tuple[str, ...]] = ("leading", "subleading", "leading_is_probe", "subleading_is_probe")
    """The columns that `candidates` goes by."""

    @abstractmethod
    def __call__(self, events: ak.Array) -> Selected: ...

    @abstractmethod
    def candidates(self, survivors: Survivors) -> Candidates: ...


@dataclass(frozen=True)
class SinglesSelection(PhotonSelection):
    """Every preselected photon: the particle guns of training and validation."""

    cuts: PhotonCuts
    names_candidates = ("candidates",)

    def _chosen(self, photons: Photons) -> Array:
        return photons.passing(self.cuts) & (photons["true_mass"] >= 0 if "true_mass" in photons else True)

    def __call__(self, events: ak.Array) -> Selected:
        photons = Photons(events, self.branches)
        counts = np.bincount(photons.event[self._chosen(photons)], minlength=len(events)).astype(np.int32)
        entries = np.flatnonzero(counts)
        cutflow = Cutflow(entries)
        cutflow.keep("a preselected photon", entries)
        return Selected(entries, {"candidates": counts[entries]}, cutflow)

    def candidates(self, survivors: Survivors) -> Candidates:
        photons = Photons(survivors.events, self.branches)
        index = np.flatnonzero(self._chosen(photons) & np.isin(photons.event, survivors.entries))
        return Candidates(photons, index, survivors.weight[np.searchsorted(survivors.entries, photons.event[index])])


class _Pairs:
    """The events with exactly two good photons, and the cuts made on them so far."""

    def __init__(self, photons: Photons, good: Array, name: str, cuts: PairCuts) -> None:
        two = np.bincount(photons.event[good], minlength=len(photons.offsets) - 1) == 2
        index = np.flatnonzero(good & two[photons.event]).reshape(-1, 2)
        pt = photons["pt"][index]
        self.photons, self.entries = photons, np.flatnonzero(two)
        self.index = np.where(pt[:, :1] >= pt[:, 1:], index, index[:, ::-1])
        """(pairs, 2): the leading and the subleading photon."""
        pt, eta, phi = (photons[role][self.index].astype(np.float64) for role in ("pt", "eta", "phi"))
        self.mass = np.sqrt(2 * pt.prod(axis=1) * (np.cosh(eta[:, 0] - eta[:, 1]) - np.cos(phi[:, 0] - phi[:, 1])))
        self.cutflow = Cutflow(self.entries)
        self.cutflow.keep(name, self.entries)
        self.cutflow.cut("photon pT", (pt >= cuts.min_pt).all(axis=1))
        self.cutflow.cut("pair mass", inside(self.mass, cuts.mass))
        self.cutflow.cut("pT over pair mass", (pt >= self.mass[:, None] * cuts.min_pt_over_mass).all(axis=1))

    def selected(self, probes: Array | tuple[bool, bool]) -> Selected:
        """`probes` says which of the leading and the subleading photon are regressed."""
        numbers = (self.index - self.photons.offsets[self.entries, None]).astype(np.int32)
        probes = np.broadcast_to(probes, numbers.shape)
        columns = {
            "pair_mass": self.mass.astype(np.float32),
            "leading": numbers[:, 0],
            "subleading": numbers[:, 1],
            "leading_is_probe": probes[:, 0],
            "subleading_is_probe": probes[:, 1],
        }
        kept = {name: column[self.cutflow.passed] for name, column in columns.items()}
        return Selected(self.entries[self.cutflow.passed], kept, self.cutflow)


@dataclass(frozen=True)
class PairSelection(PhotonSelection, Generic[CutsT]):
    """Both photons of an H -> two photon-like event, the leading one first."""

    cuts: CutsT

    def __call__(self, events: ak.Array) -> Selected:
        return self._pairs(events).selected((True, True))

    def _pairs(self, events: ak.Array) -> _Pairs:
        photons = Photons(events, self.branches)
        return _Pairs(photons, photons.passing(self.cuts.photon), "two preselected photons", self.cuts)

    def candidates(self, survivors: Survivors) -> Candidates:
        photons, columns = Photons(survivors.events, self.branches), survivors.columns
        numbers = np.stack([columns["leading"], columns["subleading"]], axis=1)
        probes = np.stack([columns["leading_is_probe"], columns["subleading_is_probe"]], axis=1)
        index = photons.offsets[survivors.entries, None] + numbers
        return Candidates(photons, index[probes], np.repeat(survivors.weight, probes.sum(axis=1)))


@dataclass(frozen=True)
class DiphotonSelection(PairSelection[DiphotonCuts]):
    """The subleading photon, which is often a pi0 or an eta."""

    extra_roles = ("sieie", "mva", "charged_isolation")

    def __call__(self, events: ak.Array) -> Selected:
        pairs, cuts = self._pairs(events), self.cuts
        photons, probe = pairs.photons, pairs.index[:, 1]
        if cuts.veto_other_photons:
            pairs.cutflow.cut("no other photon", np.diff(photons.offsets)[pairs.entries] == 2)
        pairs.cutflow.cut("subleading pT", inside(photons["pt"][probe], cuts.probe_pt))
        clean = photons.below("sieie", cuts.probe_max_sieie)
        clean &= photons.below("charged_isolation", cuts.probe_max_relative_charged_isolation * photons["pt"])
        if "mva" in photons:
            clean &= photons["mva"] > cuts.probe_min_mva
        pairs.cutflow.cut("subleading shape and isolation", clean[probe])
        return pairs.selected((False, True))


@dataclass(frozen=True)
class HiggsSelection(PairSelection[HiggsCuts]):
    """Two isolated candidates. Columns with `_1` are the leading one's."""

    extra_roles = ("mva", "charged_isolation")

    def __call__(self, events: ak.Array) -> Selected:
        pairs, cuts = self._pairs(events), self.cuts
        photons = pairs.photons
        clean = photons.below("charged_isolation", cuts.max_relative_charged_isolation * photons["pt"])
        if "mva" in photons:
            clean &= photons["mva"] > cuts.min_mva
        pairs.cutflow.cut("identification and isolation", clean[pairs.index].all(axis=1))
        selected, pt = pairs.selected((True, True)), photons["pt"][pairs.index[pairs.cutflow.passed]]
        in_window = inside(selected.columns["pair_mass"], cuts.window)
        columns = {"pt_1": pt[:, 0], "pt_2": pt[:, 1], "higgs_window": in_window, "sidebands": ~in_window}
        return Selected(selected.entries, selected.columns | columns, selected.cutflow)


@dataclass(frozen=True)
class TagAndProbeSelection(PairSelection[DielectronCuts]):
    """A barrel electron is a probe when the other one is tight, so an event has one or two."""

    extra_roles = ("electron_eta", "electron_phi", "electron_id")

    def __call__(self, events: ak.Array) -> Selected:
        photons = Photons(events, self.branches)
        matched, tight = self._electron_matches(photons)
        pairs = _Pairs(photons, photons.passing(self.cuts.photon) & matched, "two electrons", self.cuts)
        tags = tight[pairs.index]
        pairs.cutflow.cut("a tight tag", tags.any(axis=1))
        probes = tags[:, ::-1] & photons.in_barrel(self.cuts.probe_max_abs_eta)[pairs.index]
        pairs.cutflow.cut("a probe in the barrel", probes.any(axis=1))
        return pairs.selected(probes)

    def _electron_matches(self, photons: Photons) -> tuple[Array, Array]:
        """For each photon, whether an electron is close to it, and whether a tight one is."""
        eta, phi, quality = (values(photons.events, self.branches[role]) for role in self.extra_roles)
        bounds = offsets(photons.events, self.branches["electron_eta"])
        counts = np.diff(bounds)[photons.event]
        photon = np.repeat(np.arange(len(counts)), counts)
        electron = np.arange(len(photon)) + (bounds[photons.event] - (np.cumsum(counts) - counts))[photon]
        distance = kinematics.delta_r(photons["eta"][photon], photons["phi"][photon], eta[electron], phi[electron])
        close = distance < self.cuts.max_delta_r
        tight = close & (quality[electron] >= self.cuts.tag_id)
        return np.bincount(photon, close, len(counts)) > 0, np.bincount(photon, tight, len(counts)) > 0
