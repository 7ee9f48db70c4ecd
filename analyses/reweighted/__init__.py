"""A search whose background is a source sample, reweighted to the target sample by a bootstrap ensemble."""

from ...processors.reweighting.layout import Category, Regions, Variable
from ...processors.reweighting.samples import selected
from .fit.background import Background, Slice
from .fit.results import PointResult, SearchResult
from .search import ReweightedSearch
from .settings import BackgroundSettings, ResonanceJob, SearchDataset, SearchJob

__all__ = [
    "Background",
    "BackgroundSettings",
    "Category",
    "PointResult",
    "Regions",
    "ResonanceJob",
    "ReweightedSearch",
    "SearchDataset",
    "SearchJob",
    "SearchResult",
    "Slice",
    "Variable",
    "selected",
]
