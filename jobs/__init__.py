"""Job files, clusters, running and resuming, the report and the command line."""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from ..analyses.reweighted import Category, Regions, ResonanceJob, ReweightedSearch, SearchJob, Variable, selected
    from .analysis import Analysis, Need
    from .job import Job
    from .pipeline import check, processors, run
    from .result import Result

__all__ = [
    "Analysis",
    "Category",
    "Job",
    "Need",
    "Regions",
    "ResonanceJob",
    "Result",
    "ReweightedSearch",
    "SearchJob",
    "Variable",
    "check",
    "processors",
    "run",
    "selected",
]

# Lazy, because workers and `demitasse --help` import this package and need almost none of it.
__getattr__ = lazy_exports(
    __name__,
    {
        **dict.fromkeys(["Analysis", "Need"], ".analysis"),
        **dict.fromkeys(["check", "processors", "run"], ".pipeline"),
        **dict.fromkeys(
            ["Category", "Regions", "ResonanceJob", "ReweightedSearch", "SearchJob", "Variable", "selected"],
            "..analyses.reweighted",
        ),
        "Job": ".job",
        "Result": ".result",
    },
)
