"""How the anomaly network is built and trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from ...core.settings import Settings
from ...models.anomaly import FEWEST_CONSTITUENTS


class AnomalyTraining(Settings):
    sequence: Literal["prongs", "constituents"] | None = None
    """What a recurrent network steps through: `constituents` is the published recipe. Left out, the score is the jet's
    simplicity, and only `constituents` and `max_jets` apply."""
    prongs: Annotated[int, Field(ge=2)] = 5
    """For `prongs`: the last step has this many."""
    constituents: Annotated[int, Field(ge=FEWEST_CONSTITUENTS, le=100)] = 20
    """The most that are read of one jet."""
    hidden: Annotated[int, Field(ge=1, le=256)] = 16
    latent: Annotated[int, Field(ge=1, le=64)] = 2
    kl_weight: PositiveFloat = 0.1
    """The loss is the mean squared error plus this times the KL term."""
    learning_rate: PositiveFloat = 1e-2
    """Adam's largest, on a one-cycle schedule."""
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 256
    epochs: Annotated[int, Field(ge=5)] = 100
    max_steps: Annotated[int, Field(ge=20, le=10_000_000)] = 600
    """Training ends after `epochs` or after this many batches, whichever comes first."""
    max_jets: Annotated[int, Field(ge=200, le=5_000_000)] = 200_000
    """A larger sample is thinned to this many jets, at random by event identity."""

    @model_validator(mode="after")
    def _prongs_are_constituents(self) -> Self:
        if self.sequence == "prongs" and self.prongs >= self.constituents:
            raise ValueError("`prongs` must be fewer than `constituents`")
        return self
