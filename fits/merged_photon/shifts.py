"""A mass calibration as it is applied to simulation, whether this job has measured it or an earlier one."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ...core.errors import JobError
from ...core.histograms import DIRECTIONS
from ...core.names import safe_name

ALL_YEARS = "all"
EXTRAPOLATION = "mass_extrapolation"
Shift = tuple[float, float]
"""A scale, and a smearing in GeV."""
Shifts = Sequence[Shift]
"""One for each range of |eta|."""


def extrapolation(scale: float, smear: float, error: float) -> dict[str, Shift]:
    """Electrons need not show what happens to a decay, so the correction may be none at all, or twice as large.

    Both ends lie one `error` of the scale further out, since a heavy decay can even move a little the other way.
    """
    reach = scale - 1 + math.copysign(error, scale - 1)
    return {"extrapolation_up": (scale + reach, math.sqrt(2) * smear), "extrapolation_down": (scale - reach, 0.0)}


@dataclass(frozen=True)
class MassShifts:
    eta_edges: tuple[float, ...]
    years: Mapping[str, Sequence[Mapping[str, Shift]]]
    """By year or under `ALL_YEARS`, for each range of |eta|: the nominal and its variations."""
    model: str | None = field(default=None, compare=False)
    """The SHA-256 of the network that it was measured with."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a job's `mass_calibration.json`."""
        from correctionlib.schemav2 import CorrectionSet

        try:
            content: Any = CorrectionSet.model_validate_json(path.read_bytes())
            scales, smears = (_table(content, name) for name in ("mass_scale", "mass_smear"))
        except (ValueError, StopIteration, AttributeError) as error:
            raise JobError(f"{path} is not the mass_calibration.json of a merged_photon job.") from error
        years = {}
        for year, by_key in scales.items():
            ranges = range(len(by_key["nominal"].content))
            found = [{key: (by_key[key].content[k], smears[year][key].content[k]) for key in by_key} for k in ranges]
            # Older files have no variation for the extrapolation.
            years[year] = [
                extrapolation(*one["nominal"], one["scale_up"][0] - one["nominal"][0]) | one for one in found
            ]
        model = re.search(r"sha256 (\w+)", content.description or "")
        return cls(tuple(by_key["nominal"].edges), years, model[1] if model else None)

    def require_model(self, sha256: str) -> None:
        if self.model not in (None, sha256):
            raise JobError(
                f"calibration: it was measured with the network {self.model:.12}, and this job's is {sha256:.12}. "
                "Take the network from the `models` folder beside the calibration, or measure it again."
            )

    def of_year(self, year: str | None) -> dict[str, Shifts] | None:
        """`nominal`, and each side of each nuisance parameter. None for a year that was not measured."""
        ranges = self.years.get(ALL_YEARS) or self.years.get(year or "")
        if ranges is None:
            return None
        nominal = [one["nominal"] for one in ranges]
        shifts: dict[str, Shifts] = {"nominal": nominal}
        # Each range of eta, and each year, is measured on its own probes, so it has its own nuisance parameters.
        own_year = "" if ALL_YEARS in self.years else f"_{safe_name(str(year))}"
        for index, one in enumerate(ranges):
            suffix = own_year + (f"_eta{index}" if len(ranges) > 1 else "")
            for parameter in ("scale", "smear"):
                for direction in DIRECTIONS:
                    moved = [*nominal[:index], one[f"{parameter}_{direction}"], *nominal[index + 1 :]]
                    shifts[f"mass_{parameter}{suffix}_{direction}"] = moved
        for direction in DIRECTIONS:
            shifts[f"{EXTRAPOLATION}_{direction}"] = [one[f"extrapolation_{direction}"] for one in ranges]
        return shifts


def _table(content: Any, name: str) -> dict[str, dict[str, Any]]:
    """A correction's binnings in |eta|, by year and key."""
    years = next(each.data.content for each in content.corrections if each.name == name)
    return {year.key: {item.key: item.value for item in year.value.content} for year in years}
