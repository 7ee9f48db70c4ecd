"""A search whose background is a source sample, reweighted to the target sample by a bootstrap ensemble."""

from ...processors.binned import Variable
from ...processors.reweighting.layout import Category, Regions
from .fit.background import Background, Slice
from .fit.results import PointResult, SearchResult
from .search import FromFiles, ReweightedSearch
from .settings import BackgroundSettings, ResonanceJob, SearchDataset, SearchJob

__all__ = [
    "Background",
    "BackgroundSettings",
    "Category",
    "FromFiles",
    "PointResult",
    "Regions",
    "ResonanceJob",
    "ReweightedSearch",
    "SearchDataset",
    "SearchJob",
    "SearchResult",
    "Slice",
    "Variable",
]
