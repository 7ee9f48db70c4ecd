"""What HH -> 4b adds to the fill of a reweighted search: the H_T split, and how each pairing sculpts."""

from dataclasses import dataclass, replace

import numpy as np
from hist import Hist

from ...core.histograms import Histograms
from ..reweighting.binned import Grid, axis_of, bin_index
from ..reweighting.layout import Variable
from ..selection import Fill, Survivors

HIGH_H_T = "high_h_t"
PAIRING_SUFFIXES = {"learned": "", "delta_r": "_delta_r"}
CANDIDATE_MASSES = tuple(
    Variable(f"m_h{k}", rf"$m$(H$_{k}$)", "GeV", tuple(np.linspace(0, 300, 31).tolist())) for k in (1, 2)
)


@dataclass(frozen=True)
class HH4bFill:
    search: Fill
    h_t_split: float | None

    def __call__(self, survivors: Survivors) -> Histograms:
        columns = survivors.columns
        if self.h_t_split is not None:
            survivors = replace(survivors, columns=columns | {HIGH_H_T: columns["h_t"] >= self.h_t_split})
        histograms = self.search(survivors)
        if survivors.nominal and "unbiased" in columns:
            histograms |= {f"sculpting/{name}": _mass_plane(survivors, end) for name, end in PAIRING_SUFFIXES.items()}
        return histograms


def _mass_plane(survivors: Survivors, suffix: str) -> Hist:
    """Of 2b events before the cuts that depend on the pairing."""
    first, second = CANDIDATE_MASSES
    m1, m2 = (survivors.columns[mass.column + suffix] for mass in CANDIDATE_MASSES)
    cells = bin_index(m1, first.edges) * (len(second.edges) - 1) + bin_index(m2, second.edges)
    inside = survivors.columns["unbiased"] & (m1 < first.edges[-1]) & (m2 < second.edges[-1])
    return Grid((axis_of(first), axis_of(second)), cells[:, None]).where(inside).fill(survivors.weight)
