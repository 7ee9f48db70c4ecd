"""A jet energy uncertainty as a flat table, which is twenty times as fast as correctionlib's walk through its tree.

CMS writes each source as bins of eta, then bins of pT, then a straight line. Any other form stays with correctionlib.
"""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.compiled import kernel
from ...core.memory import once_per_chunk
from .lookup import Lookup

_LINE = "[0]*max(min(x,[3]),[2])+[1]"
_LARGEST = 1.0


@dataclass(frozen=True)
class LinearTable:
    eta_edges: tuple[float, ...]
    pt_edges: tuple[float, ...]
    lines: Array
    """For each cell, row by row: slope, offset, and the lowest and highest pT."""

    def factors(self, eta: Array, pt: Array, sign: float, largest_eta: float) -> Array | None:
        """1 + sign x the uncertainty of each jet. None if any is unusual, so that correctionlib can say why."""
        cells = _cells_of(eta, pt, self.eta_edges, self.pt_edges, largest_eta)
        factors = np.empty(len(pt))
        return factors if cells is not None and _evaluate(cells, pt, self.lines, sign, factors) else None


@lru_cache(maxsize=256)
def linear_table(lookup: Lookup) -> LinearTable | None:
    (correction, *others) = json.loads(lookup.document)["corrections"]
    by_eta = correction["data"]
    if others or not _is_binning(by_eta, "JetEta") or not all(_is_binning(row, "JetPt") for row in by_eta["content"]):
        return None
    pt_edges, lines = by_eta["content"][0]["edges"], []
    for row in by_eta["content"]:
        if row["edges"] != pt_edges or row["flow"] != "clamp":
            return None
        for node in row["content"]:
            kind = node["nodetype"] if isinstance(node, dict) else None
            formula = correction["generic_formulas"][node["index"]] if kind == "formularef" else node
            if kind not in ("formula", "formularef") or (formula["expression"], formula["variables"]) != (
                _LINE,
                ["JetPt"],
            ):
                return None
            lines.append(node["parameters"][:4])
    table = np.array(lines, np.float64)
    # A correction factor of this form is near 1 everywhere, and must be refused.
    if np.median(table[:, 0] * np.tile(pt_edges[:-1], len(by_eta["content"])) + table[:, 1]) > _LARGEST / 2:
        return None
    return LinearTable(tuple(map(float, by_eta["edges"])), tuple(map(float, pt_edges)), table)


def _is_binning(node: Any, name: str) -> bool:
    is_binning = isinstance(node, dict) and node["nodetype"] == "binning"
    return is_binning and node["input"] == name and isinstance(node["edges"], list)


@once_per_chunk
def _cells_of(
    eta: Array, pt: Array, eta_edges: tuple[float, ...], pt_edges: tuple[float, ...], largest_eta: float
) -> Array | None:
    """All sources of a file have the same bins."""
    cells = np.empty(len(pt), np.int32)
    return cells if _find_cells(eta, pt, np.array(eta_edges), np.array(pt_edges), largest_eta, cells) else None


@kernel
def _find_cells(eta: Array, pt: Array, eta_edges: Array, pt_edges: Array, largest_eta: float, cells: Array) -> bool:
    for jet in range(len(pt)):
        clipped = min(max(np.float64(eta[jet]), -largest_eta), largest_eta)
        if not (eta_edges[0] <= clipped < eta_edges[-1] and np.isfinite(pt[jet]) and np.isfinite(eta[jet])):
            return False
        # Counting edges has no branch to mispredict, and is faster than a binary search among so few.
        row = column = 0
        for edge in range(1, len(eta_edges) - 1):
            row += clipped >= eta_edges[edge]
        for edge in range(1, len(pt_edges) - 1):
            column += pt[jet] >= pt_edges[edge]
        cells[jet] = row * (len(pt_edges) - 1) + column
    return True


@kernel
def _evaluate(cells: Array, pt: Array, lines: Array, sign: float, factors: Array) -> bool:
    unusual = 0
    for jet in range(len(pt)):
        cell = np.uint32(cells[jet])
        uncertainty = lines[cell, 0] * max(min(np.float64(pt[jet]), lines[cell, 3]), lines[cell, 2]) + lines[cell, 1]
        factors[jet] = 1 + sign * uncertainty
        unusual += not abs(uncertainty) <= _LARGEST
    return not unusual
