"""Two large jets, the Higgs candidate among them, its regions and inputs, and the two ways to build X."""

import math
from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core import kinematics
from ...core.arrays import Array, Columns
from ...core.compiled import kernel
from ...core.errors import InputError
from ...core.settings import for_year
from ..columns import offsets, values
from ..regions import IN_A_REGION
from ..selection import Cutflow, Selected
from .constituents import ConstituentBranches
from .settings import Cuts
from .tagger import Tagger

MOMENTUM = ("pt", "eta", "phi", "mass")
SUBJET_INDICES = ("FatJet_subJetIdx1", "FatJet_subJetIdx2")


@dataclass(frozen=True)
class YXHSelection:
    """Keeps the events whose Higgs candidate is in one of the mass bands, tagged or not. It does not blind."""

    cuts: Cuts
    tagger: Tagger
    tracks: str | ConstituentBranches | float | None
    """Where a jet's track count comes from: a `FatJet` branch, its constituents, or one number for all."""
    year: str | None = None

    def __post_init__(self) -> None:
        self._thresholds()

    def _thresholds(self) -> tuple[float, float]:
        return (
            for_year(self.cuts.xbb.threshold, self.year, "xbb.threshold"),
            for_year(self.cuts.two_prong.threshold, self.year, "two_prong.threshold"),
        )

    @property
    def jet_branches(self) -> list[str]:
        """All that it reads, apart from the tagger's scores and any constituents."""
        named = [self.cuts.large_jets.mass_branch, self.cuts.two_prong.branch, self.tracks]
        return [
            *(f"{collection}_{name}" for collection in ("FatJet", "SubJet", "Jet") for name in MOMENTUM),
            *SUBJET_INDICES,
            *(f"FatJet_{name}" for name in named if isinstance(name, str)),
        ]

    def __call__(self, events: ak.Array) -> Selected:
        cuts, bands, first_row = self.cuts.large_jets, self.cuts.higgs_mass, offsets(events, "FatJet_pt")
        pt, eta = values(events, "FatJet_pt"), values(events, "FatJet_eta")
        pairs = _two_hardest(first_row, np.where((pt > cuts.pt) & (np.abs(eta) < cuts.abs_eta), pt, 0).astype(float))
        entries = np.flatnonzero(pairs[:, 1] >= 0)
        leading, second = pairs[entries].T

        mass = values(events, f"FatJet_{cuts.mass_branch}")
        d_xbb = self.tagger.discriminant(events, self.cuts.xbb.top_fraction)
        higgs, x = np.where(d_xbb[leading] >= d_xbb[second], [leading, second], [second, leading])
        m_y = kinematics.mass(_vectors(events, "FatJet", higgs) + _vectors(events, "FatJet", x))
        regions = {
            name: (low < mass[higgs]) & (mass[higgs] <= high)
            for name, (low, high) in {
                "LSB": bands.low_sideband,
                "SR": bands.signal,
                "HSB": bands.high_sideband,
                "training": bands.training,
                "alternative": bands.alternative,
            }.items()
        }
        cutflow = Cutflow(entries)
        cutflow.keep("two large jets", entries)
        cutflow.cut("leading jet pT", pt[leading] > cuts.leading_pt)
        cutflow.cut("dijet mass", m_y > cuts.pair_mass)
        cutflow.cut("jet mass", np.fmax(mass[leading], mass[second]) > cuts.heavier_mass)
        cutflow.cut(IN_A_REGION, np.any(list(regions.values()), axis=0))

        passed = cutflow.passed
        entries, higgs, x = entries[passed], higgs[passed], x[passed]
        tag_threshold, two_prong_threshold = self._thresholds()
        two_prong = values(events, f"FatJet_{self.cuts.two_prong.branch}")[x]
        merged, tagged = (two_prong >= 0) & (two_prong < two_prong_threshold), d_xbb[higgs] > tag_threshold
        columns = {name: inside[passed] for name, inside in regions.items()} | {
            "tagged": tagged,
            "untagged": ~tagged,
            "d_xbb": d_xbb[higgs],
            "h_jet": (higgs - first_row[entries]).astype(np.int32),
            "x_jet": (x - first_row[entries]).astype(np.int32),
            "m_h": mass[higgs],
            "m_x": mass[x],
            "m_y": m_y[passed],
            "merged": merged,
        }
        higgs_jet = _vectors(events, "FatJet", higgs)
        columns |= {f"{name}_h": values(events, f"FatJet_{name}")[higgs] for name in MOMENTUM[:3]}
        columns["energy_h"] = higgs_jet[3]
        if isinstance(self.tracks, str):
            columns["n_tracks"] = values(events, f"FatJet_{self.tracks}")[higgs].astype(float)
        elif isinstance(self.tracks, float):
            columns["n_tracks"] = np.full(len(entries), self.tracks)
        elif self.tracks:
            columns["n_tracks"] = self.tracks.track_count(events, entries, columns["h_jet"]).astype(float)
        columns |= _subjets(events, entries, higgs) | self._resolved(events, entries, higgs_jet, ~merged)
        return Selected(entries, columns, cutflow)

    def _resolved(self, events: ak.Array, entries: Array, higgs_jet: Array, eligible: Array) -> Columns:
        cuts, first_row = self.cuts.resolved, offsets(events, "Jet_pt")
        pt, eta, phi = (values(events, f"Jet_{name}") for name in MOMENTUM[:3])
        good = np.where((pt > cuts.pt) & (np.abs(eta) < cuts.abs_eta), pt, 0).astype(float)
        axes = np.stack([kinematics.eta(higgs_jet), kinematics.phi(higgs_jet)], axis=1)
        _drop_near(
            first_row,
            entries,
            axes,
            good,
            eta.astype(float),
            phi.astype(float),
            cuts.drop_nearest,
            float(cuts.drop_within),
        )
        pairs = _two_hardest(first_row, good)[entries]
        found = eligible & (pairs[:, 1] >= 0)
        one, two = (_vectors(events, "Jet", rows) for rows in pairs[found].T)
        resolved, m_x, m_y = found.copy(), np.zeros(len(entries)), np.zeros(len(entries))
        harder, softer = good[pairs[found].T]
        resolved[found] = np.abs(np.arctanh(one[2] / one[3]) - np.arctanh(two[2] / two[3])) < cuts.delta_rapidity
        resolved[found] &= (harder - softer) / (harder + softer) < cuts.pt_asymmetry
        m_x[found], m_y[found] = kinematics.mass(one + two), kinematics.mass(one + two + higgs_jet[:, found])
        return {"resolved": resolved, "m_x_resolved": m_x * resolved, "m_y_resolved": m_y * resolved}


def _vectors(events: ak.Array, collection: str, rows: Array) -> Array:
    return kinematics.four_vector(*(values(events, f"{collection}_{name}")[rows].astype(float) for name in MOMENTUM))


def _subjets(events: ak.Array, entries: Array, jets: Array) -> Columns:
    """The two subjets of these rows of `FatJet`, harder first. All is 0 for a jet that lacks two."""
    first_row = offsets(events, "SubJet_pt")
    indices = np.stack([values(events, name)[jets] for name in SUBJET_INDICES]).astype(np.int64)
    if (indices >= np.diff(first_row)[entries]).any():
        raise InputError(
            "FatJet_subJetIdx1 or FatJet_subJetIdx2 points past the end of SubJet. Subjets were probably removed "
            "from these files without renumbering. Use files that keep the SubJet table whole."
        )
    has_two = (indices[0] >= 0) & (indices[1] >= 0)
    rows, pt = (first_row[entries] + indices)[:, has_two], values(events, "SubJet_pt")
    rows = np.where(pt[rows[0]] >= pt[rows[1]], rows, rows[::-1])
    columns: Columns = {"two_subjets": has_two}
    for name in MOMENTUM:
        both = np.zeros((2, len(entries)))
        both[:, has_two] = values(events, f"SubJet_{name}")[rows]
        columns |= {f"{name}_subjet1": both[0], f"{name}_subjet2": both[1]}
    return columns


@kernel
def _two_hardest(first_row: Array, pt: Array) -> Array:
    """(events, 2) rows of each event's two largest positive `pt`, or -1. Energy variations undo the files' order."""
    pairs = np.empty((len(first_row) - 1, 2), np.int64)
    for event in range(len(pairs)):
        one = two = -1
        for row in range(first_row[event], first_row[event + 1]):
            if pt[row] > (pt[one] if one >= 0 else 0):
                one, two = row, one
            elif pt[row] > (pt[two] if two >= 0 else 0):
                two = row
        pairs[event, 0], pairs[event, 1] = one, two
    return pairs


@kernel
def _drop_near(
    first_row: Array, entries: Array, axes: Array, pt: Array, eta: Array, phi: Array, nearest: int, within: float
) -> None:
    """Zeroes the `pt` of the `nearest` jets to each entry's (eta, phi) axis, and of any other `within` that Delta R."""
    for i, event in enumerate(entries):
        for dropped in range(first_row[event + 1] - first_row[event]):
            closest, least = -1, math.inf
            for row in range(first_row[event], first_row[event + 1]):
                delta_phi = (phi[row] - axes[i, 1] + math.pi) % (2 * math.pi) - math.pi
                distance = (eta[row] - axes[i, 0]) ** 2 + delta_phi**2
                if pt[row] > 0 and distance < least:
                    closest, least = row, distance
            if closest < 0 or (dropped >= nearest and least >= within**2):
                break
            pt[closest] = 0
