"""What a signal in the training region does to the predicted background."""

from dataclasses import dataclass

import numpy as np

from ....core.arrays import Array
from ....core.histograms import Filled
from ....fits.prediction import Prediction
from .year import YearOfData


@dataclass(frozen=True)
class Contamination:
    """The target sample of a training region, over all years."""

    region: str
    signal: float
    """Events of a signal at the expected limit."""
    data: float


def response_to_signal(data: YearOfData, signal: Filled, prediction: Prediction) -> Array:
    """The change of each bin of `prediction` if the ensemble had been trained with `signal` added, to first order.

    A further target event raises the weights of the events that resemble it, and a further source event lowers them.
    The bootstrap has tried that already, so the members' covariance says which bins move, and by how much.
    """
    normalisation, ensemble = data.normalisation, data.ensemble
    trained_share = 1 - data.settings.held_out
    # Each member's sum over the signal events of its weight over the mean weight.
    source, target = (
        trained_share * signal.histograms[f"in_training/{name}_members"].values()[0] for name in ("source", "target")
    )
    pull = target / normalisation.target.values.sum() - source / normalisation.source.values.sum()
    through_yield: Array = pull.mean() * prediction.nominal
    if normalisation.anew:
        return through_yield

    # The members' yields are taken out, since that part is known exactly.
    yields = ensemble.yield_ratios / ensemble.yield_ratios.mean()
    shapes, pull = prediction.members / yields[:, None], pull / yields
    covariance = (pull - pull.mean()) @ (shapes - shapes.mean(axis=0)) / (len(pull) - 1)
    return np.asarray(through_yield + covariance / normalisation.constant[1] ** 2)
