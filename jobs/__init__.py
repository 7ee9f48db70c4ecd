"""Job files, clusters, running and resuming, the report and the command line.

This is the front door: it has every name that a user's analysis needs.
"""

from typing import TYPE_CHECKING

from ..core.lazy import lazy_exports

if TYPE_CHECKING:
    from ..analyses.reweighted import Category as Category
    from ..analyses.reweighted import Regions as Regions
    from ..analyses.reweighted import ResonanceJob as ResonanceJob
    from ..analyses.reweighted import ReweightedSearch as ReweightedSearch
    from ..analyses.reweighted import SearchJob as SearchJob
    from ..core.settings import Affects as Affects
    from ..processors.binned import Variable as Variable
    from ..processors.corrections.correction import Correction as Correction
    from ..processors.corrections.correction import Variation as Variation
    from ..processors.histograms import Histogram as Histogram
    from ..processors.selection import Selected as Selected
    from ..processors.selection import selected as selected
    from .analysis import Analysis as Analysis
    from .analysis import Need as Need
    from .analysis import Network as Network
    from .analysis import Outputs as Outputs
    from .analysis import TrainingStep as TrainingStep
    from .job import Job as Job
    from .own_processor.running import run_processor as run_processor
    from .pipeline import check as check
    from .pipeline import processors as processors
    from .pipeline import run as run
    from .report.content import Check as Check
    from .report.content import Findings as Findings
    from .report.content import Plot as Plot
    from .report.content import Section as Section
    from .report.content import Table as Table
    from .result import Result as Result

_MODULES = {
    "..analyses.reweighted": ["Category", "Regions", "ResonanceJob", "ReweightedSearch", "SearchJob"],
    "..core.settings": ["Affects"],
    "..processors.binned": ["Variable"],
    "..processors.corrections.correction": ["Correction", "Variation"],
    "..processors.histograms": ["Histogram"],
    "..processors.selection": ["Selected", "selected"],
    ".analysis": ["Analysis", "Need", "Network", "Outputs", "TrainingStep"],
    ".job": ["Job"],
    ".own_processor.running": ["run_processor"],
    ".pipeline": ["check", "processors", "run"],
    ".report.content": ["Check", "Findings", "Plot", "Section", "Table"],
    ".result": ["Result"],
}
if not TYPE_CHECKING:
    __all__ = sorted(name for names in _MODULES.values() for name in names)

# Lazy, because workers and `demitasse --help` import this package and need almost none of it.
__getattr__ = lazy_exports(__name__, {name: module for module, names in _MODULES.items() for name in names})
