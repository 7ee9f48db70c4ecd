"""The statistical model of one signal point: a channel for each year and slice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ....core.arrays import Array
from ....core.errors import FitError
from ....core.histograms import Rebin
from ....fits.model import BinnedModel, Channel, Sample, added
from ....fits.templates import Scheme, Template
from ....processors.reweighting.layout import EVERYTHING
from ...binned_fit.samples import simulated_sample, usable, with_log_normal_errors
from ...binned_fit.settings import Year, of_year
from .background import Background, Bins, Slice
from .contamination import response_to_signal

REWEIGHTED, SIGNAL, LEAKED, TRAINED_ON = "reweighted", "signal", "signal_in_background", "signal_in_training"


def channel_name(background: Background, part: Slice, year: Year, region: str | None = None) -> str:
    region = region or background.layout.regions.signal
    return of_year(region if part.name == EVERYTHING.name else f"{region}_{part.name.replace('.', 'p')}", year)


def build_model(
    background: Background, parts: Sequence[Slice], signals: Sequence[str] = (), *, scheme: Scheme | None = None
) -> tuple[BinnedModel, dict[str, Template]]:
    """The model, and each channel's template. `signals` are the datasets of one point, or none.

    The model's notes name every bin, channel and variation that was merged or left out.
    """
    job = background.job
    channels, templates, notes = [], {}, []
    for year in background.years:
        own = [name for name in signals if job.year_of(name) == year]
        if signals and not own:
            notes.append(f"{year} is left out, because it has no sample of this signal.")
            continue
        binned = {part: background.bins(year, part) for part in parts}
        for part, bins in list(binned.items()):
            name = channel_name(background, part, year)
            notes += [f"{name}: {note}" for note in bins.notes]
            if bins(background.by_year[year].prediction(background.layout.category(part.category)).nominal).sum() <= 0:
                notes.append(f"{name} is left out, because it has no events to predict a background from.")
                del binned[part]
        if not binned:
            continue
        for part, template in zip(binned, background.templates(year, binned, scheme=scheme), strict=True):
            channel, own_notes = _channel(background, year, part, binned[part], template, own)
            channels.append(channel)
            templates[channel.name] = template
            notes += [f"{channel.name}: {note}" for note in own_notes]
    if not channels:
        raise FitError(f"No channel can be fitted. {' '.join(notes)}")
    return BinnedModel(tuple(channels), tuple(notes)).renamed(job.nuisance_names), templates


def background_samples(
    background: Background, year: Year, template: Template, folder: str, rebin: Rebin
) -> tuple[list[Sample], list[str]]:
    """The reweighted sample and each simulated background, in the bins of `template`, and notes on their smoothing."""
    simulation = _Simulation(background, year, folder, rebin)
    datasets, shapes = background.job.names("simulation", year), template.shapes
    if datasets:
        # What varies a simulated background also varies what was subtracted of it, the other way.
        taken = added("subtracted", [simulation.in_source(dataset, dataset) for dataset in datasets])
        for name in (*taken.shapes, *taken.norms):
            up, down = np.maximum(template.nominal + taken.yields - np.array(taken.varied(name)), 0)
            shapes[name] = up, down
    reweighted = Sample(REWEIGHTED, template.nominal, template.variance, shapes)
    return [reweighted, *(simulation.in_target(dataset, dataset) for dataset in datasets)], simulation.notes


@dataclass(frozen=True)
class _Simulation:
    """Reads simulated datasets in one channel's bins."""

    background: Background
    year: Year
    folder: str
    rebin: Rebin
    notes: list[str] = field(default_factory=list)

    def in_target(self, dataset: str, name: str) -> Sample:
        return replace(self._read(dataset, "target", dataset), name=name)

    def in_source(self, dataset: str, name: str) -> Sample:
        """What the dataset adds to the reweighted background."""
        renormalised = float(self.background.by_year[self.year].normalisation.factors.mean())
        return replace(
            self._read(dataset, "predicted", f"{dataset} in the source sample").scaled(renormalised), name=name
        )

    def _read(self, dataset: str, kind: str, described: str) -> Sample:
        job, filled = self.background.job, self.background.filled[dataset]
        sample, notes = simulated_sample(job, dataset, filled, f"{self.folder}/{kind}", self.rebin)
        self.notes.extend(f"Variations of {described} were {note}" for note in notes)
        return sample


def _channel(
    background: Background, year: Year, part: Slice, bins: Bins, template: Template, signals: Sequence[str]
) -> tuple[Channel, list[str]]:
    layout, name = background.layout, channel_name(background, part, year)
    folder = layout.folder(layout.category(part.category), layout.regions.signal)

    def rebin(cells: Array) -> Array:
        return bins(np.atleast_2d(cells))

    def made_usable(sample: Sample) -> Sample:
        sample, changes = usable(sample, floor=sample.name != REWEIGHTED)
        notes.extend(changes)
        return sample

    (reweighted, *simulated), notes = background_samples(background, year, template, folder, rebin)
    if background.job.background.floating:
        reweighted = replace(reweighted, free_norm=f"normalisation_{name}")
    samples = [made_usable(sample) for sample in (reweighted, *simulated)]
    notes += [
        f"{nuisance} is left out, because the validation region shows no effect or has too few events to measure one."
        for nuisance, shift in template.prediction.residuals.items()
        if not shift.any()
    ]
    simulation = _Simulation(background, year, folder, rebin, notes)
    for dataset in signals:
        own = f"_{dataset}" if len(signals) > 1 else ""
        signal = replace(simulation.in_target(dataset, SIGNAL + own), signal=True)
        # The data's source sample holds signal too, so the reweighted background does.
        leaked = replace(simulation.in_source(dataset, LEAKED + own), signal=True, subtracted=True)
        samples += [with_log_normal_errors(made_usable(each), name, signal.yields.sum()) for each in (signal, leaked)]
        # And so do the samples that the ensemble was trained on.
        response = response_to_signal(background.by_year[year], background.filled[dataset], template.prediction)
        samples.append(
            Sample(TRAINED_ON + own, response, norms=signal.norms, signal=True, subtracted=True).floored()[0]
        )
    return Channel(name, template.edges, tuple(samples), template.observed), notes
