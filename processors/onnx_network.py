"""The `networks` section of a job file: any ONNX file, fed with columns and branches."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from pydantic import NonNegativeInt

from ..core.arrays import Array, Columns
from ..core.errors import JobError, ModelError
from ..core.names import did_you_mean
from ..core.settings import ByYear, InputFile, Names, Settings
from ..models.any_onnx import run_any
from ..models.model import Model
from .selection import Survivors

_VECTOR_FIELDS = {*"xyzteEmM", "px", "py", "pz", "pt", "rho", "eta", "theta", "phi", "energy", "mass", "tau"}


class NetworkSettings(Settings):
    file: ByYear[InputFile]
    """An ONNX file."""
    inputs: Names | Mapping[str, Names] = ()
    """Columns and branches, in the order of training. For a network with several inputs, a list for each by its name.
    Left out, they are those on the model's card, or else the names of the graph's inputs."""
    outputs: Mapping[str, NonNegativeInt | str] = {}
    """Names for its values: `{p_top: 2}` by position in the last output, `{mass: regression}` by an output's name, or
    `{p_top: "classes[2]"}` by both. Left out, one value has the network's name, and several are `<name>_0` and on."""
    scales: Names = ()
    """Branches that are multiplied by its first value before the selection, as `[Jet_pt, Jet_mass]`."""
    flags: Mapping[str, tuple[float | None, float | None]] = {}
    """Boolean columns for ranges of its first value, as `{signal_like: [0.8, null]}`. A range has its lower edge."""
    padding: float = 0.0
    """What fills up an input of shape (events, objects, values) where an event has fewer objects."""
    datasets: Names = ()
    """Those that it runs on. Left out, all."""


@dataclass(frozen=True)
class OnnxPredictor:
    """Feeds a network one row per event, or one per object where an input is a list."""

    name: str
    feeds: Mapping[str, Sequence[str]]
    """For each input of the graph, its columns and branches."""
    values: Mapping[str, tuple[str, int]]
    """For each name that it gives, an output of the graph and a position in it."""
    scales: tuple[str, ...] = ()
    flags: Mapping[str, tuple[float | None, float | None]] | None = None
    padding: float = 0.0

    @classmethod
    def of(cls, name: str, model: Model, settings: NetworkSettings) -> "OnnxPredictor":
        """Check the settings against the graph, which is run once on zeros."""
        key = f"networks.{name}"
        feeds = _feeds(key, model, settings.inputs)
        zeros = {
            each.name: np.zeros(_shape(each.shape, 0, len(feeds[each.name]))) for each in model.session.get_inputs()
        }
        values = _values(key, name, run_any(model, zeros), settings.outputs)
        return cls(name, feeds, values, settings.scales, settings.flags, settings.padding)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(name for names in self.feeds.values() for name in names), *self.scales]))

    @property
    def outputs(self) -> tuple[str, ...]:
        """Every name that it may give: whether it runs per object shows only in the events."""
        own = [*self.values, *(self.flags or ())]
        collections = dict.fromkeys(name.partition("_")[0] for name in self.inputs if "_" in name)
        return (*own, *(_in_collection(prefix, name) for prefix in collections for name in own), *self.scales)

    def __call__(self, model: Model, survivors: Survivors) -> Columns:
        shapes = {each.name: each.shape for each in model.session.get_inputs()}
        arrays = {name: survivors[name] for name in self.inputs}
        in_rows = [name for feed, names in self.feeds.items() if len(shapes[feed]) != 3 for name in names]
        lists = [name for name in in_rows if arrays[name].ndim > 1]
        counts = self._objects(lists, arrays) if lists else None
        feeds = {}
        for feed, names in self.feeds.items():
            if len(shapes[feed]) == 3:
                table = self._padded(feed, shapes[feed], [arrays[name] for name in names])
                feeds[feed] = table if counts is None else np.repeat(table, counts, axis=0)
            else:
                table = np.stack([_rows(arrays[name], counts) for name in names], axis=1, dtype=np.float64)
                feeds[feed] = table.reshape(_shape(shapes[feed], len(table), len(names)))
        tables = run_any(model, feeds)
        results = {name: tables[output][:, position].copy() for name, (output, position) in self.values.items()}
        first = next(iter(results.values()))
        for name, (low, high) in (self.flags or {}).items():
            results[name] = (first >= (-np.inf if low is None else low)) & (first < (np.inf if high is None else high))
        if counts is not None:
            prefix = lists[0].partition("_")[0]
            if (taken := _VECTOR_FIELDS.intersection(results)) and not self.scales:
                raise JobError(
                    f"networks.{self.name}: {prefix}_{min(taken)} is part of a four-vector. Choose another name."
                )
            results = {name: each for name, each in results.items() if name not in taken}
            results = {_in_collection(prefix, name): ak.unflatten(each, counts) for name, each in results.items()}
        return results | self._scaled(arrays, first, counts)

    def _objects(self, lists: Sequence[str], arrays: Columns) -> Array:
        counts = ak.to_numpy(ak.num(arrays[lists[0]], axis=1))
        for name in lists[1:]:
            if not np.array_equal(counts, ak.to_numpy(ak.num(arrays[name], axis=1))):
                raise JobError(f"networks.{self.name}.inputs: {lists[0]} and {name} are lists of different objects.")
        return np.asarray(counts)

    def _padded(self, feed: str, shape: Sequence[Any], arrays: Sequence[Any]) -> Array:
        """(events, objects, values), or (events, values, objects) where only that fits the graph."""
        if any(array.ndim != 2 for array in arrays):
            raise JobError(f"networks.{self.name}.inputs: {feed} has three axes, so it needs branches of objects.")
        values_last = _values_last(shape, len(arrays))
        length = shape[1] if values_last else shape[2]
        if not isinstance(length, int):
            raise JobError(
                f"networks.{self.name}: {feed} takes any number of objects, so an event's result could depend on how "
                "far its chunk is padded. Export the network for a fixed number."
            )
        padded = [ak.to_numpy(ak.fill_none(ak.pad_none(each, length, clip=True), self.padding)) for each in arrays]
        return np.stack(padded, axis=2 if values_last else 1)

    def _scaled(self, arrays: Columns, factor: Array, counts: Array | None) -> Columns:
        if self.scales and not (np.isfinite(factor) & (factor > 0)).all():
            raise ModelError(f"networks.{self.name}: scales {self.scales[0]} by a value that is not a positive number.")
        factors = factor if counts is None else ak.unflatten(factor, counts)
        return {name: arrays[name] * factors for name in self.scales}


def _in_collection(prefix: str, name: str) -> str:
    return f"{prefix}_{name.removeprefix(f'{prefix}_')}"


def _rows(array: Any, counts: Array | None) -> Array:
    if counts is None:
        return np.asarray(array)
    return np.asarray(ak.to_numpy(ak.flatten(array)) if array.ndim > 1 else np.repeat(array, counts))


def _values_last(shape: Sequence[Any], count: int) -> bool:
    return bool(shape[2] == count or shape[1] != count)


def _shape(graph: Sequence[Any], rows: int, count: int) -> tuple[int, ...]:
    """That of an input with so many rows and named values."""
    if len(graph) == 3:
        objects = graph[1] if _values_last(graph, count) else graph[2]
        objects = objects if isinstance(objects, int) else 1
        return (rows, objects, count) if _values_last(graph, count) else (rows, count, objects)
    return (rows,) if len(graph) == 1 else (rows, count)


def _feeds(key: str, model: Model, given: Sequence[str] | Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    graph = {each.name: each.shape for each in model.session.get_inputs()}
    takes = f"{model.origin} takes {', '.join(f'{name} {shape}' for name, shape in graph.items())}"
    if not given:
        given = [entry.name for entry in model.card.inputs] if model.has_card else list(graph)
    feeds: dict[str, Sequence[str]]
    if isinstance(given, Mapping):
        feeds = dict(given)
    elif len(graph) == 1:
        feeds = dict.fromkeys(graph, given)
    elif len(graph) == len(given):
        feeds = {feed: [feed if set(given) == graph.keys() else name] for feed, name in zip(graph, given, strict=True)}
    else:
        feeds = {}
    if feeds.keys() != graph.keys():
        raise JobError(f"{key}.inputs: {takes}. Give a list for each, as in `{{{next(iter(graph))}: [a, b]}}`.")
    for feed, shape in graph.items():
        count = len(feeds[feed])
        sizes = zip(shape[1:], _shape(shape, 0, count)[1:], strict=False)
        wrong_size = any(isinstance(size, int) and size != ours for size, ours in sizes)
        if wrong_size or len(shape) > 3 or (len(shape) == 1 and count != 1):
            raise JobError(f"{key}.inputs: {takes}, but {feed} is given {count}: {', '.join(feeds[feed])}.")
    if model.has_card and len(graph) == 1:
        trained, ours = [entry.name for entry in model.card.inputs], list(next(iter(feeds.values())))
        if trained != ours and sorted(trained) == sorted(ours):
            raise JobError(f"{key}.inputs: {model.origin} was trained on them in the order {', '.join(trained)}.")
    return feeds


def _values(key: str, name: str, tables: Columns, given: Mapping[str, int | str]) -> dict[str, tuple[str, int]]:
    scores = [output for output, table in tables.items() if table.dtype.kind == "f"] or list(tables)
    if not scores:
        raise ModelError(f"{key}: the network has no output of numbers with a row for each row of its input.")
    if not given:
        places = [(output, position) for output in scores for position in range(tables[output].shape[1])]
        # scikit-learn and XGBoost give a label, and the probabilities of the classes 0 and 1.
        is_binary_classifier = len(scores) == 1 and len(places) == 2 and len(tables) == 2
        if len(places) == 1 or is_binary_classifier:
            return {name: places[-1]}
        return {f"{name}_{number}": place for number, place in enumerate(places)}
    values = {}
    for column, where in given.items():
        indexed = re.fullmatch(r"(.*)\[(\d+)\]", f"{scores[-1]}[{where}]" if isinstance(where, int) else where)
        output, position = (indexed[1], int(indexed[2])) if indexed else (str(where), 0)
        if output not in tables:
            known = did_you_mean(output, tables) or f" It has {', '.join(tables)}."
            raise JobError(f"{key}.outputs.{column}: the network has no output {output}.{known}")
        width = tables[output].shape[1]
        if position >= width or (width > 1 and not indexed):
            raise JobError(
                f'{key}.outputs.{column}: {output} has {width} values. Pick one, from "{output}[0]" to '
                f'"{output}[{width - 1}]".'
            )
        values[column] = (output, position)
    return values
