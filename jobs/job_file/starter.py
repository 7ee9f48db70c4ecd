"""`demitasse init`: a commented job file that fits some files."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import awkward as ak
import numpy as np
import uproot

from ...core.arrays import Array
from ...core.errors import InputError
from ...processors.guards import require_gev
from ..analysis import Starter, StarterFile
from ..engine.files import EventFile, Lost, Reading, Source
from ..engine.reading import read, survey
from ..engine.storage import is_remote
from ..engine.weight_sums import SumRule, runs_count
from ..planning.inputs import expand
from ..stages.trial import TRIAL_EVENTS
from .loading import PROCESSOR, load_analysis

_READING = Reading(retries=0)
_HEADER = (
    "# Fill in what is marked FILL IN, then: demitasse check JOB.yaml; demitasse run JOB.yaml --out DIR",
    "# Relative paths start from this file's folder. `demitasse schema` describes every key.",
)
_OTHER_NAMES = {
    "run": ("runId", "runNumber", "RunNumber", "Run"),
    "luminosityBlock": ("lumiId", "lumiBlock", "lumi", "LumiBlock", "ls"),
    "event": ("eventId", "eventNumber", "EventNumber", "Event", "evt"),
}
_BLANKS = {
    "cross_section_pb": "cross section x branching fraction",
    "mass": "GeV",
    "m_x": "GeV",
    "m_y": "GeV",
    "sum_of_weights": "of each mass before any selection, as a number",
    "sample": "training, validation, diphoton, dielectron or signal",
}


def starter_job(name: str, entries: Sequence[str]) -> str:
    """Each entry (a file, glob, folder or list) becomes a dataset, judged by its first file with events."""
    if name == PROCESSOR:
        return _processor_job(entries)
    analysis = load_analysis(name, Path.cwd())
    starter = analysis.starter or Starter(lambda sample: {}, lambda samples: "")
    samples, lines = [], []
    names: set[str] = set()
    scaled = False
    for entry in dict.fromkeys(entries):
        file, branches = _first_with_events(entry)
        sample = StarterFile(entry, branches, partial(_values, file))
        for momentum in sorted(branches & {"Jet_pt", "FatJet_pt", "Photon_pt"}):
            require_gev(f"{entry}: {momentum}", sample.values(momentum, TRIAL_EVENTS))
        keys = _plain_keys(file, branches) | starter.dataset_keys(sample)
        if keys["kind"] != "data" and "genWeight" not in branches:
            keys["generator_weight"] = "null"
        scaled |= "cross_section_pb" in keys
        samples.append(sample)
        lines += [f"  {_free_name(entry, names)}:", *_dataset(entry, keys, file)]
    luminosity = (
        "luminosity_fb:  # FILL IN: in 1/fb" if scaled else "# luminosity_fb: 59.8  # where simulation is scaled"
    )
    return "\n".join(
        [
            *_HEADER,
            f"analysis: {json.dumps(name) if ':' in name else name}",
            f"{luminosity}; or by year, {{2017: 41.5, 2018: 59.8}}",
            "datasets:",
            *lines,
            starter.settings(samples).rstrip(),
            "",
        ]
    )


def _processor_job(entries: Sequence[str]) -> str:
    lines = [
        *_HEADER,
        f"analysis: {PROCESSOR}",
        "processor:  # FILL IN: module:object, a ProcessorABC or a function of the events",
        "datasets:",
    ]
    names: set[str] = set()
    for entry in dict.fromkeys(entries):
        tree = _first_with_events(entry)[0].source.tree
        lines += [f"  {_free_name(entry, names)}:", _files_line(entry), f"    tree: {json.dumps(tree)}"]
    return "\n".join([*lines, ""])


def _first_with_events(entry: str) -> tuple[EventFile, frozenset[str]]:
    for source in expand(entry, [entry], Source(()), Path.cwd(), Reading()):
        found = survey(source, _READING, None)
        if isinstance(found, Lost) and found.fault == "treeless" and (tree := _event_tree(source.name)):
            source = replace(source, tree=tree)
            found = survey(source, _READING, None)
        if not isinstance(found, tuple):
            raise InputError(f"{found}.")
        file, branches = EventFile(source, found[0]), frozenset(found[1])
        if file.facts.entries:
            break
    return file, branches


def _event_tree(url: str) -> str | None:
    """The tree with the most branches."""
    with uproot.open({url: None}) as file:
        trees = file.keys(cycle=False, filter_classname=["TTree", "ROOT::RNTuple"])
        return max(trees, key=lambda tree: len(file[tree].keys()), default=None)


def _values(file: EventFile, branch: str, events: int | None) -> Array:
    chunks = read(file, [branch], 0, min(file.facts.entries, events or file.facts.entries), _READING)
    return np.concatenate([ak.to_numpy(ak.ravel(ak.drop_none(chunk[branch]))) for chunk in chunks])


def _plain_keys(file: EventFile, branches: frozenset[str]) -> dict[str, Any]:
    """Those that any analysis would give the dataset."""
    keys: dict[str, Any] = {"kind": "simulation" if "genWeight" in branches else "data"}
    if file.source.tree != "Events":
        keys["tree"] = file.source.tree
    aliases = {
        ours: next((name for name in names if name in branches), None)
        for ours, names in _OTHER_NAMES.items()
        if ours not in branches
    }
    return keys | ({"aliases": aliases} if aliases else {})


def _free_name(entry: str, taken: set[str]) -> str:
    path = PurePosixPath(entry)
    stem = next(
        filter(
            None,
            (
                re.sub(r"[\W_]+", "_", each, flags=re.ASCII).strip("_")
                for each in (path.stem, path.parent.name, "dataset")
            ),
        )
    )
    name = next(each for each in (stem, *(f"{stem}_{k}" for k in range(2, len(taken) + 3))) if each not in taken)
    taken.add(name)
    return name if name[0].isalpha() and len(name) > 5 else json.dumps(name)


def _files_line(entry: str) -> str:
    # Absolute, because the printed file may be saved anywhere.
    location = entry if is_remote(entry) else str(Path(entry).absolute())
    return f"    files: [{json.dumps(location, ensure_ascii=False)}]"


def _dataset(entry: str, keys: dict[str, Any], file: EventFile) -> Iterator[str]:
    yield _files_line(entry)
    for key, value in keys.items():
        if value is None:
            yield f"    {key}:  # FILL IN" + (f": {_BLANKS[key]}" if key in _BLANKS else "")
        elif isinstance(value, dict) and None in value.values():
            yield f"    {key}:"
            yield from (f"      {ours}: {theirs or ' # FILL IN: its branch'}" for ours, theirs in value.items())
        else:
            yield f"    {key}: {value if isinstance(value, str) and value.isalpha() else json.dumps(value)}"
    if keys["kind"] != "data" and "sum_of_weights" not in keys and not SumRule().is_settled(file.facts):
        blank = "sum_of_weights:  # FILL IN" if "cross_section_pb" in keys else "# sum_of_weights:  # to scale it"
        if (counted := runs_count(file.facts)) is None:
            yield f"    {blank}: `events` if no generated event was cut, or else the sum. It has no Runs tree."
        else:
            counts = f"{file.facts.entries} events, and Runs counts {counted}"
            yield f"    {blank}: `runs` for a skim, `events` for a cut-off copy. It has {counts}."
