"""The likelihood of a `BinnedModel` and its derivatives, for many datasets and parameter points at once.

The parameters are the signal strength, the free normalisations and the nuisances, in that order. The per-bin
statistical factors are not among them: their Gaussians add up to one per bin, whose best value solves a quadratic.
Arrays have a leading axis of `fits`, and the bins of all channels follow one another.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ..model import MAX_FREE_NORM, BinnedModel

STRENGTH = 0
"""The signal strength's place among the parameters."""
FARTHEST = 1e4
"""No fit or limit goes beyond this many times the model's `sensitivity`."""

# Added to each bin's template variance, as a share of its Poisson variance. It keeps the likelihood finite and
# smooth where a subtraction takes the expectation to zero, and moves a limit by half this share.
_VARIANCE_FLOOR = 1e-5


@dataclass(frozen=True)
class Data:
    """Everything that an experiment measures."""

    counts: Array
    """(fits, bins)"""
    nuisances: Array
    """The centres of the nuisances' constraints, (fits, nuisances)."""
    factors: Array
    """The centres of the statistical factors' constraints, (fits, samples, bins)."""

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Array | slice) -> "Data":
        return Data(self.counts[rows], self.nuisances[rows], self.factors[rows])

    def repeated(self, times: int) -> "Data":
        return self[np.repeat(np.arange(len(self)), times)]

    def joined(self, other: "Data") -> "Data":
        return Data(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Evaluation:
    """The likelihood at given parameters, with the statistical factors at their best values."""

    nll: Array
    """Minus the log likelihood, which is 0 where data and constraints are all met exactly, (fits,)."""
    gradient: Array
    """(fits, parameters)"""
    curvature: Array
    """The Gauss-Newton approximation of the Hessian, (fits, parameters, parameters)."""
    scale: Array
    """About the change of each parameter that alone costs one sigma, (fits, parameters)."""
    expected: Array
    """(fits, bins)"""
    yields: Array
    """Of each sample, (fits, samples, bins)."""
    factors: Array
    """(fits, samples, bins)"""
    prediction: Array
    """The expectation with the statistical factors at the centres of their constraints, (fits, bins)."""
    variance: Array
    """The templates' statistical variance, (fits, bins)."""
    jacobian: Array
    """The derivative of the expectation at fixed statistical factors, (fits, bins, parameters)."""
    weight: Array
    """The second derivative of `nll` with respect to each bin's prediction, (fits, bins)."""


def _smooth_abs(x: Array) -> tuple[Array, Array]:
    """abs(x), rounded off within 1 by the polynomial that pyhf and Combine use for shapes, and its derivative."""
    inside = np.clip(x, -1.0, 1.0)
    square = inside**2
    value = square * (15 + square * (3 * square - 10)) / 8 + np.abs(x - inside)
    return value, inside * (15 + square * (9 * square - 20)) / 4


class Likelihood:
    def __init__(self, model: BinnedModel) -> None:
        self.model = model
        self.first_nuisance = 1 + len(model.free_norms)
        self.size = self.first_nuisance + len(model.nuisances)
        self.nominal = np.r_[
            float(model.is_measurement), np.ones(len(model.free_norms)), np.zeros(len(model.nuisances))
        ]
        """The parameters before any fit: no signal, unless the model is a measurement."""
        self.upper = np.where(np.arange(self.size) < self.first_nuisance, MAX_FREE_NORM, np.inf)
        """Without upper bounds some toys have their best fit at infinity, with a template's error undoing the rest."""
        self.upper[STRENGTH] = FARTHEST * max(model.sensitivity, self.nominal[STRENGTH]) if model.has_signal else np.inf
        self.background = np.concatenate([channel.expected for channel in model.channels])
        stops = np.cumsum([len(channel.edges) - 1 for channel in model.channels])
        self.channel_bins = [slice(start, stop) for start, stop in zip((0, *stops[:-1]), stops, strict=True)]

        samples = [(s, at) for c, at in zip(model.channels, self.channel_bins, strict=True) for s in c.filled_samples]
        self.samples = [(sample.name, bins) for sample, bins in samples]
        """The name and the bins of each entry on the axis of samples."""
        place = {name: k for k, name in enumerate(model.nuisances)}
        self._signal = np.array([sample.signal for sample, _ in samples])
        self._free = np.array([[s.free_norm == name for name in model.free_norms] for s, _ in samples], dtype=float)
        self._yields = np.zeros((len(samples), len(self.background)))
        self.errors = np.zeros_like(self._yields)
        """The relative statistical error of each sample in each bin, (samples, bins)."""
        # A nuisance x moves a quantity by odd * x + even * abs(x): these are [odd, even].
        self._log_norms = np.zeros((2, len(place), len(samples)))
        shifts = np.zeros((2, len(place), *self._yields.shape))
        odd_even = np.array([[0.5, -0.5], [0.5, 0.5]])
        for row, (sample, bins) in enumerate(samples):
            self._yields[row, bins] = sample.sign * sample.yields
            self.errors[row, bins] = sample.errors / np.where(sample.yields > 0, sample.yields, 1.0)
            for name, response in sample.responses().items():
                self._log_norms[:, place[name], row] = odd_even @ np.log([response.up, response.down])
                if response.shapes is not None:
                    shifts[:, place[name], row, bins] = sample.sign * odd_even @ (response.shapes - sample.yields)
        self._shifts = shifts.reshape(2, len(place), self._yields.size)
        self._shifts_by_sample = shifts.transpose(0, 2, 3, 1).reshape(
            2, len(samples), len(self.background) * len(place)
        )

        self.data = Data(
            np.concatenate([channel.data for channel in model.channels])[None],
            np.zeros((1, len(place))),
            np.ones((1, *self._yields.shape)),
        )

    def evaluate(self, parameters: Array, data: Data) -> Evaluation:
        """`parameters` is (fits, parameters)."""
        first, counts = self.first_nuisance, data.counts
        nuisances = parameters[:, first:]
        even, even_slope = _smooth_abs(nuisances)

        # Each sample is a shape, (fits, samples, bins), times three factors, (fits, samples).
        shape = self._yields + (nuisances @ self._shifts[0] + even @ self._shifts[1]).reshape(-1, *self._yields.shape)
        log_normal = np.exp(nuisances @ self._log_norms[0] + even @ self._log_norms[1])
        strength = np.where(self._signal, parameters[:, STRENGTH, None], 1.0)
        free = parameters[:, 1:first] @ self._free.T + (1 - self._free.sum(axis=1))
        norm = log_normal * strength * free
        # As in Combine, a statistical factor acts on the nominal yield, and not on its shape variations.
        nominal = norm[:, :, None] * self._yields
        leverage = nominal * self.errors**2
        variance = (nominal * leverage).sum(axis=1) + _VARIANCE_FLOOR * self.background
        prediction = (norm[:, None, :] @ (shape + (data.factors - 1) * self._yields))[:, 0]
        expected, slope, weight = _profile_bins(counts, prediction, variance)
        factors = data.factors - slope[:, None, :] * leverage
        shape += (factors - 1) * self._yields
        log_ratio = np.log(np.divide(counts, expected, out=np.ones_like(expected), where=counts > 0))
        pulls = nuisances - data.nuisances
        nll = (expected - counts + counts * log_ratio + variance * slope**2 / 2).sum(axis=1)
        nll += (pulls**2).sum(axis=1) / 2

        norm_slopes = np.concatenate(
            [
                (log_normal * free * self._signal)[:, :, None],
                (log_normal * strength)[:, :, None] * self._free,
                norm[:, :, None] * (self._log_norms[0].T + even_slope[:, None, :] * self._log_norms[1].T),
            ],
            axis=2,
        )
        jacobian = shape.transpose(0, 2, 1) @ norm_slopes
        odd_slopes, even_slopes = (norm @ self._shifts_by_sample).reshape(
            2, len(norm), len(self.background), nuisances.shape[1]
        )
        jacobian[:, :, first:] += odd_slopes + even_slopes * even_slope[:, None, :]

        constrained = np.arange(self.size) >= first
        gradient = (slope[:, None, :] @ jacobian)[:, 0]
        gradient[:, first:] += pulls
        curvature = jacobian.transpose(0, 2, 1) @ (weight[:, :, None] * jacobian) + np.diag(constrained)
        spread = np.maximum(expected, self.background) + variance
        information = ((1 / spread)[:, None, :] @ jacobian**2)[:, 0] + constrained
        scale = np.where(information > 0, information, 1.0) ** -0.5
        yields = norm[:, :, None] * shape
        return Evaluation(
            nll, gradient, curvature, scale, expected, yields, factors, prediction, variance, jacobian, weight
        )

    def asimov(self, parameters: Array, data: Data) -> Data:
        """The dataset that is exactly what a fit to `data` expects, given that fit's parameters, (1, parameters)."""
        at = self.evaluate(parameters, data)
        return Data(at.expected, parameters[:, self.first_nuisance :], at.factors)

    def draw(self, truth: Data, count: int, rng: np.random.Generator) -> Data:
        """Pseudo-experiments around one Asimov dataset. The centres of the constraints fluctuate too."""
        return Data(
            rng.poisson(truth.counts[0], (count, len(self.background))).astype(float),
            truth.nuisances + rng.standard_normal((count, truth.nuisances.shape[1])),
            truth.factors + self.errors * rng.standard_normal((count, *self.errors.shape)),
        )


def _profile_bins(counts: Array, prediction: Array, variance: Array) -> tuple[Array, Array, Array]:
    """The expectation >= 0 that maximises Poisson(counts) x Gaussian(prediction, variance).

    Also the first and second derivative of minus the log of that maximum with respect to the prediction.
    """
    half = (prediction - variance) / 2
    larger = np.abs(half) + np.sqrt(half**2 + counts * variance)
    # The roots multiply to -counts x variance, which gives the small one without cancellation.
    expected = np.where(half >= 0, larger, counts * variance / np.maximum(larger, 1e-300))
    filled = expected > 0
    divisor = np.where(filled, expected, 1.0)
    slope = np.where(filled, 1 - counts / divisor, prediction / variance)
    weight = np.where(filled, counts / (divisor**2 + counts * variance), 1 / variance)
    return expected, slope, weight
