"""Accuracy and training time of the default ensemble against the paper's network, where the true ratio is known.

Source and target are slightly different mixtures of three Gaussians in 11 dimensions. Both are seen through
sinh(z / 2), which gives them long tails and leaves their ratio as it is.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import torch
from paper_network import weights_from_one_network
from scipy.stats import multivariate_normal

from demitasse.training import fit_density_ratio

DIMENSIONS = 11


@dataclass(frozen=True)
class Mixture:
    shares: tuple[float, ...]
    means: np.ndarray
    covariances: np.ndarray

    def draw(self, events: int, rng: np.random.Generator) -> np.ndarray:
        components = zip(self.means, self.covariances, rng.multinomial(events, self.shares), strict=True)
        hidden = np.vstack([rng.multivariate_normal(*component) for component in components])
        return np.sinh(rng.permutation(hidden) / 2).astype(np.float32)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """Up to the Jacobian, which cancels in a ratio."""
        components = zip(self.means, self.covariances, strict=True)
        terms = np.stack([multivariate_normal.logpdf(2 * np.arcsinh(x), *component) for component in components], 1)
        return np.logaddexp.reduce(terms + np.log(self.shares), axis=1)


def mixtures(rng: np.random.Generator) -> tuple[Mixture, Mixture]:
    means = 0.8 * rng.standard_normal((3, DIMENSIONS))
    factors = np.identity(DIMENSIONS) + 0.15 * rng.standard_normal((3, DIMENSIONS, DIMENSIONS))
    source = Mixture((0.5, 0.3, 0.2), means, factors @ factors.mT)
    means = means + 0.1 * rng.standard_normal(means.shape)
    factors = 0.97 * factors + 0.02 * rng.standard_normal(factors.shape)
    return source, Mixture((0.35, 0.35, 0.3), means, factors @ factors.mT)


def error(weights: np.ndarray, true_log_ratio: np.ndarray) -> float:
    """The root mean square error of the logarithm of the weights, once they are scaled to a mean of 1."""
    return float(np.sqrt(np.mean(np.square(np.log(weights / weights.mean()) - true_log_ratio))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--source", type=int, default=100_000)
    parser.add_argument("--target", type=int, default=20_000)
    parser.add_argument("--calls", type=int, default=2, help="of the paper's network, whose figures are averaged")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    torch.optim.Adam([torch.zeros(1)])  # its imports are not training time

    print(
        "| Seed | No weights | Paper's network | Ensemble median | Ratio | One network [s] | 100 members [s] | Gain |"
    )
    print("|---:" * 8 + "|")
    for seed in arguments.seeds:
        rng = np.random.default_rng(seed)
        torch.manual_seed(seed)
        first, second = mixtures(rng)
        source, target, test = (
            first.draw(arguments.source, rng),
            second.draw(arguments.target, rng),
            first.draw(50_000, rng),
        )
        truth = second.log_density(test) - first.log_density(test)
        start = clock()
        singles = [weights_from_one_network(source, target, test) for _ in range(arguments.calls)]
        middle = clock()
        members = fit_density_ratio(source, target, members=100).predict(test)
        one, hundred = (middle - start) / arguments.calls, clock() - middle
        paper, ours = np.mean([error(weights, truth) for weights in singles]), error(np.median(members, axis=1), truth)
        print(
            f"| {seed} | {error(np.ones(len(test)), truth):.3f} | {paper:.3f} | {ours:.3f} | {ours / paper:.2f} "
            f"| {one:.1f} | {hundred:.1f} | {100 * one / hundred:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
