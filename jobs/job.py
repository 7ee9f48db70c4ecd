"""The settings that every job has. An analysis adds its own in a subclass."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, PositiveFloat

from ..core.settings import Affects, ByYear, Settings
from ..models.model import Device
from .datasets import Dataset


class Job(Settings):
    analysis: str
    """`hh4b`, `yxh`, `merged_photon`, or `module:object` for your own."""
    datasets: Annotated[Mapping[str, Dataset], Field(min_length=1)]
    luminosity_fb: Annotated[ByYear[PositiveFloat] | None, Affects.FIT] = None
    """Integrated luminosity in 1/fb, or a value for each year. Needed where simulation is scaled."""
    models: Annotated[str | None, Affects.NOTHING] = None  # The models' content keys the stages.
    """`builtin`, or a folder of trained models. Left out, the job trains them."""
    unblind: bool = False
    """Keep the data of the signal region."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Annotated[Device, Affects.NOTHING] = "auto"
    """`auto` trains on a GPU where there is one. `cuda` needs one for training and inference."""

    def normalisation_uncertainties(self, year: str | None) -> dict[str, float]:
        """Relative uncertainties on the yield of simulation in that year, by nuisance parameter."""
        return {}
