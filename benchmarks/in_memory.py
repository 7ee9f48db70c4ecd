"""An analysis's selection and fill on events in memory, for studies that repeat them hundreds of times."""

import numpy as np

from demitasse.jobs.planning.networks import Networks, bound
from demitasse.processors.histograms import fill_declared
from demitasse.processors.inference import with_outputs
from demitasse.processors.selection import Survivors


def survivors_of(analysis, context, dataset, events, weight=1.0):
    selected = analysis.regions(context, dataset)(analysis.selection(context, dataset)(events))
    return Survivors(events, selected.entries, selected.columns, np.full(len(selected.entries), weight))


def inferred(analysis, context, dataset, survivors):
    for network in Networks.of(analysis.networks(context, dataset), ()).ordered:
        survivors = with_outputs(survivors, bound(network, context.models)(survivors))
    return survivors


def filled(analysis, context, dataset, survivors):
    survivors = inferred(analysis, context, dataset, survivors)
    outside_regions = [histogram for histogram in analysis.histograms(context, dataset) if histogram.where]
    return analysis.fill(context, dataset)(survivors) | fill_declared(outside_regions, (), survivors)
