"""What a search declares about the columns that its selection returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ...core.arrays import Array
from ...core.errors import JobError
from ...core.names import safe_name
from ...models.card import Input
from ..binned import Variable

Region = Literal["signal", "validation", "training", "held_out"]
"""`held_out` is the part of the training region that no network has seen."""

_FEATURE_BINS = 30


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
    closure: bool = False
    """Also test the closure of every feature in this category alone, in the validation region."""


EVERYTHING = Category("all")


@dataclass(frozen=True)
class Regions:
    """Every field before `categories` names a boolean column of the selection."""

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
    categories: Sequence[Category] = (EVERYTHING,)
    labels: Mapping[str, str] = field(default_factory=dict, compare=False)
    """What the report calls the source and target columns, if not by their names."""

    @property
    def samples(self) -> tuple[str, str]:
        """The source and the target, as text."""
        return self.labels.get(self.source, self.source), self.labels.get(self.target, self.target)

    @property
    def second_training(self) -> str:
        return self.alternative or self.validation

    @property
    def places(self) -> tuple[str, ...]:
        """The columns of the distinct regions, the signal region first."""
        return tuple(dict.fromkeys((self.signal, self.validation, self.training, self.second_training)))


@dataclass(frozen=True)
class Layout:
    """A search's declarations for one job, and the names of the histograms that follow from them."""

    features: Sequence[Variable]
    regions: Regions
    observable: Variable

    def __post_init__(self) -> None:
        if not self.features or not self.regions.categories:
            raise JobError("A search needs at least one feature and one category.")
        for category in self.regions.categories:
            for variable in filter(None, (self.observable_of(category), category.slices)):
                if len(variable.edges) == 0:
                    raise JobError(f"The variable {variable.column} is fitted, so it needs `edges`.")
        for variable in self.variables:
            if len(variable.edges) == 1 or not (np.diff(variable.edges) > 0).all():
                raise JobError(f"The `edges` of {variable.column} must be two or more rising numbers.")
        if len({self.folder(category, "") for category in self.regions.categories}) < len(self.regions.categories):
            raise JobError("Two categories of the search have one name. Rename one.")

    @property
    def inputs(self) -> list[str]:
        return [feature.column for feature in self.features]

    @property
    def variables(self) -> list[Variable]:
        """All that are histogrammed."""
        in_categories = [each for c in self.regions.categories for each in (c.observable, c.slices) if each]
        return [*self.features, self.observable, *in_categories]

    def category(self, name: str) -> Category:
        known = {category.name: category for category in self.regions.categories}
        if name not in known:
            raise JobError(f"The search has no category {name!r}, only {', '.join(known)}.")
        return known[name]

    def observable_of(self, category: Category) -> Variable:
        return category.observable or self.observable

    def column(self, region: Region) -> str:
        name: str = getattr(self.regions, "training" if region == "held_out" else region)
        return name

    def label(self, region: Region) -> str:
        return self.column(region) + ("_held_out" if region == "held_out" else "")

    def folder(self, category: Category, region: str) -> str:
        """Where the observable's histograms are, such as `m_hh/SR`. `region` is a `label`."""
        name = self.observable_of(category).column if category.name == EVERYTHING.name else category.name
        return f"{safe_name(name)}/{safe_name(region)}"

    def feature_folder(self, category: Category, region: str) -> str:
        return f"features/{safe_name(category.name)}/{safe_name(region)}"

    def closure_categories(self, region: Region) -> list[Category]:
        """Those in which every feature is histogrammed."""
        asked = [c for c in self.regions.categories if c.closure and c.name != EVERYTHING.name]
        return [EVERYTHING, *(asked if region == "validation" else ())]

    def feature_edges(self, inputs: Sequence[Input]) -> list[Array]:
        """The fine bins of each feature, given the inputs on the ensemble's card."""
        return [
            np.asarray(feature.edges, np.float64)
            if len(feature.edges)
            else np.linspace(trained.low or 0, trained.high or 0, _FEATURE_BINS + 1)
            for feature, trained in zip(self.features, inputs, strict=True)
        ]
