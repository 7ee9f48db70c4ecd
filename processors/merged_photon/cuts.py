"""The cuts of the merged-photon selections, and the branches that they read. Energies and masses are in GeV."""

from collections.abc import Collection
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ...core.ranges import OpenRange, Range
from ...core.settings import Names, Settings

BARREL_END = 1.479
BarrelEta = Annotated[float, Field(gt=0, le=BARREL_END)]


class Branches(Settings):
    """The branches that the selections read.

    Of a list, the first that the files have is used. Where they have none of a default list, or the list is empty,
    the cut on it is left out, and the report says so.
    """

    pt: str = "Photon_pt"
    eta: str = "Photon_eta"
    phi: str = "Photon_phi"
    r9: str = "Photon_r9"
    sieie: str = "Photon_sieie"
    supercluster_eta: Names = ("Photon_superclusterEta",)
    """For the acceptance. Without it, `eta` stands in."""
    in_barrel: Names = ("Photon_isScEtaEB",)
    hoe: Names = ("Photon_hoe_Tower", "Photon_hoe")
    pixel_seed: Names = ("Photon_pixelSeed",)
    photon_isolation: Names = ("Photon_pfPhoIso03",)
    charged_isolation: Names = ("Photon_pfChargedIso", "Photon_pfChargedIsoPFPV")
    track_isolation: Names = ("Photon_trkSumPtHollowConeDR03",)
    mva: Names = ("Photon_mvaID",)
    true_mass: Names = ("Photon_genMass",)
    """Zero for a single photon, and negative or NaN for a candidate that matches no generated particle."""
    true_pt: Names = ("Photon_genPt",)
    """Without it, training flattens the reconstructed pT."""
    electron_eta: str = "Electron_eta"
    electron_phi: str = "Electron_phi"
    electron_id: str = "Electron_cutBased"
    vertices: str = "PV_npvs"
    true_interactions: str = "Pileup_nTrueInt"
    """The pileup of simulation, in a job with a `pileup_table`."""

    def chosen(self, roles: Collection[str], available: Collection[str]) -> dict[str, str]:
        """The branch for each role. One that is required or that the job names is there even if it is missing."""
        found = {}
        for role in roles:
            setting = getattr(self, role)
            names = [setting] if isinstance(setting, str) else [name for name in setting if name in available]
            if not names and role in self.model_fields_set:
                names = setting
            if names:
                found[role] = names[0]
        return found

    def left_out(self, roles: Collection[str], chosen: Collection[str]) -> list[str]:
        """The roles whose cuts cannot be made, unless the job says that there is none."""
        # Without these two, the acceptance is still applied, on `eta`.
        return [
            role for role in roles if role not in (*chosen, "supercluster_eta", "in_barrel") and getattr(self, role)
        ]


class LowR9Cuts(Settings):
    """Further cuts on wide showers. `null` leaves one out."""

    r9: float = 0.85
    """They apply up to this R9."""
    max_sieie: PositiveFloat | None = 0.015
    max_photon_isolation: PositiveFloat | None = 4.0
    max_track_isolation: PositiveFloat | None = 6.0
    max_charged_isolation: PositiveFloat | None = None

    @property
    def limits(self) -> dict[str, float]:
        """Upper limits, by the role of the branch."""
        roles = ("sieie", "photon_isolation", "track_isolation", "charged_isolation")
        return {role: limit for role in roles if (limit := getattr(self, f"max_{role}")) is not None}


class PhotonCuts(Settings):
    """The preselection of a photon."""

    min_pt: NonNegativeFloat = 10.0
    max_abs_eta: BarrelEta = 1.442
    min_r9: float = 0.5
    max_hoe: PositiveFloat = 0.08
    veto_pixel_seed: bool = True
    low_r9: LowR9Cuts | None = LowR9Cuts()

    @property
    def roles(self) -> tuple[str, ...]:
        """The fields of `Branches` that the cuts read."""
        veto = ("pixel_seed",) if self.veto_pixel_seed else ()
        low_r9 = self.low_r9.limits if self.low_r9 else ()
        return ("pt", "eta", "phi", "supercluster_eta", "in_barrel", "r9", "hoe", *veto, *low_r9)


class CandidateCuts(PhotonCuts):
    """The photons of `training` and `validation` samples."""

    min_pt: NonNegativeFloat = 15.0
    low_r9: LowR9Cuts | None = None
    """Left out, so that the networks learn wide decays too. `{}` applies the paper's."""


class ElectronLowR9Cuts(LowR9Cuts):
    max_track_isolation: PositiveFloat | None = None
    max_charged_isolation: PositiveFloat | None = 6.0


class ElectronPhotonCuts(PhotonCuts):
    """The preselection of the photon that an electron leaves."""

    max_abs_eta: PositiveFloat = 2.4
    gap: Range = (1.442, 1.566)
    """The values of |eta| between barrel and endcap."""
    max_hoe: PositiveFloat = 0.04596
    veto_pixel_seed: bool = False
    low_r9: ElectronLowR9Cuts | None = ElectronLowR9Cuts()


class PairCuts(Settings):
    """Exactly two preselected photons, as in H -> two photons."""

    photon: PhotonCuts = PhotonCuts()
    min_pt: tuple[NonNegativeFloat, NonNegativeFloat] = (30.0, 18.0)
    """Of the leading and of the subleading photon."""
    mass: OpenRange = (90.0, None)
    min_pt_over_mass: tuple[NonNegativeFloat, NonNegativeFloat] = (1 / 3, 1 / 4)


class DiphotonCuts(PairCuts):
    """Events whose subleading photon is often an isolated pi0 or eta."""

    mass: OpenRange = (55.0, 100.0)
    veto_other_photons: bool = True
    """Also those that fail the preselection."""
    probe_pt: Range = (20.0, 35.0)
    probe_max_sieie: PositiveFloat = 0.013
    probe_min_mva: float = -0.92
    probe_max_relative_charged_isolation: PositiveFloat = 0.3


class HiggsPhotonCuts(PhotonCuts):
    max_hoe: PositiveFloat = 0.04596


class HiggsCuts(PairCuts):
    """The events of the H -> AA search."""

    photon: HiggsPhotonCuts = HiggsPhotonCuts()
    mass: Range = (100.0, 180.0)
    window: Range = (110.0, 140.0)
    """The pair masses of the Higgs boson. The others are the sidebands."""
    min_mva: float = -0.96
    max_relative_charged_isolation: PositiveFloat = 0.07

    @model_validator(mode="after")
    def _has_sidebands(self) -> Self:
        if not (self.mass[0] <= self.window[0] and self.window[1] <= self.mass[1]) or self.mass == self.window:
            raise ValueError("`mass` must reach beyond `window`, to leave sidebands")
        return self


class DielectronCuts(PairCuts):
    """Z -> ee tag and probe."""

    photon: ElectronPhotonCuts = ElectronPhotonCuts()
    min_pt: tuple[NonNegativeFloat, NonNegativeFloat] = (10.0, 10.0)
    mass: OpenRange = (81.0, 101.0)
    max_delta_r: PositiveFloat = 0.04
    """Between a photon and its electron."""
    tag_id: int = 4
    """The least value of the electron ID that makes a tag. 4 is tight."""
    probe_max_abs_eta: BarrelEta = 1.44
