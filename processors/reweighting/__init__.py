"""Blinding and filling for a search whose background is reweighted from a source sample to a target sample."""
