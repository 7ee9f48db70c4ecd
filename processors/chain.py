"""What happens to a chunk: it is corrected, selected and inferred, once for the nominal and once per variation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import awkward as ak
import numpy as np

from ..core.arrays import Array, Columns
from ..core.errors import InputError
from ..core.histograms import DIRECTIONS
from ..core.memory import new_chunk
from .changed_events import EVERY_BRANCH, as_varied, overlaid, relinked, with_branches
from .columns import has_branch, values
from .corrections.correction import Correction, Measurement, Variation
from .guards import Guards
from .inference import NetworkStep, with_outputs
from .intake import FINITE, Intake
from .repeats import EventSample
from .selection import Cutflow, IgnoresObjects, Selected, Selection, Survivors

ALL_WEIGHTS = "with all weights"


@dataclass(frozen=True)
class Chain:
    """The steps for one dataset, in their order."""

    selection: Selection
    intake: Intake = field(default_factory=Intake)
    event_cuts: tuple[Correction, ...] = ()
    """Cuts that no variation moves, such as triggers."""
    guards: Guards = field(default_factory=Guards)
    corrections: tuple[Correction, ...] = ()
    """Those that give branches or cuts, and the networks whose inputs are all branches."""
    region_networks: tuple[NetworkStep, ...] = ()
    """The networks whose outputs decide an event's region."""
    regions: Callable[[Selected], Selected] | None = None
    """Drops the events that are hidden, or in no region."""
    networks: tuple[NetworkStep, ...] = ()
    weights: tuple[Correction, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    varied_region: str | None = None
    """If given, a selection under a variation may leave out the events of all other regions."""


@dataclass(frozen=True)
class Outcome:
    """A chunk after the whole chain, under one variation or none."""

    survivors: Survivors
    selected: Selected
    """Without the columns of the networks that run after the regions."""
    factors: dict[str, Array]
    """Of each weight."""
    weighed: ak.Array
    """The survivors as the weights see them."""


class Chunk:
    """One chunk on its way through a chain."""

    def __init__(self, chain: Chain, chunk: ak.Array) -> None:
        new_chunk()
        self._chain, self._chunk = chain, chunk
        self._corrected: dict[int, tuple[Any, ak.Array]] = {}
        self._inferred: dict[str, tuple[Survivors, Columns]] = {}
        self.counts: dict[str, Any] = {"events": len(chunk)}
        """What adds up over chunks."""
        admitted = self._admit()
        self._entries = np.flatnonzero(admitted.passed)
        self.events = chunk if admitted.passed.all() else _packed(chunk, admitted.passed)
        """Those that pass the event cuts, not yet corrected. Every outcome's entries index these."""
        every_branch = chunk.attrs.get(EVERY_BRANCH)
        self._every_branch = every_branch(self._entries) if every_branch else None
        self._generator_weights = chain.intake.generator_weights(chunk)[self._entries]
        self.nominal = self._outcome(None)
        selected = self.nominal.selected
        # Where both name a row, the count that stands first is the one before any cut.
        later = {name: int(count) for name, count in selected.cutflow.items() if name not in admitted}
        self.counts["cutflow"] = dict(admitted) | later
        if chain.intake.generator_weight:
            self.counts["weighted_cutflow"] = self._weighted_cutflow(admitted)
        self.counts["measured"] = {each.key: self._measure(each, admitted) for each in chain.measurements}
        self.counts["selected"] = len(selected.entries)
        if self._every_branch is not None:
            self.counts["column_sums"] = _column_sums(selected.columns)
        momenta = next(iter(chain.guards.momenta), None)
        self.counts["sample"] = EventSample.of(self.events, selected.entries, momenta)

    def shifted(self) -> Iterator[tuple[Variation, Outcome]]:
        """The outcome under each variation that changes branches or cuts."""
        for variation in _variations(self._chain.corrections):
            yield variation, self._outcome(variation)

    def reweighted(self) -> Iterator[tuple[Variation, Survivors]]:
        """The nominal survivors under each variation that changes only weights."""
        chain, survivors = self._chain, self.nominal.survivors
        shifts = set(_variations(chain.corrections))
        events = self.nominal.weighed
        for variation in _variations(chain.weights):
            if variation in shifts:
                continue
            own = [weight for weight in chain.weights if _own(weight, variation)]
            factors = self.nominal.factors | {weight.name: _factor(weight, events, variation) for weight in own}
            yield variation, replace(self._weighted(survivors, factors), nominal=False)

    def _admit(self) -> Cutflow:
        chain, chunk = self._chain, self._chunk
        cutflow = Cutflow(np.arange(len(chunk)))
        cutflow.cut("all", np.True_)
        self.counts |= chain.intake.admit(chunk, cutflow)
        chain.guards.require_plausible(chunk)
        for step in chain.event_cuts:
            for name, passed in step.function(chunk, None).items():
                cutflow.cut(name, passed)
        spoilt = {name: bad & cutflow.passed for name, bad in chain.guards.non_finite(chunk).items()}
        self.counts["non_finite"] = {name: int(bad.sum()) for name, bad in spoilt.items() if bad.any()}
        cutflow.cut(FINITE, ~np.any(list(spoilt.values()), axis=0))
        return cutflow

    def _weighted_cutflow(self, admitted: Cutflow) -> dict[str, float]:
        """Sums of generator weights, for the cuts whose events are known, and at last with every weight."""
        weights = np.nan_to_num(self._chain.intake.generator_weights(self._chunk), posinf=0, neginf=0)
        sums = {name: float(weights[left].sum()) for name, left in admitted.left.items()}
        survivors, cutflow = self.nominal.survivors, self.nominal.selected.cutflow
        last = survivors.entries
        for name, last in cutflow.left.items() if isinstance(cutflow, Cutflow) else ():
            sums.setdefault(name, float(self._generator_weights[last].sum()))
        return sums | {ALL_WEIGHTS: float(survivors.weight[np.isin(survivors.entries, last)].sum())}

    def _measure(self, measurement: Measurement, admitted: Cutflow) -> Array:
        if measurement.in_runs is None:
            return measurement.function(self.nominal.survivors.events, self._generator_weights)
        weights = self._chain.intake.generator_weights(self._chunk)
        generated = next(admitted.left[name] for name in ("max_weight", "subset", "all") if name in admitted)
        generated = generated[np.isfinite(weights[generated])]
        return measurement.function(self._chunk[generated], weights[generated])

    def _outcome(self, variation: Variation | None) -> Outcome:
        chain = self._chain
        corrected, given, changed, cuts = self._correct(variation)
        events = as_varied(corrected, chain.varied_region) if variation else corrected
        if self._every_branch is not None:
            events = overlaid(self._every_branch, corrected, given)
        if variation is None:
            selected = _after_cuts(cuts, chain.selection, events)
            self._as_selected = corrected, cuts, selected
        elif self._selects_the_same(corrected, changed, cuts):
            selected = self._as_selected[2]
        else:
            selected = _after_cuts(cuts, chain.selection, events)

        def inferred(selected: Selected, networks: tuple[NetworkStep, ...]) -> Survivors:
            unweighted = np.ones(len(selected.entries))
            survivors = Survivors(events, selected.entries, selected.columns, unweighted, variation is None)
            for network in networks:
                survivors = self._infer(network, survivors, changed)
            return survivors

        selected = replace(selected, columns=inferred(selected, chain.region_networks).columns)
        if chain.regions:
            selected = chain.regions(selected)
        survivors = inferred(selected, chain.networks)
        weighed = _events_to_weigh(chain.weights, corrected, survivors)
        factors = {weight.name: _factor(weight, weighed, _own(weight, variation)) for weight in chain.weights}
        return Outcome(self._weighted(survivors, factors), selected, factors, weighed)

    def _selects_the_same(self, varied: ak.Array, changed: set[str], cuts: dict[str, Array]) -> bool:
        """Whether a variation has only moved objects that the selection does not look at, such as forward jets."""
        nominal, nominal_cuts, _ = self._as_selected
        if not isinstance(selection := self._chain.selection, IgnoresObjects):
            return False
        if not all(np.array_equal(passed, nominal_cuts.get(name, ())) for name, passed in cuts.items()):
            return False
        looked_at = selection.looked_at(nominal)
        for name in changed:
            if not has_branch(nominal, name):
                return False
            differs = values(varied, name) != values(nominal, name)
            if (differs & looked_at[name] if name in looked_at else differs).any():
                return False
        return True

    def _correct(self, variation: Variation | None) -> tuple[ak.Array, set[str], set[str], dict[str, Array]]:
        """The corrected events, their corrected branches, those that differ from the nominal, and any cuts."""
        events, given, changed = self.events, set[str](), set[str]()
        cuts: dict[str, Array] = {}
        for index, step in enumerate(self._chain.corrections):
            own = _own(step, variation)
            if variation is None or own or changed.intersection(step.reads):
                result = step.function(events, own)
                if variation and step.gives == "branches":
                    changed |= result.keys()
            else:
                result, nominal_events = self._corrected[index]
                if not changed and step.gives == "branches":
                    events, given = nominal_events, given | result.keys()
                    continue
            if step.gives == "cuts":
                cuts |= result
            elif result:
                given |= result.keys()
                events = relinked(with_branches(events, result), frozenset(given), self._chunk, self._entries)
            if variation is None:
                self._corrected[index] = result, events
        return events, given, changed, cuts

    def _infer(self, network: NetworkStep, survivors: Survivors, changed: set[str]) -> Survivors:
        if survivors.nominal:
            outputs = network(survivors)
            self._inferred[network.name] = survivors, outputs
        elif network.varied:
            outputs = network.again(survivors, changed, *self._inferred[network.name])
        else:
            return survivors
        return with_outputs(survivors, outputs)

    def _weighted(self, survivors: Survivors, factors: dict[str, Array]) -> Survivors:
        return replace(survivors, weight=math.prod(factors.values(), start=self._generator_weights[survivors.entries]))


def _packed(chunk: ak.Array, kept: Array) -> ak.Array:
    """Picked out once, and not again whenever a branch is read. Under a user's own Runner they may be unread yet."""
    return ak.to_packed(chunk[kept]) if chunk.layout.is_all_materialized else chunk[kept]


def _column_sums(columns: Columns) -> dict[str, float]:
    """They show whether a selection finds the same in a skim as it did in the file."""
    plain = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
    return {name: float(np.abs(column[np.isfinite(column)].astype(np.float64)).sum()) for name, column in plain.items()}


def _variations(corrections: tuple[Correction, ...]) -> list[Variation]:
    nuisances = dict.fromkeys(nuisance for step in corrections for nuisance in step.nuisances)
    variations = [Variation(nuisance, direction) for nuisance in nuisances for direction in DIRECTIONS]
    for nuisance, count in (each for step in corrections for each in step.members.items()):
        variations += [Variation(nuisance, "up", member) for member in range(1, count + 1)]
    return variations


def _own(step: Correction, variation: Variation | None) -> Variation | None:
    return variation if variation and variation.nuisance in (*step.nuisances, *step.members) else None


def _after_cuts(cuts: dict[str, Any], selection: Selection, events: ak.Array) -> Selected:
    """The selection of the events that pass `cuts`, with its entries counted among all of `events`."""
    if not cuts:
        return selection(events)
    cutflow = Cutflow(np.arange(len(events)))
    for name, passed in cuts.items():
        cutflow.cut(name, np.asarray(passed, bool))
    entries = np.flatnonzero(cutflow.passed)
    selected = selection(events[cutflow.passed])
    if not isinstance(selected.cutflow, Cutflow):
        return Selected(entries[selected.entries], selected.columns, dict(cutflow) | dict(selected.cutflow))
    for name, left in selected.cutflow.left.items():
        cutflow.keep(name, entries[left])
    return Selected(entries[selected.entries], selected.columns, cutflow)


def _events_to_weigh(weights: tuple[Correction, ...], corrected: ak.Array, survivors: Survivors) -> ak.Array:
    if not weights:
        return corrected
    events = corrected[survivors.entries]
    for name in dict.fromkeys(name for weight in weights for name in weight.reads):
        if name in survivors.columns:
            events = ak.with_field(events, survivors.columns[name], name)
    return events


def _factor(weight: Correction, events: ak.Array, variation: Variation | None) -> Array:
    factor = np.asarray(weight.function(events, variation), np.float64)
    side = f" under {variation.nuisance} {variation.direction}" if variation else ""
    if factor.shape != (len(events),):
        raise InputError(f"{weight.name}: gives the shape {factor.shape}{side}, and needs one factor per event.")
    if bad := np.count_nonzero(~np.isfinite(factor)):
        raise InputError(f"{weight.name}: is NaN or infinite{side} in {bad} of {len(events)} selected events.")
    return factor
