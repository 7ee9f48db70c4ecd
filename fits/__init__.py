"""Histograms in; peak fits, scale and smear, templates, workspaces, limits and bump hunts out."""
