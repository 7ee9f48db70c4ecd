"""From a selection, features, regions and an observable to a whole analysis."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from ...core.histograms import Filled
from ...jobs.analysis import Analysis, Context, Need, Outputs, TrainingStep
from ...jobs.report.content import Findings
from ...models.ensemble import RatioEnsemble
from ...processors.reweighting.fill import SearchFill
from ...processors.reweighting.layout import Layout, Regions, Variable
from ...processors.reweighting.samples import BlindedSelection, OneMass
from ...processors.selection import Selection
from .events import ALTERNATIVE, NOMINAL, training_steps
from .fit.background import Background, Slice
from .fit.outputs import search_outputs
from .fit.results import SearchResult, fit_search
from .settings import ResonanceJob, SearchJob, of_year

JobT = TypeVar("JobT", bound=SearchJob)


@dataclass(frozen=True)
class ReweightedSearch(Generic[JobT]):
    """A search that predicts its target sample by reweighting its source sample.

    `features`, `regions` and `observable` name columns of the selection. Each may be a function of the job.
    """

    selection: Callable[[Context[JobT], str], Selection]
    """Gives a dataset's selection. That never blinds: the search does."""
    features: Sequence[Variable | str] | Callable[[JobT], Sequence[Variable | str]]
    regions: Regions | Callable[[JobT], Regions]
    observable: Variable | Callable[[JobT], Variable]
    _: KW_ONLY
    needs: Collection[str] | Callable[[Context[JobT], str], Sequence[Need]]
    """The branches that the selection reads."""
    title: str = "Search with a reweighted background"
    settings: type[JobT] = ResonanceJob  # type: ignore[assignment]
    channels: Callable[[JobT, Mapping[str, float]], Sequence[Slice]] | None = None
    """The disjoint slices in a signal point's likelihood, given its masses. Left out, all categories."""

    def analysis(self) -> Analysis[JobT, SearchResult]:
        """To add to a stage, `dataclasses.replace` it with a function that calls this search's method."""
        return Analysis(
            title=self.title,
            settings=self.settings,
            needs=self.all_needs,
            selection=self.blinded_selection,
            training=self.training,
            fill=self.fill,
            fit=self.fit,
            outputs=self.outputs,
            report=self.report,
            blinds=True,
        )

    def layout(self, job: JobT) -> Layout:
        def given(declared: Any) -> Any:
            return declared(job) if callable(declared) else declared

        features = [Variable(entry) if isinstance(entry, str) else entry for entry in given(self.features)]
        return Layout(features, given(self.regions), given(self.observable))

    def all_needs(self, context: Context[JobT], dataset: str) -> list[Need]:
        needs = [*self.needs(context, dataset)] if callable(self.needs) else [Need(self.needs, "the selection.")]
        if generated := context.job.datasets[dataset].generated_mass(context.branches[dataset]):
            needs.append(Need([generated[0]], "checking the signal's mass."))
        return needs

    def blinded_selection(self, context: Context[JobT], dataset: str) -> Selection:
        job, selection = context.job, self.selection(context, dataset)
        if generated := job.datasets[dataset].generated_mass(context.branches[dataset]):
            selection = OneMass(selection, *generated)
        return BlindedSelection(selection, self.layout(job).regions, _is_blind(job, dataset))

    def training(self, context: Context[JobT]) -> list[TrainingStep[JobT]]:
        return training_steps(context.job, self.layout(context.job))

    def fill(self, context: Context[JobT], dataset: str) -> SearchFill:
        job = context.job

        def ensemble(name: str) -> RatioEnsemble:
            return RatioEnsemble(context.models[of_year(name, job.year_of(dataset))])

        signal = job.datasets[dataset].kind == "signal"
        return SearchFill(
            self.layout(job),
            ensemble(NOMINAL),
            ensemble(ALTERNATIVE) if job.background.shape == "alternative" and not signal else None,
            held_out=job.background.held_out,
            blind=_is_blind(job, dataset),
            signal=signal,
        )

    def fit(self, context: Context[JobT], filled: Mapping[str, Filled]) -> SearchResult:
        job, layout, channels = context.job, self.layout(context.job), self.channels
        background = Background(job, layout, context.models, filled)
        if channels:
            return fit_search(background, lambda masses: channels(job, masses), default=())
        every = [Slice(category.name) for category in layout.regions.categories]
        return fit_search(background, lambda masses: every, default=every)

    def outputs(self, context: Context[JobT], result: SearchResult) -> Outputs:
        return search_outputs(result)

    def report(self, context: Context[JobT], result: SearchResult) -> Findings:
        from .report import search_findings

        return search_findings(result)


def _is_blind(job: SearchJob, dataset: str) -> bool:
    return job.datasets[dataset].is_data and not job.unblind
