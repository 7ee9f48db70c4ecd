"""Everything that can be known, and refused, before an event is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...core.errors import JobError
from ...core.settings import Affects
from ...processors.columns import EVENT_ID
from ...processors.corrections.correction import Correction
from ...processors.corrections.cuts import EventCuts
from ...processors.guards import Guards
from ...processors.histograms import Histogram
from ...processors.onnx_network import OnnxPredictor
from ..analysis import Analysis, Context, Need, Network
from ..engine.events import with_coordinates
from ..engine.skim_records import History
from ..engine.tasks import DatasetWork
from ..engine.weight_sums import SumRule
from ..fingerprint import users_code
from ..job import Job
from ..job_file.loading import LoadedJob
from ..keys import digest
from .branches import branch_like, further_branches, guards_for, require_branches, require_named_branches
from .corrections import absent_triggers, corrections_for, event_cuts
from .dataset_files import DatasetFiles
from .history import CODE, Wanted, history_after, shows_hidden_events, wanted_of
from .models import ModelSources, model_sources, require_trainable
from .networks import Networks, networks_of_job_file
from .normalisation import luminosity_for, sum_rule


@dataclass(frozen=True)
class DatasetPlan:
    found: DatasetFiles
    cuts: EventCuts
    corrections: Sequence[Correction]
    guards: Guards
    networks: Networks
    selecting: Sequence[Network]
    """The networks that have a say in which events are kept."""
    histograms: Sequence[Histogram]
    export: tuple[str, ...] | None
    branches: tuple[str, ...]
    """Those that are read."""
    skim_branches: tuple[str, ...]
    flags: tuple[str, ...]
    """Those of them that are false in a file that lacks them."""
    sum_rule: SumRule | None
    absent_triggers: Mapping[str, int]


@dataclass(frozen=True)
class Plan:
    loaded: LoadedJob
    context: Context[Any]
    """With the models that the job is given."""
    datasets: Mapping[str, DatasetPlan]
    models: ModelSources
    selecting_code: str | None
    """A digest of the user's own selection."""
    touched: frozenset[str] = frozenset()
    """The branches that an analysis without `needs` is known to read."""

    @property
    def job(self) -> Job:
        return self.loaded.job

    @property
    def analysis(self) -> Analysis[Any, Any]:
        return self.loaded.analysis

    @property
    def trains(self) -> bool:
        return bool(self.models.to_train)

    @property
    def finds_branches(self) -> bool:
        return self.analysis.needs is None

    def work(self, name: str, processor: Any, branches: tuple[str, ...] | None = None, **further: Any) -> DatasetWork:
        """What workers do to that dataset."""
        planned, found = self.datasets[name], self.touched if self.finds_branches else None
        branches = branches or planned.branches
        return DatasetWork(name, processor, branches, self.job.reading, planned.flags, found_branches=found, **further)

    @property
    def measures(self) -> bool:
        """Whether a weight needs sums over its whole dataset, which the skim gathers."""
        return any(step.measurement for planned in self.datasets.values() for step in planned.corrections)

    @property
    def blind(self) -> bool:
        return self.analysis.hides_data_of(self.job) and not self.job.unblind

    def notices(self) -> list[str]:
        notices = list(self.analysis.notices(self.context)) if self.analysis.notices else []
        for name in self.datasets:
            history = self.history(self.context, name)
            if not history.checked:
                notices.append(
                    f"{name} has skims of format 1, or converted ones, whose history cannot be checked. Their "
                    f"selection is taken to hold all of this job's events, and their sums to be those of genWeight."
                )
            if history.tightened:
                notices.append(f"{name} is from skims. It is declared tighter in {', '.join(history.tightened)}.")
            if self.hides_counts(name):
                notices.append(f"{name} is from unblinded skims, so its numbers of events before blinding are hidden.")
        return notices

    def wanted(self, context: Context[Any], name: str) -> Wanted:
        job, planned = self.job, self.datasets[name]
        regions = self.analysis.regions(context, name).columns if self.analysis.regions else ()
        digests = {CODE: digest(self.selecting_code or job.analysis, regions)}
        for model in self.selecting_models(name):
            if model in context.models:
                digests[f"models.{model}"] = context.models[model].sha256
        for network in planned.selecting:
            if isinstance(predictor := network.predict, OnnxPredictor):
                described = (predictor.feeds, predictor.values, predictor.scales, predictor.flags, predictor.padding)
                digests[f"networks.{predictor.name}"] = digest(described)
        variations: dict[str, str] = {}
        for step in (step for step in planned.corrections if step.gives != "weight"):
            code = users_code(step.function, self.loaded.folder)
            for nuisance in step.nuisances:
                variations[nuisance] = digest(variations.get(nuisance), code, step.recipe.get(nuisance))
            if not step.only_varies and (code or step.recipe):
                key = step.name if step.recipe else f"corrections.{step.name}"
                digests[key] = digest(code, step.recipe.get(""))
        return wanted_of(job, name, digests, variations, blind=self.blind)

    def selecting_models(self, name: str) -> list[str]:
        of_networks = {network.model for network in self.datasets[name].selecting if network.source}
        return sorted(of_networks | self.models.before_selection)

    def history(self, context: Context[Any], name: str) -> History:
        """That of a skim of the dataset. Input skims that do not serve the job are refused."""
        pending = [f"models.{model}" for model in self.selecting_models(name) if model not in context.models]
        return history_after(self.job, name, self.wanted(context, name), self.datasets[name].found.files, pending)

    def hides_counts(self, name: str) -> bool:
        return self.blind and self.job.datasets[name].is_data and shows_hidden_events(self.datasets[name].found.files)


def make_plan(
    loaded: LoadedJob, files: Mapping[str, DatasetFiles], *, until: Affects, touched: frozenset[str] = frozenset()
) -> Plan:
    job, analysis = loaded.job, loaded.analysis
    context = Context(job, {name: found.common_branches for name, found in files.items()}, folder=loaded.folder)
    for name, found in files.items():
        require_named_branches(job, name, found)
    of_job_file = networks_of_job_file(job)
    try:
        declared = [network for name in files for network in (*analysis.networks(context, name), *of_job_file[name])]
        models = model_sources(loaded, analysis.training(context), declared)
    except JobError:
        # A missing branch is the likeliest reason for whatever else is wrong, so it is named first.
        for name, found in files.items():
            given = {output for network in of_job_file[name] for output in network.outputs}
            require_branches(name, _own_needs(analysis, context, name, touched), found, given)
        raise
    context = replace(context, models=models.given)
    cuts = {name: event_cuts(job, name) for name in files}
    absent = absent_triggers(cuts, files)
    code = users_code(
        analysis.selecting_code(context) if analysis.selecting_code else analysis.selection, loaded.folder
    )
    datasets = {
        name: _Planner(loaded, context, name, files[name], touched).plan(
            cuts[name], of_job_file[name], absent[name], bool(code)
        )
        for name in files
    }
    plan = Plan(loaded, context, datasets, models, code, touched)
    require_trainable([step for step in models.to_train if step.selection or until > Affects.SKIM])
    _refuse_training_on_own_skims(plan)
    for name in files:
        plan.history(context, name)
        if not any(step.selection for step in models.to_train):
            analysis.selection(context, name)
        if not plan.trains:
            analysis.fill(context, name)
    return plan


def _own_needs(
    analysis: Analysis[Any, Any], context: Context[Any], name: str, touched: frozenset[str]
) -> Sequence[Need]:
    if analysis.needs:
        return analysis.needs(context, name)
    return [Need(sorted(touched & context.branches[name]), "the selection")]


def _refuse_training_on_own_skims(plan: Plan) -> None:
    for step in plan.models.to_train:
        for name, planned in plan.datasets.items():
            if not step.selection and any(network.model == step.model for network in planned.selecting):
                raise JobError(
                    f"The model {step.model} decides which events are kept, so its step needs a `selection`."
                )
            skims = [file for file in planned.found.files if file.facts.is_skim]
            if step.selection and name in step.datasets and skims:
                raise JobError(
                    f"models: `{step.model}` decides which events are kept, so it cannot be trained on the skim "
                    f"{skims[0].source.name}. Name the model that made the skims, as in "
                    f"`models: {{{step.model}: out/models/{step.model}.onnx}}`, or run on the original files."
                )


@dataclass(frozen=True)
class _Planner:
    loaded: LoadedJob
    context: Context[Any]
    name: str
    found: DatasetFiles
    touched: frozenset[str]

    def plan(
        self, cuts: EventCuts, of_job_file: Sequence[Network], absent: Mapping[str, int], selects_by_own_code: bool
    ) -> DatasetPlan:
        job, analysis, context, name, found = self.loaded.job, self.loaded.analysis, self.context, self.name, self.found
        dataset = job.datasets[name]
        own_needs = _own_needs(analysis, context, name, self.touched)
        own_networks = analysis.networks(context, name)
        histograms = analysis.histograms(context, name) if analysis.histograms else job.declared_histograms()
        export = job.export.columns if job.export and name in job.datasets_named(job.export.datasets) else None
        wanted = {*(export or ()), *(variable.column for variable in analysis.variables(context))}
        wanted.update(axis.column for histogram in histograms for axis in histogram.axes)
        wanted.update(*(each.inputs for each in (*of_job_file, *own_networks)))
        wanted.update(*(need.branches for need in own_needs))

        used = with_coordinates(wanted, found.common_branches)
        corrections = [*corrections_for(context, name, used), *analysis.corrections(context, name)]
        if dataset.is_data or dataset.kind == "alternative":
            corrections = [step.without_variations() for step in corrections if not step.only_varies]
        if dataset.is_data:
            corrections = [replace(step, measurement=None) for step in corrections]
        added = {branch for step in corrections for branch in step.adds}
        networks = Networks.of([*of_job_file, *own_networks], found.common_branches | added)
        needs = [*own_needs, *self._needs_of(cuts, corrections)]

        # A user's selection may read any network's branch without saying so.
        before_selection = {each.name for each in (networks.ordered if selects_by_own_code else own_networks)}
        before_selection &= networks.on_branches
        deciding = {output for each in networks.ordered if each.name in before_selection for output in each.outputs}
        deciding.update(*(need.branches for need in own_needs))
        deciding.update(*(step.reads for step in corrections if step.measurement))
        deciding.update(analysis.regions(context, name).columns if analysis.regions else ())
        selecting = networks.behind(deciding)

        flags = {*cuts.triggers, *cuts.veto_triggers}
        if dataset.subset and dataset.subset.branch.startswith("GenModel_"):
            flags.add(dataset.subset.branch)
        flags &= found.any_branches
        inputs = [Need(branch_like(each.inputs, context), f"`networks.{each.name}`") for each in of_job_file]
        require_branches(name, [*needs, *inputs], found, {*flags, *added, *networks.outputs})

        wanted.update(*(need.branches for need in needs))
        read = with_coordinates(wanted, found.common_branches) | flags
        kept = read | with_coordinates(further_branches(job, context, found) | self.touched, found.any_branches)

        if dataset.cross_section_pb:
            luminosity_for(job, name)
        if not dataset.is_data:
            job.rate_factors(name)
        watched = [*needs, *(Need(each.inputs, "") for each in selecting if each.name in {n.name for n in of_job_file})]
        return DatasetPlan(
            found=found,
            cuts=cuts,
            corrections=corrections,
            guards=guards_for(job, name, watched, found, blind=analysis.hides_data_of(job) and not job.unblind),
            networks=networks,
            selecting=selecting,
            histograms=histograms,
            export=export,
            branches=tuple(sorted(read)),
            skim_branches=tuple(sorted(kept)),
            flags=tuple(sorted(flags)),
            sum_rule=None if dataset.is_data else sum_rule(job, name, found, corrections),
            absent_triggers=absent,
        )

    def _needs_of(self, cuts: EventCuts, corrections: Sequence[Correction]) -> list[Need]:
        dataset = self.loaded.job.datasets[self.name]
        needs = [
            Need(EVENT_ID, "the events' identity. If the files call them otherwise, give the dataset `aliases`"),
            Need(cuts.filters, "`filters`"),
        ]
        for step in corrections:
            reads = branch_like(step.reads, self.context) if step.gives == "weight" else step.reads
            needs.append(Need(reads, f"`{step.name}`"))
        if dataset.subset:
            needs.append(Need([dataset.subset.branch], "its `subset`"))
        if dataset.generator_weight and not dataset.is_data:
            purpose = (
                "weighting simulation. Recorded data is `kind: data`; unweighted events take `generator_weight: null`"
            )
            needs.append(Need([dataset.generator_weight], purpose))
        return needs
