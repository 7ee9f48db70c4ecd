"""The folded chi-square scan against smearing every electron at every point of the grid."""

import argparse
import time

import hist
import numpy as np
from scale_smear_coverage import EDGES, ELECTRON_LIKE, SCALE

from demitasse.fits.merged_photon.folding import fold_grid
from demitasse.fits.merged_photon.scan import chi_square_grid
from demitasse.fits.merged_photon.spectrum import Spectrum

COARSE = hist.axis.Regular(48, 0, 1.2)


def electrons(random: np.random.Generator, count: int) -> np.ndarray:
    shares, means, widths = ELECTRON_LIKE
    part = random.choice(len(shares), count, p=shares)
    return random.normal(means[part], widths[part])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--electrons", type=int, default=1_000_000)
    parser.add_argument("--points", type=int, default=100, help="on each axis of the grid")
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    simulated = electrons(random, arguments.electrons)
    observed = random.normal(SCALE * electrons(random, arguments.electrons), 0.02)
    data = Spectrum.of(hist.Hist(COARSE, storage="weight").fill(observed))
    steps = np.arange(arguments.points) * 100 / arguments.points
    scales, smears = 0.84 + 0.004 * steps, 0.0004 * steps

    start = time.process_time()
    fine = hist.Hist(hist.axis.Regular(len(EDGES) - 1, EDGES[0], EDGES[-1]), storage="weight").fill(simulated)
    folded = chi_square_grid(data, Spectrum.of(fine), scales=scales, smears=smears)
    folding = time.process_time() - start

    # The fastest plain way: one set of random numbers for the whole grid, and boost-histogram to count.
    start = time.process_time()
    noise, plain, shape = random.normal(size=len(simulated)), np.empty_like(folded), data.values / data.values.sum()
    for i, scale in enumerate(scales):
        scaled = scale * simulated
        for j, smear in enumerate(smears):
            counts = hist.Hist(COARSE).fill(scaled + smear * noise).values()
            plain[i, j] = ((shape - counts / counts.sum()) ** 2 / np.maximum(counts, 1)).sum() * counts.sum()
    smearing = time.process_time() - start

    print("method          CPU seconds  best scale  best smear/MeV")
    for name, seconds, grid in (("event by event", smearing, plain), ("folded", folding, folded)):
        i, j = np.unravel_index(grid.argmin(), grid.shape)
        print(f"{name:14}  {seconds:11.3f}  {scales[i]:10.3f}  {1000 * smears[j]:14.1f}")
    # How far Poisson noise in the simulated bins moves the chi-square. Smearing each electron adds less than that.
    expected = fold_grid(Spectrum.of(fine), data.edges, scales=scales, smears=smears)
    totals = expected.sum(axis=2, keepdims=True)
    slopes = 1 - (shape * totals / np.maximum(expected, 1)) ** 2
    noise_bound = np.sqrt((slopes**2 * expected).sum(axis=2) + 2 * len(shape)) / totals[..., 0]
    print(f"{smearing / folding:.0f} times faster")
    difference = np.sqrt(np.mean(((plain - folded) / noise_bound) ** 2))
    print(f"root mean square difference: {difference:.2f} of the Poisson noise")


if __name__ == "__main__":
    main()
