"""The careful plain-coffea analyses that demitasse is timed against.

They use the stock Runner on Dask, open each ONNX session once a process, feed it cache-sized batches, and cut early.
The selections are demitasse's defaults, so the counts must agree.

usage: plain_coffea.py photon|hh4b NETWORKS WORKERS FILE...
"""

import json
import os
import sys
import time
import warnings
from functools import cache, partial

import awkward as ak
import hist
import numpy as np
import onnxruntime
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from distributed import Client

NanoAODSchema.warn_missing_crossrefs = False
warnings.filterwarnings("ignore", category=RuntimeWarning)
MEMBERS = 100
SR, VR, CR, NOWHERE = 0, 1, 2, -1
FOUR_TAG, MEDIAN, ENVELOPE = -3, -2, -1


@cache
def _session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def _predict(path, rows, **feeds):
    count = min(map(len, feeds.values()))
    output = np.empty(count, np.float32)
    for start in range(0, count, rows):
        batch = {name: values[start : start + rows] for name, values in feeds.items()}
        output[start : start + rows] = _session(path).run(None, batch)[0].ravel()
    return output


def _row(ieta):
    return ieta + 85 - (ieta > 0)


def photon(networks, events):
    """The subleading photon's regressed mass against the vertex count, with the paper's ResNet."""
    events = events[ak.num(events.Photon) == 2]
    both = events.Photon
    narrow = (both.sieie < 0.015) & (both.pfPhoIso03 < 4) & (both.trkSumPtHollowConeDR03 < 6)
    good = (abs(both.superclusterEta) < 1.442) & (both.r9 > 0.5) & (both.hoe_Tower < 0.08) & ~both.pixelSeed
    keep = ak.to_numpy(ak.all(good & ((both.r9 > 0.85) | narrow), axis=1))
    pt, eta, phi = (ak.to_numpy(both[field]).astype(np.float64) for field in ("pt", "eta", "phi"))
    mass = np.sqrt(2 * pt[:, 0] * pt[:, 1] * (np.cosh(eta[:, 0] - eta[:, 1]) - np.cos(phi[:, 0] - phi[:, 1])))
    softer = np.arange(len(pt)), (pt[:, 1] <= pt[:, 0]).astype(int)

    def probe(field):
        return ak.to_numpy(both[field])[softer]

    keep &= (mass > 55) & (mass < 100) & (pt.max(axis=1) >= np.maximum(30, mass / 3))
    keep &= (pt[softer] >= mass / 4) & (pt[softer] > 20) & (pt[softer] < 35) & (probe("sieie") < 0.013)
    keep &= (probe("mvaID") > -0.92) & (probe("pfChargedIso") < 0.3 * pt[softer])

    seed_row, seed_column = _row(probe("seediEtaOriX")[keep].astype(int)), probe("seediPhiOriY")[keep].astype(int) - 1
    hits = events.EcalRecHit[keep]
    owner = np.repeat(np.arange(len(hits)), ak.to_numpy(ak.num(hits.energy)))
    ieta, iphi, energy = (ak.to_numpy(ak.flatten(hits[field])) for field in ("ieta", "iphi", "energy"))
    row, column = _row(ieta) - seed_row[owner] + 15, (iphi - 1 - seed_column[owner] + 15) % 360
    shown = (row >= 0) & (row < 32) & (column < 32)
    crystals = np.zeros((len(hits), 1, 32, 32), np.float32)
    crystals[owner[shown], 0, row[shown], column[shown]] = energy[shown]
    row_eta = (0.0174 * (seed_row[:, None] + np.arange(32) - 99.5)).astype(np.float32)
    channels = crystals * np.stack([1 / np.cosh(row_eta), abs(np.tanh(row_eta))], axis=1)[..., None]
    position = np.column_stack([seed_column, seed_row]).astype(np.float32)
    regressed = _predict(f"{networks}/resnet.onnx", 64, image=channels, seed=position)
    spectrum = hist.Hist.new.Reg(60, 0, 1.2).Reg(14, 0, 70).Weight()
    return {"mass": spectrum.fill(regressed, events.PV.npvs[keep]), "selected": len(regressed)}


def hh4b(networks, events):
    """m_HH by region and member, from an ensemble trained in the CR and, in the SR, one trained in the VR."""
    jets = events.Jet[(events.Jet.pt > 40) & (abs(events.Jet.eta) < 2.5)]
    tags = ak.to_numpy(ak.sum(jets.btagDeepFlavB > 0.3, axis=1))
    enough = ak.to_numpy(ak.num(jets) >= 4) & ((tags == 2) | (tags >= 4))
    jets, tags = jets[enough], tags[enough]
    order = ak.argsort(jets.pt + 1e5 * (jets.btagDeepFlavB > 0.3), ascending=False)[:, :4]
    order = order[ak.argsort(jets.pt[order], ascending=False)]
    chosen = jets[order]

    # Axis 1 runs over the three pairings; the first pair holds the hardest jet.
    members = [chosen[:, slots] for slots in ([0, 0, 0], [1, 2, 3], [2, 1, 1], [3, 3, 2])]
    first, second = members[0] + members[1], members[2] + members[3]
    spans = np.stack([ak.to_numpy(members[k].delta_r(members[k + 1])) for k in (0, 2)], axis=2)
    second_leads = ak.to_numpy(second.pt > first.pt)
    pairing = ak.from_regular(np.where(second_leads, spans[..., 1], spans[..., 0]).argmin(axis=1)[:, None])
    first, second = first[pairing][:, 0], second[pairing][:, 0]
    flipped, masses = ak.to_numpy(second.pt > first.pt), (ak.to_numpy(first.mass), ak.to_numpy(second.mass))
    m1, m2 = np.where(flipped, masses[::-1], masses)
    region = np.full(len(m1), NOWHERE)
    region[np.hypot(m1 - 1.05 * 120, m2 - 1.05 * 110) < 45] = CR
    region[np.hypot(m1 - 1.03 * 120, m2 - 1.03 * 110) < 30] = VR
    region[np.hypot(1 - 120 / m1, 1 - 110 / m2) < 0.16] = SR
    keep = (region != NOWHERE) & ak.to_numpy(abs(first.eta - second.eta) < 1.5)

    # The top veto costs most, so it comes last.
    jets, order, chosen, first, second = (each[keep] for each in (jets, order, chosen, first, second))
    region, tags, spans = region[keep], tags[keep], spans[keep]
    pairs = ak.argcombinations(jets, 2)
    triples = ak.argcartesian({"pair": pairs, "third": order})
    pair, third = pairs[triples.pair], order[triples.third]
    w = (jets[pairs["0"]] + jets[pairs["1"]])[triples.pair]
    distance = np.hypot(1 - 80.4 / w.mass, 1 - 172.5 / (w + jets[third]).mass) / 0.1
    x_wt = ak.to_numpy(ak.min(distance[(third != pair["0"]) & (third != pair["1"])], axis=1), allow_missing=False)
    region[x_wt < 1.5] = NOWHERE

    closest = spans[np.arange(len(spans)), spans.min(axis=2).argmin(axis=1)]
    paired = [each[keep][pairing[keep]][:, 0] for each in members]
    scales = (chosen.pt[:, 1], chosen.pt[:, 3], closest.min(axis=1), closest.max(axis=1), (first + second).pt, x_wt)
    angles = (first.delta_r(second), abs(paired[0].delta_phi(paired[1])), abs(paired[2].delta_phi(paired[3])))
    columns = (*map(np.log, scales), ak.mean(abs(chosen.eta), axis=1), *angles, ak.num(jets))
    inputs = np.column_stack([ak.to_numpy(column) for column in columns]).astype(np.float32)
    m_hh = ak.to_numpy((first * (125 / first.mass) + second * (125 / second.mass)).mass)

    templates = hist.Hist.new.IntCat([SR, VR, CR]).Int(FOUR_TAG, 2 * MEMBERS).Reg(30, 250, 1750).Weight()
    templates.fill(region[tags > 2], FOUR_TAG, m_hh[tags > 2])
    for offset, where in ((0, region != NOWHERE), (MEMBERS, region == SR)):
        rows = where & (tags == 2)
        x, regions, masses = inputs[rows], region[rows], m_hh[rows]
        weights = np.exp([_predict(f"{networks}/member{offset + k}.onnx", 1024, x=x) for k in range(MEMBERS)])
        for k in range(MEMBERS):
            templates.fill(regions, offset + k, masses, weight=weights[k])
        if not offset:
            lower, median, upper = np.percentile(weights, [25, 50, 75], axis=0)
            templates.fill(regions, MEDIAN, masses, weight=median)
            templates.fill(regions, ENVELOPE, masses, weight=median + (upper - lower) / 2)
    return {"m_hh": templates, "selected": int(np.sum(region != NOWHERE))}


def main(name, networks, workers, *files):
    # With Dask's own setting, page faults would be what is measured.
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(2**30), MALLOC_MMAP_THRESHOLD_=str(2**30))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=int(workers), threads_per_worker=1, **local) as client:
        client.run(_row, 1)  # Imports belong to starting the cluster, which is not timed.
        runner = processor.Runner(processor.DaskExecutor(client=client, status=False), schema=NanoAODSchema)
        started = time.perf_counter()
        output = runner({"data": {"files": dict.fromkeys(files, "Events")}}, partial(globals()[name], networks))
        print(json.dumps({"seconds": time.perf_counter() - started, "selected": output["selected"]}))


if __name__ == "__main__":
    import plain_coffea  # Functions of `__main__` are pickled by value, and would lose their sessions with each chunk.

    plain_coffea.main(*sys.argv[1:])
