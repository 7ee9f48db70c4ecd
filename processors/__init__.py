"""coffea processors: events in; skims and histograms out."""
