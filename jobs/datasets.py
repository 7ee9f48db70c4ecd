"""The `datasets` section of a job file."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from ..core.histograms import Direction
from ..core.settings import SAME_EVENTS, Affects, Names, Settings, Word


class Subset(Settings):
    """One signal point of files that mix several."""

    branch: str
    """A per-event branch. `GenModel_<model>` takes its sum of weights from `genEventSumw_<model>` in `Runs`."""
    value: float = 1
    """Events are kept where the branch has this value."""


class Varies(Settings):
    """What an alternative sample stands for."""

    dataset: str
    nuisance: Word
    direction: Direction = "up"
    """Without a sample for the other direction, this one is mirrored."""


class Dataset(Settings):
    kind: Annotated[Literal["data", "simulation", "signal", "alternative"], SAME_EVENTS]
    files: Annotated[Names, Field(min_length=1), Affects.NOTHING]  # The files found key the stages, not their spelling.
    """Paths, globs, folders, URLs, `.txt` lists of those, or a coffea fileset as `.json` or `.json#dataset`."""
    tree: Annotated[str, SAME_EVENTS] = "Events"
    year: Annotated[str | None, SAME_EVENTS] = None
    cross_section_pb: Annotated[PositiveFloat | None, Affects.FIT] = None
    """With it, yields are scaled by cross section x luminosity / sum of weights."""
    sum_of_weights: Annotated[Literal["runs", "events"] | PositiveFloat | None, SAME_EVENTS] = None
    """`runs`: from the `Runs` tree. `events`: over the events in the files. Needed unless `Runs` counts just those."""
    generator_weight: Annotated[str | None, SAME_EVENTS] = "genWeight"
    """The event weight of simulation; null where it has none."""
    max_weight: PositiveFloat | None = None
    """Events with a larger generator weight, of either sign, are left out of the yields and of the sum of weights."""
    subset: Annotated[Subset | None, SAME_EVENTS] = None  # A skim's history has a place of its own for it.
    varies: Annotated[Varies | None, Affects.FIT] = None
    """For `kind: alternative`: the dataset and the nuisance parameter that this sample is a variation of."""
    allow_repeats: Annotated[bool, SAME_EVENTS] = False
    """States that the files hold different events, although event numbers or the rows of `Runs` repeat."""
    aliases: Annotated[Mapping[str, str], SAME_EVENTS] = {}
    """Branches that the files call otherwise, as `run: runId`."""
    triggers: Names | None = None
    """Replaces the job's triggers for this dataset."""
    veto_triggers: Names = ()
    """Drops events that fired one of these, because a primary dataset of higher priority has them."""

    @model_validator(mode="after")
    def _data_is_not_scaled(self) -> Self:
        if self.kind == "data" and (self.cross_section_pb or self.sum_of_weights):
            raise ValueError("data is never scaled: remove `cross_section_pb` and `sum_of_weights`, or change `kind`")
        names_a_weight = "generator_weight" in self.model_fields_set and self.generator_weight is not None
        if self.kind == "data" and (names_a_weight or self.max_weight):
            raise ValueError(
                "data have no generator weight: remove `generator_weight` and `max_weight`, or change `kind`"
            )
        if (self.kind == "alternative") != bool(self.varies):
            raise ValueError("`kind: alternative` and `varies: {dataset: ..., nuisance: ...}` go together")
        if self.max_weight and self.generator_weight is None:
            raise ValueError("`max_weight` needs a `generator_weight`")
        return self

    @property
    def is_data(self) -> bool:
        return self.kind == "data"

    @property
    def added_with(self) -> str:
        """Datasets of data that agree in this are added into one yield, so they must not share an event."""
        return ""

    @property
    def picked(self) -> tuple[str, float] | None:
        """The subset's branch and value."""
        return (self.subset.branch, self.subset.value) if self.subset else None

    @property
    def weight_in_files(self) -> str | None:
        """What the files call the generator weight."""
        if self.is_data or self.generator_weight is None:
            return None
        return self.aliases.get(self.generator_weight, self.generator_weight)

    def named_branches(self) -> dict[str, str]:
        """By their keys, branches that the user has named and the analysis would do without."""
        return {}
