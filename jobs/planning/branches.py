"""Which branches of a dataset are read, and which of them are watched for bad values."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ...core.errors import InputError, JobError
from ...core.names import did_you_mean
from ...core.nanoaod import is_counter
from ...processors.guards import Guards
from ...processors.outputs import DERIVED
from ..analysis import Context, Need
from ..job import Job
from .dataset_files import DatasetFiles

_GENERATOR = ("gen", "Gen", "LHE", "Pileup_", "Truth_")
_NANOAOD = ("Gen", "LHE", "Pileup_", "PSWeight", "L1PreFiring")


def require_branches(dataset: str, needs: Sequence[Need], found: DatasetFiles, given: Collection[str] = ()) -> None:
    """`given` are branches that the files need not have."""
    common, problems = found.common_branches, []
    for need in needs:
        missing = [name for name in need.branches if not (name in common or name in given or is_counter(name, common))]
        if missing:
            lacking = found.lacking(missing[0])
            others = f" (and {len(lacking) - 1} more of its files)" if len(lacking) > 1 else ""
            hint = did_you_mean(missing[0], found.branch_sets[lacking[0].facts.branches]) if len(missing) == 1 else ""
            problems.append(
                f"Dataset {dataset}: {lacking[0].source.name}{others} lacks the branches {', '.join(missing)}. "
                f"They are needed for {need.purpose.rstrip('.')}.{hint}"
            )
    if problems:
        raise InputError("\n".join(problems))


def branch_like(names: Iterable[str], context: Context[Any]) -> list[str]:
    """Those that are meant as branches and not as columns: some dataset has them, or others of their collection."""
    prefixes = {name.partition("_")[0] for branches in context.branches.values() for name in branches}
    return [name for name in names if name.partition("_")[0] in prefixes or name.startswith(_NANOAOD)]


def require_named_branches(job: Job, name: str, found: DatasetFiles) -> None:
    """A name that matches nothing would be passed over, and the job would read something else."""
    originals = [file for file in found.files if not file.facts.is_skim]
    dataset = job.datasets[name]
    named = {f"aliases.{ours}": theirs for ours, theirs in dataset.aliases.items()} | dataset.named_branches()
    for key, branch in named.items():
        if originals and branch not in found.any_branches:
            raise JobError(f"datasets.{name}.{key}: no file has {branch}.{did_you_mean(branch, found.any_branches)}")


def further_branches(job: Job, context: Context[Any], found: DatasetFiles) -> set[str]:
    """Generator branches are in simulation only, so a pattern has to match in just one dataset."""
    further: set[str] = set()
    for pattern in job.skim.branches if job.skim else ():
        matches = fnmatch.filter(found.any_branches, pattern)
        if not matches and not any(fnmatch.filter(names, pattern) for names in context.branches.values()):
            raise JobError(f"skim.branches: no file has {pattern}.{did_you_mean(pattern, found.any_branches)}")
        further.update(name for name in matches if not name.startswith(DERIVED))
    return further


def guards_for(job: Job, name: str, needs: Sequence[Need], found: DatasetFiles, *, blind: bool) -> Guards:
    needed = sorted({branch for need in needs for branch in need.branches} & found.common_branches)
    expected_nan = {*job.values.may_be_nan, *(branch for need in needs for branch in need.may_be_nan)}
    declared_taggers = {branch for need in needs for branch in need.taggers}
    is_generated = any(branch.startswith(_GENERATOR) for branch in found.any_branches)
    skimmed_as_simulation = all(file.facts.skims for file in found.files)
    may_be_collisions = not (job.datasets[name].is_data or job.simulated or is_generated or skimmed_as_simulation)
    return Guards(
        finite=tuple(branch for branch in needed if branch not in expected_nan),
        momenta=tuple(branch for branch in needed if branch.endswith("_pt")),
        in_gev=not job.values.large_momenta,
        taggers=tuple(branch for branch in needed if branch in declared_taggers or re.match("Jet_btag", branch)),
        refuses_collisions=blind and may_be_collisions,
    )
