"""Varied histograms that are made on the driver: from a PDF set's members, and from alternative samples."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from hist import Hist

from ...core.arrays import Array
from ...core.histograms import DIRECTIONS, Filled, Histograms, systematics_in, varied_name
from ..job import Job


def combine_members(histograms: Histograms) -> tuple[Histograms, dict[str, dict[str, Array]]]:
    """Replace members' histograms by an up and a down one. Returns their differences from the nominal too."""
    kept, shifts = {}, dict[tuple[str, str], list[Array]]()
    for path, histogram in histograms.items():
        if path.startswith("members/"):
            _, nuisance, _, name = path.split("/", 3)
            shifts.setdefault((nuisance, name), []).append(
                histogram.values(flow=True) - histograms[name].values(flow=True)
            )
        else:
            kept[path] = histogram
    members: dict[str, dict[str, Array]] = {}
    for (nuisance, name), each in shifts.items():
        nominal, size = kept[name], np.sqrt(np.sum(np.square(each), axis=0))
        kept[varied_name(name, nuisance, "up")] = _with_values(nominal, nominal.values(flow=True) + size)
        kept[varied_name(name, nuisance, "down")] = _with_values(nominal, nominal.values(flow=True) - size)
        inside = [slice(int(axis.traits.underflow), axis.traits.underflow + axis.size) for axis in nominal.axes]
        members.setdefault(nuisance, {})[name] = np.array(each)[:, *inside]
    return kept, members


def with_alternatives(job: Job, filled: Mapping[str, Filled]) -> dict[str, Filled]:
    """Each alternative sample's histograms as a variation of the dataset that it stands for. One alone is mirrored."""
    sides: dict[tuple[str, str], dict[str, Histograms]] = {}
    for name, dataset in job.datasets.items():
        if dataset.varies:
            pair = sides.setdefault((dataset.varies.dataset, dataset.varies.nuisance), {})
            pair[dataset.varies.direction] = filled[name].histograms
    result = dict(filled)
    for (target, nuisance), given in sides.items():
        histograms = dict(result[target].histograms)
        for name, nominal in filled[target].histograms.items():
            if not all(name in each for each in given.values()) or name.endswith("_members"):
                continue
            other = next(iter(given.values()))[name]
            mirrored = _with_values(other, np.maximum(2 * nominal.values(flow=True) - other.values(flow=True), 0))
            for direction in DIRECTIONS:
                histograms[varied_name(name, nuisance, direction)] = (
                    given[direction][name] if direction in given else mirrored
                )
        resampled = result[target].resampled | {nuisance}
        result[target] = replace(
            result[target], histograms=histograms, systematics=systematics_in(histograms), resampled=resampled
        )
    return result


def without_effect(filled: Mapping[str, Filled]) -> list[str]:
    """The nuisance parameters under which every histogram of every dataset is the nominal one."""
    matters: dict[str, bool] = {}
    for each in filled.values():
        for path, varied in each.histograms.items():
            if path.startswith("variations/"):
                _, side, name = path.split("/", 2)
                nuisance = side.rpartition("_")[0]
                if not matters.get(nuisance):
                    nominal = each.histograms[name].values(flow=True)
                    matters[nuisance] = not np.allclose(varied.values(flow=True), nominal, rtol=1e-9, atol=0)
    return [nuisance for nuisance, changes in matters.items() if not changes]


def _with_values(histogram: Hist, values: Array) -> Hist:
    copy = histogram.copy()
    copy.view(flow=True).value = values
    return copy
