"""Runs a user's coffea processor as it is, from Python or from a job file."""
