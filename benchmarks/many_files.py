"""The driver's memory over many small files, and over ten times the chunks, with an analysis of one histogram."""

import argparse
import shutil
from pathlib import Path

from commands import run_job
from wide_files import copies

from demitasse.simulation import hh4b


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/many_files"))
    options = parser.parse_args()
    folder = options.scratch.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).parents[1] / "tests" / "jobs" / "toy_analysis.py", folder)
    paths = [folder / f"{k}.root" for k in range(options.files)]
    if not paths[0].exists():
        hh4b.write_multijet(paths[0], 20, seed=1)
    copies(paths)
    few = options.files // 20
    for files, chunk in ((few, 20), (few, 2), (options.files, 20)):
        job = {"analysis": "toy_analysis:ANALYSIS", "datasets": {"data": {"kind": "data", "files": paths[:files]}}}
        measured, summary = run_job(job, folder / "out", "--until", "fill", "--chunk-size", chunk)
        assert summary["datasets"]["data"]["events"] == 20 * files
        print(
            f"{files:6,} files, {files * 20 // chunk:6,} chunks: {measured.seconds:4.0f} s, "
            f"driver {measured.driver_mb:.0f} MB, worker {measured.worker_mb:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
