"""The driver's memory over many small files, and over ten times the chunks."""

import argparse
from pathlib import Path

from commands import run_job
from wide_files import copies

from demitasse.simulation import merged_photon


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/many_files"))
    options = parser.parse_args()
    folder = options.scratch.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{k}.root" for k in range(options.files)]
    if not paths[0].exists():
        merged_photon.write_diphoton_data(paths[0], 20, seed=1)
    copies(paths)
    few = options.files // 20
    for files, chunk in ((few, 20), (few, 2), (options.files, 20)):
        dataset = {"kind": "data", "sample": "diphoton", "files": paths[:files]}
        job = {"analysis": "merged_photon", "models": "builtin", "datasets": {"data": dataset}}
        measured, summary = run_job(job, folder / "out", "--until", "fill", "--chunk-size", chunk)
        assert summary["datasets"]["data"]["events"] == 20 * files
        print(
            f"{files:6,} files, {files * 20 // chunk:6,} chunks: {measured.seconds:4.0f} s, "
            f"driver {measured.driver_mb:.0f} MB, worker {measured.worker_mb:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
