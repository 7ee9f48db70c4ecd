"""The cuts of the HH -> 4b selection. Masses and momenta are in GeV."""

import difflib
import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from ...core.presets import with_preset
from ...core.settings import SAME_EVENTS, ByYear, InputFile, Settings
from .quantities import INPUT_PRESETS, QUANTITIES

PairingInput = Literal[
    "delta_eta_h1", "delta_phi_h1", "delta_r_h1", "delta_eta_h2", "delta_phi_h2", "delta_r_h2",
    "m_4j", "pt_h1", "pt_h2", "m_h1", "m_h2",
]  # fmt: skip

PRESETS: dict[str, dict[str, Any]] = {
    "resonant": {},
    "nonresonant": {
        "regions": {"centre": (124, 117), "shape": "quadrants"},
        "top": {"tagged_third_jet": True},
        "corrected_mass": False,
    },
}


class JetSettings(Settings):
    collection: str = "Jet"
    min_pt: NonNegativeFloat = 40
    max_eta: PositiveFloat = 2.5
    at_least: dict[str, float] = Field(default_factory=dict)
    """Further jet branches, each with its lowest accepted value, such as `{jetId: 2}`."""

    def branch(self, field: str) -> str:
        """`Jet_pt` for `pt`, or for `Jet_pt`."""
        return f"{self.collection}_{field.removeprefix(f'{self.collection}_')}"


class BTagSettings(Settings):
    branch: ByYear[str]
    """The jets' score, such as `btagDeepFlavB`. One name, or one for each year."""
    threshold: ByYear[float]
    """A jet with a higher score is tagged. One working point, or one for each year."""


class TopSettings(Settings):
    min_x_wt: NonNegativeFloat = 1.5
    """Events with a smaller X_Wt are vetoed."""
    w_mass: PositiveFloat = 80.4
    top_mass: PositiveFloat = 172.5
    resolution: PositiveFloat = 0.1
    """As a share of the reconstructed mass."""
    tagged_third_jet: bool = False
    """Whether the jet that completes a top candidate must be tagged."""


class RegionSettings(Settings):
    centre: tuple[PositiveFloat, PositiveFloat] = (120, 110)
    """Of the SR, in the masses of the harder and the softer Higgs candidate."""
    resolution: PositiveFloat = 0.1
    """In X_HH, as a share of the reconstructed mass."""
    max_x_hh: PositiveFloat = 1.6
    """The edge of the SR."""
    shape: Literal["rings", "quadrants"] = "rings"
    """`rings`: the VR surrounds the SR, and the CR the VR. `quadrants`: one band, cut along its diagonals."""
    validation_radius: PositiveFloat = 30
    validation_scale: PositiveFloat = 1.03
    """The VR circle's centre, as a multiple of `centre`."""
    control_radius: PositiveFloat = 45
    control_scale: PositiveFloat = 1.05
    """The CR circle's centre, as a multiple of `centre`."""
    control_quadrants: Literal["north_south", "east_west"] = "north_south"
    """The two quadrants that are the CR, with the softer candidate's mass pointing north. The others are the VR."""

    @model_validator(mode="after")
    def _leaves_a_control_region(self) -> Self:
        if self.shape == "rings" and self.control_radius <= self.validation_radius:
            raise ValueError("`control_radius` must exceed `validation_radius`, since the CR surrounds the VR")
        return self


class PairingSettings(Settings):
    method: Literal["delta_r", "learned"] = "delta_r"
    """`delta_r`: the smallest Delta R in the harder candidate. `learned`: the highest score of a model."""
    model: Annotated[InputFile | None, SAME_EVENTS] = None
    """Your own ONNX model, from (pairings, inputs) to a score. Left out, the job trains one on its signals."""
    inputs: Annotated[tuple[PairingInput, ...], Field(min_length=1)] = (
        "delta_eta_h1", "delta_phi_h1", "delta_r_h1", "delta_eta_h2", "delta_phi_h2", "delta_r_h2", "m_4j",
    )  # fmt: skip
    """What the model sees of a pairing, in order. Candidate masses sculpt the background."""
    truth_branch: str = "truthHiggs"
    """A jet branch that numbers the jet's Higgs boson, or is negative. Files without it are matched through GenPart."""
    match_radius: PositiveFloat = 0.3
    """The largest Delta R between a jet and its b quark in GenPart."""
    unbiased_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of all 2b events that is kept to show how each pairing sculpts the background."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("model"):
            return {"method": "learned", **given}
        return {"method": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _model_is_used(self) -> Self:
        if self.model and self.method != "learned":
            raise ValueError("a `model` needs `method: learned`")
        return self


class HH4bSettings(Settings):
    preset: Literal["resonant", "nonresonant"] = "resonant"
    """The regions, top veto and observable of one of the two ATLAS searches. The keys below override it."""
    btag: BTagSettings
    """The tagger and its working point. There is no safe default."""
    source_tags: Literal[2, 3] = 2
    """The number of tagged jets in the sample that is reweighted. ATLAS takes two, and CMS three."""
    jets: JetSettings = JetSettings()
    pairing: PairingSettings = PairingSettings()
    """`delta_r`, `learned`, or a section."""
    max_delta_eta: PositiveFloat = 1.5
    """Between the two Higgs candidates."""
    top_veto: bool = True
    top: TopSettings = TopSettings()
    regions: RegionSettings = RegionSettings()
    corrected_mass: Annotated[bool, SAME_EVENTS] = True
    """Scale each candidate's four-vector to `higgs_mass` before m_HH is computed."""
    higgs_mass: Annotated[PositiveFloat, SAME_EVENTS] = 125
    inputs: Annotated[tuple[str, ...], Field(min_length=1), SAME_EVENTS] = INPUT_PRESETS["default"]
    """What the reweighting sees: `default`, `paper_text`, or a list of quantities and per-event branches."""

    @property
    def source(self) -> str:
        """The column of the sample that is reweighted."""
        return "two_tag" if self.source_tags == 2 else "three_tag"

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        return with_preset(given, PRESETS)

    @field_validator("inputs", mode="before")
    @classmethod
    def _named_list(cls, given: Any) -> Any:
        if isinstance(given, str) and given not in INPUT_PRESETS:
            raise ValueError(f"{given!r} is not one of {', '.join(INPUT_PRESETS)}. Put a list of inputs in brackets")
        return INPUT_PRESETS[given] if isinstance(given, str) else given

    @field_validator("inputs")
    @classmethod
    def _known_inputs(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name} is listed twice")
            if name not in QUANTITIES and not re.fullmatch(r"[A-Z][A-Za-z0-9]*_\w+", name):
                close = difflib.get_close_matches(name, QUANTITIES, n=1)
                fix = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(QUANTITIES)}."
                raise ValueError(f"{name} is neither a known quantity nor a branch such as PV_npvs. {fix}")
        return names
