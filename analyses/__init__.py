"""The built-in analyses. Each has the same parts: `settings`, `events`, `fit`, `report` and `start`."""
