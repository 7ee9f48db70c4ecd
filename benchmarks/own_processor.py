"""Times unchanged coffea processors under `run_processor` and under coffea's Runner, on one Dask client."""

import argparse
import gc
import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path

from coffea import processor
from coffea.nanoevents import NanoAODSchema
from event_loop import paper_members
from wide_files import copies

from demitasse.jobs import run_processor
from demitasse.jobs.clusters import local_client

HERE = Path(__file__).parent
MODULES = [str(HERE / "baselines"), str(HERE.parent / "tests" / "support")]


def quietly():
    warnings.simplefilter("ignore")


def timed(run, fileset, given, client):
    client.run(gc.collect)  # Neither side pays for clearing up after the other.
    started = time.perf_counter()
    run(fileset, given)
    return time.perf_counter() - started


def compare(label, files, given, client):
    fileset = {"events": {"files": dict.fromkeys(map(str, files), "Events")}}
    # Without a cache of their own, later runs would skip the Runner's first pass over the files.
    runner = processor.Runner(
        processor.DaskExecutor(client=client, status=False), schema=NanoAODSchema, metadata_cache={}
    )
    stock, ours = (
        timed(runner, fileset, given, client),
        timed(partial(run_processor, client=client), fileset, given, client),
    )
    print(f"| {label} | {stock:.1f} | {ours:.2f} | {stock / ours:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=Path, help="a small NanoAOD file, of which 40 copies are read")
    parser.add_argument("--wide", type=Path, nargs="*", help="large files with small jets, for the HH -> 4b processor")
    parser.add_argument("--processors", nargs="+", help="left out, all of those in the tests")
    parser.add_argument("--scratch", type=Path, default=Path("build/bench"))
    options = parser.parse_args()
    sys.path[:0], os.environ["PYTHONPATH"] = MODULES, os.pathsep.join(MODULES)
    import coffea_processors
    import plain_coffea

    folder = options.scratch.absolute() / "own_processor"
    folder.mkdir(parents=True, exist_ok=True)
    print("| Processor | Runner [s] | run_processor [s] | Ratio |\n|---|---:|---:|---:|")
    with local_client(2) as client:
        client.run(quietly)
        if options.small:
            files = [folder / f"{options.small.stem}_{k}.root" for k in range(40)]
            files[0].write_bytes(options.small.read_bytes())
            compare("one file, to load the code", files[:1], coffea_processors.cross_references, client)
            for name in options.processors or coffea_processors.PROCESSORS:
                compare(name, copies(files), coffea_processors.PROCESSORS[name], client)
        if options.wide:
            compare("hh4b", options.wide, partial(plain_coffea.hh4b, paper_members(folder / "members")), client)


if __name__ == "__main__":
    main()
