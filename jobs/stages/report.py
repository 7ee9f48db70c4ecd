"""The report stage. What it draws is kept, so that another heading on the plots needs no new fit or drawing."""

import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.names import safe_name
from ..engine.shipping import by_name_if_possible
from ..job import Job
from ..progress import progress
from ..report.content import Heading, Plot, Section
from .workplace import Workplace

if TYPE_CHECKING:
    from ..report.drawing import Drawn

_ENERGY_TEV = {**dict.fromkeys(range(2015, 2019), 13.0), **dict.fromkeys(range(2022, 2027), 13.6)}


@dataclass(frozen=True)
class Report:
    sections: Sequence[Section]
    plots: dict[str, "Drawn"]
    """Those that have something to show, by name, and still without their heading."""


def draw_report(place: Workplace, sections: Sequence[Section]) -> Report:
    from ..report.drawing import draw  # matplotlib takes a second to load.

    shown = [plot for section in sections for plot in section.plots]
    plots = [*shown, *(panel for plot in shown for panel in plot.panels)]
    drawn: dict[int, Drawn | None] = {}
    with progress("Drawing", "plots") as update:
        update(0, len(plots))
        for number, each in place.cluster.map(draw, [(Plot(plot.name, "", plot.draw),) for plot in plots]):
            drawn[number] = each
            update(len(drawn), len(plots))
    return Report(sections, {plot.name: each for number, plot in enumerate(plots) if (each := drawn[number])})


def write_report(place: Workplace, summary: dict[str, Any], report: Report) -> None:
    """Write the plots under their heading, list them in `summary`, and write `report.html`."""
    from ..report.heading import with_heading
    from ..report.page import report_page

    heading = _heading(place.plan.job, summary)
    images = dict(zip(report.plots, with_heading(list(report.plots.values()), heading), strict=True))
    for name, image in images.items():
        place.folder.write(f"plots/{safe_name(name)}.png", image.png)
        place.folder.write(f"plots/{safe_name(name)}.pdf", image.pdf)
    summary["plots"] = [safe_name(name) for name in images]
    place.folder.write("report.html", report_page(summary, report.sections, images))


def keep_report(place: Workplace, key: str, report: Report) -> None:
    # A user's own plot may hold something that cannot be pickled. It is then fitted again.
    with suppress(pickle.PicklingError, TypeError):
        place.folder.write_state(_path(place), key.encode() + by_name_if_possible(report))


def kept_report(place: Workplace, key: str) -> Report | None:
    """The one that was kept under `key`. A pickle can run code, so another user's is never opened."""
    path = _path(place)
    if (
        not path.is_file()
        or path.stat().st_uid != os.geteuid()
        or not (content := path.read_bytes()).startswith(key.encode())
    ):
        return None
    report: Report = pickle.loads(content[len(key) :])
    return report


def _path(place: Workplace) -> Path:
    return place.folder.state / "report.pickle"


def _heading(job: Job, summary: dict[str, Any]) -> Heading:
    years = {dataset.year for dataset in job.datasets.values() if dataset.is_data} or {
        dataset.year for dataset in job.datasets.values()
    }
    luminosity = summary["luminosity_fb"]
    if isinstance(luminosity, dict):
        luminosity = sum(value for year, value in luminosity.items() if year in years)
    energies = {_ENERGY_TEV.get(int(year[:4])) if year and year[:4].isdecimal() else None for year in years}
    energy = job.energy_tev or (energies.pop() if len(energies) == 1 else None)
    is_simulated = job.simulated or not any(dataset.is_data for dataset in job.datasets.values())
    return Heading(job.plot_label or "", is_simulated, luminosity, energy)
