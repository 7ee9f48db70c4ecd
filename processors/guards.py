"""Finds values that would make a histogram silently wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import awkward as ak
import numpy as np
from pydantic import Field

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.settings import SAME_EVENTS, Names, Settings
from .columns import branch, values

_BEAM_ENERGY = 7000
"""GeV. No object at the LHC has a larger pT."""
_MANY_JETS = 50
_FEW_EVENTS = 5


class ValueSettings(Settings):
    may_be_nan: Names = ()
    """Branches in which NaN and infinity are ordinary values, which drop no event."""
    max_dropped: Annotated[float, Field(ge=0, le=1), SAME_EVENTS] = 0.01
    """The job stops if a larger share of a dataset's events has a NaN or an infinity."""
    large_momenta: Annotated[bool, SAME_EVENTS] = False
    """Accept momenta that cannot be in GeV, for a selection of your own whose cuts are in MeV."""


@dataclass(frozen=True)
class Guards:
    finite: tuple[str, ...] = ()
    """An event with a NaN or an infinity in one of these branches is dropped."""
    momenta: tuple[str, ...] = ()
    in_gev: bool = True
    taggers: tuple[str, ...] = ()
    refuses_collisions: bool = False
    """For a blind job's simulation that has no generator branches."""

    def require_plausible(self, events: ak.Array) -> None:
        for name in self.momenta if self.in_gev else ():
            require_gev(name, values(events, name))
        for name in self.taggers:
            if is_unfilled(scores := values(events, name)):
                raise InputError(
                    f"{name} is {scores[0]:g} for all of {len(scores)} jets, so this tagger was never run on these "
                    "files. Choose another: `demitasse init` lists those that are filled."
                )
        if self.refuses_collisions and (other := np.setdiff1d(values(events, "run"), 1)).size:
            raise InputError(
                f"These events look like collisions: they have no generator branches, and their run is {other[0]}. "
                "A blind job hides the signal region of `kind: data` alone, so set that. If all of the job's events "
                "are simulated, set `simulated: true`."
            )

    def non_finite(self, events: ak.Array) -> dict[str, Array]:
        """For each branch that has a NaN or an infinity, the events that it is in."""
        found = {}
        for name in self.finite:
            flat = values(events, name)
            if flat.dtype.kind == "f" and not np.isfinite(flat).all():
                bad = ~np.isfinite(branch(events, name))
                while bad.ndim > 1:
                    bad = ak.any(bad, axis=-1)
                found[name] = ak.to_numpy(bad)
        return found


def require_gev(name: str, momenta: Array) -> None:
    if len(momenta) >= _FEW_EVENTS and np.count_nonzero(momenta > _BEAM_ENERGY) > len(momenta) / 2:
        raise InputError(
            f"{name} has a median of {np.nanmedian(momenta):.0f}, so it is in MeV, and the cuts are in GeV. Convert "
            "the files. For a selection of your own that cuts in MeV, set `values: {large_momenta: true}`."
        )


def is_unfilled(scores: Array) -> bool:
    """Whether many jets all have one value that is no score."""
    return len(scores) >= _MANY_JETS and not 0 < scores[0] <= 1 and bool((scores == scores[0]).all())


def require_few_dropped(
    dataset: str, dropped: int, judged: int, by_branch: Mapping[str, int], settings: ValueSettings
) -> None:
    if dropped > _FEW_EVENTS + settings.max_dropped * judged:
        raise InputError(
            f"Dataset {dataset}: {dropped:,} of {judged:,} events have a NaN or an infinity in {', '.join(by_branch)}. "
            f"That is too many to drop. If the selection expects such values, list the branch under "
            f"`values.may_be_nan`. To drop the events anyway, raise `values.max_dropped`."
        )
