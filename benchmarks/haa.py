"""H -> AA on the built-in simulation: expected limits under each mass algorithm, closure, and injected signals."""

import argparse
from pathlib import Path

from demitasse.jobs import run
from demitasse.jobs.clusters import local_client
from demitasse.models.model import BUNDLED
from demitasse.simulation import merged_photon as simulate

MASSES = (0.1, 0.4, 0.7, 1.0)
LUMINOSITY_FB, SIGNAL_EVENTS = 100, 10_000


def write(folder, name, writer, events, **options):
    if not (path := folder / f"{name}.root").exists():
        writer(path, events, **options)
    return str(path)


def base_job(folder, events):
    data = write(folder, "data", simulate.write_continuum, events, seed=31)
    datasets = {"data": {"kind": "data", "files": [data]}}
    for mass in MASSES:
        files = [write(folder, f"a{mass}", simulate.write_haa, SIGNAL_EVENTS, seed=31, mass=mass)]
        datasets[f"a{mass}"] = {"kind": "signal", "files": files, "mass": mass, "cross_section_pb": 0.01}
    return {"analysis": "haa", "luminosity_fb": LUMINOSITY_FB, "datasets": datasets, "mass_step": None}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, default=Path("build/bench/haa"))
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--resnet", type=Path, help="the paper's network, as a foreign ONNX file")
    parser.add_argument("--inject", type=int, default=3000, help="signal events of each mass; 0 for none")
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    folder = options.scratch.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    job, ours = base_job(folder, options.events), {"models": {"regressor": "builtin"}}
    choices = {
        "regressor": ours,
        "no_categories": {"models": str(folder / "regressor/models"), "sharp_below": None},
        "photon_nn": {"models": {"regressor": str(BUNDLED / "merged_photon/photon_nn.onnx")}},
        **({"resnet": {"foreign": {"file": str(options.resnet.absolute())}}} if options.resnet else {}),
    }
    with local_client(1) as client:
        for name, settings in choices.items():
            if options.only and name not in options.only:
                continue
            results = run(job | settings, out=folder / name, client=client).results
            limits = [results["limits"][f"a{mass}"]["limit"]["expected"] * 1000 * LUMINOSITY_FB for mass in MASSES]
            worst = min(
                each["ensemble"]["p_value"] for each in results["closure"] if each["ensemble"]["p_value"] is not None
            )
            print(
                f"{name}: limits in events",
                *(f"{limit:.0f}" for limit in limits),
                f"least closure p {worst:.2g}",
                flush=True,
            )
        # The background's own fluctuation is the same with and without the signal.
        unblind = job | {"models": str(folder / "regressor/models"), "unblind": True}
        null = run(unblind, out=folder / "null", client=client).results["limits"] if options.inject else {}
        for mass in MASSES if options.inject else ():
            signal = write(folder, f"injected{mass}", simulate.write_haa, options.inject, seed=32, mass=mass)
            data = {"kind": "data", "files": [*job["datasets"]["data"]["files"], signal]}
            injected = job | ours | {"datasets": {"data": data, "a": job["datasets"][f"a{mass}"]}, "unblind": True}
            best = run(injected, out=folder / "injected", client=client).results["limits"]["a"]["best_fit"]
            found, error = (best[key] * 1000 * LUMINOSITY_FB / options.inject for key in ("value", "up"))
            alone = null[f"a{mass}"]["best_fit"]["value"] * 1000 * LUMINOSITY_FB / options.inject
            print(
                f"{mass} GeV: fitted / injected {found:.3f} +- {error:.3f}; without a signal {alone:+.3f}", flush=True
            )


if __name__ == "__main__":
    main()
