"""Seeded stand-in samples for the demo, the tests and the bundled models."""
