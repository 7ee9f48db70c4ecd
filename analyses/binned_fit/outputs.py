"""A fit's templates as histograms."""

import hist
import numpy as np

from ...core.arrays import Array
from ...core.histograms import Histograms
from ...core.names import safe_name
from ...fits.model import BinnedModel


def histogram_of(edges: Array, values: Array, variances: Array | None, label: str = "") -> hist.Hist:
    histogram = hist.Hist(hist.axis.Variable(edges, name="x", label=label), storage=hist.storage.Weight())
    histogram[...] = np.stack([values, np.zeros_like(values) if variances is None else variances], axis=-1)
    return histogram


def model_histograms(model: BinnedModel) -> Histograms:
    return {
        f"{safe_name(channel.name)}/{safe_name(sample.name)}": histogram_of(
            channel.edges, sample.yields, sample.variances
        )
        for channel in model.channels
        for sample in channel.samples
    }
