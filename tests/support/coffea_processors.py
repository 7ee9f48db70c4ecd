"""Processors as analysts write them for coffea's Runner. The first eight are the queries of the ADL benchmarks."""

from collections import defaultdict

import awkward as ak
import hist
import numpy as np
from coffea import processor
from coffea.analysis_tools import PackedSelection, Weights


def spectrum(values, high=200):
    return hist.Hist.new.Reg(100, 0, high).Double().fill(ak.drop_none(ak.ravel(values)))


def missing(events):
    return events.MET if "MET" in events.fields else events.PFMET


def missing_momentum(events):
    return spectrum(missing(events).pt)


def jet_momenta(events):
    return spectrum(events.Jet.pt)


def central_jet_momenta(events):
    return spectrum(events.Jet[abs(events.Jet.eta) < 1].pt)


def with_two_jets(events):
    return spectrum(missing(events).pt[ak.sum(events.Jet.pt > 40, axis=1) >= 2])


def with_muon_pair(events):
    first, second = ak.unzip(ak.combinations(events.Muon, 2))
    mass = (first + second).mass
    return spectrum(missing(events).pt[ak.any((first.charge != second.charge) & (mass > 60) & (mass < 120), axis=1)])


def top_like_trijet(events):
    a, b, c = ak.unzip(ak.combinations(events.Jet, 3))
    best = ak.argmin(abs((a + b + c).mass - 172.5), axis=1, keepdims=True)
    tagger = "btagCSVV2" if "btagCSVV2" in events.Jet.fields else "btagDeepFlavB"
    tags = np.maximum(a[tagger], np.maximum(b[tagger], c[tagger]))
    return {"pt": spectrum((a + b + c).pt[best]), "tag": spectrum(tags[best], 1)}


def isolated_jet_sum(events):
    jets = events.Jet[events.Jet.pt > 30]
    for leptons in (events.Electron, events.Muon):
        jets = jets[ak.all(jets.metric_table(leptons[leptons.pt > 10]) >= 0.4, axis=2)]
    return spectrum(ak.sum(jets.pt, axis=1))


def third_lepton(events):
    flavours = [
        ak.zip({"pt": each.pt, "eta": each.eta, "phi": each.phi, "mass": each.mass, "id": each.pdgId})
        for each in (events.Electron, events.Muon)
    ]
    leptons = ak.with_name(ak.concatenate(flavours, axis=1), "PtEtaPhiMLorentzVector", behavior=events.behavior)
    pairs = ak.argcombinations(leptons, 2, fields=["a", "b"])
    pairs = pairs[leptons[pairs.a].id == -leptons[pairs.b].id]
    kept = (ak.num(leptons) >= 3) & (ak.num(pairs) > 0)
    leptons, pairs, met = leptons[kept], pairs[kept], missing(events)[kept]
    best = pairs[ak.argmin(abs((leptons[pairs.a] + leptons[pairs.b]).mass - 91.2), axis=1, keepdims=True)][:, 0]
    index = ak.local_index(leptons)
    others = leptons[(index != best.a) & (index != best.b)]
    third = others[ak.argmax(others.pt, axis=1, keepdims=True)][:, 0]
    return spectrum(np.sqrt(2 * third.pt * met.pt * (1 - np.cos(third.phi - met.phi))))


class Weighted(processor.ProcessorABC):
    def __init__(self, least_pt=30):
        self.least_pt = least_pt

    def process(self, events):
        cuts, weights = PackedSelection(), Weights(len(events))
        cuts.add("jets", ak.sum(events.Jet.pt > self.least_pt, axis=1) >= 2)
        cuts.add("vertex", events.PV.npvs > 5)
        if hasattr(events, "genWeight"):
            weights.add("generator", events.genWeight)
        weights.add("jets", np.ones(len(events)), 1 + 0.01 * ak.num(events.Jet), 1 - 0.01 * ak.num(events.Jet))
        axes = hist.Hist.new.StrCat([], growth=True).StrCat([], growth=True).Reg(9, 0, 200).Int(0, 9).Int(0, 3)
        histogram, kept = axes.Weight(), events[cuts.all("jets", "vertex")]
        for variation in (None, "jetsUp", "jetsDown"):
            values = missing(kept).pt, ak.num(kept.Jet), ak.num(kept.Muon)
            weight = weights.weight(variation)[cuts.all("jets", "vertex")]
            histogram.fill(events.metadata["dataset"], str(variation), *values, weight=weight)
        return {"five axes": histogram, "events": defaultdict(int, {events.metadata["dataset"]: len(events)})}

    def postprocess(self, accumulator):
        accumulator["all events"] = sum(accumulator["events"].values())
        return accumulator


def cross_references(events):
    found = {"muons' jets": spectrum(events.Muon.matched_jet.pt)}
    if "SubJet" in events.fields:
        found["subjets"] = spectrum(events.FatJet.subjets.pt)
    if "GenJet" in events.fields:
        found["generated"] = spectrum(events.Jet.matched_gen.pt)
        found["parents"] = spectrum(events.Muon.matched_gen.distinctParent.pdgId, 100)
    return found


def chunks_and_columns(events):
    found = {"chunks": {tuple(sorted(events.metadata.items()))}}
    found["numbers"] = processor.column_accumulator(ak.to_numpy(events.event))
    if events.metadata["entrystart"]:
        found["in later chunks only"] = spectrum(events.Tau.pt)
    return found


class KeepsItsHistogram(processor.ProcessorABC):
    def __init__(self):
        self.histogram = hist.Hist.new.Int(0, 20).Double()

    def process(self, events):
        return self.histogram.fill(ak.num(events.Jet))


QUERIES = [missing_momentum, jet_momenta, central_jet_momenta, with_two_jets, with_muon_pair, top_like_trijet]
QUERIES += [isolated_jet_sum, third_lepton]
PROCESSORS = {function.__name__: function for function in (*QUERIES, cross_references, chunks_and_columns)}
PROCESSORS |= {"weighted": Weighted(), "keeps_its_histogram": KeepsItsHistogram()}
