"""What the report of H -> AA has beyond that of any search."""

from functools import partial

from ...jobs.analysis import Context
from ...jobs.report.content import Check, Findings, Plot, Section
from ...processors.merged_photon.fills import hit_spectra
from ..binned_fit.report.limits import LimitPoint, draw_limits, headline_table, limit_table
from ..readout_check import readout_check
from ..reweighted import SearchResult
from .events import cut_roles, selection
from .settings import REGRESSOR, HaaJob

MAX_OUTSIDE = 0.1


def findings(context: Context[HaaJob], result: SearchResult) -> Findings:
    job, filled = context.job, result.background.filled
    calibrated = f"Simulation is calibrated with {job.calibration.name}." if job.calibration else ""
    checks = [
        Check("Calibrated masses", bool(calibrated), calibrated or "Name a merged_photon job's `calibration`."),
        _cuts_check(context),
        _range_check(job, result),
    ]
    if job.foreign is None and (spectra := hit_spectra({name: filled[name].histograms for name in job.datasets})):
        checks.append(readout_check("regressor", context.models[REGRESSOR].card, spectra))
    points = [
        LimitPoint(each.name, (each.parameters["mass"],), each.inference, each.scale / job.higgs_cross_section_pb)
        for each in result.points
        if result.in_pb and each.parameters
    ]
    if not (expected := [point.limit.median for point in points if point.limit]):
        return Findings([], checks, [])
    answer = (
        f"The expected limits on B(H → AA → 4γ) are {min(expected):.2g} to {max(expected):.2g}, for a Higgs cross "
        f"section of {job.higgs_cross_section_pb:g} pb."
    )
    draw = partial(draw_limits, points, xlabel="$m_A$ [GeV]", ylabel=r"$B(H \to AA \to 4\gamma)$")
    section = Section(
        "Branching fraction",
        [answer],
        [limit_table(points, mass_labels=["mass [GeV]"], unit="branching fraction")],
        [Plot("branching_fraction", "Upper limits on the branching fraction.", draw)],
        order=10,
    )
    return Findings([answer], checks, [section], headline_table(points, "B(H → AA → 4γ)"))


def _cuts_check(context: Context[HaaJob]) -> Check:
    job = context.job
    read = selection(context, next(iter(job.datasets))).branches
    missing = ", ".join(job.branches.left_out(cut_roles(job), read))
    detail = f"Not all files have a branch for {missing}, so no cut is made there." if missing else ""
    return Check("All cuts applied", not missing, detail or "The files have a branch for every cut.")


def _range_check(job: HaaJob, result: SearchResult) -> Check:
    data = (result.background.filled[name] for name, dataset in job.datasets.items() if dataset.is_data)
    inside, outside = sum(each.histograms["outside_training"] for each in data).values()  # type: ignore[union-attr]
    share = outside / (inside + outside)
    detail = f"{100 * share:.1f} % of the events in CR have a photon outside it; {100 * MAX_OUTSIDE:g} % is allowed."
    return Check("Inside the regressor's training range", bool(share <= MAX_OUTSIDE), detail)
