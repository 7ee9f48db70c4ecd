"""What the workers run for `analysis: templates`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak

from ...core.errors import JobError
from ...core.names import safe_name
from ...jobs.analysis import Context
from ...jobs.job_file.user_code import import_object
from ...processors.histograms import Part
from ...processors.regions import KeepNamedRegions, fill_yields
from ...processors.selection import Fill, Selected, Selection
from .settings import TemplatesJob


def users_function(context: Context[TemplatesJob]) -> Callable[..., Any]:
    function: Callable[..., Any] = import_object(context.job.selection, context.folder, "selection")
    if not callable(function):
        raise JobError(f"selection: {context.job.selection} is not a function.")
    return function


def selection(context: Context[TemplatesJob], dataset: str) -> Selection:
    job, function = context.job, users_function(context)
    signature = inspect.signature(function)
    offered = {"year": job.calendar_year(dataset), "is_data": job.datasets[dataset].is_data}
    options = {name: value for name, value in offered.items() if name in signature.parameters} | dict(job.options)
    try:
        signature.bind("events", **options)
    except TypeError as error:
        raise JobError(f"options: do not fit {job.selection}: {error}.") from error
    return partial(_checked, partial(function, **options))


def _checked(select: Callable[[ak.Array], Any], events: ak.Array) -> Selected:
    result = select(events)
    if not isinstance(result, Selected):
        raise JobError(
            f"selection: returned a {type(result).__name__}. End it with `return selected(cuts={{...}}, "
            "columns={...})`, with `selected` from demitasse.jobs."
        )
    return result


def regions(context: Context[TemplatesJob], dataset: str) -> KeepNamedRegions:
    job = context.job
    return KeepNamedRegions(job.regions, job.hidden_regions, job.datasets[dataset].is_data)


def parts(context: Context[TemplatesJob], dataset: str) -> list[Part]:
    """A hidden region gets no histogram of data, which would read as zero counts."""
    job = context.job
    hidden = job.hidden_regions if job.datasets[dataset].is_data else ()
    return [Part(safe_name(name), (name,)) for name in job.regions if name not in hidden] if job.regions else [Part()]


def fill(context: Context[TemplatesJob], dataset: str) -> Fill:
    return partial(fill_yields, context.job.regions)
