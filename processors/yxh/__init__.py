"""Y -> XH: two large jets, a Higgs tag, and an anomaly score for the other jet."""
