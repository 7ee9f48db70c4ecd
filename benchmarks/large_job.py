"""Times HH -> 4b with 4 years, 34 datasets and 25 variations: the whole job, and then a new `plot_label`."""

import argparse
import json
from pathlib import Path

import yaml
from commands import DEMITASSE, measure, run_job

from demitasse.simulation import hh4b

YEARS = ("2015", "2016", "2017", "2018")
MASSES = (300, 400, 500, 700, 900, 1100, 1300)


def datasets(folder):
    found = {}
    for seed, year in enumerate(YEARS):
        path = folder / f"data_{year}.root"
        if not path.exists():
            hh4b.write_multijet(path, 60_000, seed=seed)
        found[f"data_{year}"] = {"kind": "data", "year": year, "files": [path]}
        for mass in (*MASSES, 1500) if year in YEARS[2:] else MASSES:
            path = folder / f"x{mass}_{year}.root"
            if not path.exists():
                hh4b.write_signal(path, 3000, mass=mass, seed=seed)
            found[path.stem] = {"kind": "signal", "year": year, "files": [path], "mass": mass, "cross_section_pb": 0.01}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corrections", type=Path, help="jet_jerc_Summer22_V3.json.gz")
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/large_job"))
    options = parser.parse_args()
    folder, file = options.scratch.absolute(), options.corrections.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    job = {
        "analysis": "hh4b",
        "models": "builtin",
        "luminosity_fb": dict.fromkeys(YEARS, 30),
        "datasets": datasets(folder),
        "btag": {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT},
        "jet_energy": {
            "jes": {"file": file, "correction": "*_MC_Regrouped_*"},
            "other": {"file": file, "correction": "*_MC_Fragmentation_*"},
        },
    }
    measured, summary = run_job(job, folder / "out")
    print(
        f"whole job: {measured.seconds:.1f} s, {len(summary['plots'])} plots, driver {measured.driver_mb:.0f} "
        f"MB, worker {measured.worker_mb:.0f} MB, {summary['seconds']}"
    )
    path = folder / "out.yaml"
    path.write_text(
        yaml.safe_dump(yaml.safe_load(path.read_text()) | {"plot_label": "CMS Preliminary"}, sort_keys=False)
    )
    measured = measure(DEMITASSE, "run", path, "--out", folder / "out")
    print(f"new label: {measured.seconds:.1f} s, {json.loads((folder / 'out/summary.json').read_text())['seconds']}")


if __name__ == "__main__":
    main()
