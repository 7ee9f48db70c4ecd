"""The histograms of the datasets, added up into processes and data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from ...core.errors import FitError
from ...core.histograms import Filled, Rebin
from ...core.names import safe_name
from ...fits.model import Sample, added
from ..binned_fit.samples import simulated_sample
from ..binned_fit.settings import Year
from .settings import TemplatesJob


@dataclass(frozen=True)
class Stack:
    """One histogram in one region."""

    stacked: list[Sample]
    """The backgrounds, and a signal that is measured."""
    overlaid: list[Sample]
    """The signals that are searched for."""
    observed: Array | None
    """None where the data are hidden, or there are none."""
    notes: list[str]

    @property
    def total(self) -> Sample | None:
        return added("total", self.stacked) if self.stacked else None


@dataclass(frozen=True)
class Stacks:
    job: TemplatesJob
    filled: Mapping[str, Filled]

    def path(self, histogram: str, region: str) -> str:
        return f"{safe_name(histogram)}/{safe_name(region)}" if self.job.regions else safe_name(histogram)

    def require_comparable(self) -> None:
        """Simulation that is added up, or set beside data, must be scaled to the luminosity."""
        job = self.job
        has_data = any(dataset.is_data for dataset in job.datasets.values())
        searched = [] if job.measures_signal else job.signals
        stacked = [name for process, names in job.members.items() if process not in searched for name in names]
        for names, beside_data in ((stacked, has_data), *((job.members[process], False) for process in searched)):
            for name in names:
                if job.datasets[name].cross_section_pb is None and (beside_data or len(names) > 1):
                    raise FitError(
                        f"datasets.{name}.cross_section_pb: without one, this simulation cannot be compared with the "
                        "other datasets. Give one, or stop at the histograms with `--until fill`."
                    )

    def datasets(self, years: list[Year]) -> list[str]:
        return [name for name, each in self.job.datasets.items() if self.job.year_of(name) in years and not each.varies]

    def lacking(self, path: str, years: list[Year]) -> list[str]:
        """The simulated datasets that do not have that histogram, for want of its column."""
        simulated = [name for name in self.datasets(years) if not self.job.datasets[name].is_data]
        return [name for name in simulated if path not in self.filled[name].histograms]

    def stack(self, path: str, region: str, years: list[Year], rebin: Rebin, *, smooth: bool = False) -> Stack:
        """The histogram at `path` in the bins that `rebin` makes. Data are shown only beside a whole prediction."""
        job, datasets = self.job, [name for name in self.datasets(years) if path in self.filled[name].histograms]
        stacked, overlaid, notes = [], [], []
        for process, members in job.members.items():
            samples = []
            for name in (name for name in members if name in datasets):
                sample, done = simulated_sample(job, name, self.filled[name], path, rebin, smooth=smooth)
                samples.append(sample)
                notes += [f"Variations of {name} were {note}" for note in done]
            if not samples:
                continue
            sample = replace(added(process, samples), signal=process in job.signals)
            if sample.signal and not job.measures_signal:
                overlaid.append(sample)
            else:
                stacked.append(sample)
        data = [name for name in self.datasets(years) if job.datasets[name].is_data]
        observed = None
        if data and set(data) <= set(datasets) and region not in job.hidden_regions and not self.lacking(path, years):
            observed = np.sum([rebin(self.filled[name].histograms[path].values()) for name in data], axis=0)
        return Stack(stacked, overlaid, observed, notes)

    def yields(self, region: str, years: list[Year]) -> Stack:
        """With one bin, which holds all of the region's events."""
        row = self.job.region_names.index(region)
        return self.stack("yields", region, years, lambda values: values[row : row + 1])
