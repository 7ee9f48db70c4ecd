"""What opening a file shows of its events, its sums of weights and its history."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np

from ...core.arrays import Columns
from ...core.formats import require_readable
from ...processors.columns import block_keys
from .files import FileFacts
from .skim_records import MARKER, SkimRecord, from_format_1, merged_by_history
from .tables import EventTable

_BLOCKS = 32
_RELATIVE_SUMS = ("LHEScaleSumw", "LHEPdfSumw", "PSSumw")


def facts_of(table: EventTable, url: str, stamp: str) -> FileFacts:
    sums = table.side_tree("Runs", ("genEvent", *_RELATIVE_SUMS))
    run_columns = {name: column for name, column in sums.items() if name.startswith("genEvent")}
    runs = {name: float(np.sum(column, dtype=np.float64)) for name, column in run_columns.items()}
    rows = zip(*(run_columns[name].tolist() for name in sorted(run_columns)), strict=True)
    skims = _skim_records(table, url, runs)
    return FileFacts(
        stamp=stamp,
        uuid=table.uuid,
        content=table.content(),
        entries=table.entries,
        branches=_digest(" ".join(sorted(table.paths))),
        runs=runs,
        run_arrays=dict(_run_arrays(sums)),
        run_rows=tuple(_digest(repr((sorted(run_columns), row))) for row in rows if any(row)),
        blocks=_lowest_blocks(table) if runs else (),
        skims=skims,
        markers=_markers(table) if "Derived_selected" in table.paths and not skims else None,
    )


def _run_arrays(sums: Columns) -> Iterator[tuple[str, tuple[float, ...]]]:
    """`Runs` has each of these sums divided by that row's genEventSumw."""
    for name, rows in sums.items():
        totals = sums.get("genEventSumw" + name.partition("Sumw")[2])
        if totals is None or not name.startswith(_RELATIVE_SUMS):
            continue
        filled = [
            np.append(total, total * np.asarray(row, float)) for row, total in zip(rows, totals, strict=True) if total
        ]
        if len({len(row) for row in filled}) == 1 and len(filled[0]) > 1 and np.isfinite(filled).all():
            yield name, tuple(np.sum(filled, axis=0).tolist())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _lowest_blocks(table: EventTable) -> tuple[int, ...]:
    blocks = table.side_tree("LuminosityBlocks", ("run", "luminosityBlock"))
    if not blocks.keys() >= {"run", "luminosityBlock"}:
        return ()
    return tuple(np.sort(block_keys(blocks["run"], blocks["luminosityBlock"]))[:_BLOCKS].tolist())


def _skim_records(table: EventTable, url: str, runs: dict[str, float]) -> tuple[SkimRecord, ...]:
    notes, records = ([json.loads(text) for text in texts] for texts in table.skim_texts())
    for each in (*notes, *records):
        require_readable("skim", each["format_version"], url)
    if records:
        return merged_by_history(map(SkimRecord.model_validate, records))
    old = [note for note in notes if note["format_version"] == 1]
    return (from_format_1(old, runs, table.entries, url),) if old else ()


def _markers(table: EventTable) -> tuple[int, ...]:
    if MARKER not in table.paths:
        return ()
    chunks = table.chunks([MARKER], 0, table.entries, 1_000_000)
    return tuple(sorted({int(marker) for chunk in chunks for marker in np.unique(np.asarray(chunk[MARKER]))}))
