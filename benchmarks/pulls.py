"""Is the HH -> 4b background prediction unbiased, and is its error right? Is an injected signal recovered?

Each dataset is simulated anew, and goes through the analysis's own selection, training, fill, templates and fit.
"""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
from in_memory import filled, survivors_of

from demitasse.analyses.hh4b import ANALYSIS, SEARCH
from demitasse.analyses.reweighted import Background, Slice
from demitasse.analyses.reweighted.fit.channels import build_model
from demitasse.core.histograms import Filled
from demitasse.fits.inference import fit_signal, upper_limit
from demitasse.jobs.analysis import Context, TrainingRun
from demitasse.processors.selection import Survivors
from demitasse.simulation import hh4b

EDGES = (250, 380, 430, 490, 560, 660, 850, 2050)
TEMPLATE_EVENTS = 2_000_000
"""All datasets share the template, so its own noise would pass for a bias. About 1 % of these are fitted."""
BRANCHES = ("run", "luminosityBlock", "event", *(f"Jet_{name}" for name in ("pt", "eta", "phi", "mass", hh4b.TAGGER)))


@dataclass(frozen=True)
class Study:
    events: int
    members: int
    first_seed: int = 0
    interactions: bool = False
    mass: float = 500

    def context(self, seed: int, *, signal: bool) -> Context:
        datasets = {"data": {"kind": "data", "files": "simulated"}}
        if signal:
            datasets["signal"] = {"kind": "signal", "files": "simulated", "mass": self.mass}
        job = {
            "analysis": "hh4b",
            "datasets": datasets,
            "btag": {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT},
            "ensemble": {"members": self.members},
            "background": {"shape": "none"},
            "unblind": True,
            "seed": seed,
        }
        return Context(ANALYSIS.settings.model_validate(job), dict.fromkeys(datasets, frozenset(BRANCHES)))

    def pulls(self, datasets: int, edges: Sequence[float] = EDGES) -> np.ndarray:
        """(prediction - true expectation) / error, with shape (datasets, bins + 1). The last column is the total."""
        predictions, errors, truths = [], [], []
        for seed in range(self.first_seed, self.first_seed + datasets):
            context = self.context(seed, signal=False)
            events = ak.Array(hh4b.multijet(self.events, seed=seed, interactions=self.interactions))
            data = survivors(context, "data", events)
            prediction = estimate(context, {"data": data}).template(edges=edges).prediction
            predictions.append(with_total(prediction.nominal))
            errors.append(
                np.sqrt((with_total(prediction.deviations) ** 2).sum(0) + with_total(prediction.stat_variance))
            )
            odds, mass = np.asarray(events.Truth_tagOdds)[data.entries], data.columns["m_hh"]
            four_tag_chance = data.columns["SR"] * odds.astype(float) / (1 + odds)
            truths.append(with_total(np.histogram(mass.clip(edges[0], edges[-1]), edges, weights=four_tag_chance)[0]))
        # The true expectation is the tagging rule's, averaged over the kinematics of all datasets.
        return (np.array(predictions) - np.mean(truths, axis=0)) / np.array(errors)

    def recovered(self, datasets: int, injected: int) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
        """For each dataset the best fit and the limit, over the injected signal. And that signal's expected yields."""
        template = ak.Array(hh4b.signal(TEMPLATE_EVENTS, mass=self.mass, seed=2**31))
        signal = survivors(self.context(0, signal=True), "signal", template, weight=injected / TEMPLATE_EVENTS)
        strengths, limits = [], []
        for seed in range(self.first_seed, self.first_seed + datasets):
            parts = (
                hh4b.multijet(self.events, seed=seed),
                hh4b.signal(np.random.default_rng(seed).poisson(injected), mass=self.mass, seed=seed),
            )
            events = ak.Array({name: ak.concatenate([part[name] for part in parts]) for name in BRANCHES})
            context = self.context(seed, signal=True)
            background = estimate(context, {"data": survivors(context, "data", events), "signal": signal})
            model = build_model(background, [Slice()], ["signal"])[0]
            strengths.append(fit_signal(model).value)
            limits.append(upper_limit(model).observed)
        yields = {
            f"{label} {region}": float(signal.weight[signal.columns[sample] & signal.columns[region]].sum())
            for label, sample in (("4b", "four_tag"), ("2b", "two_tag"))
            for region in ("SR", "VR", "CR")
        }
        return np.array(strengths), np.array(limits), yields


survivors = partial(survivors_of, ANALYSIS)


def estimate(context: Context, samples: Mapping[str, Survivors]) -> Background:
    (step,) = ANALYSIS.training(context)
    run = TrainingRun(lambda name: iter([step.extract(context, name)(samples[name])]), {}, Path(), lambda *_: None)
    context = replace(context, models={step.model: step.train(context, run)})
    histograms = {name: Filled(filled(ANALYSIS, context, name, sample)) for name, sample in samples.items()}
    return Background(context.job, SEARCH.layout(context), context.models, histograms)


def with_total(bins: np.ndarray) -> np.ndarray:
    return np.concatenate([bins, bins.sum(axis=-1, keepdims=True)], axis=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=200, help="without signal, for the pulls")
    parser.add_argument("--injections", type=int, default=40, help="datasets with signal")
    parser.add_argument("--events", type=int, default=100_000, help="multijet events in a dataset")
    parser.add_argument("--injected", type=int, default=3000, help="signal events in a dataset, before any cut")
    parser.add_argument("--members", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--interactions", action="store_true", help="between the inputs of the tagging rule")
    parser.add_argument("--mass", type=float, default=500, help="of the signal")
    arguments = parser.parse_args()
    study = Study(arguments.events, arguments.members, arguments.first_seed, arguments.interactions, arguments.mass)
    if arguments.datasets:
        pulls = study.pulls(arguments.datasets)
        print(f"Pulls of {len(pulls)} datasets. A mean is known to about {len(pulls) ** -0.5:.2f}.")
        print("| m_HH [GeV] | Mean | Width |\n|---|---:|---:|")
        labels = [*(f"{EDGES[k]} to {EDGES[k + 1]}" for k in range(len(EDGES) - 1)), "Total"]
        for label, column in zip(labels, pulls.T, strict=True):
            print(f"| {label} | {column.mean():+.2f} | {column.std(ddof=1):.2f} |", flush=True)
    if arguments.injections:
        strengths, limits, yields = study.recovered(arguments.injections, arguments.injected)
        print("Injected events:", ", ".join(f"{name} {value:.0f}" for name, value in yields.items()))
        error = strengths.std(ddof=1) / np.sqrt(len(strengths))
        print(f"Fitted / injected over {len(strengths)} datasets: {strengths.mean():.3f} +- {error:.3f}")
        print(f"The 95 % limit covers the signal in {np.sum(limits > 1)} of them.")


if __name__ == "__main__":
    main()
