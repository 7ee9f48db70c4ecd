"""The Y -> XH bump hunt through the whole chain: selection, trainings, fill and scan.

python benchmarks/yxh_bump_hunt.py null [--datasets 100] [--events 8000] [--members 20] [--effective 5]
python benchmarks/yxh_bump_hunt.py inject FOLDER

`null` simulates background-only datasets, whose global p-values should be uniform. Each trains its own ensembles. The
anomaly network is the bundled one: it only defines the region.
`inject` adds ten sets of 25 anomaly-region events of FOLDER/pythia/yxh_signal_2prong.root to yxh_multijet.root.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from anomaly_auc import read, simulated
from in_memory import filled, survivors_of
from scipy.stats import kstest

from demitasse.analyses.reweighted import Background
from demitasse.analyses.yxh import ANALYSIS, SEARCH
from demitasse.analyses.yxh.events import ANOMALY
from demitasse.analyses.yxh.fit import hunt_bumps
from demitasse.core.histograms import Filled
from demitasse.jobs.analysis import Context, TrainingRun
from demitasse.models import Model
from demitasse.simulation import yxh


def trained(events, models, **settings):
    """The context of an unblinded job on these events, which trains all but `models`, and its histograms."""
    job = {"analysis": "yxh", "datasets": {"data": {"kind": "data", "files": ["in memory"]}}, "unblind": True}
    job = ANALYSIS.settings.model_validate(job | {"xbb": {"threshold": yxh.TAG_THRESHOLD}} | settings)
    context = Context(job, {"data": frozenset(yxh.multijet(1))})
    survivors = survivors_of(ANALYSIS, context, "data", events)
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
    models, p_values = {ANOMALY: Model.load(ANALYSIS.builtin_models / f"{ANOMALY}.onnx")}, []
    scan = {"toys": 1000, "min_effective_events": arguments.effective}
    for seed in range(1000, 1000 + arguments.datasets):
        settings = {"seed": seed, "ensemble": {"members": arguments.members}, "bump_hunt": scan}
        p_values.append(
            hunt(*trained(simulated(yxh.multijet(arguments.events, seed=seed)), models, **settings)).global_p
        )
    print(f"{len(p_values)} datasets of {arguments.events} events; mean p {np.mean(p_values):.3f}")
    print(f"Kolmogorov-Smirnov test against a uniform distribution: p = {kstest(p_values, 'uniform').pvalue:.2g}")
    for level in (0.01, 0.05, 0.1, 0.25, 0.5, 0.75):
        print(f"p <= {level}: {np.sum(np.array(p_values) <= level)}, where {level * len(p_values):g} are expected")


def inject(arguments):
    context, multijet = trained(read(arguments.folder / "pythia/yxh_multijet.root"), {})
    print("Multijet alone.", hunt(context, multijet).sentence())
    signal, fill = read(arguments.folder / "pythia/yxh_signal_2prong.root"), partial(filled, ANALYSIS, context, "data")
    kept = survivors_of(ANALYSIS, context, "data", signal)
    sets = kept.entries[fill.tag(kept)[ANOMALY] & kept.columns["SR"] & kept.columns["tagged"]][:250].reshape(10, 25)
    with_the_rest = [np.arange(entries[0], entries[-1] + 1) for entries in sets]
    for label, choices in {"In the SR alone.": sets, "With the events of all regions.": with_the_rest}.items():
        for entries in choices:
            added = fill(survivors_of(context, signal[entries]))
            print(label, hunt(context, {name: multijet[name] + added[name] for name in multijet}).sentence())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    studies = parser.add_subparsers(required=True)
    for study, options in {
        null: {"--datasets": 100, "--events": 8000, "--members": 20, "--effective": 5.0},
        inject: {"folder": Path()},
    }.items():
        command = studies.add_parser(study.__name__)
        command.set_defaults(study=study)
        for name, default in options.items():
            command.add_argument(name, type=type(default), default=default)
    arguments = parser.parse_args()
    arguments.study(arguments)


if __name__ == "__main__":
    main()
