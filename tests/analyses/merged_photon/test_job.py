"""The whole analysis on the built-in simulation, from files to report."""

import json

import awkward as ak
import correctionlib
import numpy as np
import pytest
import uproot
import yaml
from coffea import processor
from coffea.nanoevents import NanoAODSchema

from demitasse.analyses.merged_photon import ANALYSIS
from demitasse.core.errors import DemitasseError, JobError
from demitasse.core.nanoaod import write_nanoaod
from demitasse.jobs import processors, run
from demitasse.jobs.analysis import Context, StarterFile
from demitasse.models import MassRegressor, Model
from demitasse.simulation import merged_photon as simulate


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("merged_photon")
    simulate.write_decays(folder / "decays.root", 2500, seed=1, mass=(0, 2))
    simulate.write_photons(folder / "photons.root", 500, seed=2)
    simulate.write_haa(folder / "haa.root", 600, seed=3, mass=0.4)
    simulate.write_diphoton_data(folder / "diphoton.root", 4000, seed=4, year=2017)
    simulate.write_zee(folder / "zee_data.root", 2500, seed=5, data=True)
    simulate.write_zee(folder / "zee_mc.root", 2500, seed=6, data=False)
    return {path.stem: str(path) for path in folder.iterdir()}


def job_of(files, samples, **settings):
    kinds = {"diphoton": "data", "zee_data": "data", "haa": "signal"}
    datasets = {
        name: {"kind": kinds.get(name, "simulation"), "files": [files[name]], "sample": sample}
        for name, sample in samples.items()
    }
    return {"analysis": "merged_photon", "datasets": datasets, "models": "builtin"} | settings


def branches(path):
    with uproot.open(path) as file:
        return file["Events"].arrays(how=dict)


def plain_masses(path, number):
    """Dense images made here, for photon `number` of every event."""
    events = branches(path)
    ieta, iphi = (
        events[f"Photon_{name}"][:, number].to_numpy().astype(int) for name in ("seediEtaOriX", "seediPhiOriY")
    )
    owner = np.repeat(np.arange(len(ieta)), events["nEcalRecHit"].to_numpy())
    eta, phi, energy = (ak.flatten(events[f"EcalRecHit_{name}"]).to_numpy() for name in ("ieta", "iphi", "energy"))
    row, column = eta - (eta > 0) - (ieta - (ieta > 0))[owner] + 15, (phi - iphi[owner] + 15) % 360
    inside = (row >= 0) & (row < 32) & (column < 32)
    images = np.zeros((len(ieta), 32, 32), np.float32)
    images[owner[inside], row[inside], column[inside]] = energy[inside]
    return MassRegressor.load("builtin").predict(images, ieta, iphi), events


@pytest.fixture(scope="module")
def whole(files, client, tmp_path_factory):
    samples = {"decays": "validation", "photons": "validation", "haa": "signal", "diphoton": "diphoton"}
    job = job_of(files, samples | {"zee_data": "dielectron", "zee_mc": "dielectron"}, algorithms=["regressor", "3x3"])
    job["calibration"] = {"eta_boundaries": [0.7]}
    job["datasets"]["decays"]["cross_section_pb"] = job["datasets"]["haa"]["cross_section_pb"] = 0.3
    job["datasets"][r"H $\oops$ <b>"] = job["datasets"].pop("haa")
    return run(job | {"luminosity_fb": 10}, out=tmp_path_factory.mktemp("whole"), client=client, chunk_size=1700)


def test_accuracy_equals_a_plain_calculation_whatever_the_cross_section(whole, files):
    mass, events = plain_masses(files["decays"], 0)
    truth, pt, eta, r9 = (
        events[f"Photon_{name}"][:, 0].to_numpy() for name in ("genMass", "pt", "superclusterEta", "r9")
    )
    kept = (pt >= 15) & (abs(eta) < 1.442) & (r9 > 0.5) & (truth < 1.2)
    errors, found = np.abs(mass - truth)[kept], whole.results["accuracy"]["decays"]["regressor"]
    assert found["decays"] == kept.sum()
    assert (found["mae"], found["mae_error"]) == pytest.approx(
        (errors.mean(), errors.std(ddof=1) / len(errors) ** 0.5), 1e-4
    )
    assert found["efficiency"] == pytest.approx(np.mean((mass[kept] > 0) & (mass[kept] < 1.2)), abs=1e-3)
    bin_4, curves = kept & (truth >= 0.4) & (truth < 0.5), whole.results["validation"]["regressor"]
    assert curves["bias_true_mass"]["values"][4] == pytest.approx(np.median((mass - truth)[bin_4]), abs=0.006)
    assert curves["mre"]["values"][3] == pytest.approx(np.mean(np.abs(mass / truth - 1)[bin_4]), rel=1e-4)


def test_pi0_peak_is_found_and_sliced(whole):
    peaks = whole.results["peaks"]["data"]["regressor"]
    assert peaks["pileup_axis"] == "Reconstructed vertices"
    assert peaks["pi0"]["inclusive"]["position"] == pytest.approx(0.135, abs=0.035)
    assert set(peaks["pi0"]["trends"]) == {"pileup", "pt", "abs_eta", "period"}
    assert "no_fit" in whole.results["peaks"]["data"]["3x3"]["pi0"]["inclusive"]


def test_templates_are_the_signal_with_the_stored_correction(whole, files):
    stored = correctionlib.CorrectionSet.from_file(str(whole.folder / "mass_calibration.json"))
    (name,), random = whole.results["templates"], np.random.default_rng(0)
    (leading, events), (subleading, _) = plain_masses(files["haa"], 0), plain_masses(files["haa"], 1)
    context = Context(ANALYSIS.settings.model_validate(job_of(files, {"haa": "signal"})), {"haa": frozenset(events)})
    kept = ANALYSIS.selection(context, "haa")(ak.zip(events, depth_limit=1)).entries
    mass = np.stack([leading, subleading], axis=1)[kept].astype(float)
    eta = np.abs(events["Photon_superclusterEta"].to_numpy()[kept]).astype(float)
    weight = whole.summary["datasets"][name]["scale"]
    with uproot.open(whole.folder / "histograms.root") as file:
        (folder,) = file["fit"].keys(recursive=False, cycle=False)
        for path, variations in (
            ("", ["nominal", "nominal"]),
            ("/variations/mass_scale_eta0_up", ["scale_up", "nominal"]),
            ("/variations/mass_smear_eta1_up", ["nominal", "smear_up"]),
        ):
            scale, smear = (
                np.where(eta < 0.7, *(stored[key].evaluate("any", variation, eta) for variation in variations))
                for key in ("mass_scale", "mass_smear")
            )
            smeared, edges = random.normal(scale * mass, smear, (300, *mass.shape)), np.linspace(0, 1.2, 49)
            # Edges cut through stored bins, which are a 25th and a 5th of a template's bin and taken as flat.
            for key, plain, noise in (
                ("mass", np.histogram(smeared, edges)[0] / 300, 0.4),
                ("mass_pair", np.histogram2d(*smeared.reshape(-1, 2).T, edges[::2])[0] / 300, 1.2),
            ):
                template = file[f"fit/{folder}{path}/{key}"].values() / weight
                assert (np.abs(template - plain) < 1 + noise * np.sqrt((plain + template) / 2)).all()
                assert template.sum() == pytest.approx(plain.sum(), rel=0.01)


def test_report_has_the_papers_figures_and_keeps_names_as_text(whole):
    plots = {path.stem for path in (whole.folder / "plots").glob("*.png")}
    assert plots >= {"spectra_1", "mesons_data", "mass_maps_data", "slices_data", "scale_and_smear_2", "heavy_decays"}
    page = (whole.folder / "report.html").read_text()
    assert "oops$ &lt;b&gt;" in page
    assert "oops$ <b>" not in page
    assert (
        len(json.loads((whole.folder / "summary.json").read_text())["results"]["outside_training_range"]["regressor"])
        == 6
    )


def test_stock_runner_fills_what_the_engine_does(whole, files):
    filler = processors(job_of(files, {"diphoton": "diphoton"}))["diphoton"]
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, chunksize=1500)
    with pytest.warns(RuntimeWarning, match="cross-reference"):
        filled = runner({"diphoton": {"files": {files["diphoton"]: "Events"}}}, filler)["histograms"]
    for name, histogram in filled.items():
        assert np.abs(histogram.values() - whole.histograms["diphoton"][name].values()).sum() <= 2
    assert filled["regressor/mass_pileup"].sum().value > 1000


def test_pileup_table_and_named_periods(files, client, tmp_path):
    events = branches(files["diphoton"])
    runs = np.unique(events["run"].to_numpy()).tolist()
    blocks = sorted(set(zip(events["run"].tolist(), events["luminosityBlock"].tolist(), strict=True)))
    rows = [f"{number}:1,{block}:{block},{18.5 if number == runs[0] else 44.5}\n" for number, block in blocks]
    (table := tmp_path / "lumi.csv").write_text("#run:fill,ls,avgpu\n" + "".join(rows))
    periods = {"first": [runs[0], runs[0]], "rest": [runs[1], runs[-1]], "none": [1, 2]}
    job = job_of(files, {"diphoton": "diphoton"}, pileup_table=str(table), periods=periods)
    result = run(job, out=tmp_path / "out", client=client)
    peaks, filled = result.results["peaks"]["data"]["regressor"], result.histograms["diphoton"]
    by_pileup, by_run = (filled[f"regressor/mass_{key}"].project(1) for key in ("pileup", "run"))
    assert peaks["pileup_axis"] == "Mean interactions per crossing"
    assert by_pileup[18].value == by_run[runs[0] * 1j].value > 0
    assert by_pileup[18].value + by_pileup[44].value == min(result.summary["datasets"]["diphoton"]["cutflow"].values())
    assert peaks["pi0"]["trends"]["period"]["fits"]["none"]["no_fit"].startswith("too thin")
    table.write_text("#run:fill,ls,avgpu\n" + "".join(rows[: len(rows) // 2]))
    with pytest.raises(DemitasseError, match=r"lacks \d+ luminosity blocks"):
        run(job, out=tmp_path / "out", client=client)


def test_a_job_of_training_samples_alone_trains_and_searches(files, client, tmp_path):
    job = job_of(files, {"decays": "training", "photons": "training"}, models=None)
    job["regressor"] = {"epochs": 1, "validation_share": 0.5}
    result = run(job | {"negative_range_search": [0.2, 0.3]}, out=tmp_path, client=client)
    scan = Model.load(tmp_path / "models" / "regressor.onnx").card.merit["negative_range_scan"]
    assert scan[0]["negative_range"] == 0.2
    assert "search for the negative range" in (result.folder / "report.html").read_text()


def test_training_with_and_without_continuation(files, client, tmp_path):
    job = job_of(files, {"decays": "training", "photons": "training"}, models=None, compare_without_continuation=True)
    job["datasets"]["unseen"] = {"kind": "simulation", "files": [files["haa"]], "sample": "validation"}
    job |= {"algorithms": ["regressor", "photon_nn"], "regressor": {"epochs": 1}, "photon_nn": {"epochs": 1}}
    result = run(job, out=tmp_path, client=client)
    assert set(result.results["accuracy"]["unseen"]) == {"regressor", "photon_nn", "without_continuation"}
    assert (tmp_path / "plots" / "continuation.png").is_file()


def test_a_foreign_network_is_described_in_the_job_file(files, client, tmp_path):
    import onnx

    graph = """<ir_version: 9, opset_import: ["" : 17]> total (float[n, 1, 1, 1] image) => (float[n, 1] mass)
        { mass = Flatten(image) }"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "seed.onnx")
    described = {"size": 1, "channels": ["energy"], "seed_inputs": {}, "energy_scale": 100, "output_scale": 1}
    foreign = {"my seed": {"file": str(tmp_path / "seed.onnx"), **described}}
    job = job_of(files, {"photons": "validation"}, models=None, foreign=foreign, candidates={"min_pt": 0, "min_r9": 0})
    filled = run(job, out=tmp_path / "out", client=client, until="fill").histograms["photons"]
    (spectrum,) = (histogram.project(0) for name, histogram in filled.items() if name.endswith("/photon_mass_pt"))
    hottest = ak.max(branches(files["photons"])["EcalRecHit_energy"], axis=1).to_numpy() / 100
    assert np.average(spectrum.axes[0].centers, weights=spectrum.values()) == pytest.approx(hottest.mean(), rel=0.02)


def test_an_image_network_is_refused_without_hits(files, client, tmp_path):
    kept = {name: array for name, array in branches(files["diphoton"]).items() if "EcalRecHit" not in name}
    write_nanoaod(tmp_path / "standard.root", kept)
    with pytest.raises(DemitasseError, match=r"(?s)EcalRecHit_energy.*docs/regressor\.md"):
        run(
            job_of({"diphoton": str(tmp_path / "standard.root")}, {"diphoton": "diphoton"}),
            out=tmp_path / "out",
            client=client,
        )
    settings = ANALYSIS.starter.settings([StarterFile("standard.root", frozenset(kept), None)])
    assert yaml.safe_load(settings) == {"algorithms": ["photon_nn"], "models": "builtin"}


def test_a_cut_without_a_branch_is_left_out_of_the_whole_sample_and_named(files):
    job = ANALYSIS.settings.model_validate(job_of(files, {"zee_data": "dielectron", "zee_mc": "dielectron"}))
    present = frozenset(branches(files["zee_data"]))
    assert ANALYSIS.notices(Context(job, {"zee_data": present, "zee_mc": present})) == []
    context = Context(job, {"zee_data": present, "zee_mc": present - {"Photon_pfPhoIso03"}})
    (notice,) = ANALYSIS.notices(context)
    assert "zee_data, zee_mc" in notice
    assert "Photon_pfPhoIso03" in notice
    assert "photon_isolation" not in ANALYSIS.selection(context, "zee_data").branches


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithms": ["resent"]}, "choose from regressor, resnet"),
        ({"mass_range": [0, 1.9]}, "migrate in"),
        ({"mass_axis": {"step": 1e-6}}, "20 to 600"),
        ({"periods": {"B": [1, 5], "C": [5, 9]}}, "must not overlap"),
        ({"calibration": {"per_year": True}}, "needs a `year`"),
        ({"peaks": {"pileup_slices": [30, 20]}}, "larger than the one before"),
        ({"negative_range_search": [0.3]}, "remove `models`"),
    ],
)
def test_mistakes_name_their_fix(files, tmp_path, settings, message):
    with pytest.raises(JobError, match=message):
        run(job_of(files, {"haa": "signal"}, **settings), out=tmp_path)
