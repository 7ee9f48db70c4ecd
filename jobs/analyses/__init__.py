"""The built-in analyses, each one `Analysis` record."""
