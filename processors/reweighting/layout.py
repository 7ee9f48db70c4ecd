"""What a search declares about the columns that its selection returns."""

from collections.abc import Sequence
from dataclasses import dataclass

IN_A_REGION = "in a region"
"""The cut at which a blind job's hidden events leave the cutflow, together with the events outside all regions."""


@dataclass(frozen=True)
class Variable:
    """A column of the selection, with what it takes to histogram it."""

    column: str
    label: str = ""
    """For axes, without the unit. May hold mathtext."""
    unit: str = ""
    edges: Sequence[float] = ()
    """The fine bins that are filled, which the fit stage merges. A feature without any gets its training range."""

    @property
    def title(self) -> str:
        name = self.label or self.column
        return f"{name} [{self.unit}]" if self.unit else name


@dataclass(frozen=True)
class Category:
    """A further selection within every region, with templates of its own. All share the inclusive training."""

    name: str
    column: str | None = None
    """A boolean column. None takes every event."""
    observable: Variable | None = None
    """Replaces the search's observable."""
    slices: Variable | None = None
    """A second variable. A window of it is a run of its bins. Events outside its edges are in no window."""


@dataclass(frozen=True)
class Regions:
    """Every field but `categories` names a boolean column of the selection."""

    source: str
    """The sample that is reweighted, such as events with two b tags."""
    target: str
    """The sample that it predicts, such as events with four."""
    training: str
    """Where the ensemble is trained."""
    validation: str
    """Where its prediction is checked."""
    signal: str
    """Where the fit is made. A blind job drops its target data. No other region may overlap it."""
    alternative: str | None = None
    """Where the second ensemble is trained; it may overlap `training`. Left out, that is the validation region."""
    upper_half: str | None = None
    """Splits the shape uncertainty in two nuisance parameters: events for which it is true, and the rest."""
    has_features: str | None = None
    """Events for which it is false are in no training, and take the target/source yield ratio as their weight."""
    categories: Sequence[Category] = (Category("all"),)

    @property
    def second_training(self) -> str:
        return self.alternative or self.validation
