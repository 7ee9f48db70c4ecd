"""The report stage. What it draws is kept, so that another heading on the plots needs no new fit."""

import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.names import safe_name
from ..engine.shipping import by_name_if_possible
from ..job import Job
from ..progress import progress
from ..report.content import Heading, Plot, Section
from .workplace import Workplace

_ENERGY_TEV = {**dict.fromkeys(range(2015, 2019), 13.0), **dict.fromkeys(range(2022, 2027), 13.6)}


def write_report(place: Workplace, summary: dict[str, Any], sections: Sequence[Section]) -> None:
    """Draw the plots, list them in `summary`, and write `report.html`."""
    from ..report.drawing import draw  # matplotlib takes a second to load.
    from ..report.page import report_page

    shown = [plot for section in sections for plot in section.plots]
    plots: list[Plot] = [*shown, *(panel for plot in shown for panel in plot.panels)]
    heading, images = _heading(place.plan.job, summary), {}
    with progress("Drawing", "plots") as update:
        update(0, len(plots))
        calls = [(Plot(plot.name, "", plot.draw), heading) for plot in plots]
        for done, (number, drawn) in enumerate(place.cluster.map(draw, calls), 1):
            if drawn:
                images[plots[number].name] = drawn
                place.folder.write(f"plots/{safe_name(plots[number].name)}.png", drawn.png)
                place.folder.write(f"plots/{safe_name(plots[number].name)}.pdf", drawn.pdf)
            update(done, len(plots))
    summary["plots"] = [safe_name(plot.name) for plot in plots if plot.name in images]
    place.folder.write("report.html", report_page(summary, sections, images))


def keep_sections(place: Workplace, key: str, sections: Sequence[Section]) -> None:
    # A user's own plot may hold something that cannot be pickled. It is then fitted again.
    with suppress(pickle.PicklingError, TypeError):
        place.folder.write_state(_path(place), key.encode() + by_name_if_possible(list(sections)))


def kept_sections(place: Workplace, key: str) -> list[Section] | None:
    """Those that were kept under `key`. A pickle can run code, so another user's is never opened."""
    path = _path(place)
    if (
        not path.is_file()
        or path.stat().st_uid != os.geteuid()
        or not (content := path.read_bytes()).startswith(key.encode())
    ):
        return None
    sections: list[Section] = pickle.loads(content[len(key) :])
    return sections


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
