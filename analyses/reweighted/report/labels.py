"""What the plots of a search call its samples, signals and channels."""

from collections.abc import Iterator
from itertools import product

from ....jobs.report.style import VERMILION
from ....jobs.report.text import literal
from ....processors.reweighting.layout import EVERYTHING
from ...binned_fit.report.stacks import Look
from ...binned_fit.settings import Year
from ..fit.background import Slice
from ..fit.channels import REWEIGHTED, channel_name
from ..fit.results import PointResult, SearchResult

_SYMBOLS = {"mass": "$m$", "m_x": "$m_X$", "m_y": "$m_Y$"}


def looks_of(result: SearchResult) -> dict[str, Look]:
    """What a signal has added to the reweighted background is drawn as taken out of it."""
    job, looks = result.background.job, {}
    has_simulation = any(dataset.kind == "simulation" for dataset in job.datasets.values())
    reweighted = Look("Reweighted data" if has_simulation else "Background")
    for model in filter(None, (result.model, *(point.model for point in result.points))):
        for sample in (sample for channel in model.channels for sample in channel.samples):
            if sample.subtracted or sample.name == REWEIGHTED:
                looks[sample.name] = reweighted
            else:
                looks[sample.name] = (
                    Look("Signal", VERMILION) if sample.signal else Look(literal(job.process_of(sample.name)))
                )
    return looks


def label_of(point: PointResult) -> str:
    """For legends."""
    masses = (f"{_SYMBOLS.get(name, literal(name))} = {value:g}" for name, value in point.parameters.items())
    return f"{', '.join(masses)} GeV" if point.parameters else literal(point.name)


def channels_of(result: SearchResult) -> Iterator[tuple[str, Slice, Year, str]]:
    """The name of each channel that is drawn, with its slice, year and region."""
    background, regions = result.background, result.background.layout.regions
    parts = {*result.slices, *(part for point in result.points for part in point.slices)}
    for part, year, region in product(parts, background.years, (regions.signal, regions.validation)):
        yield channel_name(background, part, year, region), part, year, region


def xlabels_of(result: SearchResult) -> dict[str, str]:
    layout = result.background.layout
    return {
        name: layout.observable_of(layout.category(part.category)).title for name, part, _, _ in channels_of(result)
    }


def titles_of(result: SearchResult) -> dict[str, str]:
    titles = {}
    for name, part, year, region in channels_of(result):
        words = [literal(word) for word in (region, year, part.category) if word not in (None, EVERYTHING.name)]
        if part.window and (sliced := result.background.layout.category(part.category).slices):
            low, high = part.window
            words.append(f"{sliced.label or literal(sliced.column)} {low:g}-{high:g}")
        titles[name] = ", ".join(words)
    return titles
