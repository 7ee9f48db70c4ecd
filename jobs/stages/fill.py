"""The fill stage, from the skims where there are any and otherwise from the original files."""

import io
import math
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.names import safe_name
from ...core.settings import Affects
from ...processors.chain import ALL_WEIGHTS
from ...processors.outputs import WEIGHT
from ..analysis import Context
from ..engine.driver import Pass
from ..engine.tally import Tally, Totals
from ..engine.writers import ExportWriter
from ..fingerprint import fingerprint
from ..planning.chains import filler
from .passes import Resumable, complete
from .skim import Skim
from .soundness import require_sound
from .trial import require_known_names
from .workplace import Workplace


@dataclass(frozen=True)
class FilledDataset:
    tally: Tally
    """Unscaled histograms, with the totals of the original files."""
    exported: list[Path]
    """The parts of its export, unscaled, in the order of the files and their entries."""
    key: str


def fill_all(place: Workplace, context: Context[Any], skims: Mapping[str, Skim]) -> dict[str, FilledDataset]:
    plan, folder = place.plan, place.folder
    passes = {name: _resumable(place, context, name, skims.get(name)) for name in plan.datasets}
    staging = {name: folder.state / "fill" / safe_name(name) / each.key for name, each in passes.items()}
    tallies = {name: each.load() for name, each in passes.items()}
    for name, tally in tallies.items():
        if not all((staging[name] / part.name).is_file() for part in tally.totals.parts):
            tallies[name] = Tally()

    def stage(name: str, parts: Mapping[str, bytes]) -> None:
        for part, content in parts.items():
            folder.write_state(staging[name] / part, content)

    complete("Filling", passes, tallies, place, stage)
    if not skims:
        require_sound(plan, tallies)
    require_known_names(plan.job, set().union(*(tally.totals.names for tally in tallies.values())))
    filled = {}
    for name, tally in tallies.items():
        for stale in set(staging[name].parent.glob("*")) - {staging[name]}:
            shutil.rmtree(stale)
        order = {file.identity: index for index, file in enumerate(passes[name].whole.files)}
        parts = sorted(tally.totals.parts, key=lambda part: (order[part.origin], part.start))
        if skim := skims.get(name):
            _require_same_events(name, skim.tally.totals, tally.totals)
            final = {row: total for row, total in tally.totals.weighted_cutflow.items() if row == ALL_WEIGHTS}
            totals = skim.tally.totals.model_copy(
                update={"weighted_cutflow": skim.tally.totals.weighted_cutflow | final}
            )
            tally = replace(skim.tally, totals=totals, histograms=tally.histograms)
        filled[name] = FilledDataset(tally, [staging[name] / part.name for part in parts], passes[name].key)
    return filled


def _resumable(place: Workplace, context: Context[Any], name: str, skim: Skim | None) -> Resumable:
    plan = place.plan
    planned = plan.datasets[name]
    plan.history(context, name)
    writer = None if planned.export is None else ExportWriter()
    sum_rule = None if skim else planned.sum_rule
    work = plan.work(name, filler(plan, context, name), sum_rule=sum_rule, writer=writer)
    whole = Pass(work, skim.files, skim.on_driver) if skim else Pass(work, planned.found.files)
    key = fingerprint(work, Affects.FILL, plan.loaded.folder)
    return Resumable(whole, place.folder.state / "fill" / f"{safe_name(name)}.zip", key)


def _require_same_events(name: str, of_files: Totals, of_skims: Totals) -> None:
    hint = (
        "It must judge each event by that event alone. A skim has only the branches that were read, so if the "
        "selection asks whether another exists, list that under `skim.branches`."
    )
    if of_files.selected != of_skims.selected:
        raise InputError(
            f"Dataset {name}: the selection kept {of_files.selected} events of the files, but {of_skims.selected} of "
            f"their skims. {hint}"
        )
    for column, total in of_files.column_sums.items():
        if not math.isclose(total, of_skims.column_sums.get(column, 0), rel_tol=1e-5):
            raise InputError(
                f"Dataset {name}: the selection gives another {column} on the skims than on the files. {hint}"
            )


def export_files(name: str, filled: FilledDataset, scale: float) -> Iterator[tuple[str, bytes]]:
    """The dataset's export with its final weights, by path in the output folder."""
    if not filled.exported:
        return
    import pyarrow
    import pyarrow.parquet

    with_events = [path for path in filled.exported if pyarrow.parquet.read_metadata(path).num_rows]
    for number, path in enumerate(with_events or filled.exported[:1]):
        table = pyarrow.parquet.read_table(path)
        position = table.schema.get_field_index(WEIGHT)
        table = table.set_column(position, table.field(position), pyarrow.array(scale * table[WEIGHT].to_numpy()))
        buffer = io.BytesIO()
        pyarrow.parquet.write_table(table, buffer)
        yield f"exports/{safe_name(name)}/part_{number:05d}.parquet", buffer.getvalue()
