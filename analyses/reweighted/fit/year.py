"""One year's histograms, read as predictions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from ....core.arrays import Array
from ....core.errors import FitError
from ....core.histograms import Counts, Filled
from ....core.names import safe_name
from ....fits.closure import residuals, smoothed_residuals
from ....fits.prediction import Envelope, Prediction, Retrained
from ....models.ensemble import RatioEnsemble
from ....models.model import Model
from ....processors.reweighting.layout import Category, Layout, Region
from ...binned_fit.settings import Year, of_year
from ..events import ALTERNATIVE, NOMINAL
from ..settings import SearchJob


def counts(filled: Filled, name: str, axis: str | None = None) -> Counts:
    """A histogram's contents, or its projection on one `axis`, with a first axis of one slice where it has no
    slices."""
    histogram = filled.histograms[name] if axis is None else filled.histograms[name].project(axis)
    return Counts(np.atleast_2d(histogram.values()), np.atleast_2d(histogram.variances()))


def _members(filled: Filled, name: str, axis: str | None) -> Array:
    """(members, slices, bins). Where members were filled without slices, each slice has its share of every member."""
    stored = filled.histograms[f"{name}_members" if axis is None else f"{name}_members_{safe_name(axis)}"]
    members, mean = np.moveaxis(stored.values(), -1, 0), counts(filled, name, axis).values
    if members.ndim == 3:
        return np.asarray(members)
    total = mean.sum(axis=0)
    spread: Array = members[:, None, :] * np.divide(mean, total, out=np.zeros_like(mean), where=total != 0)
    return spread


@dataclass(frozen=True, eq=False)
class Normalisation:
    """How an ensemble's weights relate to the yields of this job's training region."""

    source: Counts
    target: Counts
    factors: Array
    """(members,): all 1 where the ensemble was trained on these events."""
    anew: bool
    """Whether it was trained on other events, so that the yield on its card does not hold."""

    @property
    def constant(self) -> tuple[float, float]:
        """Target over source yield, and its relative error."""
        relative = sum(sample.variances.sum() / sample.values.sum() ** 2 for sample in (self.source, self.target))
        return float(self.target.values.sum() / self.source.values.sum()), math.sqrt(relative)


class YearOfData:
    """Data less simulated backgrounds. Its predictions have the trailing axes (slices, fine bins)."""

    def __init__(
        self, job: SearchJob, layout: Layout, year: Year, models: Mapping[str, Model], filled: Mapping[str, Filled]
    ) -> None:
        self.settings, self.layout, self.year, self.blind = job.background, layout, year, not job.unblind
        self.data = [filled[name] for name in job.names("data", year)]
        self.simulated = [filled[name] for name in job.names("simulation", year)]
        self.ensemble = RatioEnsemble(models[of_year(NOMINAL, year)])
        self.normalisation = self._normalisation("predicted", self.ensemble, layout.regions.training)
        self._models = models
        self._predictions: dict[tuple[str, Region], Prediction] = {}

    def total(self, name: str, axis: str | None = None) -> Counts:
        """Of the data alone."""
        return reduce(add, (counts(filled, name, axis) for filled in self.data))

    def net(self, name: str, axis: str | None = None) -> Counts:
        return reduce(add, (counts(filled, name, axis).scaled(-1) for filled in self.simulated), self.total(name, axis))

    def _net_array(self, read: Callable[[Filled], Array]) -> Array:
        net: Array = np.asarray(sum(map(read, self.data)) - sum(map(read, self.simulated)))
        return net

    def _normalisation(self, kind: str, ensemble: RatioEnsemble, region: str) -> Normalisation:
        folder, names = f"normalisation/{kind}", self.layout.regions.samples
        source, target = self.net(f"{folder}/source"), self.net(f"{folder}/target")
        predicted = self._net_array(lambda filled: filled.histograms[f"{folder}/members"].values()[0])
        if min(source.values.sum(), target.values.sum(), predicted.min()) <= 0:
            less = ", less simulated backgrounds," if self.simulated else ""
            raise FitError(
                f"The background cannot be normalised: the data{less} have {source.values.sum():.4g} {names[0]} "
                f"and {target.values.sum():.4g} {names[1]} events in {of_year(region, self.year)}. "
                "Add data, or stop before the fit with `--until fill`."
            )
        same = math.isclose(target.values.sum() / source.values.sum(), ensemble.yield_ratio, rel_tol=1e-6)
        if not self.simulated:
            same &= ensemble.model.card.merit.get("source_events") == source.values.sum()
        factors = np.ones(len(predicted)) if same else target.values.sum() / predicted
        return Normalisation(source, target, factors, anew=not same)

    @cached_property
    def alternative(self) -> tuple[RatioEnsemble, Normalisation] | None:
        if self.settings.shape != "alternative":
            return None
        ensemble = RatioEnsemble(self._models[of_year(ALTERNATIVE, self.year)])
        return ensemble, self._normalisation("alternative", ensemble, self.layout.regions.second_training)

    def _normalised_members(self, name: str, normalisation: Normalisation, axis: str | None = None) -> Array:
        members: Array = (
            self._net_array(lambda filled: _members(filled, name, axis)) * normalisation.factors[:, None, None]
        )
        return members

    def read(self, folder: str, axis: str | None = None) -> Prediction:
        """Without systematic uncertainties. `axis` is the one to project on, for a declared histogram with several."""
        normalisation, source = self.normalisation, self.net(f"{folder}/source", axis)
        target = f"{folder}/target"
        return Prediction(
            members=self._normalised_members(f"{folder}/predicted", normalisation, axis),
            stat_variance=self.net(f"{folder}/predicted", axis).variances * normalisation.factors.mean() ** 2,
            source=source,
            simulated=reduce(add, (counts(filled, target, axis) for filled in self.simulated), source.scaled(0)),
            observed=self.total(target, axis).values if target in self.data[0].histograms else None,
            normalisation_error=normalisation.constant[1] if normalisation.anew else 0.0,
            of_data=self.total(f"{folder}/predicted", axis),
        )

    def prediction(self, category: Category, region: Region = "signal") -> Prediction:
        if (key := (category.name, region)) not in self._predictions:
            folder = self.layout.folder(category, self.layout.label(region))
            prediction = self.read(folder)
            if region == "signal":
                prediction = replace(
                    prediction,
                    envelope=self._envelope(folder),
                    retrained=self._retrained(folder, prediction.members),
                    residuals={name: prediction.nominal * part for name, part in self._residuals(category).items()},
                )
            self._predictions[key] = prediction
        return self._predictions[key]

    def _envelope(self, folder: str) -> Envelope:
        factor = self.normalisation.target.values.sum() / self.net("normalisation/predicted/median").values.sum()
        low, median, high = np.percentile(self.ensemble.alphas, [25, 50, 75])
        raised = self.net(f"{folder}/median_raised").values
        return Envelope(self.net(f"{folder}/median").scaled(factor), raised, float((high - low) / (2 * median)))

    def _retrained(self, folder: str, nominal: Array) -> dict[str, Retrained]:
        if self.alternative is None:
            return {}
        alternative = self._normalised_members(f"{folder}/alternative", self.alternative[1])
        if self.layout.regions.upper_half is None:
            return {"shape": Retrained(nominal, alternative)}
        upper = Retrained(
            self._normalised_members(f"{folder}/predicted_upper", self.normalisation),
            self._normalised_members(f"{folder}/alternative_upper", self.alternative[1]),
        )
        return {"shape_low": Retrained(nominal - upper.nominal, alternative - upper.alternative), "shape_high": upper}

    def _residuals(self, category: Category) -> dict[str, Array]:
        """Relative shifts for each fine bin, measured over all slices."""
        validation = self.prediction(category, "validation").summed(lambda cells: cells.sum(axis=-2))
        parts = {}
        if self.settings.shape == "residuals":
            parts["residuals"] = residuals(validation, floating=self.settings.floating)
        if self.settings.non_closure:
            parts["non_closure"] = smoothed_residuals(validation, np.asarray(self.layout.observable_of(category).edges))
        # Each category measures its own, from other events.
        own = f"_{category.name}" if len(self.layout.regions.categories) > 1 else ""
        return {name + own: part for name, part in parts.items()}
