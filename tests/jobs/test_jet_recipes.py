"""Each recipe for jets against a loop over real CMS events, and against coffea's factory."""

import cmath
import json
import math

import awkward as ak
import correctionlib
import numpy as np
import pytest
import uproot
from coffea.jetmet_tools import CorrectedJetsFactory, CorrectionLibJECStack
from numpy.testing import assert_allclose, assert_array_equal

from demitasse.core.errors import InputError, JobError
from demitasse.jobs import check
from demitasse.jobs.engine.events import nanoevents
from demitasse.jobs.planning.chains import chain
from demitasse.processors.chain import Chunk

ENERGY, RESOLUTION, SMALL = "Summer22_22Sep2023_V3", "Summer22_22Sep2023_JRV1", "AK4PFPuppi"
RHO = "Rho_fixedGridRhoFastjetAll"


class Real:
    def __init__(self, toy, folder, file):
        self.toy, self.folder, self.path = toy, folder, folder / file
        self.small, self.large = (
            str(folder / "jet_jerc_Summer22_V3.json.gz"),
            str(folder / "JME_2018_UL_fatJet_jerc.json.gz"),
        )

    def read(self, names):
        with uproot.open({self.path: "Events"}) as tree:
            return {name: tree[name].array() for name in names}

    def rows(self, *names):
        return ak.zip(self.read(names), depth_limit=1).tolist()

    def corrected(self, *, kind="simulation", uses=(), **settings):
        """The events as a selection sees them, by variation."""
        datasets = {"events": {"kind": kind, "files": [str(self.path)]}}
        plan = check(self.toy.job(datasets, export={"columns": list(uses)}, **settings))
        chunk = Chunk(
            chain(plan, plan.context, "events", []), nanoevents(self.read(plan.datasets["events"].branches), {})
        )
        self.nominal = chunk.nominal
        varied = {f"{v.nuisance}_{v.direction}": outcome.survivors.events for v, outcome in chunk.shifted()}
        return {"nominal": chunk.nominal.survivors.events} | varied


@pytest.fixture(params=["v12", "v15"])
def real(request, toy, reference_data):
    return Real(toy, reference_data / "nanoaod", f"nano_tt_{request.param}.root")


def flat(array):
    return ak.to_numpy(ak.flatten(array))


def each(event, collection, *fields):
    return zip(*(event[f"{collection}_{field}"] for field in fields), strict=True)


def test_corrected_jets_equal_coffeas_wherever_no_random_number_enters(real):
    jets = {"Jet": {"file": real.small, "energy": ENERGY, "resolution": RESOLUTION}}
    ours = real.corrected(
        jet_corrections=jets, jet_energy={"jes": {"file": real.small, "correction": "*_MC_Regrouped_*"}}
    )
    assert len(ours) == 1 + 2 * 12

    fields = ("pt", "eta", "phi", "mass", "area", "rawFactor", "genJetIdx")
    events = nanoevents(
        real.read(
            [
                "run",
                "luminosityBlock",
                "event",
                RHO,
                *(f"Jet_{f}" for f in fields),
                *(f"GenJet_{f}" for f in fields[:4]),
            ]
        ),
        {},
    )
    given = events.Jet
    generated = events.GenJet[
        ak.mask(given.genJetIdx, (given.genJetIdx >= 0) & (given.genJetIdx < ak.num(events.GenJet)))
    ]
    given["pt_raw"], given["mass_raw"] = (1 - given.rawFactor) * given.pt, (1 - given.rawFactor) * given.mass
    given["pt_gen"] = ak.values_astype(ak.fill_none(generated.pt, 0), np.float32)
    given["Rho"] = ak.broadcast_arrays(events.Rho.fixedGridRhoFastjetAll, given.pt)[0]
    stack = CorrectionLibJECStack.from_file(
        real.small, ENERGY, "MC", SMALL, unc_sources=["Regrouped_Absolute"], jer_tag=RESOLUTION
    )
    names = {"JetPt": "pt", "JetMass": "mass", "JetEta": "eta", "JetA": "area", "JetPhi": "phi", "Rho": "Rho"}
    names |= {"ptRaw": "pt_raw", "massRaw": "mass_raw", "ptGenJet": "pt_gen"}
    theirs = CorrectedJetsFactory(stack.blank_name_map | names, stack).build(given)

    near = ak.fill_none(events.Jet.delta_r(generated) < 0.2, False)
    matched = flat(near & (abs(1 - given.pt_gen / theirs.pt_jec) < 3 * theirs.jet_energy_resolution))
    assert 0.6 < matched.mean() < 0.99
    pairs = {"nominal": theirs, "jer_up": theirs.JER.up, "jer_down": theirs.JER.down}
    pairs |= {
        "jes_Absolute_up": theirs.JES_Regrouped_Absolute.up,
        "jes_Absolute_down": theirs.JES_Regrouped_Absolute.down,
    }
    for name, jets in pairs.items():
        for field in ("pt", "mass"):
            assert_allclose(flat(ours[name].Jet[field])[matched], flat(jets[field])[matched], rtol=2e-5, err_msg=name)

    scale = flat(theirs.jet_energy_resolution_scale_factor[:, :, 0])
    width = flat(theirs.jet_energy_resolution) * np.sqrt(np.maximum(scale**2 - 1, 0))
    at_random = ~matched & (width > 0)
    pulls = (flat(ours["nominal"].Jet.pt) / flat(theirs.pt_jec) - 1)[at_random] / width[at_random]
    assert abs(pulls.mean()) < 3.5 / math.sqrt(len(pulls))
    assert abs(pulls.std() - 1) < 3.5 / math.sqrt(2 * len(pulls))


def test_the_missing_momentum_follows_the_jets(real):
    jets = {"Jet": {"file": real.small, "energy": ENERGY}}
    total = f"{ENERGY}_MC_Total_{SMALL}"
    ours = real.corrected(
        uses=["PuppiMET_pt"], jet_corrections=jets, jet_energy={"jes": {"file": real.small, "correction": total}}
    )
    known = correctionlib.CorrectionSet.from_file(real.small)
    whole, pileup = known.compound[f"{ENERGY}_MC_L1L2L3Res_{SMALL}"], known[f"{ENERGY}_MC_L1FastJet_{SMALL}"]
    shared = ("area", "eta", "phi", "muonSubtrFactor")
    names = [RHO, "RawPuppiMET_pt", "RawPuppiMET_phi", *(f"{c}_{f}" for c in ("Jet", "CorrT1METJet") for f in shared)]
    names += ["Jet_pt", "Jet_rawFactor", "Jet_chEmEF", "Jet_neEmEF", "CorrT1METJet_rawPt"]
    for number, event in enumerate(real.rows(*names, *(["CorrT1METJet_EmEF"] if "v15" in real.path.name else []))):
        event.setdefault("CorrT1METJet_EmEF", [0] * len(event["CorrT1METJet_eta"]))
        hard = [
            (*rest, pt * (1 - raw), a + b, True)
            for *rest, pt, raw, a, b in each(event, "Jet", *shared, "pt", "rawFactor", "chEmEF", "neEmEF")
        ]
        soft = [(*jet, False) for jet in each(event, "CorrT1METJet", *shared, "rawPt", "EmEF")]
        missing, shift = cmath.rect(event["RawPuppiMET_pt"], event["RawPuppiMET_phi"]), 0
        for area, eta, phi, muons, raw, electromagnetic, is_varied in hard + soft:
            factor, first = (level.evaluate(area, eta, raw, event[RHO]) for level in (whole, pileup))
            if raw * (1 - muons) * factor > 15 and electromagnetic < 0.9:
                missing -= cmath.rect(raw * (1 - muons) * (factor - first), phi)
                shift += is_varied * cmath.rect(
                    raw * (1 - muons) * factor * known[total].evaluate(eta, raw * factor), phi
                )
        for name, expected in (("nominal", missing), ("jes_up", missing - shift), ("jes_down", missing + shift)):
            found = ours[name].PuppiMET[number]
            assert abs(cmath.rect(found.pt, found.phi) - expected) < 1e-3


def test_data_are_corrected_by_run_period(toy, reference_data):
    real = Real(toy, reference_data / "nanoaod", "EGamma_2022E_v13.root")
    rows = real.rows("run", RHO, "Jet_pt", "Jet_eta", "Jet_area", "Jet_rawFactor")
    run, tag = rows[0]["run"], "Summer22_22Sep2023_RunCD_V3"
    jets = {"file": real.small, "energy": ENERGY, "resolution": RESOLUTION}
    ours = real.corrected(kind="data", jet_corrections={"Jet": jets | {"data_energy": {tag: [run - 9999, run + 9999]}}})
    evaluate = correctionlib.CorrectionSet.from_file(real.small).compound[f"{tag}_DATA_L1L2L3Res_{SMALL}"].evaluate
    expected = [
        pt * (1 - raw) * evaluate(area, eta, pt * (1 - raw), event[RHO])
        for event in rows
        for pt, eta, area, raw in each(event, "Jet", "pt", "eta", "area", "rawFactor")
    ]
    assert list(ours) == ["nominal"]
    assert_allclose(flat(ours["nominal"].Jet.pt), expected, rtol=1e-6)
    with pytest.raises(InputError, match=r"no period has the run \d+"):
        real.corrected(kind="data", jet_corrections={"Jet": jets | {"data_energy": {tag: [1, 2]}}})
    with pytest.raises(JobError, match=f"data_energy: is needed for the data.*{tag}"):
        real.corrected(kind="data", jet_corrections={"Jet": jets})


def test_a_large_jets_variation_moves_its_mass_and_subjets_with_the_small_jets(toy, reference_data):
    real = Real(toy, reference_data / "nanoaod", "nano_tt_v15.root")
    source = "Summer19UL18_V5_MC_Total_AK8PFPuppi"
    entries = {"jes": {"file": real.small, "correction": f"{ENERGY}_MC_Total_{SMALL}"}}
    entries["large"] = {"file": real.large, "correction": source, "nuisance": "jes"}
    ours = real.corrected(uses=["FatJet_msoftdrop", "SubJet_pt"], jet_energy=entries)
    assert list(ours) == ["nominal", "jes_up", "jes_down"]
    up, evaluate = ours["jes_up"], correctionlib.CorrectionSet.from_file(real.large)[source].evaluate
    assert ak.all(up.Jet.pt > ours["nominal"].Jet.pt)
    fields, moved = ("pt", "eta", "msoftdrop", "subJetIdx1", "subJetIdx2"), 0
    for number, event in enumerate(real.rows("SubJet_pt", *(f"FatJet_{field}" for field in fields))):
        for jet, (pt, eta, mass, *subjets) in enumerate(each(event, "FatJet", *fields)):
            factor = 1 + evaluate(pt, eta)
            assert up.FatJet.msoftdrop[number, jet] == pytest.approx(mass * factor if mass > 0 else mass)
            for subjet in (index for index in subjets if index >= 0):
                assert up.SubJet.pt[number, subjet] == pytest.approx(event["SubJet_pt"][subjet] * factor)
                moved += 1
    assert moved > 20


def test_large_jets_are_corrected_and_smeared_with_their_own_file(real):
    jets = {"file": real.large, "energy": "Summer19UL18_V5", "resolution": "Summer19UL18_JRV2"}
    ours = real.corrected(uses=["FatJet_msoftdrop"], jet_corrections={"FatJet": jets})["jer_up"]
    known = correctionlib.CorrectionSet.from_file(real.large)
    fields, compared = ("pt", "eta", "phi", "area", "rawFactor", "msoftdrop", "genJetAK8Idx"), 0
    for number, event in enumerate(
        real.rows(RHO, *(f"FatJet_{f}" for f in fields), *(f"GenJetAK8_{f}" for f in fields[:3]))
    ):
        generated = list(each(event, "GenJetAK8", *fields[:3]))
        for jet, (pt, eta, phi, area, raw, mass, index) in enumerate(each(event, "FatJet", *fields)):
            pt *= (1 - raw) * known.compound["Summer19UL18_V5_MC_L1L2L3Res_AK8PFPuppi"].evaluate(
                area, eta, pt * (1 - raw), event[RHO]
            )
            if not 0 <= index < len(generated):
                continue
            true_pt, true_eta, true_phi = generated[index]
            width = known["Summer19UL18_JRV2_MC_PtResolution_AK8PFPuppi"].evaluate(eta, pt, event[RHO])
            if (
                math.hypot(eta - true_eta, math.remainder(phi - true_phi, math.tau)) < 0.4
                and abs(pt - true_pt) < 3 * width * pt
            ):
                factor = 1 + (known["Summer19UL18_JRV2_MC_ScaleFactor_AK8PFPuppi"].evaluate(eta, "up") - 1) * (
                    1 - true_pt / pt
                )
                assert ours.FatJet.pt[number, jet] == pytest.approx(pt * factor, rel=1e-5)
                assert ours.FatJet.msoftdrop[number, jet] == pytest.approx(
                    mass * factor if mass > 0 else mass, rel=1e-5
                )
                compared += 1
    assert compared > 10
    with pytest.raises(JobError, match="for jets of another size than Jet"):
        real.corrected(jet_corrections={"Jet": jets})


def jet_id(jet):
    eta = abs(jet["eta"])
    if "jetId" in jet:
        tight = jet["jetId"] & 2 and (eta <= 2.7 or (jet["neHEF"] < 0.99 if eta <= 3 else jet["neEmEF"] < 0.4))
    elif eta <= 2.6:
        particles = jet["chMultiplicity"] > 0 and jet["chMultiplicity"] + jet["neMultiplicity"] > 1
        tight = jet["neHEF"] < 0.99 and jet["neEmEF"] < 0.9 and jet["chHEF"] > 0.01 and particles
    elif eta <= 2.7:
        tight = jet["neHEF"] < 0.9 and jet["neEmEF"] < 0.99
    else:
        tight = jet["neHEF"] < 0.99 if eta <= 3 else jet["neMultiplicity"] >= 2 and jet["neEmEF"] < 0.4
    return 0 if not tight else 2 if eta <= 2.7 and max(jet["muEF"], jet["chEmEF"]) >= 0.8 else 6


def test_jet_id_and_the_veto_map(real):
    path = str(real.folder / "JME_2018_UL_jetvetomaps.json.gz")
    ours = real.corrected(jet_pt=0, jet_corrections={"Jet": {"id": "run3", "veto_map": {"file": path}}})["nominal"]
    fields = ["pt", "eta", "phi", "chHEF", "neHEF", "chEmEF", "neEmEF", "muEF"]
    fields += ["jetId"] if "v12" in real.path.name else ["chMultiplicity", "neMultiplicity"]
    events = [
        [dict(zip(fields, jet, strict=True)) for jet in each(event, "Jet", *fields)]
        for event in real.rows(*(f"Jet_{f}" for f in fields))
    ]
    assert ours.Jet.jetId.tolist() == [[jet_id(jet) for jet in jets] for jets in events]
    assert set(flat(ours.Jet.jetId)) >= {0, 6}
    evaluate = correctionlib.CorrectionSet.from_file(path)["Summer19UL18_V1"].evaluate

    def is_vetoed(jet):
        judged = jet["pt"] > 15 and jet_id(jet) == 6 and jet["chEmEF"] + jet["neEmEF"] < 0.9
        return judged and evaluate("jetvetomap", jet["eta"], max(min(jet["phi"], 3.1415), -3.1415)) != 0

    kept = [number for number, jets in enumerate(events) if not any(map(is_vetoed, jets))]
    assert 100 < real.nominal.selected.cutflow["Jet veto map"] == len(kept) < 195
    assert real.nominal.selected.entries.tolist() == [number for number in kept if len(events[number]) >= 2]


def test_jet_id_from_a_correctionlib_file(toy, reference_data):
    real = Real(toy, reference_data / "nanoaod", "nano_tt_v15.root")
    inputs = [{"name": name, "type": "real"} for name in ("eta", "chHEF", "neHEF", "chEmEF", "neEmEF", "muEF")]
    inputs += [{"name": name, "type": "int"} for name in ("chMultiplicity", "neMultiplicity", "multiplicity")]
    corrections = [
        {
            "name": name,
            "version": 1,
            "inputs": inputs,
            "output": {"name": "passes", "type": "real"},
            "data": {
                "nodetype": "binning",
                "input": "multiplicity",
                "edges": [0.0, least, 999.0],
                "content": [0.0, 1.0],
                "flow": "clamp",
            },
        }
        for name, least in (("AK4PUPPI_Tight", 5.0), ("AK4PUPPI_TightLeptonVeto", 20.0))
    ]
    (toy.folder / "jetid.json").write_text(json.dumps({"corrections": corrections}))
    ours = real.corrected(jet_corrections={"Jet": {"id": "jetid.json"}})["nominal"]
    particles = sum(
        flat(counts).astype(int) for counts in real.read(["Jet_chMultiplicity", "Jet_neMultiplicity"]).values()
    )
    assert_array_equal(flat(ours.Jet.jetId), 2 * (particles >= 5) + 4 * (particles >= 20))


def test_a_stored_regression_starts_from_raw_pt_and_moves_with_the_variations(real):
    fields = ["PNetRegPtRawCorr", "PNetRegPtRawCorrNeutrino"]
    jets = {"file": real.small, "energy": ENERGY, "regression": fields, "regressed": {"Jet_btagPNetB": [0.2, None]}}
    varied = {"jet_energy": {"jes": {"file": real.small, "correction": f"{ENERGY}_MC_Total_{SMALL}"}}}
    ours = real.corrected(jet_corrections={"Jet": jets}, **varied)
    plain = real.corrected(jet_corrections={"Jet": {"file": real.small, "energy": ENERGY}}, **varied)
    pt, raw, score, first, second = map(
        flat, real.read([f"Jet_{f}" for f in ("pt", "rawFactor", "btagPNetB", *fields)]).values()
    )
    regressed = (score >= 0.2) & (first > 0)
    assert 0.1 < regressed.mean() < 0.6
    expected = np.where(regressed, pt * (1 - raw) * first * second, flat(plain["nominal"].Jet.pt))
    assert_allclose(flat(ours["nominal"].Jet.pt), expected, rtol=1e-5)
    assert_allclose(*(flat(each["jes_up"].Jet.pt / each["nominal"].Jet.pt) for each in (ours, plain)), rtol=1e-5)


def test_sources_that_would_count_twice_are_refused(real):
    for sources in ("*_MC_*", [f"{ENERGY}_MC_Total_{SMALL}", f"{ENERGY}_MC_AbsoluteScale_{SMALL}"]):
        with pytest.raises(JobError, match="Take one set"):
            real.corrected(jet_energy={"jes": {"file": real.small, "correction": sources}})
