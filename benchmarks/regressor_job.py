"""Trains the regressor in a job on the Geant4 files, with several seeds, and prints its error and its pi0."""

import argparse
from pathlib import Path

from commands import run_job
from photon_samples import mae, read

from demitasse.models import MassRegressor


def job(data, seed):
    training = [data / "train_decays.root", data / "train_photons.root"]
    return {
        "analysis": "merged_photon",
        "seed": seed,
        "datasets": {
            "training": {"kind": "simulation", "sample": "training", "files": training},
            "diphotons": {"kind": "data", "sample": "diphoton", "files": [data / "diphoton_data.root"]},
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the Geant4 files")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/regressor_job"))
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    test = read(options.data / "test_decays.root")
    print("| Seed | Whole job | MAE [GeV] | pi0 position [MeV] | pi0 width [MeV] |\n|---|---|---|---|---|")
    for seed in range(options.seeds):
        out = options.scratch / f"seed_{seed}"
        measured, summary = run_job(job(options.data.absolute(), seed), out)
        error, _ = mae(MassRegressor.load(out / "models/regressor.onnx").estimate(test.images).mass, test.mass)
        peak = summary["results"]["peaks"]["data"]["regressor"]["pi0"]["inclusive"]
        position, width = 1e3 * peak["position"], 1e3 * peak["width"]
        print(f"| {seed} | {measured.seconds:.0f} s | {error:.4f} | {position:.1f} | {width:.1f} |", flush=True)


if __name__ == "__main__":
    main()
