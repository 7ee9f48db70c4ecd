"""Reads, explains and writes job files."""
