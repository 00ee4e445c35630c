"""A run's folder, and what follows, compares and spreads runs. It knows nothing of what was run."""
