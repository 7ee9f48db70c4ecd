"""Coverage of the scale-and-smear intervals, in pseudo-experiments that redraw data and simulation."""

import argparse

import numpy as np
import uproot
from scipy.special import ndtr

from demitasse.core.errors import FitError
from demitasse.core.histograms import Counts
from demitasse.fits.merged_photon.likelihood import fit_scale_and_smear
from demitasse.fits.merged_photon.spectrum import Spectrum

EDGES = np.linspace(-0.6, 2.0, 2601)
SCALE = 1.04
# (share, mean, width): a peak near 0.1 GeV, a shoulder at negative masses and a long tail.
ELECTRON_LIKE = np.array([(0.5, 0.10, 0.07), (0.3, -0.08, 0.08), (0.2, 0.35, 0.25)]).T


def mixture_like(source: str) -> np.ndarray:
    """Gaussians of 15 MeV on the entries of a stored spectrum, which stands for the truth."""
    path, _, name = source.rpartition(":")
    with uproot.open(path) as file:
        spectrum = Spectrum.of(file[name].to_hist())
    filled = spectrum.values > 0
    return np.stack([spectrum.values[filled], spectrum.centres[filled], np.full(filled.sum(), 0.015)])


def probabilities(mixture: np.ndarray, scale: float, smear: float) -> np.ndarray:
    """Exact, and independent of the folding that is being tested."""
    shares, means, widths = mixture
    below = ndtr((EDGES[:, None] - scale * means) / np.hypot(scale * widths, smear)) @ shares / shares.sum()
    return np.maximum(np.diff(below, prepend=0, append=1), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=2000)
    parser.add_argument("--probes", type=int, nargs="+", default=[4000, 100_000])
    parser.add_argument("--spectrum", help="FILE:HISTOGRAM of probes in a job's histograms.root, to use as the truth")
    arguments = parser.parse_args()
    mixture = mixture_like(arguments.spectrum) if arguments.spectrum else ELECTRON_LIKE
    random = np.random.default_rng(0)
    print("probes  smear/MeV  median scale  median smear/MeV  scale covered  smear covered  failed")
    for probes in arguments.probes:
        for smear in (0, 0.010, 0.030):
            truths, fits = (probabilities(mixture, SCALE, smear), probabilities(mixture, 1, 0)), []
            for _ in range(arguments.experiments):
                counts = (random.multinomial(probes, truth).astype(float) for truth in truths)
                try:
                    fits.append(
                        fit_scale_and_smear(
                            *(Spectrum(EDGES, Counts.of_events(n)) for n in counts), mass_range=(0, 1.2)
                        )
                    )
                except FitError:
                    continue
            scales = sum(fit.scale_interval[0] <= SCALE <= fit.scale_interval[1] for fit in fits)
            smears = sum(fit.smear_interval[0] <= smear <= fit.smear_interval[1] for fit in fits)
            print(
                f"{probes:6}  {1000 * smear:9.0f}  {np.median([fit.scale for fit in fits]):12.4f}  "
                f"{1000 * np.median([fit.smear for fit in fits]):16.1f}  {scales / arguments.experiments:13.1%}  "
                f"{smears / arguments.experiments:13.1%}  {arguments.experiments - len(fits):6}",
                flush=True,
            )


if __name__ == "__main__":
    main()
