"""The card that sits in a model file's metadata."""

from pydantic import BaseModel, ConfigDict, JsonValue

from ..core.formats import VERSIONS

CARD_KEY = "demitasse"


class Input(BaseModel):
    """One named physics input, with the range that training saw."""

    model_config = ConfigDict(frozen=True)

    name: str
    low: float | None = None
    high: float | None = None


class Card(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    format_version: int = VERSIONS["model"]
    kind: str
    """What the model does, such as `density_ratio`."""
    inputs: tuple[Input, ...]
    normalisation: dict[str, JsonValue] = {}
    training: dict[str, JsonValue] = {}
    """The settings and sample sizes of the training."""
    merit: dict[str, JsonValue] = {}
    """Figures of merit, measured at training."""
