from demitasse.jobs import run
from demitasse.jobs.example_jobs import write_example
from demitasse.simulation import hh4b


def test_the_worked_example_gets_skims_ensembles_closure_and_fit_inputs(tmp_path, client):
    write_example("close_pair", tmp_path)
    hh4b.write_multijet(tmp_path / "multijet.root", 30_001, seed=21)
    hh4b.write_signal(tmp_path / "x700.root", 2000, mass=700, seed=21)
    result = run(tmp_path / "close_pair.yaml", out=tmp_path / "out", client=client, chunk_size=15_000)
    for pattern in ("skims/multijet/*.root", "models/reweighting.onnx", "plots/closure_shoulder.png", "datacard.txt"):
        assert list(result.folder.glob(pattern))
    assert result.results["yields"]["all"]["peak"]["target"] is None
    assert 0 < result.results["limits"]["x700"]["limit"]["expected"] < 0.1
    passed = {check.name: check.passed for check in result.checks}
    assert passed["Closure, shoulder"]
    assert passed["Closure, sideband held out"]
