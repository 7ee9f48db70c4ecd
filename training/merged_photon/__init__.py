"""Mass regressors for merged photons. `settings` and `continuation` load without torch."""
