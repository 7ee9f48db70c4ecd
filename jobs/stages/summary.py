"""`summary.json`, and the checks that every job makes."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from ...core.formats import VERSIONS
from ...processors.intake import FINITE
from ..analysis import Context
from ..engine.tally import Tally, Totals
from ..keys import library_versions, room_digest
from ..planning.plan import Plan
from ..progress import say
from ..report.content import Check


def describe_run(
    plan: Plan,
    context: Context[Any],
    tallies: Mapping[str, Tally],
    scales: Mapping[str, float],
    fractions: Mapping[str | None, float],
) -> dict[str, Any]:
    """All of the summary that precedes the fit. `context.job` has the luminosity that was read."""
    datasets = {name: _dataset(plan, name, tally, scales[name]) for name, tally in tallies.items()}
    trial = any(each["files"] + len(each["lost"]) < each["files_listed"] for each in datasets.values())
    dropped = [notice for name, tally in tallies.items() for notice in _dropped_events(name, tally.totals)]
    for notice in dropped:
        say(notice)
    return {
        "format_version": VERSIONS["summary"],
        "analysis": plan.job.analysis,
        "title": plan.analysis.title,
        "notices": [*plan.notices(), *dropped],
        "trial": trial,
        "complete": not trial and not any(each["lost"] for each in datasets.values()),
        "blind": plan.blind,
        "luminosity_fb": context.job.luminosity_fb,
        "share_of_data_read": {year or "all": fraction for year, fraction in fractions.items()},
        "datasets": datasets,
        "models": {
            name: {"sha256": model.sha256, "source": plan.models.origins[name]}
            for name, model in context.models.items()
        },
        "versions": {
            "demitasse": f"{version('demitasse')} (source {room_digest('jobs')[:8]})",
            "python": platform.python_version(),
            **library_versions(),
        },
        # Cluster options may hold tokens, and shape no result.
        "job": json.loads(plan.job.model_dump_json(exclude={"cluster": {"options"}}, fallback=repr)),
    }


def cutflow_of(plan: Plan, name: str, tally: Tally) -> dict[str, int]:
    cutflow = dict(tally.totals.cutflow)
    if not tally.totals.dropped[0]:
        cutflow.pop(FINITE, None)
    return {"selected": tally.totals.selected} if plan.hides_counts(name) else cutflow


def _dropped_events(name: str, totals: Totals) -> list[str]:
    notices = []
    if totals.dropped[0]:
        branches = ", ".join(f"{branch} ({count})" for branch, count in totals.non_finite.items())
        notices.append(f"{name}: {totals.dropped[0]} events are dropped for a NaN or an infinity in {branches}.")
    if totals.sums and totals.sums.too_heavy:
        notices.append(f"{name}: `max_weight` leaves out weights that add up to {totals.sums.too_heavy:.6g}.")
    return notices


def _dataset(plan: Plan, name: str, tally: Tally, scale: float) -> dict[str, Any]:
    planned, totals = plan.datasets[name], tally.totals
    return {
        "kind": plan.job.datasets[name].kind,
        "events": totals.selected if plan.hides_counts(name) else totals.events,
        "cutflow": cutflow_of(plan, name, tally),
        "weighted_cutflow": {
            row: scale * total for row, total in totals.weighted_cutflow.items() if row != FINITE or totals.dropped[0]
        },
        "sum_of_weights": totals.sum_of_weights,
        "scale": scale,
        "files": len(totals.files),
        "files_listed": planned.found.listed,
        "lost": [lost.model_dump() for lost in (*planned.found.lost, *tally.lost.values())],
        "repeated": list(planned.found.repeated),
        "absent_triggers": dict(planned.absent_triggers),
    }


def common_checks(summary: Mapping[str, Any]) -> list[Check]:
    datasets = summary["datasets"]
    lost = [f"{each['file']} ({each['fault']})" for dataset in datasets.values() for each in dataset["lost"]]
    read, listed = (sum(dataset[key] for dataset in datasets.values()) for key in ("files", "files_listed"))
    detail = f"{read} of {listed} files were read." + (f" Lost: {', '.join(lost)}." if lost else "")
    if summary["share_of_data_read"]:
        shares = ", ".join(f"{100 * share:.1f} % ({year})" for year, share in summary["share_of_data_read"].items())
        detail += f" The luminosity is cut to the estimated share of the data that was read: {shares}."
    checks = [Check("Lost files", not lost, detail)]
    if summary["trial"]:
        checks.append(Check("Trial run", False, "The files were limited, so these are not the job's results."))
    if summary["models"]:
        stand_ins = [name for name, model in summary["models"].items() if model["source"] == "builtin"]
        detail = f"Bundled models trained on the built-in simulation are used: {', '.join(stand_ins)}."
        detail = detail if stand_ins else "No bundled model is used."
        checks.append(Check("Stand-in models", not stand_ins, detail, is_notice=summary["job"]["simulated"]))
    for name, dataset in datasets.items():
        checks += _dataset_checks(name, dataset)
    return checks


def _dataset_checks(name: str, dataset: Mapping[str, Any]) -> list[Check]:
    checks = []
    if absent := dataset["absent_triggers"]:
        counts = ", ".join(f"{path} in {count}" for path, count in absent.items())
        detail = f"Of the {dataset['files']} files of {name}, these paths are absent and count as not fired: {counts}."
        checks.append(Check("Absent triggers", None, detail))
    if repeated := dataset["repeated"]:
        detail = f"{name} lists {len(repeated)} files twice or as copies, such as {repeated[0]}. Each was read once."
        checks.append(Check("Repeated files", True, detail))
    if dataset["events"] and dataset["cutflow"].get("certified luminosity") == 0:
        checks.append(Check("Certified luminosity", False, f"No event of {name} is certified. Is it the right year?"))
    return checks
