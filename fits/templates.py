"""The background template of a reweighted search, with its uncertainties as a fit takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..core.arrays import Array
from ..core.errors import FitError
from .prediction import Prediction

Scheme = Literal["covariance", "envelope"]

_ENOUGH_VARIANCE = 0.99
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Template:
    """Arrays are in events, with shape (bins,)."""

    edges: Array
    prediction: Prediction
    """What it was made from, in these bins."""
    nominal: Array
    """The data-driven background. Any simulated one is in `prediction.simulated`."""
    variance: Array
    """Independent between bins: the source statistics, and the bootstrap variance beyond the kept eigenvectors."""
    shifts: Mapping[str, Array]
    """The change at +1 sigma of each nuisance parameter. The change at -1 sigma is its opposite."""

    @property
    def observed(self) -> Array | None:
        return self.prediction.observed

    @property
    def shapes(self) -> dict[str, tuple[Array, Array]]:
        """The (up, down) templates. A shift that is larger than a bin empties it."""
        return {
            name: (np.maximum(self.nominal + shift, 0), np.maximum(self.nominal - shift, 0))
            for name, shift in self.shifts.items()
        }

    @property
    def error(self) -> Array:
        """All uncertainties in quadrature."""
        error: Array = np.sqrt(self.variance + sum(shift**2 for shift in self.shifts.values()))
        return error


@dataclass(frozen=True)
class Dominance:
    """The member that lies furthest from the others."""

    member: int
    share: float
    """Its part of the bootstrap variance."""
    distance: float
    """From the median, in units of the other members' root-mean-square distance."""

    @property
    def dominates(self) -> bool:
        # One of a few members has a large share by chance, and one of very many a large distance.
        return self.share > 0.25 and self.distance > 5


def _poisson_errors(nominal: Array) -> Array:
    return np.sqrt(np.where(nominal > 0, nominal, 1.0))


def dominance(members: Array) -> Dominance:
    """`members` has shape (members, bins). Each bin counts in units of its Poisson error."""
    median = np.median(members, axis=0)
    squares = (((members - median) / _poisson_errors(median)) ** 2).sum(axis=1)
    worst = int(squares.argmax())
    if not squares.any():
        return Dominance(worst, 0.0, 0.0)
    others = max(np.delete(squares, worst).mean(), _NEGLIGIBLE * squares[worst])
    return Dominance(worst, float(squares[worst] / squares.sum()), float(np.sqrt(squares[worst] / others)))


def leading_modes(deviations: Array, nominal: Array, *, limit: int) -> tuple[Array, Array]:
    """Shifts along the covariance's leading eigenvectors, (modes, bins), and the variance they leave, (bins,).

    Bins are measured in Poisson errors, so the modes that lead are those that a fit would feel most.
    """
    scale = _poisson_errors(nominal)
    _, widths, directions = np.linalg.svd(deviations / scale, full_matrices=False)
    before = np.cumsum(widths**2) - widths**2
    kept = min(limit, int((before < _ENOUGH_VARIANCE * (widths**2).sum()).sum()))
    signs = np.sign(directions[np.arange(len(widths)), np.abs(directions).argmax(axis=1)])
    modes = (signs * widths)[:, None] * directions * scale
    return modes[:kept], (modes[kept:] ** 2).sum(axis=0)


def shape_only(shifts: Array, nominal: Array) -> Array:
    """`shifts`, with the bins last, less what a change of normalisation accounts for."""
    if nominal.sum() <= 0:
        return shifts
    shape: Array = shifts - nominal * shifts.sum(axis=-1, keepdims=True) / nominal.sum()
    return shape


def build_templates(
    predictions: Sequence[Prediction],
    edges: Sequence[Array],
    *,
    scheme: Scheme = "covariance",
    eigenvectors: int = 10,
    floating: bool = False,
    suffix: str = "",
) -> list[Template]:
    """Templates for channels that one ensemble predicts, so that a nuisance parameter moves all of them together.

    With `floating`, each channel has a free normalisation and the shifts change shapes alone. `suffix` ends the
    nuisance parameters' names.
    """

    def effective(shifts: Array, nominal: Array) -> Array:
        return shape_only(shifts, nominal) if floating else shifts

    parts: list[tuple[Array, Array, dict[str, Array]]] = []
    if scheme == "covariance":
        nominals = [prediction.nominal for prediction in predictions]
        deviations = np.hstack([effective(p.deviations, p.nominal) for p in predictions])
        modes, left = leading_modes(deviations, np.concatenate(nominals), limit=eigenvectors)
        ends = np.cumsum([len(nominal) for nominal in nominals])[:-1]
        for prediction, own, rest in zip(predictions, np.hsplit(modes, ends), np.split(left, ends), strict=True):
            shifts = {f"bootstrap_{number}": mode for number, mode in enumerate(own, 1)}
            parts.append((prediction.nominal, prediction.stat_variance + rest, shifts))
    else:
        for prediction in predictions:
            if (envelope := prediction.envelope) is None:
                raise FitError("The interquartile envelope is filled in the signal region only.")
            median = envelope.median
            shifts = {"bootstrap_envelope": envelope.shift, "yield": prediction.normalisation_error * median.values}
            parts.append((median.values, median.variances, {n: effective(s, median.values) for n, s in shifts.items()}))

    templates = []
    for prediction, own_edges, (nominal, variance, shifts) in zip(predictions, edges, parts, strict=True):
        shapes = {name: retrained.shift for name, retrained in prediction.retrained.items()} | {**prediction.residuals}
        shifts |= {name: effective(shift, nominal) for name, shift in shapes.items()}
        felt = {name + suffix: s for name, s in shifts.items() if np.abs(s).max() > _NEGLIGIBLE * np.abs(nominal).max()}
        templates.append(Template(own_edges, prediction, nominal, variance, felt))
    return templates
