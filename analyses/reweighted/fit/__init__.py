"""From the filled histograms to the background, its closure and the limits."""
