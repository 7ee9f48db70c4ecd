"""From the filled histograms to peaks, the calibration and templates."""
