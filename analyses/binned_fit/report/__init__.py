"""Plots, tables and checks of a binned fit."""
