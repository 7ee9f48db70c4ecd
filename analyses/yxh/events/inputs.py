"""Which of the files' branches stand in for what.

Datasets that one working point or one ensemble applies to get the same choice, made from the branches they share.
"""

from collections.abc import Iterable

from ....core.errors import InputError
from ....core.settings import for_year, narrowed
from ....jobs.analysis import Context, Need
from ....processors.yxh.anomaly import COUNT_BRANCH, ScoreInputs
from ....processors.yxh.constituents import ConstituentBranches, constituents_in
from ....processors.yxh.selection import YXHSelection
from ....processors.yxh.settings import Cuts
from ....processors.yxh.tagger import KNOWN_TAGGERS, Tagger, taggers_in
from ..settings import YXHJob

YXHContext = Context[YXHJob]
_STAND_IN_TRACKS = 30.0
"""For the bundled ensembles, which need a count, on files that have none."""


def _all_have(context: YXHContext, datasets: Iterable[str], branch: str) -> bool:
    return all(branch in context.branches[name] for name in datasets)


def tagger(context: YXHContext, dataset: str) -> Tagger:
    job, year = context.job, context.job.calendar_year(dataset)
    if (xbb := job.xbb).higgs:
        qcd = for_year(xbb.qcd, year, "xbb.qcd") if xbb.qcd else None
        return Tagger(for_year(xbb.higgs, year, "xbb.higgs"), qcd or None, for_year(xbb.top, year, "xbb.top"))
    found = {name: taggers_in(context.branches[name]) for name in job.datasets if job.calendar_year(name) == year}
    for known in KNOWN_TAGGERS:
        if all(known in own for own in found.values()):
            return known
    listed = "; ".join(f"{name} has {', '.join(t.higgs for t in own) or 'none'}" for name, own in found.items())
    raise InputError(
        f"D_Xbb needs an H -> bb score of large jets, the same one wherever one threshold applies, but {listed}. "
        "Name a FatJet branch as `xbb.higgs`, or give datasets from different productions each a `year`."
    )


def constituents(context: YXHContext, dataset: str) -> ConstituentBranches | None:
    return context.job.constituents or constituents_in(context.branches[dataset])


def tracks(context: YXHContext, dataset: str) -> str | ConstituentBranches | float | None:
    job = context.job
    if job.large_jets.track_count_branch:
        return job.large_jets.track_count_branch
    alike = [name for name in job.datasets if job.year_of(name) == job.year_of(dataset)]
    if _all_have(context, alike, "FatJet_chMultiplicity"):
        return "chMultiplicity"
    layouts = {name: constituents(context, name) for name in alike}
    if all(layout and context.branches[name].issuperset(layout.for_tracks) for name, layout in layouts.items()):
        return layouts[dataset]
    if _all_have(context, alike, "FatJet_nConstituents"):
        return "nConstituents"
    return _STAND_IN_TRACKS if job.models == "builtin" else None


def has_track_count(context: YXHContext) -> bool:
    """The datasets of a year all have one or all lack it, so any of them answers for the year."""
    one_per_year = {context.job.year_of(name): name for name in context.job.datasets}
    return all(tracks(context, name) for name in one_per_year.values())


def why_anomaly_is_off(context: YXHContext) -> str | None:
    """None where the region is on. It needs constituents in the data and their simulated backgrounds."""
    job = context.job
    if not job.anomaly.enabled:
        return "The anomaly region is off, by `anomaly.enabled`."
    if job.anomaly.score:
        return None
    needed = [name for name, dataset in job.datasets.items() if dataset.kind != "signal"] or [*job.datasets]
    if lacking := [name for name in needed if not constituents(context, name)]:
        return f"The anomaly region is off: there are no jet constituents (PFCand or PFCands) in {', '.join(lacking)}."
    return None


def score_inputs(context: YXHContext, dataset: str) -> ScoreInputs | None:
    """None where the dataset's jets are not scored."""
    if why_anomaly_is_off(context):
        return None
    if context.job.anomaly.score:
        return ScoreInputs(None, context.job.anomaly.score)
    scored = [name for name in context.job.datasets if constituents(context, name)]
    return (
        ScoreInputs(constituents(context, dataset), None, _all_have(context, scored, COUNT_BRANCH))
        if dataset in scored
        else None
    )


def discriminants(context: YXHContext) -> dict[str, str]:
    """Each year's formula for D_Xbb."""
    job = context.job
    return {
        job.calendar_year(name) or "all": tagger(context, name).formula(job.xbb.top_fraction) for name in job.datasets
    }


def _track_source(source: str | ConstituentBranches | float | None) -> str:
    if isinstance(source, float):
        return f"no branch, so the bundled ensembles get {source:g} for every jet"
    return "the charged constituents" if isinstance(source, ConstituentBranches) else f"FatJet_{source}"


def notices(context: YXHContext) -> list[str]:
    """What was chosen from the files, as sentences."""
    sources = (tracks(context, name) for name in context.job.datasets)
    names = {_track_source(source) for source in sources}
    off = why_anomaly_is_off(context)
    return [
        *(f"D_Xbb = {formula}{f' in {year}' * (year != 'all')}." for year, formula in discriminants(context).items()),
        f"The track count comes from {' and '.join(sorted(names))}."
        if has_track_count(context)
        else "The files give no track count, so the ensembles have 12 inputs in place of 13.",
        *([off] if off else []),
    ]


def selection(context: YXHContext, dataset: str) -> YXHSelection:
    job = context.job
    return YXHSelection(
        narrowed(job, Cuts), tagger(context, dataset), tracks(context, dataset), job.calendar_year(dataset)
    )


def needs(context: YXHContext, dataset: str) -> list[Need]:
    chosen = selection(context, dataset)
    # A jet without substructure has NaN for these, which the selection allows for.
    scores, two_prong = chosen.tagger.branches, f"FatJet_{context.job.two_prong.branch}"
    lists_taggers = "D_Xbb. `demitasse init yxh FILE` lists the taggers that a file has."
    found = [
        Need(chosen.jet_branches, "the large jets, their subjets and the small jets.", may_be_nan=[two_prong]),
        Need(scores, lists_taggers, taggers=scores[:1], may_be_nan=scores),
    ]
    if isinstance(chosen.tracks, ConstituentBranches):
        found.append(Need(chosen.tracks.for_tracks, "counting the Higgs candidate's tracks."))
    if (scored := score_inputs(context, dataset)) and scored.layout:
        found.append(
            Need([*scored.layout.for_momenta, *([COUNT_BRANCH] if scored.has_count else [])], "the anomaly score.")
        )
    return found
