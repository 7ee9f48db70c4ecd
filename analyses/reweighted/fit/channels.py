"""The statistical model of one signal point: a channel for each year and slice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ....core.arrays import Array
from ....core.errors import FitError
from ....fits.model import BinnedModel, Channel, Sample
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
            builder = _ChannelBuilder(background, year, part, binned[part])
            channels.append(builder.channel(template, own))
            templates[builder.name] = template
            notes += [f"{builder.name}: {note}" for note in builder.notes]
    if not channels:
        raise FitError(f"No channel can be fitted. {' '.join(notes)}")
    return BinnedModel(tuple(channels), tuple(notes)).renamed(job.nuisance_names), templates


class _ChannelBuilder:
    def __init__(self, background: Background, year: Year, part: Slice, bins: Bins) -> None:
        self.job, self.filled, self.year, self.bins = background.job, background.filled, year, bins
        layout = background.layout
        self.name = channel_name(background, part, year)
        self.folder = layout.folder(layout.category(part.category), layout.regions.signal)
        self.free_norm = f"normalisation_{self.name}" if self.job.background.floating else None
        self.renormalised = float(background.by_year[year].normalisation.factors.mean())
        self.data = background.by_year[year]
        self.notes: list[str] = []

    def channel(self, template: Template, signals: Sequence[str]) -> Channel:
        simulated = self.job.names("simulation", self.year)
        samples = [self._reweighted(template, simulated)]
        self.notes += [
            f"{name} is left out, because the validation region shows no effect or has too few events to measure one."
            for name, shift in template.prediction.residuals.items()
            if not shift.any()
        ]
        samples += [self._usable(self._simulation(dataset, "target", dataset)) for dataset in simulated]
        for dataset in signals:
            own = f"_{dataset}" if len(signals) > 1 else ""
            signal = self._simulation(dataset, "target", SIGNAL + own)
            # The data's source sample holds signal too, so the reweighted background does.
            leaked = self._simulation(dataset, "predicted", LEAKED + own).scaled(self.renormalised)
            for sample in (replace(signal, signal=True), replace(leaked, signal=True, subtracted=True)):
                samples.append(with_log_normal_errors(self._usable(sample), self.name, signal.yields.sum()))
            # And so do the samples that the ensemble was trained on.
            learned = Sample(
                TRAINED_ON + own,
                response_to_signal(self.data, self.filled[dataset], template.prediction),
                norms=signal.norms,
            )
            samples.append(replace(learned.floored()[0], signal=True, subtracted=True))
        return Channel(self.name, template.edges, tuple(samples), template.observed)

    def _reweighted(self, template: Template, simulated: Sequence[str]) -> Sample:
        """What varies a simulated background also varies what was subtracted of it, the other way."""
        changes: dict[str, list[np.ndarray]] = {}
        for dataset in simulated:
            taken = self._simulation(dataset, "predicted", dataset).scaled(self.renormalised)
            varied = {name: (taken.yields * factor, taken.yields / factor) for name, factor in taken.norms.items()}
            for name, pair in (varied | dict(taken.shapes)).items():
                changes.setdefault(name, []).append(taken.yields - np.array(pair))
        shapes = template.shapes
        for name, parts in changes.items():
            up, down = np.maximum(template.nominal + np.sum(parts, axis=0), 0)
            shapes[name] = (up, down)
        return self._usable(Sample(REWEIGHTED, template.nominal, template.variance, shapes, free_norm=self.free_norm))

    def _simulation(self, dataset: str, kind: str, name: str) -> Sample:
        sample, notes = simulated_sample(self.job, dataset, self.filled[dataset], f"{self.folder}/{kind}", self._rebin)
        what = dataset if kind == "target" else f"{dataset} in the source sample"
        self.notes += [f"Variations of {what} were {note}" for note in notes]
        return replace(sample, name=name)

    def _rebin(self, cells: Array) -> Array:
        return self.bins(np.atleast_2d(cells))

    def _usable(self, sample: Sample) -> Sample:
        sample, notes = usable(sample, floor=sample.name != REWEIGHTED)
        self.notes += notes
        return sample
