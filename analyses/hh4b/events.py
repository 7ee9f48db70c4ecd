"""What HH -> 4b reads, selects, infers and fills."""

from functools import partial

import numpy as np

from ...core.arrays import Columns
from ...core.errors import InputError
from ...core.settings import narrowed
from ...jobs.analysis import Context, Need, Network, TrainingRun, TrainingStep
from ...models.model import Model
from ...processors.binned import Variable
from ...processors.columns import EVENT_ID
from ...processors.hh4b.jets import jet_branches
from ...processors.hh4b.quantities import variable
from ...processors.hh4b.selection import PAIRING, HH4bSelection, LearnedPairing
from ...processors.hh4b.settings import HH4bSettings
from ...processors.hh4b.truth import PairingSample, pairing_examples, truth_source
from ...processors.histograms import Histogram
from ...processors.reweighting.layout import Regions
from ...processors.selection import Survivors
from .settings import HH4bJob

PAIRING_SUFFIXES = {"learned": "", "delta_r": "_delta_r"}
_HIGH_H_T = "high_h_t"


def candidate_masses(low: float, high: float, bins: int, suffix: str = "") -> list[Variable]:
    edges = np.linspace(low, high, bins + 1)
    return [Variable(f"m_h{k}{suffix}", rf"$m$(H$_{k}$)", "GeV", edges) for k in (1, 2)]


def sculpting_axes(suffix: str = "") -> list[Variable]:
    return candidate_masses(0, 300, 30, suffix)


def selection(context: Context[HH4bJob], dataset: str) -> HH4bSelection:
    return HH4bSelection(narrowed(context.job, HH4bSettings), context.job.calendar_year(dataset))


def features(job: HH4bJob) -> list[Variable]:
    return [variable(name) for name in job.inputs]


def regions(job: HH4bJob) -> Regions:
    return Regions(
        source=job.source,
        target="four_tag",
        training="CR",
        validation="VR",
        signal="SR",
        upper_half=None if job.h_t_split is None else _HIGH_H_T,
        labels={job.source: f"{job.source_tags}b", "four_tag": "4b"},
    )


def m_hh(job: HH4bJob) -> Variable:
    return Variable("m_hh", "Corrected $m_{HH}$" if job.corrected_mass else "$m_{HH}$", "GeV", job.fine_bins.edges)


def needs(context: Context[HH4bJob], dataset: str) -> list[Need]:
    job = context.job
    purpose = "the jets, their b tags and the inputs. `demitasse init hh4b FILE` lists the taggers that a file has."
    tagger = jet_branches(job, job.calendar_year(dataset))[4]
    found = [Need(selection(context, dataset).branches, purpose, taggers=[tagger])]
    trains_pairing = job.pairing.method == "learned" and job.pairing.model is None and job.trains(PAIRING)
    if trains_pairing and job.datasets[dataset].kind == "signal":
        truth = set(_sample(context, dataset).branches) - set(found[0].branches)
        found.append(Need(sorted(truth), "training the pairing.", may_be_nan=truth))
    return found


def networks(context: Context[HH4bJob], dataset: str) -> list[Network]:
    job, year = context.job, context.job.calendar_year(dataset)
    found = []
    if job.pairing.method == "learned":
        step = TrainingStep(
            PAIRING, _signals(job), lambda context, dataset: pairing_examples, _train, selection=_sample
        )
        choose = LearnedPairing(narrowed(job, HH4bSettings), year)
        found.append(Network(PAIRING, job.pairing.model or step, [*jet_branches(job, year), *EVENT_ID], predict=choose))
    if job.h_t_split is not None:
        found.append(Network(_HIGH_H_T, None, ["h_t"], predict=partial(_above_h_t, job.h_t_split), varied=False))
    return found


def _above_h_t(split: float, survivors: Survivors) -> Columns:
    return {_HIGH_H_T: survivors["h_t"] >= split}


def histograms(context: Context[HH4bJob], dataset: str) -> list[Histogram]:
    job = context.job
    reach = 1.1 * job.regions.control_radius
    centres = job.regions.control_scale * np.array(job.regions.centre)
    low, high = 5 * np.floor((centres.min() - reach) / 5), 5 * np.ceil((centres.max() + reach) / 5)
    masses = candidate_masses(low, high, min(round((high - low) / 5), 50))
    found = [Histogram(mass.column, [mass], varied=False) for mass in masses]
    found.append(Histogram("mass_plane", masses, varied=False))
    if job.pairing.method == "learned":
        for name, suffix in PAIRING_SUFFIXES.items():
            found.append(Histogram(f"sculpting/{name}", sculpting_axes(suffix), varied=False, where="unbiased"))
    return found


def _signals(job: HH4bJob) -> list[str]:
    return [name for name, dataset in job.datasets.items() if dataset.kind == "signal"]


def _sample(context: Context[HH4bJob], dataset: str) -> PairingSample:
    job = context.job
    try:
        return PairingSample(
            narrowed(job, HH4bSettings), job.calendar_year(dataset), truth_source(job, context.branches[dataset])
        )
    except InputError as error:
        raise InputError(f"Dataset {dataset}: {error}") from error


def _train(context: Context[HH4bJob], run: TrainingRun) -> Model:
    from ...training.hh4b_pairing import fit_pairing

    job = context.job
    batches = [batch for dataset in _signals(job) for batch in run.batches(dataset)]
    examples = {name: np.concatenate([batch[name] for batch in batches]) for name in (batches[0] if batches else ())}
    return fit_pairing(examples, seed=job.seed, device=job.device, progress=run.progress)
