"""The cuts of Y -> XH. Masses and momenta are in GeV."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ...core.ranges import Range
from ...core.settings import SAME_EVENTS, ByYear, Settings
from .constituents import ConstituentBranches

HEAVIEST_JET = 7000


class Xbb(Settings):
    """The Higgs tag. Scores are `FatJet` branches; left out, they are those of the newest tagger in the files."""

    threshold: ByYear[float]
    """A jet is tagged above this D_Xbb. It belongs to one tagger and one year, so there is no default."""
    higgs: ByYear[str] | None = None
    """The score for H -> bb. Alone, it is a two-class score s, and D_Xbb = ln(s / (1 - s))."""
    qcd: ByYear[str] | None = None
    """The score for multijet events."""
    top: ByYear[tuple[str, ...]] = ()
    """A list of scores that add up to the one for top quarks."""
    top_fraction: Annotated[float, Field(ge=0, le=1)] = 0.25

    @model_validator(mode="after")
    def _scores_are_complete(self) -> Self:
        if (self.qcd and not self.higgs) or (self.top and not self.qcd):
            raise ValueError("name `higgs` alone, `higgs` and `qcd`, or `higgs`, `qcd` and `top`")
        return self


class LargeJets(Settings):
    """The two hardest `FatJet`s within `pt` and `abs_eta` are the candidates."""

    pt: NonNegativeFloat = 200
    abs_eta: PositiveFloat = 2.0
    leading_pt: NonNegativeFloat = 500
    pair_mass: NonNegativeFloat = 1300
    """The least invariant mass of the two."""
    heavier_mass: NonNegativeFloat = 50
    """At least one of the two is heavier than this."""
    mass_branch: str = "msoftdrop"
    """Gives m_H and the m_X of a large jet."""
    track_count_branch: Annotated[str | None, SAME_EVENTS] = None
    """Left out: `chMultiplicity`, or else the charged constituents, or else `nConstituents`."""


class HiggsMass(Settings):
    """Bands of the Higgs candidate's mass. Each excludes its lower edge and includes its upper one."""

    low_sideband: Range = (65, 75)
    signal: Range = (75, 145)
    high_sideband: Range = (145, 200)
    training: Range = (145, 175)
    alternative: Range = (165, 200)
    """Where the second ensemble is trained."""

    @model_validator(mode="after")
    def _signal_stands_alone(self) -> Self:
        if self.edges[0] < 0 or self.edges[-1] > HEAVIEST_JET:
            raise ValueError(f"the bands must lie between 0 and {HEAVIEST_JET} GeV")
        for name in ("low_sideband", "high_sideband", "training", "alternative"):
            low, high = getattr(self, name)
            if low < self.signal[1] and self.signal[0] < high:
                raise ValueError(f"`{name}` overlaps `signal`, whose data would then shape their own prediction")
        return self

    @property
    def edges(self) -> list[float]:
        return sorted({*self.low_sideband, *self.signal, *self.high_sideband, *self.training, *self.alternative})


class TwoProng(Settings):
    branch: str = "n2b1"
    """A `FatJet` branch that is small for two prongs. A negative value means that the jet has none."""
    threshold: ByYear[PositiveFloat] = 0.25
    """X candidates below it are merged. The others may be resolved."""


class Resolved(Settings):
    """X as the two hardest small jets that are not the Higgs candidate's."""

    pt: NonNegativeFloat = 30
    abs_eta: PositiveFloat = 2.5
    drop_nearest: Annotated[int, Field(ge=0, le=10)] = 2
    """This many small jets, those nearest to the Higgs candidate, are left out."""
    drop_within: NonNegativeFloat = 0.8
    """So is any other within this Delta R of it, whose energy m_Y would count twice."""
    delta_rapidity: PositiveFloat = 2.5
    pt_asymmetry: PositiveFloat = 0.8
    """The largest (pT1 - pT2) / (pT1 + pT2)."""


class Cuts(Settings):
    """The sections of a job file that the selection reads."""

    xbb: Xbb
    large_jets: LargeJets = LargeJets()
    higgs_mass: HiggsMass = HiggsMass()
    two_prong: Annotated[TwoProng, SAME_EVENTS] = TwoProng()
    resolved: Annotated[Resolved, SAME_EVENTS] = Resolved()
    constituents: Annotated[ConstituentBranches | None, SAME_EVENTS] = None
    """Left out: `PFCand` of NanoAOD v15 or `PFCands` of PFNano, whichever a dataset has."""
