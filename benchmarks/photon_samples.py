"""What the regressor benchmarks share: files as arrays, and figures of merit."""

from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from demitasse.core.arrays import Columns
from demitasse.core.ecal import Images, row_of
from demitasse.simulation.merged_photon import gun
from demitasse.simulation.merged_photon.events import Events

USED_MASS = 1.2


@dataclass(frozen=True)
class Photons:
    images: Images
    variables: Columns
    """By branch name without `Photon_`."""

    @property
    def mass(self):
        return self.variables["genMass"]

    @property
    def truth(self):
        return {"mass": self.mass, "pt": self.variables["genPt"]}


def read(path: Path) -> Photons:
    with uproot.open(path) as file:
        events = file["Events"].arrays(filter_name=["Photon_*", "EcalRecHit_*"])
    flat = {name: ak.to_numpy(ak.flatten(events[name])) for name in events.fields}
    images = Images.from_hits(
        np.r_[0, np.cumsum(ak.to_numpy(ak.num(events.EcalRecHit_energy)))],
        row_of(flat["EcalRecHit_ieta"]),
        flat["EcalRecHit_iphi"] - 1,
        flat["EcalRecHit_energy"],
        events=np.repeat(np.arange(len(events)), ak.to_numpy(ak.num(events.Photon_pt))),
        ieta=flat["Photon_seediEtaOriX"],
        iphi=flat["Photon_seediPhiOriY"],
    )
    return Photons(images, {name[7:]: values for name, values in flat.items() if name.startswith("Photon_")})


def simulated(count: int, **options) -> Photons:
    events = Events.join(gun(count, **options))
    return Photons(events.images, events.photons)


def image_batches(*samples: Photons) -> list[Columns]:
    return [sample.images.columns() | sample.truth for sample in samples]


def mae(regressed, true) -> tuple[float, float]:
    """Over all decays with a true mass below 1.2 GeV, wherever they are regressed to; and its statistical error."""
    errors = np.abs(regressed - true)[true < USED_MASS]
    return errors.mean(), errors.std() / np.sqrt(len(errors))


def median(values) -> tuple[float, float]:
    """With its error: half the distance between the ranks that are one binomial deviation either side of it."""
    low, middle, high = np.quantile(values, 0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(len(values)))
    return middle, (high - low) / 2
