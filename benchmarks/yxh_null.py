"""Are the bump hunt's global p-values uniform where there is no signal?

python benchmarks/yxh_null.py [--datasets 100] [--events 8000] [--members 20]

Each dataset is simulated anew and goes through the selection, both trainings, the fill and the bump hunt of a job.
The anomaly network is the bundled one: it only defines the region.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
from scipy.stats import kstest

from demitasse.core.histograms import Filled
from demitasse.jobs.analyses.yxh import ANALYSIS
from demitasse.jobs.analyses.yxh.results import hunt_bumps
from demitasse.jobs.analyses.yxh.search import ANOMALY, search
from demitasse.jobs.analysis import Context, TrainingRun
from demitasse.jobs.engine.events import nanoevents
from demitasse.jobs.search import Background
from demitasse.models import Model
from demitasse.processors.selection import Survivors
from demitasse.simulation import yxh


def background_of(branches, job):
    context = Context(job, {"data": frozenset(branches)})
    events = nanoevents({name: ak.Array(column) for name, column in branches.items()}, {})
    kept = ANALYSIS.selection(context, "data")(events)
    survivors = Survivors(events, kept.entries, kept.columns, np.ones(len(kept.entries)))
    models = {ANOMALY: Model.load(ANALYSIS.builtin_models / f"{ANOMALY}.onnx")}
    for step in search(context).training(context):
        batches = [step.extract(context, "data")(survivors)]
        run = TrainingRun(lambda _, batches=batches: iter(batches), {}, Path(), lambda done, steps: None)
        models[step.model] = step.train(context, run)
    filled = Filled(ANALYSIS.fill(replace(context, models=models), "data")(survivors))
    return Background(job, search(context).layout(job), models, {"data": filled})


def make_job(seed, members):
    return ANALYSIS.settings.model_validate(
        {
            "analysis": "yxh",
            "datasets": {"data": {"kind": "data", "files": ["in memory"]}},
            "xbb": {"threshold": yxh.TAG_THRESHOLD},
            "unblind": True,
            "seed": seed,
            "ensemble": {"members": members},
            "bump_hunt": {"toys": 1000},
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--datasets", type=int, default=100)
    parser.add_argument("--events", type=int, default=8000)
    parser.add_argument("--members", type=int, default=20)
    arguments = parser.parse_args()
    p_values = []
    for seed in range(1000, 1000 + arguments.datasets):
        job = make_job(seed, arguments.members)
        p_values.append(
            hunt_bumps(job, background_of(yxh.multijet(arguments.events, seed=seed), job), fit=False).global_p
        )
    print(f"{len(p_values)} datasets of {arguments.events} events; mean p {np.mean(p_values):.3f}")
    print(f"Kolmogorov-Smirnov test against a uniform distribution: p = {kstest(p_values, 'uniform').pvalue:.2g}")
    for level in (0.01, 0.05, 0.1, 0.25, 0.5, 0.75):
        print(f"p <= {level}: {np.sum(np.array(p_values) <= level)}, where {level * len(p_values):g} are expected")


if __name__ == "__main__":
    main()
