"""The source and 4b categories, the four jets that make the Higgs candidates, and the top veto's X_Wt."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.errors import InputError
from ...core.memory import once_per_chunk
from ...core.settings import for_year
from ..columns import offsets, values
from ..selection import Cutflow
from .settings import HH4bSettings, TopSettings


@dataclass(frozen=True)
class Jets:
    """The good jets of a chunk's source and 4b events, in flat arrays, hardest first within each event."""

    entries: Array
    """Those events' positions in the chunk."""
    four_tag: Array
    good: Array
    """The jets' positions among all jets of the chunk."""
    bounds: Array
    """Event i owns the jets from `bounds[i]` up to `bounds[i + 1]`."""
    chosen: Array
    """(4, events): the jets that make the Higgs candidates, hardest first."""
    with_four_jets: Array
    """The positions of the events that have four good jets, whatever their tags."""
    pt: Array
    eta: Array
    phi: Array
    p4: Array
    """(jets, 4), so that a jet's four numbers lie together."""
    tagged: Array

    def cutflow(self, settings: HH4bSettings, rows: Array | slice = slice(None)) -> Cutflow:
        """Further cuts will judge these `rows` of the events."""
        cutflow = Cutflow(self.entries)
        cutflow.keep("four jets", self.with_four_jets)
        cutflow.keep(f"{settings.source_tags}b or 4b", self.entries[rows])
        return cutflow


def jet_branches(settings: HH4bSettings, year: str | None) -> list[str]:
    """pT, eta, phi, mass, the tagger's score, then the branches of `jets.at_least`."""
    score = for_year(settings.btag.branch, year, "btag.branch")
    for_year(settings.btag.threshold, year, "btag.threshold")  # a missing year is refused before any event is read
    return [settings.jets.branch(field) for field in ("pt", "eta", "phi", "mass", score, *settings.jets.at_least)]


def usable_and_tagged(events: ak.Array, settings: HH4bSettings, year: str | None) -> tuple[Array, Array]:
    """Which jets pass the cuts that are not on pT, and which are tagged."""
    cuts, (_, eta, _, _, score, *qualities) = settings.jets, jet_branches(settings, year)
    limits = cuts.max_eta, for_year(settings.btag.threshold, year, "btag.threshold"), tuple(cuts.at_least.values())
    return _flags(values(events, eta), values(events, score), *limits, *(values(events, name) for name in qualities))


def choose_jets(events: ak.Array, settings: HH4bSettings, year: str | None) -> Jets:
    cuts, names = settings.jets, jet_branches(settings, year)
    pt, eta, phi, mass = (values(events, name) for name in names[:4])
    usable, tagged = usable_and_tagged(events, settings, year)
    entries, four_tag, good, bounds, chosen, with_four_jets = _categorise(
        offsets(events, names[0]), pt, float(cuts.min_pt), usable, tagged, settings.source_tags
    )
    p4 = np.empty((len(good), 4))
    if not _four_vectors(good, pt, mass, _directions(eta, phi), p4):
        for name, column in zip(names, (pt, eta, phi, mass), strict=False):
            if not np.isfinite(column[good]).all():
                raise InputError(f"{name} is NaN or infinite for a jet that passes the cuts. The file is damaged.")
    pt, eta, phi, tagged = (_picked(column, good) for column in (pt, eta, phi, tagged))
    return Jets(entries, four_tag, good, bounds, chosen.T, with_four_jets, pt, eta, phi, p4, tagged)


def smallest_x_wt(jets: Jets, rows: Array, top: TopSettings) -> Array:
    """How close the events `rows` come to holding a hadronic top quark, in units of the mass resolution."""
    eligible = jets.tagged if top.tagged_third_jet else np.ones_like(jets.tagged)
    masses = float(top.w_mass), float(top.top_mass)
    return _top_distance(rows, jets.bounds, jets.chosen, jets.p4, eligible, *masses) / top.resolution


@once_per_chunk
def _flags(
    eta: Array, score: Array, max_eta: float, threshold: float, lowest: tuple[float, ...], *qualities: Array
) -> tuple[Array, Array]:
    # Cuts are float64, so that a float32 branch is compared with the number as it was written.
    usable = np.abs(eta) < np.float64(max_eta)
    for quality, least in zip(qualities, lowest, strict=True):
        usable &= quality >= np.float64(least)
    return usable, score > np.float64(threshold)


@once_per_chunk
def _directions(eta: Array, phi: Array) -> tuple[Array, Array, Array]:
    """px, py and pz over pT. A variation only scales a jet, so it needs no trigonometry."""
    with np.errstate(invalid="ignore", over="ignore"):  # Only good jets need be finite, and they are checked.
        return *_cosine_and_sine(np.tan(phi / 2, dtype=np.float64)), np.sinh(eta, dtype=np.float64)


@kernel
def _cosine_and_sine(half_angle_tangent: Array) -> tuple[Array, Array]:
    """numpy's tangent is ten times as fast as its sine or cosine."""
    cosine, sine = np.empty_like(half_angle_tangent), np.empty_like(half_angle_tangent)
    for jet in range(len(cosine)):
        tangent = half_angle_tangent[jet]
        factor = 1 / (1 + tangent**2)
        cosine[jet], sine[jet] = (1 - tangent**2) * factor, 2 * tangent * factor
    return cosine, sine


@kernel
def _four_vectors(good: Array, pt: Array, mass: Array, directions: tuple[Array, Array, Array], p4: Array) -> bool:
    """Fill `p4` for the `good` jets, and say whether all of it is finite."""
    (x, y, z), total = directions, 0.0
    for row in range(len(good)):
        jet = good[row]
        transverse, along, rest = np.float64(pt[jet]), pt[jet] * z[jet], np.float64(mass[jet])
        energy = np.sqrt(transverse**2 + along**2 + rest**2)
        p4[row, 0], p4[row, 1], p4[row, 2], p4[row, 3] = transverse * x[jet], transverse * y[jet], along, energy
        total += energy + x[jet]
    return bool(np.isfinite(total))


@kernel
def _picked(column: Array, good: Array) -> Array:
    """`column[good]`, at twice the speed of numpy's `take`."""
    picked = np.empty(len(good), column.dtype)
    for row in range(len(good)):
        picked[row] = column[good[row]]
    return picked


@kernel
def _categorise(
    starts: Array, pt: Array, min_pt: float, usable: Array, tagged: Array, source_tags: int
) -> tuple[Array, ...]:
    events = len(starts) - 1
    entries, four_tag, with_four = np.empty(events, np.int64), np.empty(events, np.bool_), np.empty(events, np.int64)
    bounds, chosen = np.empty(events + 1, np.int64), np.empty((events + 1, 4), np.uint32)
    good = np.empty(len(pt) + 1, np.uint32)
    kept = have_four = bounds[0] = 0
    # Each jet is written, and counted only if it passes: an `if` on a cut is mispredicted too often.
    for event in range(events):
        first = end = bounds[kept]
        tags = 0
        for jet in range(np.uint64(starts[event]), np.uint64(starts[event + 1])):
            passes = usable[jet] & (pt[jet] > min_pt)
            good[end] = jet
            end += passes
            tags += passes & tagged[jet]
        with_four[have_four] = event
        have_four += end - first >= 4
        if end - first < 4 or (tags != source_tags and tags < 4):
            continue
        for place in range(first + 1, end):  # An insertion sort, since energy corrections spoil the file's order.
            while place > first and pt[good[place - 1]] < pt[good[place]]:
                good[place - 1], good[place] = good[place], good[place - 1]
                place -= 1
        taken, untagged_left, place = 0, max(4 - tags, 0), first
        while taken < 4:
            is_tagged = tagged[good[place]]
            chosen[kept, taken] = place
            taken += is_tagged | (untagged_left > 0)
            untagged_left -= not is_tagged
            place += 1
        entries[kept], four_tag[kept], bounds[kept + 1] = event, tags >= 4, end
        kept += 1
    return (
        entries[:kept],
        four_tag[:kept],
        good[: bounds[kept]],
        bounds[: kept + 1],
        chosen[:kept],
        with_four[:have_four],
    )


@kernel
def _top_distance(
    rows: Array, bounds: Array, chosen: Array, p4: Array, eligible: Array, w_mass: float, top_mass: float
) -> Array:
    """Any two good jets make a W, and any other chosen jet that is `eligible` completes the top."""
    distance = np.empty(len(rows))
    px, py, pz, energy = p4[:, 0], p4[:, 1], p4[:, 2], p4[:, 3]
    for row in range(len(rows)):
        event, least = rows[row], np.inf
        end = np.uint64(bounds[event + 1])
        for i in range(np.uint64(bounds[event]), end):
            for j in range(i + np.uint64(1), end):
                x, y, z, e = px[i] + px[j], py[i] + py[j], pz[i] + pz[j], energy[i] + energy[j]
                from_w = (1 - w_mass / np.sqrt(max(e * e - x * x - y * y - z * z, 1e-6))) ** 2
                for slot in range(4 if from_w < least else 0):
                    k = chosen[slot, event]
                    if k != i and k != j and eligible[k]:
                        square = (e + energy[k]) ** 2 - (x + px[k]) ** 2 - (y + py[k]) ** 2 - (z + pz[k]) ** 2
                        least = min(least, from_w + (1 - top_mass / np.sqrt(max(square, 1e-6))) ** 2)
        distance[row] = np.sqrt(least)
    return distance
