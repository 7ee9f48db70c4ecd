"""What the networks were trained on, and whether the job's photons and branches are what they expect."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from hist import Hist
from matplotlib.figure import Figure

from ....fits.merged_photon.spectrum import Spectrum
from ....jobs.report.content import Check, Findings, Plot, Section, Table
from ....jobs.report.style import BLUE, panels
from ....models.card import Card
from ...readout_check import readout_check
from ..events import PhotonContext, cuts_left_out, trainings
from ..fit.results import Results
from ..settings import REGRESSOR, RESNET
from .drawing import algorithm_label, band, percent

MAX_OUTSIDE = 0.1


def findings(context: PhotonContext, results: Results) -> Findings:
    cards = {name: model.card for name, model in context.models.items() if name in trainings(context.job)}
    tables = [_networks(cards)] if cards else []
    for name, card in cards.items():
        if scan := card.merit.get("negative_range_scan"):
            tables.append(_range_search(name, scan))
    rows = []
    for name, datasets in results.outside.items():
        for dataset, (outside, total) in datasets.items():
            heavy = results.heavy.get(name, {}).get(dataset)
            shares = [percent(outside / total) if total else "no candidates", "" if heavy is None else percent(heavy)]
            rows.append([algorithm_label(name), dataset, f"{total:,}", *shares])
    if rows:
        header = ["Algorithm", "Dataset", "Candidates", "An input outside", "Flagged as too heavy"]
        tables.append(Table("Candidates beyond the training range", header, rows))
    plots = []
    if results.training is not None:
        caption = "The training samples before flattening. Single photons are in the first mass bin."
        plots.append(Plot("training_sample", caption, partial(_training, results.training)))
    answer = []
    if not any(dataset.sample != "training" for dataset in context.job.datasets.values()):
        errors = ", ".join(f"{algorithm_label(name)} {_held_out(card)}" for name, card in cards.items())
        answer.append(f"Mean absolute error in MeV on the decays held out of training: {errors or 'no network'}.")
    left_out = " ".join(cuts_left_out(context))
    cuts = Check("All cuts applied", not left_out, left_out or "The files have a branch for every cut.")
    readouts = [
        readout_check(algorithm_label(name), card, results.hit_spectra)
        for name, card in cards.items()
        if name in (REGRESSOR, RESNET)
    ]
    checks = [*_extrapolation(context, results.outside), *readouts, cuts]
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


def _training(truth: Hist) -> Figure:
    figure, all_axes = panels(2)
    for index, axes in enumerate(all_axes):
        counts, axis = Spectrum.of(truth.project(index)), truth.axes[index]
        band(axes, counts, colour=BLUE)
        last = max(np.flatnonzero(counts.values), default=len(axis) - 1)
        axes.set(xlabel=axis.label, ylabel="Candidates", xlim=(0, 1.1 * axis.edges[last + 1]), ylim=(0, None))
    return figure
