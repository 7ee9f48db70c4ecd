"""Job files, clusters, running and resuming, the report and the command line.

This is the front door: it has every name that a user's analysis needs.
"""

from typing import TYPE_CHECKING

from ..core.lazy import export_lazily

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

# Workers and `demitasse --help` import this package, and need almost none of it.
export_lazily(__name__)
