import subprocess
import sys
from pathlib import Path

from demitasse.jobs import Result


def test_the_demo_runs_every_analysis_to_its_known_answer(tmp_path):
    command = [Path(sys.executable).with_name("demitasse"), "demo", "--out", tmp_path, "--workers", "2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "simulated" in (tmp_path / "report.html").read_text()
    limits = Result.load(tmp_path / "hh4b").results["limits"]
    assert limits["x300"]["limit"]["expected"] > limits["x1000"]["limit"]["expected"] > 0
    assert Result.load(tmp_path / "yxh").results["bump_hunt"]["global_significance"] > 3
    assert (tmp_path / "merged_photon" / "mass_calibration.json").is_file()
    assert Result.load(tmp_path / "haa").results["limits"]["a_400MeV"]["limit"]["expected"] > 0
    assert "FAIL" not in done.stdout
