"""The resolved HH -> 4b selection."""
