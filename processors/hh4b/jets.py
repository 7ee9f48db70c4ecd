"""The source and 4b categories, the four jets that make the Higgs candidates, and the top veto's X_Wt."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.errors import InputError
from ...core.kinematics import four_vector
from ...core.settings import for_year
from ..columns import offsets, values
from ..selection import Cutflow
from .settings import HH4bSettings, TopSettings


@dataclass(frozen=True)
class Jets:
    """The good jets of a chunk's source and 4b events, in flat arrays, hardest first within each event."""

    entries: Array
    """The events' positions in the chunk."""
    four_tag: Array
    bounds: Array
    """Event i owns the jets `bounds[i] : bounds[i + 1]`."""
    chosen: Array
    """(4, events): the jets that make the Higgs candidates, hardest first."""
    origin: Array
    """Each jet's position in the chunk's flat jet branches."""
    pt: Array
    eta: Array
    phi: Array
    p4: Array
    tagged: Array
    with_four_jets: Array
    """The positions of the events that have four good jets, whatever their tags."""

    def cutflow(self, settings: HH4bSettings) -> Cutflow:
        cutflow = Cutflow(self.entries)
        cutflow.keep("four jets", self.with_four_jets)
        cutflow.keep(f"{settings.source_tags}b or 4b", self.entries)
        return cutflow


def jet_branches(settings: HH4bSettings, year: str | None) -> list[str]:
    """pT, eta, phi, mass, the tagger's score, then the branches of `jets.at_least`."""
    score = for_year(settings.btag.branch, year, "btag.branch")
    for_year(settings.btag.threshold, year, "btag.threshold")  # a missing year is refused before any event is read
    return [settings.jets.branch(field) for field in ("pt", "eta", "phi", "mass", score, *settings.jets.at_least)]


def choose_jets(events: ak.Array, settings: HH4bSettings, year: str | None) -> Jets:
    cuts, names = settings.jets, jet_branches(settings, year)
    pt, eta, phi, mass, score, *qualities = (values(events, name) for name in names)
    # Cuts are float64, so that a float32 branch is compared with the number as it was written.
    good = (pt > np.float64(cuts.min_pt)) & (np.abs(eta) < np.float64(cuts.max_eta))
    for quality, lowest in zip(qualities, cuts.at_least.values(), strict=True):
        good &= quality >= np.float64(lowest)
    tagged = score > np.float64(for_year(settings.btag.threshold, year, "btag.threshold"))
    entries, four_tag, bounds, chosen, origin, with_four_jets = _categorise(
        offsets(events, names[0]), pt.astype(np.float64), good, tagged, settings.source_tags
    )
    pt, eta, phi, mass = kept = [column[origin].astype(np.float64) for column in (pt, eta, phi, mass)]
    for name, column in zip(names, kept, strict=False):
        if not np.isfinite(column).all():
            raise InputError(f"{name} is NaN or infinite for a jet that passes the cuts. The file is damaged.")
    p4 = four_vector(pt, eta, phi, mass)
    return Jets(entries, four_tag, bounds, chosen.T.copy(), origin, pt, eta, phi, p4, tagged[origin], with_four_jets)


def smallest_x_wt(jets: Jets, rows: Array, top: TopSettings) -> Array:
    """How close the events `rows` come to holding a hadronic top quark, in units of the mass resolution."""
    eligible = jets.tagged if top.tagged_third_jet else np.ones_like(jets.tagged)
    distance = _top_distance(rows, jets.bounds, jets.chosen, jets.p4, eligible, float(top.w_mass), float(top.top_mass))
    return distance / top.resolution


@kernel
def _categorise(starts: Array, pt: Array, good: Array, tagged: Array, source_tags: int) -> tuple[Array, ...]:
    events = len(starts) - 1
    entries, four_tag = np.empty(events, np.int64), np.empty(events, np.bool_)
    bounds, chosen = np.empty(events + 1, np.int64), np.empty((events, 4), np.int64)
    origin = np.empty(len(pt), np.int64)
    has_four = np.zeros(events, np.bool_)
    kept = bounds[0] = 0
    for event in range(events):
        first = end = bounds[kept]
        tags = 0
        for jet in range(starts[event], starts[event + 1]):
            if good[jet]:
                place = end  # an insertion sort, since energy corrections spoil the file's order
                while place > first and pt[origin[place - 1]] < pt[jet]:
                    origin[place] = origin[place - 1]
                    place -= 1
                origin[place] = jet
                end += 1
                tags += tagged[jet]
        if end - first < 4:
            continue
        has_four[event] = True
        if tags != source_tags and tags < 4:
            continue
        taken, untagged_left = 0, max(4 - tags, 0)
        for place in range(first, end):
            if taken < 4 and (tagged[origin[place]] or untagged_left > 0):
                chosen[kept, taken] = place
                taken += 1
                untagged_left -= not tagged[origin[place]]
        entries[kept], four_tag[kept], bounds[kept + 1] = event, tags >= 4, end
        kept += 1
    return (
        entries[:kept],
        four_tag[:kept],
        bounds[: kept + 1],
        chosen[:kept],
        origin[: bounds[kept]],
        np.flatnonzero(has_four),
    )


@kernel
def _top_distance(
    rows: Array, bounds: Array, chosen: Array, p4: Array, eligible: Array, w_mass: float, top_mass: float
) -> Array:
    """Any two good jets make a W, and any other chosen jet that is `eligible` completes the top."""
    distance = np.empty(len(rows))
    px, py, pz, energy = p4[0], p4[1], p4[2], p4[3]
    for row in range(len(rows)):
        event, least = rows[row], np.inf
        for i in range(bounds[event], bounds[event + 1]):
            for j in range(i + 1, bounds[event + 1]):
                x, y, z, e = px[i] + px[j], py[i] + py[j], pz[i] + pz[j], energy[i] + energy[j]
                from_w = (1 - w_mass / np.sqrt(max(e * e - x * x - y * y - z * z, 1e-6))) ** 2
                for slot in range(4 if from_w < least else 0):
                    k = chosen[slot, event]
                    if k != i and k != j and eligible[k]:
                        square = (e + energy[k]) ** 2 - (x + px[k]) ** 2 - (y + py[k]) ** 2 - (z + pz[k]) ** 2
                        least = min(least, from_w + (1 - top_mass / np.sqrt(max(square, 1e-6))) ** 2)
        distance[row] = np.sqrt(least)
    return distance
