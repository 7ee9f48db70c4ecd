"""The pileup of an event: from a branch, or from brilcalc's table of luminosity blocks."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import awkward as ak
import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ..columns import block_keys, values

INTERACTIONS = "Mean interactions per crossing"
VERTICES = "Reconstructed vertices"
_COMMAND = "Write it with `brilcalc lumi --byls -o FILE.csv`"


@dataclass(frozen=True)
class PileupBranch:
    branch: str
    label: str

    def __call__(self, events: ak.Array, entries: Array) -> Array:
        return np.asarray(values(events, self.branch)[entries])


@dataclass(frozen=True)
class PileupTable:
    """The mean number of interactions in each luminosity block."""

    name: str
    blocks: Array
    """Ascending keys of run and block."""
    interactions: Array
    label: str = INTERACTIONS

    @classmethod
    def read(cls, path: Path) -> Self:
        rows = np.array(list(_rows(path))).reshape(-1, 3)
        if len(rows) == 0:
            raise InputError(f"The pileup table {path} has no luminosity blocks. {_COMMAND}.")
        blocks, first = np.unique(block_keys(rows[:, 0], rows[:, 1]), return_index=True)
        return cls(path.name, blocks, rows[first, 2])

    def __call__(self, events: ak.Array, entries: Array) -> Array:
        wanted = block_keys(values(events, "run")[entries], values(events, "luminosityBlock")[entries])
        at = np.minimum(np.searchsorted(self.blocks, wanted), len(self.blocks) - 1)
        absent = wanted[self.blocks[at] != wanted]
        if len(absent):
            missing = np.unique(absent)
            examples = ", ".join(f"{key >> 32}:{key & 0xFFFFFFFF}" for key in missing[:3].tolist())
            raise InputError(
                f"The pileup table {self.name} lacks {len(missing)} luminosity blocks, such as {examples} (run:block). "
                f"They hold {len(absent)} of the {len(wanted)} selected events in the first chunk that has any. Make "
                "the table for these runs, drop uncertified blocks with `certified_luminosity`, or remove "
                "`pileup_table` to use the vertex count."
            )
        return np.asarray(self.interactions[at])


def _rows(path: Path) -> Iterator[tuple[int, int, float]]:
    """Cells are `run:fill` and `block:block as CMS recorded it`, and the header is one of the comments."""
    header: list[str] = []
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        for number, cells in enumerate(csv.reader(line.replace("\0", "") for line in file), 1):
            if not "".join(cells).strip():
                continue
            if cells[0].lstrip("#").startswith("run"):
                header = [cell.strip() for cell in cells]
            elif not cells[0].startswith("#"):
                if not {"ls", "avgpu"} <= set(header):
                    raise InputError(f"The pileup table {path} has no columns `ls` and `avgpu`. {_COMMAND}.")
                try:
                    run, block, pileup = cells[0], cells[header.index("ls")], cells[header.index("avgpu")]
                    yield int(run.partition(":")[0]), int(block.partition(":")[0]), float(pileup)
                except (ValueError, IndexError):
                    raise InputError(f"Line {number} of the pileup table {path} cannot be read. {_COMMAND}.") from None
