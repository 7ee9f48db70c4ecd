"""The regressors' inputs, read from the layouts that producers write."""

from collections.abc import Mapping
from typing import Literal

import awkward as ak
import numpy as np

from ...core import ecal
from ...core.arrays import Array, Columns
from ...core.ecal import Images
from ...core.errors import InputError
from ...core.settings import Settings
from ..columns import branch, offsets, values

_ENERGY = {"table": "EcalRecHit_energy", "detid": "EcalRecHit_energy", "barrel": "EB_energy", "crops": "SC_energy"}
_SEARCH = slice(ecal.SEED - 5, ecal.SEED + 7)
"""The 12 x 12 crystals in which a seed is looked for."""


class HitSettings(Settings):
    """Where the files keep the ECAL barrel's crystal energies."""

    layout: Literal["table", "detid", "barrel", "crops"] = "table"
    """`table`: hits by ieta and iphi. `detid`: hits by DetId. `barrel`: 61,200 values per event. `crops`: 1024 values
    a photon."""
    energy: str | None = None
    """The branch of energies in GeV. By default EcalRecHit_energy, EB_energy for `barrel`, SC_energy for `crops`."""
    ieta: str = "EcalRecHit_ieta"
    """For `table`: from -85 to 85 without 0."""
    iphi: str = "EcalRecHit_iphi"
    """For `table`: from 1 to 360."""
    detid: str = "EcalRecHit_detid"
    """For `detid`. Endcap hits are passed over."""
    seed: Literal["cms", "zero_based", "hottest"] = "cms"
    """How the seed branches count: as CMS does, or rows 0 to 169 and columns 0 to 359. `hottest` needs no seed
    branches: it takes the hottest of the 12 x 12 crystals around the photon's direction."""
    seed_ieta: str = "Photon_seediEtaOriX"
    seed_iphi: str = "Photon_seediPhiOriY"
    eta: str = "Photon_eta"
    """For `seed: hottest`."""
    phi: str = "Photon_phi"
    """For `seed: hottest`."""

    @property
    def energy_branch(self) -> str:
        return self.energy or _ENERGY[self.layout]

    @property
    def branches(self) -> tuple[str, ...]:
        """All that `photon_images` reads."""
        positions = {"table": (self.ieta, self.iphi), "detid": (self.detid,)}.get(self.layout, ())
        seeds = (self.eta, self.phi) if self.seed == "hottest" else (self.seed_ieta, self.seed_iphi)
        return (self.energy_branch, *positions, *seeds)


def photon_values(events: ak.Array, name: str, entries: Array, photons: Array) -> Array:
    """Branch `name` for photon number `photons[i]` of event `entries[i]`."""
    if branch(events, name).ndim == 1:
        raise InputError(f"{name} has one value per event, where one value per photon is needed.")
    bounds = offsets(events, name)
    positions = bounds[entries] + photons
    if (positions >= bounds[entries + 1]).any():
        raise InputError(f"{name} has fewer values than its event has photons. It needs one for each, in their order.")
    picked: Array = values(events, name)[positions]
    return picked


def shower_variables(events: ak.Array, entries: Array, photons: Array, branches: Mapping[str, str]) -> Columns:
    """The photon NN's inputs by name, from the branch given for each."""
    return {
        name: photon_values(events, source, entries, photons).astype(np.float32) for name, source in branches.items()
    }


def photon_images(events: ak.Array, entries: Array, photons: Array, settings: HitSettings) -> Images:
    """The image of photon number `photons[i]` of event `entries[i]`. All must be in the barrel."""
    ieta, iphi = _seeds(events, entries, photons, settings)
    if settings.layout == "crops":
        images = _from_crops(events, entries, photons, settings, ieta, iphi)
    else:
        hits = _barrel_hits(events, settings) if settings.layout == "barrel" else _table_hits(events, settings)
        if settings.seed == "hottest":
            ieta, iphi = _hottest(Images.from_hits(*hits, events=entries, ieta=ieta, iphi=iphi))
        images = Images.from_hits(*hits, events=entries, ieta=ieta, iphi=iphi)
    _require_centred(images, settings)
    return images


def _seeds(events: ak.Array, entries: Array, photons: Array, settings: HitSettings) -> tuple[Array, Array]:
    first, second = (photon_values(events, name, entries, photons) for name in settings.branches[-2:])
    if settings.seed == "hottest":
        row, column = ecal.position_of(first, second)
        return ecal.ieta_of(np.clip(np.rint(row), 0, ecal.ROWS - 1)), np.rint(column).astype(int) % ecal.COLUMNS + 1
    if settings.seed == "zero_based":
        first, second = ecal.ieta_of(first), second.astype(np.int64) + 1
    ecal.require_crystals(first, second, f"{settings.seed_ieta} and {settings.seed_iphi}, with `seed: {settings.seed}`")
    return first, second


def _hottest(images: Images) -> tuple[Array, Array]:
    """New seeds, near the old ones. With no energy nearby, a seed stays."""
    shifts = []
    for batch in images.batches(4096):
        window = batch.dense()[:, _SEARCH, _SEARCH].reshape(len(batch), 144)
        shifts.append((np.stack(np.divmod(window.argmax(axis=1), 12)) - 5) * window.any(axis=1))
    rows, columns = np.concatenate(shifts, axis=1)
    return ecal.ieta_of(ecal.row_of(images.ieta) + rows), (images.iphi - 1 + columns) % ecal.COLUMNS + 1


def _table_hits(events: ak.Array, settings: HitSettings) -> tuple[Array, Array, Array, Array]:
    bounds, energy = offsets(events, settings.energy_branch), values(events, settings.energy_branch)
    for name in settings.branches[1:-2]:
        if not np.array_equal(offsets(events, name), bounds):
            raise InputError(f"{name} and {settings.energy_branch} differ in length, so they are not one hit table.")
    if settings.layout == "table":
        ieta, iphi = values(events, settings.ieta), values(events, settings.iphi)
        ecal.require_crystals(ieta, iphi, f"{settings.ieta} and {settings.iphi}")
    else:
        detid = values(events, settings.detid)
        if detid.dtype == np.float32:
            raise InputError(f"{settings.detid} is float32, which rounds a DetId's iphi away. Store it as an integer.")
        ieta, iphi, in_barrel = ecal.decode_detid(detid)
        ecal.require_crystals(ieta[in_barrel], iphi[in_barrel], settings.detid)
        energy = np.where(in_barrel, energy, 0)
    return bounds, ecal.row_of(ieta, np.int16), iphi - 1, energy


def _values_per_event(events: ak.Array, name: str) -> Array:
    array = branch(events, name)
    if array.ndim == 1:
        return np.ones(len(array), np.int64)
    while array.ndim > 2:
        array = ak.flatten(array, axis=2)
    return np.asarray(ak.num(array, axis=1))


def _barrel_hits(events: ak.Array, settings: HitSettings) -> tuple[Array, Array, Array, Array]:
    name, crystals = settings.energy_branch, ecal.ROWS * ecal.COLUMNS
    if (_values_per_event(events, name) != crystals).any():
        raise InputError(f"{name} does not have 61,200 values in every event, as `layout: barrel` needs.")
    energy = values(events, name)
    hits = np.flatnonzero(energy)
    bounds = np.searchsorted(hits, np.arange(len(events) + 1) * crystals)
    return bounds, hits % crystals // ecal.COLUMNS, hits % ecal.COLUMNS, energy[hits]


def _from_crops(
    events: ak.Array, entries: Array, photons: Array, settings: HitSettings, ieta: Array, iphi: Array
) -> Images:
    name = settings.energy_branch
    if settings.seed == "hottest":
        raise InputError("Crops are already cut around a seed. Name its branches, with `seed: cms` or `zero_based`.")
    bounds = offsets(events, settings.seed_ieta)
    if not np.array_equal(_values_per_event(events, name), np.diff(bounds) * ecal.CELLS):
        raise InputError(
            f"{name} does not have 1024 values for each of {settings.seed_ieta}, as `layout: crops` needs."
        )
    crops = values(events, name).reshape(-1, ecal.SIZE, ecal.SIZE)
    return Images.from_dense(crops[bounds[entries] + photons], ieta, iphi)


def _require_centred(images: Images, settings: HitSettings) -> None:
    """Seeds and hits that are numbered differently would give shifted images, and plausible but wrong masses."""
    sample = next(images.batches(256))
    if len(sample) < 20:
        return
    core = sample.dense()[:, ecal.SEED - 1 : ecal.SEED + 2, ecal.SEED - 1 : ecal.SEED + 2].reshape(-1, 9)
    if (core.argmax(axis=1) == 4).mean() < 0.7:
        raise InputError(
            f"In many images the seed ({', '.join(settings.branches[-2:])}) is not the hottest crystal of its 3 x 3 in "
            f"{settings.energy_branch}. Check `seed` and `layout`: do both count crystals alike, and are the hits "
            "stored around every photon?"
        )


def generated_mass(masses: Array) -> float | None:
    """The one true mass of a sample's matched candidates, or None if they have several."""
    found = {round(float(mass), 6) for mass in masses if mass >= 0}
    return found.pop() if len(found) == 1 else None
