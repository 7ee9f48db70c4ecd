"""The time and memory that HH -> 4b takes to fill from many small files, simulated or copies of a real one."""

import argparse
import resource
from pathlib import Path

from commands import run_job
from wide_files import copies

from demitasse.simulation import hh4b


def cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=3000)
    parser.add_argument("--like", type=Path, help="a simulated NanoAOD file; left out, 200 built-in events")
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/many_files"))
    options = parser.parse_args()
    folder = options.scratch.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{options.like.stem if options.like else 'builtin'}_{k}.root" for k in range(options.files)]
    if options.like:
        paths[0].write_bytes(options.like.read_bytes())
    else:
        hh4b.write_multijet(paths[0], 200, seed=1)
    copies(paths)
    job = {"analysis": "hh4b", "models": "builtin", "btag": {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT}}
    costs = []
    for count in (2, options.files):
        datasets = {"events": {"kind": "data", "files": paths[:count], "allow_repeats": True}}
        before = cpu_seconds()
        measured, summary = run_job(job | {"datasets": datasets}, folder / "out", "--until", "fill", "--workers", 2)
        costs.append(cpu_seconds() - before)
        print(
            f"{count:,} files, {summary['datasets']['events']['events']:,} events: {measured.seconds:.0f} s, "
            f"{costs[-1]:.1f} CPU s, driver {measured.driver_mb:.0f} MB, worker {measured.worker_mb:.0f} MB",
            flush=True,
        )
    print(f"Each further file costs {(costs[1] - costs[0]) / (options.files - 2):.3f} CPU s.")


if __name__ == "__main__":
    main()
