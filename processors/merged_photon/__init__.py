"""Photon candidates, their ECAL images and their regressed masses."""
