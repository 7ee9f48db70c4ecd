"""The one description of a binned statistical model. Workspaces, datacards and fits are all made from it.

A bin expects the sum over its channel's samples of

    sign x signal strength x free normalisation x log-normal factors x (yield x statistical factor + shape shifts)

Every `shapes` and `norms` name is one nuisance parameter with a unit Gaussian constraint, shared by all samples and
channels that use the name. A `BinnedModel` that exists is fit to export: what no fit could use is refused here.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.arrays import Array
from ..core.errors import FitError

MAX_FREE_NORM = 100.0
"""Free normalisations lie between 0 and this."""


def _frozen(values: Array) -> Array:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Sample:
    """One contribution to a channel. All arrays are in events, with shape (bins,)."""

    name: str
    yields: Array
    variances: Array | None = None
    """Variance of each yield, independent between bins and samples: the sum of squared weights, and the like."""
    shapes: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    """The yields at +1 and -1 sigma of each nuisance parameter. Their totals may differ from the nominal one."""
    norms: Mapping[str, float] = field(default_factory=dict)
    """The factor on all yields at +1 sigma of each log-normal nuisance parameter, such as 1.025."""
    free_norm: str | None = None
    """Names an unconstrained factor on the yields."""
    signal: bool = False
    """Whether the yields scale with the signal strength."""
    subtracted: bool = False
    """Whether the yields, which are positive, are taken away from the expectation.

    Signal that leaks into a data-driven background is `signal` and `subtracted`. It takes no `free_norm`: a factor
    that can rise until the leak cancels the signal gives the likelihood a second minimum.
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "yields", _frozen(self.yields))
        object.__setattr__(self, "variances", None if self.variances is None else _frozen(self.variances))
        object.__setattr__(self, "shapes", {name: (_frozen(u), _frozen(d)) for name, (u, d) in self.shapes.items()})
        object.__setattr__(self, "norms", {name: float(factor) for name, factor in self.norms.items()})

    @property
    def sign(self) -> float:
        return -1.0 if self.subtracted else 1.0

    @property
    def errors(self) -> Array:
        """The statistical error of each yield; 0 where the yield is, since the error is a factor on it."""
        return np.where(self.yields > 0, np.sqrt(0.0 if self.variances is None else self.variances), 0.0)

    @property
    def total_error(self) -> Array:
        """The statistical error, and the mean size of each nuisance parameter's two shifts, in quadrature."""
        variance = np.zeros_like(self.yields) if self.variances is None else self.variances
        for name in dict.fromkeys((*self.shapes, *self.norms)):
            variance = variance + np.abs(self.varied(name) - self.yields).mean(axis=0) ** 2
        return np.asarray(np.sqrt(variance))

    def summed(self, add: Callable[[Array], Array]) -> "Sample":
        """The sample in other bins. `add` sums an array's old bins into the new ones."""
        return replace(
            self,
            yields=add(self.yields),
            variances=None if self.variances is None else add(self.variances),
            shapes={name: (add(up), add(down)) for name, (up, down) in self.shapes.items()},
        )

    def scaled(self, factor: float) -> "Sample":
        variances = None if self.variances is None else factor**2 * self.variances
        return replace(self.summed(lambda values: factor * values), variances=variances)

    def varied(self, name: str) -> tuple[Array, Array]:
        """The (up, down) yields under one nuisance parameter, with both its shape and its factor."""
        (up, down), factor = self.shapes.get(name, (self.yields, self.yields)), self.norms.get(name, 1.0)
        return up * factor, down / factor

    def floored(self) -> tuple["Sample", tuple[str, ...]]:
        """The sample with negative bins set to zero, and a sentence for the report on each array that had some.

        Negative weights leave such bins in a signal's tails. Positive totals are kept.
        """
        notes = []

        def floor(values: Array, what: str) -> Array:
            if not (values < 0).any():
                return values
            notes.append(f"{self.name}: {(values < 0).sum()} negative bins of {what} were set to zero.")
            kept: Array = np.maximum(values, 0.0)
            return kept * (values.sum() / kept.sum()) if values.sum() > 0 else kept

        yields = floor(self.yields, "the nominal template")
        shapes = {name: (floor(u, f"{name} up"), floor(d, f"{name} down")) for name, (u, d) in self.shapes.items()}
        return replace(self, yields=yields, shapes=shapes), tuple(notes)

    def responses(self) -> dict[str, "Response"]:
        """Each nuisance parameter's effect, split into a normalisation and a shape as Combine splits it."""
        responses = {name: Response(factor, 1 / factor, None) for name, factor in self.norms.items()}
        for name, (up, down) in self.shapes.items():
            high, low = float(up.sum() / self.yields.sum()), float(down.sum() / self.yields.sum())
            factor = self.norms.get(name, 1.0)
            responses[name] = Response(high * factor, low / factor, (up / high, down / low))
        return responses


def added(name: str, samples: Sequence[Sample]) -> Sample:
    """Add samples into one. A factor that only some of them have becomes a variation of the shape."""
    first = samples[0]
    norms = {key: factor for key, factor in first.norms.items() if all(s.norms.get(key) == factor for s in samples)}
    parts = [replace(s, norms={key: factor for key, factor in s.norms.items() if key not in norms}) for s in samples]
    shapes = {}
    for key in dict.fromkeys(key for part in parts for key in (*part.shapes, *part.norms)):
        up, down = np.sum([part.varied(key) for part in parts], axis=0)
        shapes[key] = up, down
    yields = np.sum([part.yields for part in parts], axis=0)
    variances = sum((part.variances for part in parts if part.variances is not None), np.zeros_like(yields))
    return replace(first, name=name, yields=yields, variances=variances, shapes=shapes, norms=norms)


@dataclass(frozen=True, eq=False)
class Response:
    """What one nuisance parameter does to one sample at +1 and -1 sigma."""

    up: float
    down: float
    """Factors on the total."""
    shapes: tuple[Array, Array] | None
    """The (up, down) yields, scaled to the nominal total."""


@dataclass(frozen=True, eq=False)
class Channel:
    """One histogram that is fitted, such as one year's signal region. Channels share no events."""

    name: str
    edges: Array
    """(bins + 1,)"""
    samples: tuple[Sample, ...]
    observed: Array | None = None
    """Event counts. None while blind: the fit and the exports then hold Asimov data, which are `expected`."""
    expects_signal: bool = False
    """True for a measurement, whose signal is known to be there. It gets a best fit, and no limit."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "edges", _frozen(self.edges))
        object.__setattr__(self, "samples", tuple(self.samples))
        object.__setattr__(self, "observed", None if self.observed is None else _frozen(self.observed))

    def _total(self, *, signal: bool) -> Array:
        return sum((s.sign * s.yields for s in self.samples if s.signal == signal), np.zeros(len(self.edges) - 1))

    @property
    def background(self) -> Array:
        return self._total(signal=False)

    @property
    def signal(self) -> Array:
        """What a signal strength of 1 adds, after any subtraction."""
        return self._total(signal=True)

    @property
    def expected(self) -> Array:
        return self.background + self.signal if self.expects_signal else self.background

    @property
    def data(self) -> Array:
        return self.expected if self.observed is None else self.observed

    @property
    def filled_samples(self) -> tuple[Sample, ...]:
        """The samples that have events. A signal may have none in some channel."""
        return tuple(sample for sample in self.samples if sample.yields.any())


@dataclass(frozen=True, eq=False)
class BinnedModel:
    """Raises `FitError`, naming the channel, sample and bin, for anything that cannot be fitted or exported."""

    channels: tuple[Channel, ...]
    notes: tuple[str, ...] = ()
    """Comments for the datacard, such as the cross section that a signal strength of 1 stands for."""
    largest_strength: float | None = None
    """The end of the signal strength's range in the exports. Left out, it follows from `sensitivity`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", tuple(self.channels))
        if not self.channels:
            raise FitError("A statistical model needs at least one channel.")
        _require_unique((channel.name for channel in self.channels), "channels")
        for channel in self.channels:
            _check_channel(channel)
        if len({channel.observed is None for channel in self.channels}) > 1:
            raise FitError("Some channels have observed data and some are blind. Give data for all or for none.")
        _require_unique((*self.nuisances, *self.free_norms), "parameters, one constrained and one free,")
        roles = {(sample.name, sample.signal) for sample in self._samples()}
        _require_unique((name for name, _ in roles), "samples, one a signal and one a background,")

    def _samples(self) -> Iterator[Sample]:
        return (sample for channel in self.channels for sample in channel.filled_samples)

    @property
    def asimov(self) -> bool:
        return self.channels[0].observed is None

    @property
    def is_measurement(self) -> bool:
        return self.channels[0].expects_signal

    @property
    def has_signal(self) -> bool:
        return any(sample.signal and not sample.subtracted for sample in self._samples())

    @property
    def nuisances(self) -> tuple[str, ...]:
        """The constrained parameters, without the per-bin statistical ones."""
        return tuple(dict.fromkeys(name for sample in self._samples() for name in (*sample.shapes, *sample.norms)))

    @property
    def free_norms(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(sample.free_norm for sample in self._samples() if sample.free_norm is not None))

    @property
    def sensitivity(self) -> float:
        """Roughly the smallest signal strength that the data's statistics could show: a scale for fits to start at."""
        signal = np.abs(np.concatenate([channel.signal for channel in self.channels]))
        background = np.concatenate([channel.expected for channel in self.channels])
        if not self.has_signal or not signal.any():
            raise FitError("No signal event is in the fitted bins. Check the signal's cutflow and the bins' range.")
        return float((1 + 1 / np.sqrt(np.sum((signal / signal.sum()) ** 2 / background))) / signal.sum())

    def _with_samples(self, change: Callable[[Sample], Sample]) -> "BinnedModel":
        channels = (replace(channel, samples=tuple(map(change, channel.samples))) for channel in self.channels)
        return replace(self, channels=tuple(channels))

    def without_systematics(self) -> "BinnedModel":
        """Only the statistics of the data are left: no nuisances and no template errors. Free factors stay free."""
        return self._with_samples(lambda sample: replace(sample, variances=None, shapes={}, norms={}))

    def renamed(self, names: Mapping[str, str]) -> "BinnedModel":
        """With other names for some nuisance parameters. Those that get one name become one parameter."""

        def rename(sample: Sample) -> Sample:
            for own in (sample.shapes, sample.norms):
                _require_unique((names.get(name, name) for name in own), f"nuisance parameters of {sample.name!r}")
            shapes = {names.get(name, name): pair for name, pair in sample.shapes.items()}
            return replace(sample, shapes=shapes, norms={names.get(name, name): k for name, k in sample.norms.items()})

        unknown = [name for name in names if name not in self.nuisances]
        notes = [f"There is no nuisance parameter {', '.join(unknown)} to rename."] if unknown else []
        return replace(self._with_samples(rename), notes=(*self.notes, *notes))

    def without_signal(self) -> "BinnedModel":
        backgrounds = (tuple(sample for sample in channel.samples if not sample.signal) for channel in self.channels)
        return BinnedModel(tuple(replace(c, samples=kept) for c, kept in zip(self.channels, backgrounds, strict=True)))

    def blinded(self) -> "BinnedModel":
        return replace(self, channels=tuple(replace(channel, observed=None) for channel in self.channels))

    def with_signal_scaled(self, factor: float) -> "BinnedModel":
        return self._with_samples(lambda sample: sample.scaled(factor) if sample.signal else sample)


def _require_unique(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise FitError(f"Two {what} are named {name!r}. Rename one.")


def _refuse_bins(bad: Array, values: Array, channel: Channel, what: str, fix: str) -> None:
    if bad.any():
        first = int(np.argmax(bad))
        more = f", and likewise in {bad.sum() - 1} more bins" if bad.sum() > 1 else ""
        raise FitError(
            f"Channel {channel.name!r}: {what} is {values[first]:.4g} in the bin from {channel.edges[first]:g} to "
            f"{channel.edges[first + 1]:g}{more}. {fix}"
        )


def _check_array(values: Array, channel: Channel, what: str) -> None:
    if values.shape != (len(channel.edges) - 1,):
        raise FitError(f"Channel {channel.name!r} has {len(channel.edges) - 1} bins, but {what} has {values.shape}.")
    _refuse_bins(~np.isfinite(values), values, channel, what, "Look for event weights that are not finite.")
    _refuse_bins(values < 0, values, channel, what, "No fit can use a negative bin: choose wider bins.")


def _check_sample(sample: Sample, channel: Channel) -> None:
    _check_array(sample.yields, channel, f"sample {sample.name!r}")
    if sample.variances is not None:
        _check_array(sample.variances, channel, f"the variance of sample {sample.name!r}")
    for name, pair in sample.shapes.items():
        for direction, values in zip(("up", "down"), pair, strict=True):
            what = f"variation {name!r} {direction} of sample {sample.name!r}"
            _check_array(values, channel, what)
            if sample.yields.any() and not values.any():
                raise FitError(
                    f"Channel {channel.name!r}: {what} has no events, so its size is unknown. "
                    "Use a larger sample, or leave the variation out."
                )
    for name, factor in sample.norms.items():
        if not 0 < factor < np.inf:
            raise FitError(
                f"Channel {channel.name!r}: {name!r} scales sample {sample.name!r} by {factor:g}. "
                "Give a positive factor, such as 1.05 for 5 %."
            )


def _check_channel(channel: Channel) -> None:
    edges = channel.edges
    if edges.ndim != 1 or len(edges) < 2 or not np.isfinite(edges).all() or not (np.diff(edges) > 0).all():
        raise FitError(f"Channel {channel.name!r} needs two or more finite, rising bin edges, not {edges.tolist()}.")
    _require_unique((sample.name for sample in channel.samples), f"samples of channel {channel.name!r}")
    for sample in channel.samples:
        _check_sample(sample, channel)
    background = channel.expected
    _refuse_bins(background <= 0, background, channel, "the background", "Merge the bin with a neighbour.")
    if channel.observed is not None:
        _check_array(channel.observed, channel, "the data")
