"""From a selection, features, regions and an observable to a whole analysis."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from ...core.errors import JobError
from ...core.histograms import Filled
from ...core.names import safe_name
from ...jobs.analysis import Analysis, Context, Need, Network, Outputs, Starter, TrainingStep, nothing
from ...jobs.report.content import Findings
from ...models.ensemble import RatioEnsemble
from ...processors.binned import Variable
from ...processors.corrections.correction import Correction
from ...processors.histograms import Histogram, Part
from ...processors.reweighting.fill import RELATIVE_WEIGHT, SearchFill, declared_parts
from ...processors.reweighting.layout import Layout, Regions
from ...processors.reweighting.samples import KeepRegions, OneMass
from ...processors.selection import Fill, Selection
from ..binned_fit.settings import of_year
from .events import ALTERNATIVE, NOMINAL, ensembles, training_steps
from .fit.background import Background, Slice
from .fit.declared import declared_closures
from .fit.outputs import search_outputs
from .fit.results import SearchResult, fit_search
from .fit.validation import ClosureTest
from .settings import ResonanceJob, SearchJob

JobT = TypeVar("JobT", bound=SearchJob)
T = TypeVar("T")


@dataclass(frozen=True)
class FromFiles(Generic[T]):
    """Features, regions or an observable that depend on the files' branches, and so are a function of the context."""

    function: Callable[[Context[Any]], T]


@dataclass(frozen=True)
class ReweightedSearch(Generic[JobT]):
    """A search that predicts its target sample by reweighting its source sample.

    `features`, `regions` and `observable` name columns of the selection or of a network. Each may be a function of
    the job. Callables that take a `str` get a dataset's name.
    """

    selection: Callable[[Context[JobT], str], Selection]
    """Gives a dataset's selection. That never blinds: the search does."""
    features: Sequence[Variable | str] | Callable[[JobT], Sequence[Variable | str]] | FromFiles[Sequence[Variable]]
    regions: Regions | Callable[[JobT], Regions] | FromFiles[Regions]
    observable: Variable | Callable[[JobT], Variable]
    _: KW_ONLY
    needs: Collection[str] | Callable[[Context[JobT], str], Sequence[Need]] | None = None
    """The branches that the selection reads. Left out, they are found."""
    title: str = "Search with a reweighted background"
    settings: type[JobT] = ResonanceJob  # type: ignore[assignment]
    corrections: Callable[[Context[JobT], str], Sequence[Correction]] = nothing
    networks: Callable[[Context[JobT], str], Sequence[Network]] = nothing
    histograms: Callable[[Context[JobT], str], Sequence[Histogram]] = nothing
    """One of the job file's replaces one of these that has its name."""

    further_fill: Callable[[Context[JobT], str], Fill | None] | None = None
    """For histograms that are not of columns."""

    channels: Callable[[JobT, Mapping[str, float]], Sequence[Slice]] | None = None
    """The disjoint slices in a signal point's likelihood, given its masses. Left out, all categories."""
    choose_channels: Callable[[Background, Mapping[str, float] | None], Sequence[Slice]] | None = None
    """In place of `channels`, where the choice takes the prediction. It gets None for a job without signals."""
    further_fit: Callable[[Context[JobT], SearchResult], Any] | None = None
    """What it returns becomes the result's `further`."""
    further_results: Callable[[Context[JobT], SearchResult], Mapping[str, Any]] | None = None
    """Added to `results` in the summary."""
    further_findings: Callable[[Context[JobT], SearchResult], Findings] | None = None
    """Its answer comes before the search's, and its sections take their places by their `order`."""
    drawn_closures: Callable[[Sequence[ClosureTest]], Sequence[ClosureTest]] = list
    """Picks the closure tests that get a plot. All are in the table."""

    notices: Callable[[Context[JobT]], Sequence[str]] | None = None
    builtin_models: Path | None = None
    starter: Starter | None = None
    demo: Callable[[Path, bool], dict[str, Any]] | None = None

    def analysis(self) -> Analysis[JobT, SearchResult]:
        """The record that a job file names. Its stages are this search's methods."""
        return Analysis(
            title=self.title,
            settings=self.settings,
            needs=None if self.needs is None else self._needs,
            selection=self.selection,
            training=self.training,
            fill=self.fill,
            fit=self.fit,
            outputs=self.outputs,
            report=self.report,
            corrections=self._corrections,
            networks=self._networks,
            histograms=self._histograms,
            regions=self._keep_regions,
            varied_region=self._varied_region,
            parts=self._parts,
            variables=lambda context: [*self.layout(context).variables, RELATIVE_WEIGHT],
            blinds=True,
            notices=self.notices,
            builtin_models=self.builtin_models,
            starter=self.starter,
            demo=self.demo,
        )

    def layout(self, context: Context[JobT]) -> Layout:
        def given(declared: Any) -> Any:
            if isinstance(declared, FromFiles):
                return declared.function(context)
            return declared(context.job) if callable(declared) else declared

        features = [Variable(entry) if isinstance(entry, str) else entry for entry in given(self.features)]
        regions = given(self.regions)
        if (chosen := context.job.chosen_observable) is None:
            return Layout(features, regions, given(self.observable))
        categories = [replace(category, observable=None) for category in regions.categories]
        return Layout(features, replace(regions, categories=categories), chosen)

    def training(self, context: Context[JobT]) -> list[TrainingStep[JobT]]:
        return training_steps(context, self.layout(context))

    def fill(self, context: Context[JobT], dataset: str) -> SearchFill:
        job = context.job

        def ensemble(name: str) -> RatioEnsemble:
            return RatioEnsemble(context.models[of_year(name, job.year_of(dataset))])

        signal = job.datasets[dataset].kind == "signal"
        return SearchFill(
            self.layout(context),
            ensemble(NOMINAL),
            ensemble(ALTERNATIVE) if job.background.shape == "alternative" and not signal else None,
            held_out=job.background.held_out,
            blind=_is_blind(job, dataset),
            signal=signal,
            further=self.further_fill(context, dataset) if self.further_fill else None,
        )

    def fit(self, context: Context[JobT], filled: Mapping[str, Filled]) -> SearchResult:
        job = context.job
        background = Background(job, self.layout(context), context.models, filled)
        result = fit_search(background, partial(self._slices, background), context.map)
        data = next(name for name, dataset in job.datasets.items() if dataset.is_data)
        result = replace(result, declared=declared_closures(background, self._histograms(context, data)))
        return replace(result, further=self.further_fit(context, result)) if self.further_fit else result

    def outputs(self, context: Context[JobT], result: SearchResult) -> Outputs:
        return search_outputs(result, self.further_results(context, result) if self.further_results else {})

    def report(self, context: Context[JobT], result: SearchResult) -> Findings:
        from .report import search_findings

        common = search_findings(result, self.drawn_closures)
        if self.further_findings is None:
            return common
        own = self.further_findings(context, result)
        answer, checks = [*own.answer, *common.answer], [*common.checks, *own.checks]
        return Findings(answer, checks, [*common.sections, *own.sections], own.headline or common.headline)

    def _slices(self, background: Background, masses: Mapping[str, float] | None) -> Sequence[Slice]:
        if self.choose_channels:
            return self.choose_channels(background, masses)
        if self.channels:
            return () if masses is None else self.channels(cast(JobT, background.job), masses)
        return [Slice(category.name) for category in background.layout.regions.categories]

    def _needs(self, context: Context[JobT], dataset: str) -> Sequence[Need]:
        return self.needs(context, dataset) if callable(self.needs) else [Need(self.needs or (), "the selection.")]

    def _corrections(self, context: Context[JobT], dataset: str) -> list[Correction]:
        corrections = list(self.corrections(context, dataset))
        if generated := context.job.datasets[dataset].generated_mass(context.branches[dataset]):
            corrections.append(Correction("mass", OneMass(*generated), gives="cuts", reads=[generated[0]]))
        return corrections

    def _networks(self, context: Context[JobT], dataset: str) -> list[Network]:
        varied = any(each.varied and not each.where for each in self._histograms(context, dataset))
        return [*self.networks(context, dataset), *ensembles(context, self.layout(context), dataset, varied=varied)]

    def _histograms(self, context: Context[JobT], dataset: str) -> list[Histogram]:
        job, layout = context.job, self.layout(context)
        declared = {each.name: each for each in (*self.histograms(context, dataset), *job.declared_histograms())}
        for category in layout.regions.categories:
            folder = layout.folder(category, "").partition("/")[0]
            if folder in {safe_name(name) for name in job.histograms if name != job.observable}:
                raise JobError(
                    f"histograms.{folder}: the search fills {folder} itself, in the bins that it fits. To fit in "
                    f"yours, set `observable: {folder}`. To only plot them, use another name, with the column under "
                    f"`axes`."
                )
            declared.pop(folder, None)
        return list(declared.values())

    def _keep_regions(self, context: Context[JobT], dataset: str) -> KeepRegions:
        return KeepRegions.of(self.layout(context).regions, blind=_is_blind(context.job, dataset))

    def _varied_region(self, context: Context[JobT], dataset: str) -> str | None:
        if self.further_fill or any(each.varied for each in self._histograms(context, dataset)):
            return None
        return self.layout(context).regions.signal

    def _parts(self, context: Context[JobT], dataset: str) -> list[Part]:
        job = context.job
        signal = job.datasets[dataset].kind == "signal"
        return declared_parts(self.layout(context).regions, blind=_is_blind(job, dataset), signal=signal)


def _is_blind(job: SearchJob, dataset: str) -> bool:
    return job.datasets[dataset].is_data and not job.unblind
