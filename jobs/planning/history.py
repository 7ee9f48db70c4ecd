"""What decides which events a skim keeps, and whether the skims that a job reads have all the events that it needs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ...core.errors import InputError, JobError
from ...core.names import did_you_mean
from ...core.settings import SAME_EVENTS, Affects
from ..engine.files import EventFile
from ..engine.skim_records import History
from ..engine.weight_sums import records_of
from ..job import Job
from ..keys import affects, digest, shaping

CODE = "code"
"""Stands for the analysis and for the user's own functions that select."""
_DIGESTS = (CODE, "models.", "networks.", "corrections.", "jet_corrections.", "certified_luminosity")
_NOT_SELECTING = ("analysis", "datasets", "unblind")


@dataclass(frozen=True)
class Wanted:
    """The events that a job wants of a dataset."""

    history: History
    defaults: frozenset[str]
    """The settings that are at their defaults. A skim from a release that lacked one of them still serves."""

    def marker(self, *, blinded: bool) -> int:
        history = self.history
        chosen = sorted((key, value) for key, value in history.settings.items() if key not in self.defaults)
        described = digest(chosen, sorted(history.variations.items()), history.subset)
        return 2 * int(described[:15], 16) + blinded


def wanted_of(job: Job, name: str, digests: Mapping[str, str], variations: Mapping[str, str], *, blind: bool) -> Wanted:
    """`digests` are those of the code, the corrections and the models that select."""
    dataset, year = job.datasets[name], job.calendar_year(name)
    entries: dict[str, list[Any]] = {key: entry for key, *entry in _flat(job, "", year) if key not in _NOT_SELECTING}
    # The dataset's own triggers replace the job's, unless it has none.
    entries |= {key: entry for key, *entry in _flat(dataset, "", year) if entry[0] is not None or key not in entries}
    if not dataset.is_data:
        del entries["certified_luminosity"]
    for key in ("triggers", "veto_triggers", "filters"):
        entries[key][0] = sorted(entries[key][0])
    history = History(
        settings=json.loads(json.dumps({key: value for key, (value, _) in entries.items()}, default=repr)) | digests,
        variations=variations,
        subset=dataset.picked,
        generator_weight=dataset.weight_in_files,
        simulated=not dataset.is_data,
        blinded=blind and dataset.is_data,
    )
    return Wanted(history, frozenset(key for key, (_, is_default) in entries.items() if is_default))


def _flat(settings: BaseModel, prefix: str, year: str | None) -> Iterator[tuple[str, Any, bool]]:
    """Each setting that selects: its dotted key, its value in that year, and whether that is the default."""
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if SAME_EVENTS in field.metadata or not affects(field, Affects.SKIM):
            continue
        if isinstance(value, BaseModel):
            yield from _flat(value, f"{prefix}{name}.", year)
            continue
        if isinstance(value, Mapping) and year in value:
            value = value[year]
        is_default = not field.is_required() and value == field.get_default(call_default_factory=True)
        yield prefix + name, _as_floats(shaping(value, Affects.SKIM)), is_default


def _as_floats(value: Any) -> Any:
    """A default of 40 and a given 40.0 are the same cut."""
    if isinstance(value, list):
        return [_as_floats(item) for item in value]
    return float(value) if type(value) is int else value


def history_after(job: Job, name: str, wanted: Wanted, files: Sequence[EventFile], pending: Sequence[str]) -> History:
    """The history of a skim of these files. Skims among them that lack events of the job's are refused.

    `pending` are the keys of models that are yet to be trained.
    """
    ours = wanted.history
    tightened, blinded, checked = set[str](), ours.blinded, True
    judged: set[str] = set()
    for file in files:
        _refuse_foreign_events(file)
        for theirs in _histories(job, name, wanted, file, pending):
            if (described := theirs.model_dump_json()) in judged:
                continue
            judged.add(described)
            _require_same_kind(job, name, theirs, file)
            if theirs.checked:
                tightened.update(theirs.tightened, _declared_changes(job, name, wanted, theirs, file, pending))
            blinded, checked = blinded or theirs.blinded, checked and theirs.checked
    return ours.model_copy(update={"tightened": tuple(sorted(tightened)), "blinded": blinded, "checked": checked})


def shows_hidden_events(files: Sequence[EventFile]) -> bool:
    """Whether any are unblinded skims, whose number of events would give that of the hidden ones away."""

    def is_open(file: EventFile) -> bool:
        if (markers := file.facts.markers) is not None:
            return bool(file.facts.entries) and not (markers and all(marker % 2 for marker in markers))
        return any(not record.history.blinded for record in file.facts.skims)

    return any(map(is_open, files))


def _histories(job: Job, name: str, wanted: Wanted, file: EventFile, pending: Sequence[str]) -> list[History]:
    facts, ours = file.facts, wanted.history
    if facts.markers is None:
        return [record.history for record in records_of(facts, ours.subset)]
    unchecked = History(simulated=ours.simulated, checked=False)
    histories = [unchecked] if facts.entries and not facts.markers else []
    for marker in facts.markers:
        blinded = bool(marker % 2)
        if marker == wanted.marker(blinded=blinded):
            histories.append(ours.model_copy(update={"blinded": blinded}))
        elif job.tighter_than_skims or pending:
            histories.append(unchecked.model_copy(update={"blinded": blinded}))
        else:
            raise JobError(
                f"datasets.{name}.files: {file.source.name} was converted from a skim that was made with another "
                "selection, subset or set of variations, and no longer says which. Run on the ROOT skims or the "
                "original files. If this job's selection is the tighter, name what changed in `tighter_than_skims`."
            )
    return histories


def _refuse_foreign_events(file: EventFile) -> None:
    recorded = sum(record.entries for record in file.facts.skims)
    if file.facts.skims and file.facts.entries > recorded:
        raise InputError(
            f"{file.source.name} has {file.facts.entries} events, and a skim's history for only {recorded}. It was "
            "merged from skims and other files, or from skims of two formats. List those files themselves."
        )


def _require_same_kind(job: Job, name: str, theirs: History, file: EventFile) -> None:
    if job.unblind and theirs.blinded:
        raise InputError(
            f"{file.source.name} is a blind skim, or holds one: its signal-region data are gone. "
            "To unblind, run on the original files."
        )
    if not job.datasets[name].is_data and not theirs.simulated:
        raise JobError(f"datasets.{name}.kind: {file.source.name} was skimmed as data, so it has no sum of weights.")


def _declared_changes(
    job: Job, name: str, wanted: Wanted, theirs: History, file: EventFile, pending: Sequence[str]
) -> list[str]:
    """The settings that differ from the skim's, all of which the job must have declared as tighter."""
    ours, old = wanted.history.settings, theirs.settings
    changed = [key for key in ours if (ours[key] != old[key] if key in old else key not in wanted.defaults)]
    changed += [key for key in old if key.startswith(_DIGESTS) and key not in ours and key not in pending and old[key]]
    for declared in job.tighter_than_skims:
        if not any(_covers(declared, key) for key in (*ours, *old)) and declared not in type(job).model_fields:
            raise JobError(
                f"tighter_than_skims: `{declared}` is no setting that selects.{did_you_mean(declared, ours)}"
            )
    if undeclared := [key for key in changed if not any(_covers(each, key) for each in job.tighter_than_skims)]:
        differences = "; ".join(_difference(key, old.get(key), ours.get(key)) for key in undeclared)
        raise JobError(
            f"Dataset {name}: the skim {file.source.name} was made with another selection ({differences}), so it may "
            "lack events that this job needs. Run on the original files. If every event that this job selects passed "
            f"the skim's selection too, say so with `tighter_than_skims: [{', '.join(undeclared)}]`."
        )
    variations = wanted.history.variations
    if new := [nuisance for nuisance in variations if theirs.variations.get(nuisance) != variations[nuisance]]:
        raise JobError(
            f"Dataset {name}: the skim {file.source.name} was not made with the variation {', '.join(new)}, so it "
            f"lacks the events that pass only under that. Run on the original files."
        )
    return changed


def _covers(declared: str, key: str) -> bool:
    return key == declared or key.startswith(f"{declared}.")


def _difference(key: str, old: Any, new: Any) -> str:
    return f"{key} differs" if key.startswith(_DIGESTS) else f"{key} was {json.dumps(old)} and is {json.dumps(new)}"
