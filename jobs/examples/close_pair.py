"""A search of your own: a heavy resonance in four jets, the closest two of which are a Higgs boson.

Its background, with three or more b tags, is predicted from events with two. `close_pair.yaml` runs it.
"""

from functools import partial

import awkward as ak
import numpy as np

from demitasse.jobs import Regions, ResonanceJob, ReweightedSearch, Selected, Variable, selected


class ClosePairJob(ResonanceJob):
    working_point: float
    """Of Jet_btagDeepFlavB. Every field becomes a key of the job file."""


def select(events: ak.Array, working_point: float) -> Selected:
    jets = events.Jet[(events.Jet.pt > 40) & (abs(events.Jet.eta) < 2.5)]
    jets = jets[ak.argsort(jets.pt, ascending=False)]
    four = ak.mask(jets, ak.num(jets) >= 4)[:, :4]
    tags = ak.sum(four.btagDeepFlavB > working_point, axis=1)
    first, second = ak.unzip(ak.combinations(four, 2))
    closest = ak.argmin(first.delta_r(second), axis=1, keepdims=True)
    distance = abs(ak.firsts((first + second).mass[closest]) - 115)
    return selected(
        cuts={"four jets": ak.num(jets) >= 4, "two tags": tags >= 2},
        columns={
            "two_tags": tags == 2,
            "more_tags": tags >= 3,
            "peak": distance < 15,
            "shoulder": (distance >= 15) & (distance < 25),
            "sideband": (distance >= 25) & (distance < 60),
            "log_pt_2": np.log(four.pt[:, 1]),
            "log_pt_4": np.log(four.pt[:, 3]),
            "mean_abs_eta": ak.mean(abs(four.eta), axis=1),
            "delta_r": ak.min(first.delta_r(second), axis=1),
            "m_4j": (four[:, 0] + four[:, 1] + four[:, 2] + four[:, 3]).mass,
        },
    )


ANALYSIS = ReweightedSearch(
    selection=lambda context, dataset: partial(select, working_point=context.job.working_point),
    features=["log_pt_2", "log_pt_4", "mean_abs_eta", "delta_r"],
    regions=Regions(source="two_tags", target="more_tags", training="sideband", validation="shoulder", signal="peak"),
    observable=Variable("m_4j", "Four-jet mass", "GeV", edges=np.arange(200, 2001, 20)),
    settings=ClosePairJob,
).analysis()
