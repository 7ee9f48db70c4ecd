"""What the networks were trained on, and whether the job's photons and branches are what they expect."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from hist import Hist
from matplotlib.figure import Figure

from ....models.card import Card
from ...analyses.merged_photon.results import Results
from ...analyses.merged_photon.stages import PhotonContext, cut_roles, selection
from ..content import Check, Findings, Plot, Section, Table
from ..style import BLUE, GREY, panels
from .drawing import algorithm_label, percent

MAX_OUTSIDE = 0.1
_HARMLESS = ("supercluster_eta", "in_barrel")
"""Without these branches the acceptance is still applied, on `eta`."""


def findings(context: PhotonContext, results: Results) -> Findings:
    cards = {name: model.card for name, model in context.models.items()}
    tables = [_networks(cards)] if cards else []
    for name, card in cards.items():
        if scan := card.merit.get("negative_range_scan"):
            tables.append(_range_search(name, scan))
    rows = [
        [algorithm_label(name), dataset, f"{total:,}", percent(outside / total) if total else "no candidates"]
        for name, datasets in results.outside.items()
        for dataset, (outside, total) in datasets.items()
    ]
    if rows:
        header = ["Algorithm", "Dataset", "Candidates", "Outside"]
        tables.append(Table("Candidates with an input outside the training range", header, rows))
    plots = []
    if results.training is not None:
        caption = "The training samples before flattening. Single photons are in the first mass bin."
        plots.append(Plot("training_sample", caption, partial(_training, results.training)))
    answer = []
    if not any(dataset.sample != "training" for dataset in context.job.datasets.values()):
        errors = ", ".join(f"{algorithm_label(name)} {_held_out(card)}" for name, card in cards.items())
        answer.append(f"Mean absolute error in MeV on the decays held out of training: {errors or 'no network'}.")
    checks = [*_extrapolation(context, results.outside), _cuts(context)]
    return Findings(answer, checks, [Section("Networks", tables=tables, plots=plots)] if tables or plots else [])


def _held_out(card: Card) -> str:
    error = card.merit.get("mae")
    return f"{1000 * error:.0f}" if isinstance(error, float) else "not recorded"


def _networks(cards: Mapping[str, Card]) -> Table:
    def dropped(card: Card) -> str:
        names = card.training.get("dropped_inputs")
        return ", ".join(map(str, names)) if isinstance(names, list) and names else "none"

    rows = [[algorithm_label(name), _held_out(card), dropped(card)] for name, card in cards.items()]
    return Table("From the model cards", ["Network", "MAE, held out [MeV]", "Inputs dropped as constant"], rows)


def _range_search(name: str, scan: Any) -> Table:
    rows = [
        [f"{step['negative_range']:g}", "yes" if step["closed"] else "no"]
        + [f"{1000 * step[key]:.0f}" for key in ("low_mass_bias", "mae")]
        for step in scan
    ]
    header = ["Negative range [GeV]", "Closes the gap", "Bias at low mass [MeV]", "MAE [MeV]"]
    return Table(f"{algorithm_label(name)}: the search for the negative range", header, rows)


def _extrapolation(context: PhotonContext, outside: Mapping[str, Mapping[str, tuple[int, int]]]) -> Iterator[Check]:
    for name in context.job.compared:
        if name not in context.models and name not in context.job.foreign:
            continue
        title = f"Inside the training range: {algorithm_label(name)}"
        shares = {dataset: beyond / total for dataset, (beyond, total) in outside.get(name, {}).items() if total}
        if not shares:
            yield Check(title, None, "No candidate was regressed: that takes a sample other than `training`.")
            continue
        worst = max(shares, key=shares.__getitem__)
        detail = f"The largest share outside it is {percent(shares[worst])}, in {worst}"
        yield Check(title, shares[worst] <= MAX_OUTSIDE, f"{detail}; {100 * MAX_OUTSIDE:g} % is allowed.")


def _cuts(context: PhotonContext) -> Check:
    job, missing = context.job, dict[str, list[str]]()
    for name in job.datasets:
        read = selection(context, name).branches
        for role in cut_roles(job, name):
            if role not in read and role not in _HARMLESS and getattr(job.branches, role):
                missing.setdefault(" or ".join(getattr(job.branches, role)), []).append(name)
    if not missing:
        return Check("All cuts applied", True, "The files have a branch for every cut.")
    lacking = "; ".join(f"{branches} ({', '.join(names)})" for branches, names in missing.items())
    return Check("All cuts applied", False, f"No cut is made on these, which some files lack: {lacking}.")


def _training(truth: Hist) -> Figure:
    figure, all_axes = panels(2)
    for index, axes in enumerate(all_axes):
        counts, axis = truth.project(index).values(), truth.axes[index]
        axes.stairs(counts, axis.edges, color=BLUE, lw=1.3)
        axes.stairs(counts + np.sqrt(counts), axis.edges, baseline=counts - np.sqrt(counts), fill=True, color=GREY)
        last = max(np.flatnonzero(counts), default=len(counts) - 1)
        axes.set(xlabel=axis.label, ylabel="Candidates", xlim=(0, 1.1 * axis.edges[last + 1]), ylim=(0, None))
    return figure
