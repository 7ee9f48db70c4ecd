"""The `datasets` section of a job file."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from ..core.settings import Affects, Names, Settings

"""A list of names, where a single one needs no brackets."""


class Subset(Settings):
    """One signal point of files that mix several."""

    branch: str
    """A per-event branch. `GenModel_<model>` takes its sum of weights from `genEventSumw_<model>` in `Runs`."""
    value: float = 1
    """Events are kept where the branch has this value."""


class Dataset(Settings):
    kind: Literal["data", "simulation", "signal"]
    files: Annotated[Names, Field(min_length=1), Affects.NOTHING]  # The files found key the stages, not their spelling.
    """Paths, globs, folders, URLs, `.txt` lists of those, or a coffea fileset as `.json` or `.json#dataset`."""
    tree: str = "Events"
    year: str | None = None
    cross_section_pb: Annotated[PositiveFloat | None, Affects.FIT] = None
    """With it, yields are scaled by cross section x luminosity / sum of weights."""
    sum_of_weights: Literal["runs", "events"] | PositiveFloat | None = None
    """`runs`: from the `Runs` tree. `events`: over the events in the files. Needed only where the two differ."""
    generator_weight: str | None = "genWeight"
    """The event weight of simulation; null where it has none."""
    subset: Subset | None = None
    aliases: Mapping[str, str] = {}
    """Branches that the files call otherwise, as `run: runId`."""
    triggers: Names | None = None
    """Replaces the job's triggers for this dataset."""
    veto_triggers: Names = ()
    """Drops events that fired one of these, because a primary dataset of higher priority has them."""

    @model_validator(mode="after")
    def _data_is_not_scaled(self) -> Self:
        if self.kind == "data" and (self.cross_section_pb or self.sum_of_weights):
            raise ValueError("data is never scaled: remove `cross_section_pb` and `sum_of_weights`, or change `kind`")
        return self

    @property
    def is_data(self) -> bool:
        return self.kind == "data"
