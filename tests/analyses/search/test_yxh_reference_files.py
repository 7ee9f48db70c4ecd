import pytest
import uproot

from demitasse.jobs import run

JOB = {"analysis": "yxh", "xbb": {"threshold": 2.44}, "unblind": True, "bump_hunt": {"toys": 2000}}


@pytest.fixture(scope="module")
def pythia(reference_data, samples):
    data = {"kind": "data", "files": [str(reference_data / "pythia/yxh_multijet.root")]}
    return samples.fit(JOB | {"datasets": {"data": data}}, "yxh_pythia")


def test_yields_are_those_published_with_the_sample(pythia):
    assert pythia.results["regions"] == {"SR": 1562, "CR0": 2674, "HSB0": 1223, "HSB1": 602, "LSB0": 511, "LSB1": 290}
    training = pythia.results["yields"]["all"]["training"]
    assert (training["source"], training["target"]) == (736, 361)


def test_the_track_count_closes_only_with_the_ensemble(pythia):
    closures = {(test["region"], test["category"], test["variable"]): test for test in pythia.results["closure"]}
    tracks = closures["LSB", "all", "n_tracks"]
    assert tracks["constant_weight"]["p_value"] < 0.001
    assert tracks["ensemble"]["p_value"] > 0.05


def test_multijet_events_show_no_excess(pythia):
    hunt = pythia.results["bump_hunt"]
    assert len(hunt["windows"]) > 10
    assert not hunt["is_extrapolated"]
    assert hunt["global_significance"] < 2.5


@pytest.mark.parametrize(("prongs", "m_x"), [(2, 200), (4, 300)])
def test_350_events_added_before_training_reach_four_sigma(reference_data, samples, prongs, m_x):
    with uproot.open({reference_data / f"pythia/yxh_signal_{prongs}prong.root": "Events"}) as tree:
        data = samples.dataset(
            f"yxh_{prongs}", tree.arrays(filter_name="/^(?!n|genWeight|Truth)/", how=dict, entry_stop=350)
        )
    data["files"].append(str(reference_data / "pythia/yxh_multijet.root"))
    hunt = samples.fit(JOB | {"datasets": {"data": data}}, f"yxh_{prongs}_added").results["bump_hunt"]
    assert hunt["best"]["window"][0] < m_x < hunt["best"]["window"][1]
    assert 2000 < hunt["best"]["bump"][0] < 3000 < hunt["best"]["bump"][1]
    assert hunt["global_significance"] > 4


@pytest.mark.parametrize(
    ("file", "tagger", "tracks"),
    [
        ("nano_tt_v15.root", "globalParT3_TopbWq", "chMultiplicity"),
        ("pfnano_rntuple.root", "particleNetMD_QCD", "charged constituents"),
    ],
)
def test_real_files_skim_and_fill(reference_data, client, tmp_path, file, tagger, tracks):
    job = {
        "analysis": "yxh",
        "datasets": {"real": {"kind": "simulation", "files": [str(reference_data / "nanoaod" / file)]}},
        "models": "builtin",
        "skim": {},
        # These few events have soft or light jets.
        "xbb": {"threshold": 10},
        "large_jets": {"leading_pt": 200, "pt": 170, "pair_mass": 300, "heavier_mass": 0},
        "higgs_mass": {"low_sideband": [0, 2], "signal": [2, 145]},
        "anomaly": {"min_jet_mass": 10},
        "windows": {"large_jet": [[10, 200]]},
    }
    result = run(job, out=tmp_path, client=client, until="fill")
    histograms, notices = result.histograms["real"], " ".join(result.summary["notices"])
    assert tagger in notices
    assert tracks in notices
    assert result.summary["datasets"]["real"]["cutflow"]["in a region"] >= 8
    assert histograms["anomaly_score/rank"].project(1).values().astype(bool).sum() >= 3
    assert histograms["anomaly_score/rank"].values().sum() == pytest.approx(
        histograms["anomaly_score/m_x/scored"].values().sum()
    )
