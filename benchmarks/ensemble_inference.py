"""Inference of a 100-member ensemble on one core, against 100 ONNX sessions that are fed 1024 rows at a time."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from paper_network import network

from demitasse.models import Card
from demitasse.training import fit_density_ratio
from demitasse.training.export import export
from demitasse.training.ratio_settings import RatioSettings

FEATURES, MEMBERS = 11, 100


def one_session_a_member() -> Callable[[np.ndarray], np.ndarray]:
    card, example = Card(kind="baseline", inputs=()), {"x": torch.zeros(2, FEATURES)}
    sessions = [export(network(FEATURES), example, ["u"], card).session for _ in range(MEMBERS)]

    def predict(x: np.ndarray) -> np.ndarray:
        batches = [{"x": x[start : start + 1024]} for start in range(0, len(x), 1024)]
        return np.exp([np.concatenate([session.run(None, batch)[0] for batch in batches]) for session in sessions])

    return predict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=5, help="the fastest counts")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    rng = np.random.default_rng(0)
    source, target, x = (rng.normal(size=(n, FEATURES)).astype(np.float32) for n in (1000, 1000, arguments.events))

    # Time does not depend on the weights, so the trainings are cut short.
    recipes = {"The paper's 3 x 50": RatioSettings(preset="hh4b_paper", epochs=1), "Default": RatioSettings(steps=10)}
    methods = {"100 sessions, 3 x 50": one_session_a_member()} | {
        name: fit_density_ratio(source, target, MEMBERS, settings=recipe, diagnostics=False).predict
        for name, recipe in recipes.items()
    }
    seconds = dict.fromkeys(methods, np.inf)
    for _ in range(arguments.repeats):
        for name, predict in methods.items():
            start = clock()
            predict(x)
            seconds[name] = min(seconds[name], clock() - start)
    baseline = next(iter(seconds.values()))
    print("| Ensemble | Events a second | Gain |\n|---|---:|---:|")
    for name, fastest in seconds.items():
        print(f"| {name} | {len(x) / fastest:,.0f} | {baseline / fastest:.2f} |")


if __name__ == "__main__":
    main()
