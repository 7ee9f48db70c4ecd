import hist
import numpy as np

from demitasse.fits.merged_photon.settings import PeakSettings
from demitasse.fits.merged_photon.spectrum import Spectrum
from demitasse.fits.merged_photon.stability import stability


def test_a_thin_slice_that_fits_only_the_peaks_core_is_no_variation():
    """A narrow core on a broad hump, the same in every slice. A slice's fit may settle on either."""
    rng, settings, verdicts = np.random.default_rng(0), PeakSettings(), []

    def draw(count):
        part = rng.choice(3, count, p=[0.08, 0.42, 0.5])
        masses = rng.normal(np.array([0.165, 0.16, 0.05])[part], np.array([0.025, 0.1, 0.3])[part])
        return hist.Hist.new.Reg(260, -0.6, 2).Weight().fill(masses)

    for _ in range(60):
        parts = [draw(count) for count in (1500, 2200, 2000, 1200, 600)]
        sliced = {"pileup": {str(k): Spectrum.of(part) for k, part in enumerate(parts)}}
        result = stability(Spectrum.of(sum(parts)), sliced, window=settings.pi0, settings=settings)
        if width := result.trends["pileup"].width:
            verdicts.append(width.verdict)
    assert len(verdicts) > 50
    assert verdicts.count("varies") <= 2
