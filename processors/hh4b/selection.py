"""From jets to regions, reweighting inputs and m_HH."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from ...core import kinematics
from ...core.arrays import Array, Columns
from ...core.errors import InputError
from ...core.random import uniform
from ...models.model import Model
from ...models.pairing import PairingModel
from ..changed_events import VARIED
from ..columns import branch, identity_keys, values
from ..regions import IN_A_REGION
from ..selection import Selected, Survivors
from .jets import Jets, choose_jets, jet_branches, smallest_x_wt, usable_and_tagged
from .pairing import PAIRINGS, HiggsCandidates, Pairings
from .quantities import QUANTITIES
from .settings import HH4bSettings, RegionSettings

PAIRING = "pairing"
"""The name of the learned pairing's model, and of the branch that has its choice."""


@dataclass(frozen=True)
class LearnedPairing:
    """Gives each event the number of the pairing that the model scores highest."""

    settings: HH4bSettings
    year: str | None = None

    def __call__(self, model: Model, survivors: Survivors) -> Columns:
        events, inputs, pairing = survivors.events, self.settings.pairing.inputs, PairingModel(model)
        pairing.require(inputs)
        jets = choose_jets(events, self.settings, self.year)
        choice = np.zeros(len(events), np.int8)
        choice[jets.entries] = pairing.choose(Pairings(jets).features(inputs), identity_keys(events)[jets.entries])
        return {PAIRING: choice}


@dataclass(frozen=True)
class HH4bSelection:
    """Keeps the source and 4b events of the SR, VR and CR. It does not blind: the search does.

    Its columns are every one of `QUANTITIES`, and the flags `two_tag` or `three_tag`, `four_tag`, `SR`, `VR` and `CR`.
    A learned pairing is read from the branch that `LearnedPairing` gives. It adds `m_h1_delta_r`, `m_h2_delta_r` and
    `m_hh_delta_r`, the masses that smallest Delta R gives, and the flag `unbiased`, for a share of source events that
    is kept whatever the cuts after the tags say.
    """

    settings: HH4bSettings
    year: str | None = None

    @property
    def branches(self) -> list[str]:
        return [*jet_branches(self.settings, self.year), *self._branch_inputs]

    def __call__(self, events: ak.Array) -> Selected:
        settings = self.settings
        jets = choose_jets(events, settings, self.year)
        pairings = Pairings(jets)
        higgs = by_delta_r = pairings.take(pairings.smallest_delta_r())
        learned = settings.pairing.method == "learned"
        unbiased = np.zeros(len(jets.entries), bool)
        if learned:
            keys = identity_keys(events)[jets.entries]
            higgs = pairings.take(values(events, PAIRING)[jets.entries])
            unbiased = ~jets.four_tag & (uniform(keys, seed=0, purpose="unbiased") < settings.pairing.unbiased_share)

        regions = regions_of(higgs.mass, settings.regions)
        in_region = regions["SR"] | regions["VR"] | regions["CR"]
        # Only a cutflow needs the costly cuts to be made outside the regions that are filled.
        rows = np.arange(len(in_region))
        if VARIED in events.attrs:
            rows = np.flatnonzero(regions.get(events.attrs[VARIED], in_region) | unbiased)
        cutflow = jets.cutflow(settings, rows)
        cutflow.cut("delta eta", higgs[rows].separation < settings.max_delta_eta)
        x_wt, needed = np.zeros(len(rows)), np.flatnonzero(cutflow.passed | unbiased[rows])
        x_wt[needed] = smallest_x_wt(jets, rows[needed], settings.top)
        if settings.top_veto:
            cutflow.cut("top veto", x_wt >= settings.top.min_x_wt)
        cutflow.cut(IN_A_REGION, in_region[rows])

        kept = np.flatnonzero(cutflow.passed | unbiased[rows])
        rows = rows[kept]
        columns = {settings.source: ~jets.four_tag[rows], "four_tag": jets.four_tag[rows]}
        columns |= {name: inside[rows] & cutflow.passed[kept] for name, inside in regions.items()}
        columns |= self._quantities(jets, rows, higgs[rows], x_wt[kept])
        columns |= {name: _per_event(events, name)[jets.entries[rows]] for name in self._branch_inputs}
        if learned:
            plain = self._masses(by_delta_r[rows])
            columns |= {"unbiased": unbiased[rows], **{f"{name}_delta_r": mass for name, mass in plain.items()}}
        return Selected(jets.entries[rows], columns, cutflow)

    def looked_at(self, events: ak.Array) -> Columns:
        usable = usable_and_tagged(events, self.settings, self.year)[0]
        return {self.settings.jets.branch(field): usable for field in ("pt", "mass")}

    @property
    def _branch_inputs(self) -> list[str]:
        return [name for name in self.settings.inputs if name not in QUANTITIES]

    def _masses(self, higgs: HiggsCandidates) -> Columns:
        m_hh = higgs.m_hh(self.settings.higgs_mass if self.settings.corrected_mass else None)
        return {"m_h1": higgs.mass[0], "m_h2": higgs.mass[1], "m_hh": m_hh}

    def _quantities(self, jets: Jets, rows: Array, higgs: HiggsCandidates, x_wt: Array) -> Columns:
        pt, eta, phi = (column[jets.chosen[:, rows]].astype(np.float64) for column in (jets.pt, jets.eta, jets.phi))
        one, other = PAIRINGS[:, ::2], PAIRINGS[:, 1::2]
        spans = kinematics.delta_r(eta[one], phi[one], eta[other], phi[other])  # (3 pairings, 2 pairs, events)
        with_closest = spans[spans.min(axis=1).argmin(axis=0), :, np.arange(len(rows))].T
        (eta1, eta2), (phi1, phi2) = kinematics.eta(higgs.p4), kinematics.phi(higgs.p4)
        pt_hh = kinematics.pt(higgs.p4.sum(axis=1))
        delta_phi_h1, delta_phi_h2 = higgs.delta_phi
        return self._masses(higgs) | {
            "log_pt_2": _log(pt[1]),
            "log_pt_4": _log(pt[3]),
            "log_delta_r_closest": _log(np.minimum(*with_closest)),
            "log_delta_r_others": _log(np.maximum(*with_closest)),
            "log_delta_r_13": _log(spans[1, 0]),
            "mean_abs_eta": np.abs(eta).mean(axis=0),
            "log_pt_hh": _log(pt_hh),
            "delta_r_hh": kinematics.delta_r(eta1, phi1, eta2, phi2),
            "delta_phi_h1": delta_phi_h1,
            "delta_phi_h2": delta_phi_h2,
            "log_x_wt": _log(x_wt),
            "n_jets": np.diff(jets.bounds)[rows].astype(np.int32),
            "x_hh": x_hh(higgs.mass, self.settings.regions),
            "delta_eta_hh": higgs.separation,
            "pt_hh": pt_hh,
            "h_t": pt.sum(axis=0),
        }


def x_hh(masses: Array, regions: RegionSettings) -> Array:
    """The distance of the (2, events) candidate masses from the SR's centre, in units of their resolution."""
    (m1, m2), (c1, c2) = masses, regions.centre
    return np.asarray(np.sqrt((1 - c1 / m1) ** 2 + (1 - c2 / m2) ** 2) / regions.resolution)


def regions_of(masses: Array, regions: RegionSettings) -> Columns:
    """The flags `SR`, `VR` and `CR`, of which at most one is true."""
    (m1, m2), (c1, c2) = masses, regions.centre

    def within(radius: float, scale: float) -> Array:
        return np.asarray((m1 - scale * c1) ** 2 + (m2 - scale * c2) ** 2 < radius**2)

    signal = x_hh(masses, regions) < regions.max_x_hh
    band = ~signal & within(regions.control_radius, regions.control_scale)
    if regions.shape == "rings":
        validation = ~signal & within(regions.validation_radius, regions.validation_scale)
    else:
        north_or_south = np.abs(m2 - c2) > np.abs(m1 - c1)
        validation = band & (north_or_south != (regions.control_quadrants == "north_south"))
    return {"SR": signal, "VR": validation, "CR": band & ~validation}


def _log(quantity: Array) -> Array:
    """Finite also where jets balance or coincide exactly."""
    return np.asarray(np.log(np.maximum(quantity, 1e-3)))


def _per_event(events: ak.Array, name: str) -> Array:
    if branch(events, name).ndim > 1:
        raise InputError(f"inputs: {name} has several values per event. An input needs exactly one.")
    return values(events, name).astype(np.float32)
