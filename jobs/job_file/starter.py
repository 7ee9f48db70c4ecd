"""`demitasse init`: a commented job file that fits some files."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ...core.errors import InputError, JobError
from ..analysis import Sample, Starter
from ..datasets import Dataset
from ..engine.files import EventFile, Reading, is_remote
from ..engine.reading import survey
from ..engine.weight_sums import SumRule, runs_count
from ..planning.inputs import expand
from .loading import load_analysis

_BLANKS = {
    "cross_section_pb": "cross section x branching fraction",
    "mass": "GeV",
    "m_x": "GeV",
    "m_y": "GeV",
    "sum_of_weights": "of each mass before any selection, as a number",
    "sample": "training, validation, diphoton, dielectron or signal",
}


def starter_job(name: str, entries: Sequence[str]) -> str:
    """Each entry (a file, glob, folder or list) becomes a dataset, judged by its first file."""
    analysis, _ = load_analysis(name, Path.cwd())
    starter = analysis.starter or Starter(lambda sample: {}, lambda samples: "")
    samples, lines = [], []
    names: set[str] = set()
    scaled = False
    for entry in dict.fromkeys(entries):
        source = expand(entry, Dataset(kind="data", files=(entry,)), Path.cwd())[0]
        found = survey(source, Reading(retries=0), None)
        if not isinstance(found, tuple):
            raise InputError(f"{found}.")
        facts, branches = found
        sample = Sample(entry, frozenset(branches))
        keys = {"kind": "simulation" if "genWeight" in sample.branches else "data", **starter.dataset_keys(sample)}
        scaled |= "cross_section_pb" in keys
        samples.append(sample)
        lines += [f"  {_free_name(entry, names)}:", *_dataset(entry, keys, EventFile(source, facts))]
    luminosity = (
        "luminosity_fb:  # FILL IN: in 1/fb" if scaled else "# luminosity_fb: 59.8  # where simulation is scaled"
    )
    return "\n".join(
        [
            "# Fill in what is marked FILL IN, then: demitasse check JOB.yaml; demitasse run JOB.yaml --out DIR",
            "# Relative paths start from this file's folder. `demitasse schema` describes every key.",
            f"analysis: {json.dumps(name) if ':' in name else name}",
            f"{luminosity}; or by year, {{2017: 41.5, 2018: 59.8}}",
            "datasets:",
            *lines,
            starter.settings(samples).rstrip(),
            "",
        ]
    )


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


def _dataset(entry: str, keys: dict[str, Any], file: EventFile) -> Iterator[str]:
    # Absolute, because the printed file may be saved anywhere.
    location = entry if is_remote(entry) else str(Path(entry).absolute())
    yield f"    files: [{json.dumps(location, ensure_ascii=False)}]"
    for key, value in keys.items():
        if value is None:
            yield f"    {key}:  # FILL IN" + (f": {_BLANKS[key]}" if key in _BLANKS else "")
        else:
            yield f"    {key}: {value if isinstance(value, str) and value.isalpha() else json.dumps(value)}"
    if keys["kind"] != "data" and "sum_of_weights" not in keys:
        try:
            SumRule().require_settled("", file)
        except JobError:
            counts = f"{file.facts.entries} events, and Runs counts {runs_count(file.facts)}"
            blank = "sum_of_weights:  # FILL IN" if "cross_section_pb" in keys else "# sum_of_weights:  # to scale it"
            yield f"    {blank}: `runs` for a skim, `events` for a cut-off copy. It has {counts}."
