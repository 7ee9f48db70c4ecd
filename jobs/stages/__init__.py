"""Skim, train, fill and fit: what each is keyed by, and how it resumes."""
