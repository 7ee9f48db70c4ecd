"""Prints the HTCondor job description that a site's own package makes of its recipe, and checks it.

It submits nothing. Give it the name of a factory in jobs/examples/clusters.yaml, whose package must be installed.
"""

import argparse
import pkgutil
from importlib.resources import files

import yaml

EXPECTED = {
    "dask_lxplus:CernCluster": (
        ['MY.JobFlavour = "longlunch"', "use_x509userproxy = true", "--worker-port 10000:10100", "--nthreads 1"],
        ["SingularityImage"],
    ),
    "lpcjobqueue:LPCCondorCluster": (
        ["use_x509userproxy = true", "--worker-port 10000:10070", "MY.DaskWorkerDisk = 2000000000", "--nthreads 1"],
        [],
    ),
}
"""For each factory: what its job description must hold, and what it must not."""


def description(factory: str) -> str:
    examples = yaml.safe_load_all((files("demitasse.jobs") / "examples/clusters.yaml").read_text())
    options = next(each["cluster"]["options"] for each in examples if each["cluster"].get("factory") == factory)
    cluster = pkgutil.resolve_name(factory)
    if hasattr(cluster, "_modify_kwargs"):  # dask-lxplus adds its directives in the cluster, and not in the job.
        options = cluster._modify_kwargs(options, container_runtime=options.pop("container_runtime"))
    else:
        options["image"] = "/cvmfs/an/image"
    options.pop("scheduler_options", None)
    extra = {"worker_command": "distributed.cli.dask_worker", "python": "python"}
    return str(cluster.job_cls("tcp://127.0.0.1:8786", name="trial", **extra, **options).job_script())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("factory", choices=EXPECTED)
    factory = parser.parse_args().factory
    text, (wanted, unwanted) = description(factory), EXPECTED[factory]
    print(text)
    if wrong := [each for each in wanted if each not in text] + [each for each in unwanted if each in text]:
        raise SystemExit(f"The description is wrong about: {wrong}")


if __name__ == "__main__":
    main()
