"""A small analysis of a user's own, which exercises the engine without a network: H_T of events with two jets."""

import os
import signal
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import awkward as ak
import hist
import numpy as np

from demitasse.core.settings import Affects
from demitasse.jobs import Analysis, Job, Need
from demitasse.jobs.analysis import Outputs
from demitasse.jobs.report.content import Findings, Plot, Section
from demitasse.processors.selection import Selected


class ToyJob(Job):
    jet_pt: float = 40
    bins: Annotated[int, Affects.FILL] = 40
    threshold: Annotated[float, Affects.FIT] = 200
    hazard: Annotated[tuple[str, str] | None, Affects.NOTHING] = None
    """What goes wrong in the fill, and a file that it involves."""


def select(jet_pt, events):
    pt = events.Jet.pt[events.Jet.pt > jet_pt]
    entries = np.flatnonzero(ak.to_numpy(ak.num(pt) >= 2))
    h_t = ak.to_numpy(ak.sum(ak.values_astype(pt, np.float64), axis=1))[entries]
    return Selected(entries, {"h_t": h_t}, {"two jets": len(entries)})


def fill(bins, hazard, survivors):
    kind, path = hazard or (None, None)
    if kind == "slow":
        time.sleep(0.05)
    if kind == "read":
        Path(path).read_bytes()
    if kind == "die" and not Path(path).exists():
        Path(path).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    h_t = hist.Hist.new.Reg(bins, 0, 1000, name="h_t").Weight()
    return {"h_t": h_t.fill(survivors.columns["h_t"], weight=survivors.weight)}


def fit(context, filled):
    above = slice(hist.loc(context.job.threshold), None, sum)
    return {name: each.histograms["h_t"][above].value for name, each in filled.items()}


def draw(yields):
    from demitasse.jobs.report.style import panels

    figure, (axes,) = panels()
    axes.plot(list(yields.values()))
    return figure


ANALYSIS = Analysis(
    title="Toy",
    settings=ToyJob,
    needs=lambda context, dataset: [Need(["Jet_pt"], "the jets")],
    selection=lambda context, dataset: partial(select, context.job.jet_pt),
    training=lambda context: [],
    fill=lambda context, dataset: partial(fill, context.job.bins, context.job.hazard),
    fit=fit,
    outputs=lambda context, yields: Outputs(yields),
    report=lambda context, yields: Findings(
        [f"{name}: {value:.1f}" for name, value in yields.items()],
        [],
        [Section("Yields", plots=[Plot("yields", "Yields", partial(draw, yields))])],
    ),
)
