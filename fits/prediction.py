"""What a bootstrap ensemble predicts for the target sample of a region, bin by bin."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.arrays import Array
from ..core.histograms import Counts, Rebin


@dataclass(frozen=True, eq=False)
class Envelope:
    """The histograms of the paper's approximation to the bootstrap."""

    median: Counts
    """Filled with each event's median weight, and scaled to restore the training region's yield."""
    raised: Array
    """Filled with the median plus half of the event's interquartile range."""
    normalisation: float
    """Half the interquartile range of the members' normalisation factors, over their median."""

    @property
    def shift(self) -> Array:
        """The raised histogram at the nominal yield, times the normalisation term, less the nominal."""
        nominal, total = self.median.values, self.raised.sum()
        if total <= 0:
            return np.zeros_like(nominal)
        shift: Array = self.raised * (nominal.sum() / total) * (1 + self.normalisation) - nominal
        return shift


@dataclass(frozen=True, eq=False)
class Retrained:
    """Some source events under the nominal and under the second ensemble, each with shape (members, bins)."""

    nominal: Array
    alternative: Array

    @property
    def shift(self) -> Array:
        shift: Array = self.alternative.mean(axis=0) - self.nominal.mean(axis=0)
        return shift

    @property
    def noise(self) -> Array:
        """The size of `shift` that the two trainings' finite samples give where the true ratios are equal."""
        noise: Array = np.sqrt(self.nominal.var(axis=0, ddof=1) + self.alternative.var(axis=0, ddof=1))
        return noise


@dataclass(frozen=True, eq=False)
class Prediction:
    """The source sample is data less any simulated background. Arrays are in events, with the bins last."""

    members: Array
    """(members, bins): the source sample under each member's weights."""
    stat_variance: Array
    """Of the mean over members, from the finite size of the source sample."""
    source: Counts
    """The source sample before reweighting."""
    simulated: Counts
    """Simulated background in the target sample, which adds to the reweighted one."""
    observed: Array | None
    """Target data; None while blind."""
    normalisation_error: float = 0.0
    """A relative error on the yield that the members' spread lacks, because they were normalised anew."""
    of_data: Counts | None = None
    """The reweighted source data before any simulation is subtracted."""
    envelope: Envelope | None = None
    retrained: Mapping[str, Retrained] = field(default_factory=dict)
    """By nuisance parameter."""
    residuals: Mapping[str, Array] = field(default_factory=dict)
    """By nuisance parameter: shifts that carry over what the validation region shows."""

    @property
    def nominal(self) -> Array:
        nominal: Array = self.members.mean(axis=0)
        return nominal

    @property
    def expected(self) -> Array:
        """The reweighted sample and the simulated background together."""
        return np.asarray(self.nominal + self.simulated.values)

    @property
    def deviations(self) -> Array:
        """(members + 1, bins), such that the bootstrap covariance is `deviations.T @ deviations`."""
        spread = (self.members - self.nominal) / np.sqrt(max(len(self.members) - 1, 1))
        return np.concatenate([spread, [self.normalisation_error * self.nominal]])

    def summed(self, add: Rebin) -> "Prediction":
        envelope = self.envelope
        return replace(
            self,
            members=add(self.members),
            stat_variance=add(self.stat_variance),
            source=self.source.summed(add),
            simulated=self.simulated.summed(add),
            observed=None if self.observed is None else add(self.observed),
            of_data=self.of_data and self.of_data.summed(add),
            envelope=envelope and replace(envelope, median=envelope.median.summed(add), raised=add(envelope.raised)),
            retrained={name: Retrained(add(r.nominal), add(r.alternative)) for name, r in self.retrained.items()},
            residuals={name: add(shift) for name, shift in self.residuals.items()},
        )

    def with_constant_weight(self, weight: float, relative_error: float) -> "Prediction":
        """What one weight for all events predicts."""
        flat = self.source.scaled(weight)
        return Prediction(flat.values[None], flat.variances, self.source, self.simulated, self.observed, relative_error)
