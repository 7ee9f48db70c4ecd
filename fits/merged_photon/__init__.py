"""Merged photons: meson peaks and their stability, the mass scale and smearing, templates and validation figures."""
