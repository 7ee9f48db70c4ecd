"""Are the global p-values of the Y -> XH bump hunt uniform without a signal, through the whole chain?

Each simulated dataset is selected, trains its own ensembles and anomaly score, and is filled and scanned.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from anomaly_auc import simulated
from in_memory import filled, survivors_of
from scipy.stats import kstest

from demitasse.analyses.reweighted import Background
from demitasse.analyses.yxh import ANALYSIS, SEARCH
from demitasse.analyses.yxh.fit import hunt_bumps
from demitasse.core.histograms import Filled
from demitasse.jobs.analysis import Context, TrainingRun
from demitasse.simulation import yxh


def trained(events, **settings):
    """The context of an unblinded job on these events, with its trained models, and its histograms."""
    job = {"analysis": "yxh", "datasets": {"data": {"kind": "data", "files": ["in memory"]}}, "unblind": True}
    job = ANALYSIS.settings.model_validate(job | {"xbb": {"threshold": yxh.TAG_THRESHOLD}} | settings)
    context = Context(job, {"data": frozenset(yxh.multijet(1))})
    models, survivors = {}, survivors_of(ANALYSIS, context, "data", events)
    for step in (network.source for network in ANALYSIS.networks(context, "data") if network.source):
        if step.model not in models:
            batches = [step.extract(context, "data")(survivors)]
            run = TrainingRun(lambda _, batches=batches: iter(batches), {}, Path(), lambda done, steps: None)
            models = models | {step.model: step.train(context, run)}
    context = replace(context, models=models)
    return context, filled(ANALYSIS, context, "data", survivors)


def hunt(context, histograms):
    background = Background(context.job, SEARCH.layout(context), context.models, {"data": Filled(histograms)})
    return hunt_bumps(context.job, background, fit=False)


def null(arguments):
    p_values = []
    for seed in range(1000, 1000 + arguments.datasets):
        settings = {"seed": seed, "ensemble": {"members": arguments.members}, "bump_hunt": {"toys": 1000}}
        p_values.append(hunt(*trained(simulated(yxh.multijet(arguments.events, seed=seed)), **settings)).global_p)
    print(f"{len(p_values)} datasets of {arguments.events} events; mean p {np.mean(p_values):.3f}")
    print(f"Kolmogorov-Smirnov test against a uniform distribution: p = {kstest(p_values, 'uniform').pvalue:.2g}")
    for level in (0.01, 0.05, 0.1, 0.25, 0.5, 0.75):
        print(f"p <= {level}: {np.sum(np.array(p_values) <= level)}, where {level * len(p_values):g} are expected")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"--datasets": 100, "--events": 8000, "--members": 20}.items():
        parser.add_argument(name, type=int, default=default)
    null(parser.parse_args())


if __name__ == "__main__":
    main()
