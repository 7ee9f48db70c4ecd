"""The manual's complete CMS job, on real CMS events with real correction files."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import other_tools
import uproot
import yaml

from demitasse.jobs import run

PAGE = Path(__file__).parents[3] / "docs" / "corrections.md"
TRIGGER = "HLT_PFHT1050"


def stand_in_files(folder, real):
    """What the job names. There are no 2018 files for small jets or events at hand, so those of 2022 are relabelled."""
    (folder / "2018_UL").mkdir()
    for name in ("LUM_2018_UL_puWeights.json", "BTV_2018_UL_btagging.json.gz", "JME_2018_UL_jetvetomaps.json.gz"):
        (folder / "2018_UL" / name.rpartition("_")[2]).symlink_to(real / name)
    jets = json.loads(gzip.decompress((real / "jet_jerc_Summer22_V3.json.gz").read_bytes()))
    for part, corrections in ((part, jets[part]) for part in ("corrections", "compound_corrections")):
        text = json.dumps([each for each in corrections if "_MC_" in each["name"]])[:-1]
        of_data = json.dumps([each for each in corrections if "_DATA_" in each["name"]])[1:-1]
        text += "".join(", " + of_data.replace("RunCD", f"Run{period}") for period in "ABCD") + "]"
        for old, new in (
            ("Summer22_22Sep2023", "Summer19UL18"),
            ("_V3_", "_V5_"),
            ("JRV1", "JRV2"),
            ("_2022_", "_2018_"),
        ):
            text = text.replace(old, new)
        jets[part] = json.loads(text)
    (folder / "2018_UL" / "jet_jerc.json.gz").write_bytes(gzip.compress(json.dumps(jets).encode(), 1))
    (folder / "2018_UL" / "golden.json").write_text('{"316000": [[1, 9999999]]}')

    with uproot.open({real / "nano_tt_v12.root": "Events"}) as tree:
        wanted = "/^(run|luminosityBlock|event|genWeight|(Gen)?Jet_.*|Rho_.*|Pileup_nTrueInt|LHE(Scale|Pdf)Weight)$/"
        events = tree.arrays(filter_name=wanted, how=dict)
    events |= {
        name: np.ones(200, bool) for name in (TRIGGER, "Flag_goodVertices", "Flag_globalSuperTightHalo2016Filter")
    }
    events |= {
        f"L1PreFiringWeight_{side}": np.full(200, size) for side, size in (("Nom", 0.98), ("Up", 0.97), ("Dn", 0.99))
    }
    runs = {"genEventCount": np.array([200]), "genEventSumw": np.array([np.asarray(events["genWeight"], float).sum()])}
    other_tools.write(folder / "x500" / "events.root", {"Events": events, "Runs": runs})
    other_tools.write(folder / "JetHT" / "events.root", {"Events": events | {"run": np.full(200, 316_000, np.uint32)}})


def test_the_manuals_job_gives_the_same_in_any_chunks_and_from_its_skims(reference_data, tmp_path, client, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = yaml.safe_load(re.search(r"```yaml\n(analysis: .*?)```", PAGE.read_text(), re.S)[1])
    stand_in_files(tmp_path, reference_data / "nanoaod")
    job |= {"models": "builtin", "top_veto": False, "regions": {"control_radius": 150}}
    whole = run(job, out="whole", client=client, until="fill")
    chunked = run(job, out="chunked", client=client, until="fill", chunk_size=61)
    for name, dataset in job["datasets"].items():
        dataset["files"] = [f"chunked/skims/{name}"]
    from_skims = run(job, out="from_skims", client=client, until="fill")

    signal = whole.histograms["x500"]
    nuisances = {name.split("/")[1].removesuffix("_up") for name in signal if "_up/" in name}
    assert nuisances >= {
        "pileup",
        "prefiring",
        "btag_lf",
        "btag_hfstats1_2018",
        "jer_2018",
        "jes_FlavorQCD",
        "pdf",
        "scale_muR",
    }
    assert signal["yields/source"].sum().value > 0
    for other in (chunked, from_skims):
        for dataset, histograms in whole.histograms.items():
            assert other.histograms[dataset].keys() == histograms.keys()
            for name, histogram in histograms.items():
                np.testing.assert_allclose(
                    other.histograms[dataset][name].values(), histogram.values(), rtol=1e-6, atol=1e-9, err_msg=name
                )
