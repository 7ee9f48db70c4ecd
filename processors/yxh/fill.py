"""What Y -> XH fills beyond the histograms of every reweighted search."""

from dataclasses import dataclass, replace

import numpy as np
from hist import Hist

from ...core.arrays import Array
from ...core.histograms import Histograms
from ..reweighting.binned import Grid, axis_of, bin_index
from ..reweighting.layout import Variable
from ..selection import Fill, Survivors
from .anomaly import AnomalyTag

SCORE = Variable("anomaly_score", "Anomaly score", edges=np.linspace(0, 1.2, 37))


@dataclass(frozen=True)
class YXHFill:
    search: Fill
    m_h: Variable
    m_x: Variable
    m_y: Variable
    tag: AnomalyTag | None
    """None for a dataset whose jets are not scored: it has no events in the anomaly region."""
    signal: bool = False

    def __call__(self, survivors: Survivors) -> Histograms:
        unscored = {"anomaly": np.zeros(len(survivors.entries), bool)}
        columns = survivors.columns | (self.tag(survivors) if self.tag else unscored)
        histograms = self.search(replace(survivors, columns=columns))
        if not survivors.nominal:
            return histograms

        def filled(variable: Variable, mask: Array, values: Array | None = None) -> Hist:
            index = bin_index(columns[variable.column] if values is None else values, variable.edges)
            return Grid((axis_of(variable),), index[:, None]).where(mask).fill(survivors.weight)

        # The bands include their upper edges, on which rounded masses do land.
        m_h = np.nextafter(columns["m_h"].astype(np.float64), 0)
        own = {f"m_h/{sample}": filled(self.m_h, columns[sample], m_h) for sample in ("untagged", "tagged")}
        if self.tag:
            scored = columns["SR"] & (columns["untagged"] | self.signal) & np.isfinite(columns[SCORE.column])
            scored &= (columns["m_x"] >= self.m_x.edges[0]) & (columns["m_x"] < self.m_x.edges[-1])
            own["anomaly_score/score"] = filled(SCORE, scored)
            for variable in (self.m_x, self.m_y):
                own[f"anomaly_score/{variable.column}/scored"] = filled(variable, scored)
                own[f"anomaly_score/{variable.column}/kept"] = filled(variable, scored & columns["anomaly"])
        return histograms | own
