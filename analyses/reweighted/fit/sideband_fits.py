"""Fits to the validation region in the signal region's bins, which test the prediction where the limits use it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ....core.errors import FitError
from ....fits import inference
from ....fits.binning import add_bins, merged
from ....fits.model import BinnedModel, Channel, Sample
from ...binned_fit.samples import usable
from ...binned_fit.settings import Year
from .background import Background, Bins, Slice
from .channels import REWEIGHTED, SIGNAL, channel_name
from .year import counts

if TYPE_CHECKING:
    from ....fits.inference import Estimate, ModelFit

_LEAST_EVENTS = 4


def closure_in_fitted_bins(background: Background, part: Slice) -> "ModelFit | None":
    """The background-only fit, with no systematic uncertainty. None where the region has too little for one."""
    try:
        return inference.fit_background(_model(background, [part], ()), seed=background.job.seed)
    except FitError:
        return None


def spurious_signal(background: Background, parts: Sequence[Slice], signals: Sequence[str]) -> "Estimate | None":
    """The number of events that a fit finds there of a signal with the shape that it has in the signal region."""
    try:
        model = _model(background, parts, signals)
        return inference.fit_signal(model).scaled(float(sum(channel.signal.sum() for channel in model.channels)))
    except FitError:
        return None


def _model(background: Background, parts: Sequence[Slice], signals: Sequence[str]) -> BinnedModel:
    job, layout, channels = background.job, background.layout, []
    for year in background.years:
        binned = {part: bins for part in parts if (bins := _bins(background, year, part))}
        templates = background.templates(year, binned, region="validation") if binned else []
        for (part, bins), template in zip(binned.items(), templates, strict=True):
            name, simulated = (
                channel_name(background, part, year, layout.regions.validation),
                template.prediction.simulated,
            )
            free_norm = f"normalisation_{name}" if job.background.floating else None
            samples = [
                Sample(REWEIGHTED, template.nominal, template.variance, template.shapes, free_norm=free_norm),
                Sample("simulated", simulated.values, simulated.variances),
            ]
            path = f"{layout.folder(layout.category(part.category), layout.regions.signal)}/target"
            if own := [
                bins(counts(background.filled[each], path).values) for each in signals if job.year_of(each) == year
            ]:
                samples.append(Sample(SIGNAL, np.sum(own, axis=0), signal=True))
            channels.append(
                Channel(name, template.edges, tuple(usable(sample)[0] for sample in samples), template.observed)
            )
    return BinnedModel(tuple(channels))


def _bins(background: Background, year: Year, part: Slice) -> Bins | None:
    """The signal region's bins, merged only where the validation region has too few events to predict from."""
    bins = background.bins(year, part)
    prediction = (
        background.by_year[year].prediction(background.layout.category(part.category), "validation").summed(bins)
    )
    kept = merged(np.arange(len(bins.cuts)), prediction.nominal, prediction.stat_variance, min_effective=_LEAST_EVENTS)
    if (add_bins(prediction.nominal, kept) <= 0).any():
        return None
    return replace(bins, cuts=bins.cuts[kept], edges=bins.edges[kept])
