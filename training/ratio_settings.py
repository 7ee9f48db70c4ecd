"""How a density-ratio ensemble is trained. Importing this needs no torch."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ..core.presets import with_preset
from ..core.settings import Settings

Preset = Literal["default", "hh4b_paper", "yxh_paper"]
Share = Annotated[float, Field(ge=0, le=0.5)]

_PAPERS: dict[str, Any] = {
    "activation": "relu",
    "scaling": "standard",
    "linear_term": False,
    "schedule": "early_stopping",
    "learning_rate": 1e-3,
    "validation_share": 0.2,
    "penalty": 0.0,
    "refit": False,
    "max_ratio": None,
    "out_of_bag_yield": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "hh4b_paper": _PAPERS | {"hidden": (50, 50, 50), "batch_size": 1024, "epochs": 1000, "patience": 15},
    "yxh_paper": _PAPERS
    | {"hidden": (20, 20, 20), "dropout": 0.1, "test_share": 0.3, "batch_size": "all", "epochs": 1600, "patience": 100},
}
_LARGE_SAMPLE, _HUGE_SAMPLE = 40_000, 120_000
MOST_WEIGHTS = 30_000_000
"""Of an ensemble, which travels to each worker as one file."""


class RatioSettings(Settings):
    preset: Preset = "default"
    """`hh4b_paper` and `yxh_paper` are the recipes of the two ATLAS searches. The keys below override a preset."""
    members: Annotated[int, Field(ge=2, le=1000)] = 100
    """Networks in the ensemble, each with its own initialisation and Poisson resampling."""
    loss: Annotated[str, Field(pattern=r"^(exponential|least_squares|logistic|[\w.]+:[\w.]+)$")] = "exponential"
    """`exponential` (the paper's Eq. 5), `least_squares` (Eq. 3), `logistic`, or `module:object` for your own pair."""
    hidden: Annotated[tuple[Annotated[int, Field(ge=1, le=512)], ...], Field(min_length=1, max_length=8)] | None = None
    """The width of each hidden layer. Left out, the networks grow with the samples."""
    activation: Literal["silu", "relu"] = "silu"
    scaling: Literal["quantile", "standard"] = "quantile"
    """`standard` shifts and scales each input. `quantile` also pulls in long tails."""
    linear_term: bool = True
    """Add a slope and a curvature for each input, beside the network. `penalty` does not shrink them."""
    dropout: Share = 0.0
    schedule: Literal["one_cycle", "early_stopping"] = "one_cycle"
    """`one_cycle` takes `steps` steps. `early_stopping` keeps each member's best epoch, at a constant rate."""
    steps: Annotated[int, Field(ge=10, le=1_000_000)] | None = None
    """For `one_cycle`. Left out, it grows with the samples."""
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 1000
    """For `early_stopping`: the most passes over the samples."""
    patience: Annotated[int, Field(ge=1)] = 15
    """For `early_stopping`: a member stops after this many epochs without a better validation loss."""
    validation_share: Share = 0.2
    """For `early_stopping`: the share of the training events that decides when to stop."""
    test_share: Share = 0.0
    """The share of events that no member is fitted to."""
    batch_size: Annotated[int, Field(ge=16, le=65_536)] | Literal["all"] = 256
    learning_rate: PositiveFloat = 0.03
    """Adam's rate; for `one_cycle`, its peak."""
    penalty: NonNegativeFloat | Literal["auto"] = "auto"
    """The L2 penalty on the network, times the sample size. 3 is light and 50 heavy. `auto` chooses on a holdout."""
    refit: bool = True
    """After training, solve each member's last layer on all events, so that the spread holds no optimiser noise."""
    max_ratio: Annotated[float, Field(gt=1)] | Literal["auto"] | None = "auto"
    """Cap on each member's ratio, before it is normalised. `auto` is the square root of the source sample's size."""
    out_of_bag_yield: bool = True
    """Scale `weights` so that they give the target yield on events that a member has not seen, not on those it has."""

    def for_size(self, size: float) -> Self:
        """With layers and steps that suit samples whose comparison is as precise as one sample of `size` events."""
        hidden: tuple[int, ...]
        hidden, steps_per_root, most_steps = (24, 16), 18, 5000
        # Small networks miss structure that a large sample shows, and no bootstrap covers that bias.
        if size >= _LARGE_SAMPLE:
            hidden, steps_per_root, most_steps = (48, 48, 24), 25, 20_000
        if size >= _HUGE_SAMPLE:
            steps_per_root = 38
        steps = round(min(max(steps_per_root * math.sqrt(size), 150), most_steps))
        return self.model_copy(update={"hidden": self.hidden or hidden, "steps": self.steps or steps})

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        return with_preset(given, PRESETS)

    @model_validator(mode="after")
    def _can_stop(self) -> Self:
        if self.schedule == "early_stopping" and self.validation_share == 0:
            raise ValueError("`schedule: early_stopping` needs a `validation_share` above 0")
        if self.schedule == "one_cycle" and self.batch_size == "all":
            raise ValueError("`batch_size: all` needs `schedule: early_stopping`")
        weights = self.members * sum(first * second for first, second in pairwise(self.hidden or ()))
        if weights > MOST_WEIGHTS:
            raise ValueError(
                f"{self.members} members with these `hidden` layers have {weights:,} weights, and the limit is "
                f"{MOST_WEIGHTS:,}. Use fewer members or smaller layers"
            )
        return self
